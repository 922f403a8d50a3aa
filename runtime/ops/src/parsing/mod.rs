//! Ops that read tensors out of binary strings.

mod example;
mod records;

use runnel_core::{ByteString, DType, KernelContext, Op, Result, Tensor, ensure};

pub(crate) const OPS: &[Op] = &[DECODE_RAW, example::PARSE_EXAMPLE, example::PARSE_EXAMPLE_V2];

const DECODE_RAW: Op = Op::new("DecodeRaw")
    .inputs(&["bytes: string"])
    .outputs(&["output: out_type"])
    .attrs(&[
        "out_type: {half, bfloat16, float, double, int8, int16, int32, int64, uint8, uint16, \
         complex64, complex128, bool}",
        "little_endian: bool = true",
    ])
    .shape(|cx| match cx.input(0).dims() {
        Some(dims) => cx.set_output(0, [dims, &[None]].concat()),
        None => Ok(()),
    })
    .cpu(decode_raw)
    .no_gradient();

fn decode_raw(cx: &mut KernelContext) -> Result<()> {
    let (strings, dtype) = (cx.input(0).as_slice::<ByteString>()?, cx.output_dtype(0));
    let (len, size) = (strings.first().map_or(0, Vec::len), dtype.size().unwrap_or(1));
    for (at, other) in strings.iter().map(Vec::len).enumerate() {
        ensure!(other == len, "string {at} has {other} bytes, but the first has {len}");
    }
    ensure!(len.is_multiple_of(size), "{len} bytes are not a whole number of {dtype} values");
    let mut bytes = strings.concat();
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    } else if cx.attr::<bool>("little_endian")? != cfg!(target_endian = "little") {
        let part = if dtype.is_complex() { size / 2 } else { size };
        bytes.chunks_exact_mut(part).for_each(<[u8]>::reverse);
    }
    let dims = [cx.input(0).shape(), &[len / size][..]].concat();
    cx.set_output(0, Tensor::from_bytes(dtype, &dims, &bytes)?)
}
