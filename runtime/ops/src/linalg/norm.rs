//! The sum of squares that weight decay adds to a loss.

use runnel_core::{KernelContext, Op, Result, Tensor};

use crate::support::{Float, scalar_shape};

pub(super) const L2_LOSS: Op = Op::new("L2Loss")
    .inputs(&["t: T"])
    .outputs(&["output: T"])
    .attrs(&["T: {half, bfloat16, float, double}"])
    .shape(scalar_shape)
    .cpu(kernels!(l2_loss for floats))
    .gradient(|emit, call| Ok([Some(emit.op("Mul", &[call.input(0), call.upstream(0)])?)].into()));

fn l2_loss<T: Float>(cx: &mut KernelContext) -> Result<()> {
    let values = cx.input(0).as_slice::<T>()?;
    let squares = values.iter().fold(0.0, |sum, x| sum + x.as_f64() * x.as_f64());
    cx.set_output(0, Tensor::scalar(T::from_f64(squares / 2.0))?)
}
