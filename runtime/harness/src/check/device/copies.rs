//! Memory, and the functions that move or set its bytes.

use anyhow::{Result, bail, ensure};

use super::platform::{Device, address, copy_name};

/// Odd sizes catch a copy that goes by whole words.
const SIZES: [usize; 4] = [1, 7, 4096, 70_001];

/// Follows the bytes that a call may touch, and must stay as it is.
const MARGIN: [u8; 32] = [0xee; 32];

/// Does not repeat at any power of two, and differs at every byte from that of another `seed`.
pub fn pattern(size: usize, seed: u8) -> Vec<u8> {
    let period = Vec::from_iter((0..251_u8).map(|byte| byte.wrapping_add(seed)));
    let mut bytes = period.repeat(size / period.len() + 1);
    bytes.truncate(size);
    bytes
}

fn with_margin(bytes: &[u8]) -> Vec<u8> {
    [bytes, &MARGIN].concat()
}

/// `got` must be `wanted`, and then the margin.
fn expect(got: &[u8], wanted: &[u8], culprit: &str) -> Result<()> {
    let (size, (inside, margin)) = (wanted.len(), got.split_at(wanted.len()));
    if inside != wanted
        && let Some(at) = (0..size).find(|&at| inside[at] != wanted[at])
    {
        bail!("after {culprit}, byte {at} of {size} is {}, not {}", inside[at], wanted[at]);
    }
    ensure!(margin == MARGIN, "{culprit} writes past the {size} bytes that it is given");
    Ok(())
}

pub fn check_memory(device: &Device) -> Result<()> {
    let contents = [1, 2, 3].map(|seed| pattern(1000, seed));
    let blocks: Vec<_> =
        contents.iter().map(|bytes| device.upload(bytes)).collect::<Result<_>>()?;
    let first = device.download(blocks[0], 1000)?;
    ensure!(!contents[1..].contains(&first), "allocate gives out memory that is still in use");
    blocks.iter().try_for_each(|block| device.release("deallocate", block.address))?;
    device.release("host_memory_deallocate", address(device.host_copy(&first)?))?;

    let (mut free, mut total) = (0_i64, 0_i64);
    // SAFETY: the signature is that of the header.
    let is_known = unsafe {
        call!(device.executor, "device_memory_usage", (device.this, &raw mut free, &raw mut total) -> u8)?
    };
    ensure!(
        is_known == 0 || (0..=total).contains(&free),
        "device_memory_usage says that {free} of {total} bytes are free"
    );
    Ok(())
}

pub fn check_blocking(device: &Device) -> Result<()> {
    both_ways(device, None)
}

pub fn check_queued(device: &Device) -> Result<()> {
    let stream = device.create("create_stream")?;
    both_ways(device, Some(stream))?;
    device.release("destroy_stream", stream)
}

/// Each direction is checked against the blocking copy in the other.
fn both_ways(device: &Device, stream: Option<usize>) -> Result<()> {
    let finish = || stream.map_or(Ok(()), |stream| device.finish(stream));
    let culprit = |direction| match stream {
        Some(_) => copy_name(direction, stream),
        None => "sync_memcpy_htod or sync_memcpy_dtoh".into(),
    };
    for size in SIZES {
        let (old, new) = (with_margin(&pattern(size, 1)), pattern(size + MARGIN.len(), 2));
        let memory = device.upload(&old)?;
        device.copy("htod", stream, memory.address, address(device.host_copy(&new)?), size)?;
        finish()?;
        expect(&device.download(memory, old.len())?, &new[..size], &culprit("htod"))?;

        let (source, target) = (device.upload(&new)?, device.host_copy(&old)?);
        device.copy(
            "dtoh",
            stream,
            target.as_mut_ptr().expose_provenance(),
            source.address,
            size,
        )?;
        finish()?;
        expect(target, &new[..size], &culprit("dtoh"))?;
    }
    Ok(())
}

pub fn check_on_device(device: &Device) -> Result<()> {
    let queue = device.create("create_stream")?;
    let mut streams = vec![Some(queue), None];
    streams.retain(|&stream| device.executor.has(&copy_name("dtod", stream)));
    if streams.is_empty() {
        device.executor.function("memcpy_dtod")?;
    }
    for (stream, size) in streams.into_iter().flat_map(|stream| SIZES.map(|size| (stream, size))) {
        let (old, new) = (with_margin(&pattern(size, 1)), pattern(size + MARGIN.len(), 2));
        let (target, source) = (device.upload(&old)?, device.upload(&new)?);
        device.copy("dtod", stream, target.address, source.address, size)?;
        device.finish(queue)?;
        expect(&device.download(target, old.len())?, &new[..size], &copy_name("dtod", stream))?;
    }
    device.release("destroy_stream", queue)
}

pub fn check_fills(device: &Device) -> Result<()> {
    const WORD: u32 = 0x0403_0201;
    let (stream, size) = (device.create("create_stream")?, 1000_usize);
    let Device { library, executor, this, .. } = *device;
    for (name, bytes) in
        [("mem_zero", [0; 4]), ("memset", [0x7b; 4]), ("memset32", WORD.to_ne_bytes())]
    {
        let memory = device.upload(&with_margin(&pattern(size, 1)))?;
        // SAFETY: the signatures are those of the header, and the memory is large enough.
        unsafe {
            match name {
                "mem_zero" => {
                    call!(library => executor, name, (this, stream, memory.address, size))
                }
                "memset" => {
                    call!(library => executor, name, (this, stream, memory.address, bytes[0], size))
                }
                _ => call!(library => executor, name, (this, stream, memory.address, WORD, size)),
            }?;
        }
        device.finish(stream)?;
        expect(&device.download(memory, size + MARGIN.len())?, &bytes.repeat(size / 4), name)?;
    }
    device.release("destroy_stream", stream)
}
