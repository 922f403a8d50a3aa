//! Half and bfloat16 are computed in f32 and rounded once, so no kernel is compiled for them.

use runnel_core::{DType, Element, KernelContext, Result, Tensor, bf16, f16};

fn is_narrow(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

fn convert<A: Element + Copy, B: Element>(from: &Tensor, f: impl Fn(A) -> B) -> Result<Tensor> {
    let mut to = Tensor::zeros(B::DTYPE, from.shape())?;
    to.as_mut_slice()?.iter_mut().zip(from.as_slice()?).for_each(|(to, &from)| *to = f(from));
    Ok(to)
}

/// Turns half and bfloat16 into f32, and leaves other types alone.
pub fn widen(tensor: Tensor) -> Result<Tensor> {
    match tensor.dtype() {
        DType::F16 => convert(&tensor, f16::to_f32),
        DType::BF16 => convert(&tensor, bf16::to_f32),
        _ => Ok(tensor),
    }
}

/// Undoes [`widen`] for a tensor that should be of type `dtype`.
pub fn narrow(tensor: Tensor, dtype: DType) -> Result<Tensor> {
    match (tensor.dtype(), dtype) {
        (DType::F32, DType::F16) => convert(&tensor, f16::from_f32),
        (DType::F32, DType::BF16) => convert(&tensor, bf16::from_f32),
        _ => Ok(tensor),
    }
}

/// Runs `kernel` on widened inputs, and narrows its outputs to the types that the schema gives.
/// The kernel must take its types from its inputs, not from attributes.
pub fn via_f32(
    cx: &mut KernelContext,
    kernel: &dyn Fn(&mut KernelContext) -> Result<()>,
) -> Result<()> {
    for input in cx.inputs_mut().iter_mut().filter(|input| is_narrow(input.dtype())) {
        *input = widen(std::mem::take(input))?;
    }
    kernel(cx)?;
    for index in 0..cx.output_count() {
        let dtype = cx.output_dtype(index);
        if is_narrow(dtype)
            && let Some(output) = cx.take_output(index)
        {
            cx.set_output(index, narrow(output, dtype)?)?;
        }
    }
    Ok(())
}
