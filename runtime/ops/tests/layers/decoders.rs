//! The decoders on files that are damaged or that claim absurd sizes.

use runnel_core::{Code, Result, Tensor};

use crate::eager::Eager;

fn decode(eager: &Eager, op: &str, file: &[u8]) -> Result<Tensor> {
    Ok(eager.run(op, &[Tensor::scalar(file.to_vec())?], &[])?.remove(0))
}

/// A grey PNG file whose header claims `side` by `side` pixels, with the data of a 2 by 2 one.
fn png(side: u32) -> Vec<u8> {
    // One stored deflate block of two unfiltered rows, and its Adler checksum.
    const DATA: &[u8] = b"\x78\x01\x01\x06\x00\xf9\xff\x00\x01\x02\x00\x03\x04\x00\x1d\x00\x0b";
    let mut file = Vec::new();
    let mut writer = png::Encoder::new(&mut file, side, side).write_header().unwrap();
    writer.write_chunk(png::chunk::IDAT, DATA).unwrap();
    drop(writer);
    file
}

/// Two samples of one channel at 8000 Hz.
const WAV: &[u8] =
    b"RIFF\x28\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x80\x3e\0\0\x02\0\x10\0\
    data\x04\0\0\0\x00\x40\x00\x80";

#[test]
fn a_png_cannot_ask_for_more_memory_than_it_could_fill() {
    let eager = Eager::new();
    let expected = Tensor::from_slice(&[2, 2, 1], &[1_u8, 2, 3, 4]).unwrap();
    assert_eq!(decode(&eager, "DecodePng", &png(2)).unwrap(), expected);
    for (side, reason) in [(20_000, "cut short"), (1 << 30, "too large")] {
        let error = decode(&eager, "DecodePng", &png(side)).unwrap_err();
        assert!(error.message().contains(reason), "{error}");
    }
}

#[test]
fn a_wav_holds_fractions_of_full_scale() {
    let expected = Tensor::from_slice(&[2, 1], &[0.5_f32, -1.0]).unwrap();
    assert_eq!(decode(&Eager::new(), "DecodeWav", WAV).unwrap(), expected);
}

#[test]
fn files_that_end_early_are_refused() {
    // The pixels are complete before the last checksum and the closing chunk.
    const PNG_TRAILER: usize = 20;
    let (eager, png) = (Eager::new(), png(2));
    for (op, file) in [("DecodePng", &png[..png.len() - PNG_TRAILER]), ("DecodeWav", WAV)] {
        for len in 0..file.len() {
            let code = decode(&eager, op, &file[..len]).unwrap_err().code();
            assert_eq!(code, Code::InvalidArgument, "{op} of {len} bytes");
        }
    }
}
