//! Decoding PNG files.

use std::io::Cursor;

use png::{BitDepth, ColorType, Decoder, DecodingError, Transformations};
use runnel_core::{DType, Error, KernelContext, Op, Result, Tensor, ensure, error, invalid};

use crate::support::operands::Operands;

pub(super) const DECODE_PNG: Op = Op::new("DecodePng")
    .inputs(&["contents: string"])
    .outputs(&["image: dtype"])
    .attrs(&["channels: int = 0", "dtype: {uint8, uint16} = uint8"])
    .shape(|cx| {
        cx.ranked(0, 0, "contents")?;
        let channels: usize = cx.attr("channels")?;
        cx.set_output(0, [None, None, (channels > 0).then_some(channels)])
    })
    .cpu(decode_png);

/// TensorFlow's limit.
const MAX_PIXELS: u64 = 1 << 29;
/// Deflate cannot shrink data by more than this.
const MAX_COMPRESSION: u64 = 1032;

fn decode_png(cx: &mut KernelContext) -> Result<()> {
    cx.ranked(0, 0, "contents")?;
    let (file, asked): (&Vec<u8>, usize) = (&cx.input(0).as_slice()?[0], cx.attr("channels")?);
    ensure!(matches!(asked, 0 | 1 | 3 | 4), "channels must be 0, 1, 3 or 4, not {asked}");
    let others = [(&b"\xff\xd8\xff"[..], "JPEG"), (b"GIF8", "GIF"), (b"BM", "BMP")];
    if let Some((_, format)) = others.iter().find(|(magic, _)| file.starts_with(magic)) {
        return Err(error!(Unimplemented, "this is a {format} file; convert it to PNG"));
    }
    let picture = Picture::decode(file)?;
    let channels = if asked == 0 { picture.own_channels } else { asked };
    let mut output = Tensor::zeros(cx.output_dtype(0), &[picture.height, picture.width, channels])?;
    match output.dtype() {
        DType::U8 => picture.convert(channels, output.as_mut_slice()?, |x| x.to_be_bytes()[0]),
        _ => picture.convert(channels, output.as_mut_slice()?, |x| x),
    }?;
    cx.set_output(0, output)
}

fn damaged(cause: DecodingError) -> Error {
    invalid!("this is not a valid PNG file: {cause}")
}

/// A decoded file, with any palette looked up and any transparent colour made an alpha channel.
struct Picture {
    height: usize,
    width: usize,
    bytes: Tensor,
    samples: usize,
    has_16_bits: bool,
    /// What the file counts as having: a transparent colour adds a channel only to a palette.
    own_channels: usize,
}

impl Picture {
    fn decode(file: &[u8]) -> Result<Self> {
        let mut decoder = Decoder::new(Cursor::new(file));
        decoder.set_transformations(Transformations::EXPAND);
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        let header = decoder.read_header_info().map_err(damaged)?;
        let ((width, height), stored) = (header.size(), header.color_type);
        let pixels = u64::from(width) * u64::from(height);
        ensure!(pixels < MAX_PIXELS, "an image of {width} by {height} is too large to decode");
        ensure!(
            pixels * header.bits_per_pixel() as u64 / 8 / MAX_COMPRESSION <= file.len() as u64,
            "a PNG file of {} bytes cannot hold {width} by {height} pixels; it is cut short",
            file.len()
        );
        let mut reader = decoder.read_info().map_err(damaged)?;
        let mut bytes =
            Tensor::zeros(DType::U8, &[reader.output_buffer_size().unwrap_or(usize::MAX)])?;
        let frame = reader.next_frame(bytes.as_mut_slice()?).map_err(damaged)?;
        let samples = frame.color_type.samples();
        Ok(Self {
            height: frame.height as usize,
            width: frame.width as usize,
            bytes,
            samples,
            has_16_bits: frame.bit_depth == BitDepth::Sixteen,
            own_channels: if stored == ColorType::Indexed { samples } else { stored.samples() },
        })
    }

    /// Fills `out` with pixels of `channels` samples, each made by `narrow` from 16 bits.
    fn convert<T>(&self, channels: usize, out: &mut [T], narrow: impl Fn(u16) -> T) -> Result<()> {
        let size = 1 + usize::from(self.has_16_bits);
        let pixels = self.bytes.as_slice::<u8>()?.chunks(self.samples * size);
        for (out, pixel) in out.chunks_mut(channels).zip(pixels) {
            // Repeating a lone byte scales 255 to 65535.
            let sample =
                |at: usize| u16::from_be_bytes([pixel[at * size], pixel[at * size + size - 1]]);
            let alpha =
                if self.samples.is_multiple_of(2) { sample(self.samples - 1) } else { u16::MAX };
            let [red, green, blue] =
                if self.samples < 3 { [sample(0); 3] } else { [0, 1, 2].map(sample) };
            let values = match channels {
                1 | 2 => [self.grey([red, green, blue]), alpha, 0, 0],
                _ => [red, green, blue, alpha],
            };
            out.iter_mut().zip(values).for_each(|(out, value)| *out = narrow(value));
        }
        Ok(())
    }

    /// ITU-R 601 luma in 15-bit fixed point. As in TensorFlow, only 16-bit files are rounded.
    fn grey(&self, colour: [u16; 3]) -> u16 {
        let weigh = |[red, green, blue]: [u32; 3]| 9797 * red + 19234 * green + 3737 * blue;
        if self.has_16_bits {
            return ((weigh(colour.map(u32::from)) + (1 << 14)) >> 15) as u16;
        }
        (weigh(colour.map(|sample| (sample >> 8).into())) >> 15) as u16 * 257
    }
}
