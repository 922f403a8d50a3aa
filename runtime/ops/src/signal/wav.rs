//! Decoding WAV files of 16-bit samples.

use runnel_core::{
    Attrs, DType, Dim, KernelContext, Op, PartialShape, Result, Tensor, ensure, invalid,
};

use crate::support::operands::Operands;

pub(super) const DECODE_WAV: Op = Op::new("DecodeWav")
    .inputs(&["contents: string"])
    .outputs(&["audio: float", "sample_rate: int32"])
    .attrs(&["desired_channels: int = -1", "desired_samples: int = -1"])
    .shape(|cx| {
        cx.ranked(0, 0, "contents")?;
        cx.set_output(0, desired(cx.attrs())?)?;
        cx.set_output(1, PartialShape::scalar())
    })
    .cpu(decode_wav);

/// The samples and the channels asked for. Where the attribute is -1, the file decides.
fn desired(attrs: &Attrs) -> Result<[Dim; 2]> {
    let size = |name: &str| {
        let size: i64 = attrs.get(name)?;
        ensure!(
            (-1..=i32::MAX.into()).contains(&size),
            "{name} must be an int32 of -1 or more, not {size}"
        );
        Ok(usize::try_from(size).ok())
    };
    Ok([size("desired_samples")?, size("desired_channels")?])
}

/// The body of the first chunk called `name`.
fn find_chunk<'a>(mut chunks: &'a [u8], name: &str) -> Result<&'a [u8]> {
    while let Some((header, rest)) = chunks.split_first_chunk::<8>() {
        let len = little_endian(&header[4..]);
        if header.starts_with(name.as_bytes()) {
            return rest
                .get(..len)
                .ok_or_else(|| invalid!("the WAV file's '{name}' chunk is cut short"));
        }
        chunks = rest.get(len.next_multiple_of(2)..).unwrap_or_default();
    }
    Err(invalid!("the WAV file has no '{name}' chunk"))
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

fn decode_wav(cx: &mut KernelContext) -> Result<()> {
    const PCM: usize = 1;
    cx.ranked(0, 0, "contents")?;
    let file: &Vec<u8> = &cx.input(0).as_slice()?[0];
    ensure!(
        file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE"),
        "this is not a WAV file"
    );
    let format = find_chunk(&file[12..], "fmt ")?;
    ensure!(format.len() >= 16, "the WAV file's 'fmt ' chunk is too short");
    let [encoding, channels, rate, byte_rate, frame_len, bits] =
        [0..2, 2..4, 4..8, 8..12, 12..14, 14..16].map(|field| little_endian(&format[field]));
    ensure!(
        encoding == PCM && bits == 16,
        "the WAV file has encoding {encoding} with {bits} bits; convert it to 16-bit PCM"
    );
    ensure!(
        channels > 0 && frame_len == 2 * channels && byte_rate == frame_len * rate,
        "the WAV file's {channels} channels at {rate} Hz do not match its sizes"
    );
    let frames = find_chunk(&file[12..], "data")?.chunks_exact(frame_len);

    // Missing samples are silence, and missing channels repeat the last one.
    let [len, width] = desired(cx.attrs())?;
    let width = width.unwrap_or(channels);
    let mut audio = Tensor::zeros(DType::F32, &[len.unwrap_or(frames.len()), width])?;
    for (out, frame) in audio.as_mut_slice::<f32>()?.chunks_mut(width.max(1)).zip(frames) {
        let (samples, _) = frame.as_chunks();
        for (channel, out) in out.iter_mut().enumerate() {
            *out = f32::from(i16::from_le_bytes(samples[channel.min(channels - 1)])) / 32768.0;
        }
    }
    cx.set_output(0, audio)?;
    cx.set_output(1, Tensor::scalar(rate as i32)?)
}
