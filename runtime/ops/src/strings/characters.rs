//! Ops that count, change or cut out characters.

use runnel_core::{ByteString, KernelContext, Op, Result, Tensor, ensure, invalid};

use super::{elementwise, map_strings, trim};
use crate::support::build::tabulate;
use crate::support::{CpuContext, broadcast_to};

fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

fn counts_bytes(cx: &KernelContext) -> Result<bool> {
    Ok(cx.attr::<&str>("unit")? == "BYTE")
}

pub(super) const STRING_LENGTH: Op = elementwise("StringLength")
    .outputs(&["output: int32"])
    .attrs(&["unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'"])
    .cpu(|cx| {
        let bytes = counts_bytes(cx)?;
        map_strings(cx, &|text| {
            let length = text.iter().filter(|&&byte| bytes || starts_character(byte)).count();
            i32::try_from(length).map_err(|_| invalid!("the length {length} overflows int32"))
        })
    });

pub(super) const STRING_LOWER: Op = elementwise("StringLower")
    .attrs(&["encoding: string = ''"])
    .cpu(|cx| change_case(cx, <[u8]>::to_ascii_lowercase, str::to_lowercase));

pub(super) const STRING_UPPER: Op = STRING_LOWER
    .renamed("StringUpper")
    .cpu(|cx| change_case(cx, <[u8]>::to_ascii_uppercase, str::to_uppercase));

fn change_case(
    cx: &mut KernelContext,
    ascii: fn(&[u8]) -> ByteString,
    unicode: fn(&str) -> String,
) -> Result<()> {
    match cx.attr("encoding")? {
        "" => map_strings(cx, &|text| Ok(ascii(text))),
        "utf-8" => {
            map_strings(cx, &|text| Ok(unicode(&String::from_utf8_lossy(text)).into_bytes()))
        }
        other => Err(invalid!("the encoding must be 'utf-8', or '' for ASCII, not '{other}'")),
    }
}

pub(super) const STRING_STRIP: Op =
    elementwise("StringStrip").cpu(|cx| map_strings(cx, &|text| Ok(trim(text).to_vec())));

pub(super) const SUBSTR: Op = elementwise("Substr")
    .inputs(&["input: string", "pos: T", "len: T"])
    .attrs(&["T: {int32, int64}", "unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'"])
    .shape(|cx| cx.set_output(0, cx.input(0).broadcast(&cx.input(1).merge(cx.input(2))?)?))
    .cpu(substr);

fn substr(cx: &mut KernelContext) -> Result<()> {
    let (pos, len) = (cx.input(1).shape(), cx.input(2).shape());
    ensure!(pos == len, "pos and len must have one shape, but have {pos} and {len}");
    let shape = cx.input(0).shape().broadcast(pos)?;
    let spread = |index| -> Result<Tensor> { broadcast_to(cx.pool(), cx.input(index), &shape) };
    let (input, pos, len) = (spread(0)?, spread(1)?.to_ints()?, spread(2)?.to_ints()?);
    let strings = input.as_slice::<ByteString>()?;
    let cut = if counts_bytes(cx)? { cut_bytes } else { cut_characters };
    let output = tabulate(&shape, |at| {
        (cut(&strings[at], pos[at], len[at]).map(<[u8]>::to_vec))
            .ok_or_else(|| invalid!("position {} is outside string {at}", pos[at]))
    })?;
    cx.set_output(0, output)
}

/// The span of `len` among `size` units from `pos`, which counts from the end if it is negative.
fn span(size: usize, pos: i64, len: usize) -> Option<(usize, usize)> {
    let distance = usize::try_from(pos.unsigned_abs()).ok().filter(|&distance| distance <= size)?;
    let start = if pos < 0 { size - distance } else { distance };
    Some((start, start + len.min(size - start)))
}

/// A negative length takes the rest.
fn cut_bytes(text: &[u8], pos: i64, len: i64) -> Option<&[u8]> {
    let (start, end) = span(text.len(), pos, usize::try_from(len).unwrap_or(usize::MAX))?;
    Some(&text[start..end])
}

/// As in TensorFlow, a negative length takes nothing, and is an error with a negative position.
fn cut_characters(text: &[u8], pos: i64, len: i64) -> Option<&[u8]> {
    if pos < 0 && len < 0 {
        return None;
    }
    let is_boundary = |&at: &usize| at == 0 || text.get(at).is_none_or(|&b| starts_character(b));
    let boundaries: Vec<_> = (0..=text.len()).filter(is_boundary).collect();
    let (start, end) = span(boundaries.len() - 1, pos, usize::try_from(len).unwrap_or(0))?;
    Some(&text[boundaries[start]..boundaries[end]])
}
