//! The sorted table in which a checkpoint keeps its index: LevelDB's format.

use std::collections::HashMap;

use runnel_core::{Result, error};
use runnel_proto::{read_varint, write_varint};

const FOOTER_LEN: usize = 48;
const MAGIC: u64 = 0xdb47_7524_8b80_fb57;

/// A reader that looks up one key reads one block.
const ENTRIES_PER_BLOCK: usize = 256;

/// Snappy cannot expand data more than 22 times, and keys share prefixes only in groups of 16.
/// A block that claims more is damaged, and must not get the memory.
const MAX_EXPANSION: usize = 32;

/// Stored checksums are scrambled, so that a checksum of checksums stays strong.
pub(super) fn masked(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(0xa282_ead8)
}

/// Every key and value.
pub(super) fn parse(file: &[u8]) -> Result<HashMap<Vec<u8>, Vec<u8>>> {
    let damaged = |what: &str| error!(DataLoss, "{what}");
    let mut footer = file
        .last_chunk::<FOOTER_LEN>()
        .and_then(|footer| footer.strip_suffix(&MAGIC.to_le_bytes()))
        .ok_or_else(|| damaged("this is not a checkpoint index, or it is cut short"))?;
    let entries_of = |handle: Option<Handle>| {
        let handle = handle.ok_or_else(|| damaged("a block's position is damaged"))?;
        let block = block(file, handle).ok_or_else(|| damaged("a block fails its checksum"))?;
        entries(&block).ok_or_else(|| damaged("a block is malformed"))
    };

    // The first handle is for a block of metadata, which checkpoints leave empty.
    let index = entries_of(Handle::read(&mut footer).and_then(|_| Handle::read(&mut footer)))?;
    let (mut table, mut end) = (HashMap::new(), 0);
    for (_, handle) in index {
        let handle = Handle::read(&mut &handle[..]).filter(|handle| handle.offset >= end);
        table.extend(entries_of(handle)?);
        end = handle.map_or(end, |handle| handle.offset + handle.len);
    }
    Ok(table)
}

/// The file for `entries`, which are in order of key.
pub(super) fn build<'a>(entries: impl Iterator<Item = (&'a [u8], Vec<u8>)>) -> Vec<u8> {
    let (entries, mut file) = (Vec::from_iter(entries), Vec::new());
    let index: Vec<_> = (entries.chunks(ENTRIES_PER_BLOCK))
        .map(|block| (block[block.len() - 1].0, append_block(&mut file, block)))
        .collect();
    let mut footer = [append_block(&mut file, &[]), append_block(&mut file, &index)].concat();
    footer.resize(FOOTER_LEN - size_of_val(&MAGIC), 0);
    [&file[..], &footer, &MAGIC.to_le_bytes()].concat()
}

/// Returns the block's encoded handle. No key shares a prefix, so each is a restart point.
fn append_block(file: &mut Vec<u8>, entries: &[(&[u8], Vec<u8>)]) -> Vec<u8> {
    let (start, mut restarts) = (file.len(), Vec::new());
    for (key, value) in entries {
        restarts.push(file.len() - start);
        [0, key.len(), value.len()].into_iter().for_each(|len| write_varint(len as u64, file));
        file.extend(key.iter().chain(value));
    }
    restarts.resize(restarts.len().max(1), 0);
    restarts.push(restarts.len());
    file.extend(restarts.into_iter().flat_map(|number| (number as u32).to_le_bytes()));

    let mut handle = Vec::new();
    write_varint(start as u64, &mut handle);
    write_varint((file.len() - start) as u64, &mut handle);
    file.push(0);
    file.extend(masked(crc32c::crc32c(&file[start..])).to_le_bytes());
    handle
}

#[derive(Clone, Copy)]
struct Handle {
    offset: usize,
    len: usize,
}

impl Handle {
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { offset: read_len(bytes)?, len: read_len(bytes)? })
    }
}

fn read_len(bytes: &mut &[u8]) -> Option<usize> {
    read_varint(bytes)?.try_into().ok()
}

/// A block is followed by one byte for its compression, and then a checksum of both.
fn block(file: &[u8], handle: Handle) -> Option<Vec<u8>> {
    let (checked, rest) =
        file.get(handle.offset..)?.split_at_checked(handle.len.checked_add(1)?)?;
    if u32::from_le_bytes(*rest.first_chunk()?) != masked(crc32c::crc32c(checked)) {
        return None;
    }
    match checked.split_last()? {
        (0, plain) => Some(plain.to_vec()),
        (1, packed) if snap::raw::decompress_len(packed).ok()? / MAX_EXPANSION <= packed.len() => {
            snap::raw::Decoder::new().decompress_vec(packed).ok()
        }
        _ => None,
    }
}

/// Each key is stored as how much it shares with the one before, and the rest.
fn entries(block: &[u8]) -> Option<Vec<(Vec<u8>, Vec<u8>)>> {
    // The block ends with offsets for binary search, which a full read has no use for.
    let (rest, restart_count) = block.split_last_chunk()?;
    let restarts_len = usize::try_from(u32::from_le_bytes(*restart_count)).ok()?.checked_mul(4)?;
    let mut rest = &rest[..rest.len().checked_sub(restarts_len)?];

    let (mut entries, mut key) = (Vec::new(), Vec::new());
    let mut budget = block.len().saturating_mul(MAX_EXPANSION);
    while !rest.is_empty() {
        let (shared, unshared) = (read_len(&mut rest)?, read_len(&mut rest)?);
        let value_len = read_len(&mut rest)?;
        key = [key.get(..shared)?, rest.split_off(..unshared)?].concat();
        budget = budget.checked_sub(key.len())?;
        entries.push((key.clone(), rest.split_off(..value_len)?.to_vec()));
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Appends a block with no restart points, and returns its handle.
    fn push_block(file: &mut Vec<u8>, entries: &[u8], compress: bool) -> [u8; 2] {
        let mut block = [entries, &[0; 4]].concat();
        if compress {
            block = snap::raw::Encoder::new().compress_vec(&block).unwrap();
        }
        let handle = [file.len(), block.len()].map(|value| i8::try_from(value).unwrap() as u8);
        block.push(compress.into());
        file.extend(&block);
        file.extend(masked(crc32c::crc32c(&block)).to_le_bytes());
        handle
    }

    /// A file with valid checksums, whose index lists its one data block `listings` times.
    fn file(entries: &[u8], compress: bool, listings: usize) -> Vec<u8> {
        let mut file = Vec::new();
        let [offset, len] = push_block(&mut file, entries, compress);
        let index = push_block(&mut file, &[0, 0, 2, offset, len].repeat(listings), false);
        [&file[..], &[0, 0], &index, &[0; 36], &MAGIC.to_le_bytes()].concat()
    }

    #[test]
    fn keys_share_prefixes_in_plain_and_compressed_blocks() {
        let expected = [("abc", "1"), ("abd", "23")].map(|(key, value)| (key.into(), value.into()));
        for compress in [false, true] {
            let table = parse(&file(b"\0\x03\x01abc1\x02\x01\x02d23", compress, 1));
            assert_eq!(table.unwrap(), HashMap::from(expected.clone()));
        }
    }

    #[test]
    fn right_checksums_do_not_excuse_wrong_lengths() {
        assert!(parse(&file(b"\x01\x01\0a", false, 1)).is_err(), "a prefix of no key");
        assert!(parse(&file(b"\0\x09\0a", false, 1)).is_err(), "a key past the end");
        assert!(parse(&file(b"\0\x01\x09a", false, 1)).is_err(), "a value past the end");
        assert!(parse(&file(b"\0\x01\0a", false, 2)).is_err(), "a block listed twice");
    }
}
