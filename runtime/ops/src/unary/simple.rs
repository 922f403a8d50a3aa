//! Signs, squares, rounding and tests.

use std::ops::Neg;

use runnel_core::{Complex, DType, KernelContext, KernelFn, Op, Result};

use super::Single::Library;
use super::{FLOATS, SIGNED_NUMBERS, map_floats, unary, with_derivative, with_slope};
use crate::support::gradient::with_scalar;
use crate::support::{CpuContext, Float, Integer, Number, Real};

pub(super) const NEG: Op = unary("Neg", SIGNED_NUMBERS)
    .cpu(kernels!(negate for floats + complex, negate_integers for signed))
    .gradient(|emit, call| Ok([Some(emit.op("Neg", call.upstream)?)].into()));

fn negate<T: Number + Neg<Output = T>>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary(T::neg)
}

fn negate_integers<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary(|x: T| x.wrapping_neg())
}

pub(super) const ABS: Op =
    unary("Abs", &["T: {bfloat16, half, float, double, int8, int16, int32, int64}"])
        .cpu(kernels!(absolute for floats, absolute_integers for signed))
        .gradient(|emit, call| with_derivative(emit, call, "Sign"));

fn absolute<T: Float>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary(T::abs)
}

fn absolute_integers<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary(|x: T| if x < T::ZERO { x.wrapping_neg() } else { x })
}

pub(super) const SIGN: Op = unary("Sign", SIGNED_NUMBERS)
    .cpu(|cx| match cx.input(0).dtype() {
        DType::Complex64 => direction::<f32>(cx),
        DType::Complex128 => direction::<f64>(cx),
        _ => REAL_SIGN(cx),
    })
    .gradient(|emit, call| Ok([Some(emit.op("ZerosLike", call.inputs)?)].into()));

const REAL_SIGN: KernelFn = kernels!(sign for floats + signed);

/// Zero and NaN are their own signs.
fn sign<T: Real>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary(|x: T| match (x > T::ZERO, x < T::ZERO) {
        (true, _) => T::ONE,
        (_, true) => T::ZERO.minus(T::ONE),
        _ => x,
    })
}

fn direction<T: Float>(cx: &mut KernelContext) -> Result<()>
where
    Complex<T>: Number,
{
    cx.map_unary(|z: Complex<T>| if z == Number::ZERO { z } else { z.unscale(z.norm()) })
}

pub(super) const SQUARE: Op = unary("Square", &["T: {realnumbertype, complex64, complex128}"])
    .cpu(kernels!(square for numbers))
    .gradient(|emit, call| {
        let slope = with_scalar(emit, "Mul", call.input(0), 2.0)?;
        with_slope(emit, call, slope)
    });

fn square<T: Number>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary(|x: T| x.times(x))
}

pub(super) const FLOOR: Op =
    unary("Floor", FLOATS).cpu(|cx| map_floats(cx, Library(f32::floor), f64::floor)).no_gradient();

pub(super) const CEIL: Op =
    FLOOR.renamed("Ceil").cpu(|cx| map_floats(cx, Library(f32::ceil), f64::ceil));

pub(super) const ROUND: Op = unary("Round", SIGNED_NUMBERS)
    .cpu(|cx| match cx.input(0).dtype() {
        DType::I32 | DType::I64 => cx.set_output(0, cx.input(0).clone()),
        _ => map_floats(cx, Library(f32::round_ties_even), f64::round_ties_even),
    })
    .no_gradient();

pub(super) const IS_NAN: Op =
    unary("IsNan", FLOATS).outputs(&["y: bool"]).cpu(kernels!(is_nan for floats)).no_gradient();
pub(super) const IS_INF: Op = IS_NAN.renamed("IsInf").cpu(kernels!(is_infinite for floats));
pub(super) const IS_FINITE: Op = IS_NAN.renamed("IsFinite").cpu(kernels!(is_finite for floats));

fn is_nan<T: Float>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary_to(T::is_nan)
}

fn is_infinite<T: Float>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary_to(T::is_infinite)
}

fn is_finite<T: Float>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary_to(T::is_finite)
}

pub(super) const LOGICAL_NOT: Op = unary("LogicalNot", &[])
    .inputs(&["x: bool"])
    .outputs(&["y: bool"])
    .cpu(|cx| cx.map_unary(|x: bool| !x))
    .no_gradient();
