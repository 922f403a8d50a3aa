//! Comparisons.

use runnel_core::{DType, Element, KernelContext, Op, Result, Tensor, ensure};

use super::{REALS, binary};
use crate::cast::unquantized;
use crate::support::{CpuContext, Float, Real, broadcast_shape, map_string_pairs, via_f32};

pub(super) const EQUAL: Op = binary("Equal", &["T: type", "incompatible_shape_error: bool = true"])
    .outputs(&["z: bool"])
    // Without the error, shapes that turn out not to fit give a scalar.
    .shape(|cx| if cx.attr("incompatible_shape_error")? { broadcast_shape(cx) } else { Ok(()) })
    .cpu(|cx| test_equality(cx, true))
    .no_gradient();

pub(super) const NOT_EQUAL: Op = EQUAL.renamed("NotEqual").cpu(|cx| test_equality(cx, false));

/// `if_equal` is the answer for equal elements.
fn test_equality(cx: &mut KernelContext, if_equal: bool) -> Result<()> {
    fn test<T: Element + Copy>(cx: &mut KernelContext, if_equal: bool) -> Result<()> {
        cx.map_binary_to(move |x: T, y| (x == y) == if_equal)
    }
    let incompatible = cx.input(0).shape().broadcast(cx.input(1).shape()).is_err();
    if incompatible && !cx.attr::<bool>("incompatible_shape_error")? {
        return cx.set_output(0, Tensor::scalar(!if_equal)?);
    }
    for input in cx.inputs_mut() {
        *input = unquantized(std::mem::take(input))?;
    }
    via_f32(cx, &|cx| match cx.input(0).dtype() {
        DType::String => map_string_pairs(cx, |x, y| (x == y) == if_equal),
        dtype => dispatch!(dtype, T in numbers + [bool] => test::<T>(cx, if_equal)),
    })
}

pub(super) const APPROXIMATE_EQUAL: Op =
    binary("ApproximateEqual", &["T: numbertype", "tolerance: float = 0.00001"])
        .outputs(&["z: bool"])
        .shape(|cx| cx.set_output(0, cx.input(0).merge(cx.input(1))?))
        .cpu(kernels!(approximately_equal for floats))
        .no_gradient();

fn approximately_equal<T: Float>(cx: &mut KernelContext) -> Result<()> {
    let (x, y) = (cx.input(0).shape(), cx.input(1).shape());
    ensure!(x == y, "x and y must have one shape, but have {x} and {y}");
    let tolerance = T::from_f64(cx.attr::<f32>("tolerance")?.into());
    cx.map_binary_to(move |x: T, y| (x - y).abs() <= tolerance)
}

pub(super) const LESS: Op =
    binary("Less", REALS).outputs(&["z: bool"]).cpu(kernels!(less for reals)).no_gradient();
pub(super) const LESS_EQUAL: Op = LESS.renamed("LessEqual").cpu(kernels!(less_equal for reals));
pub(super) const GREATER: Op = LESS.renamed("Greater").cpu(kernels!(greater for reals));
pub(super) const GREATER_EQUAL: Op =
    LESS.renamed("GreaterEqual").cpu(kernels!(greater_equal for reals));

fn less<T: Real>(cx: &mut KernelContext) -> Result<()> {
    cx.map_binary_to(|x: T, y| x < y)
}

fn less_equal<T: Real>(cx: &mut KernelContext) -> Result<()> {
    cx.map_binary_to(|x: T, y| x <= y)
}

fn greater<T: Real>(cx: &mut KernelContext) -> Result<()> {
    cx.inputs_mut().swap(0, 1);
    less::<T>(cx)
}

fn greater_equal<T: Real>(cx: &mut KernelContext) -> Result<()> {
    cx.inputs_mut().swap(0, 1);
    less_equal::<T>(cx)
}
