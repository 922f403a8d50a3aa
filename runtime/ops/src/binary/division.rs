//! Quotients and remainders.

use runnel_core::{Backward, Emit, Gradients, KernelContext, Op, Result, ensure};

use super::{INEXACT, NUMBERS, REALS, binary};
use crate::support::complex::Inexact;
use crate::support::gradient::{conjugate, unbroadcast_both};
use crate::support::{CpuContext, Float, Integer, Real};

pub(super) const REAL_DIV: Op =
    binary("RealDiv", NUMBERS).cpu(kernels!(divide for floats + complex)).gradient(divide_gradient);

pub(super) const DIV: Op = REAL_DIV
    .renamed("Div")
    .cpu(kernels!(divide for floats + complex, divide_integers for integers));

pub(super) const DIV_NO_NAN: Op = binary("DivNoNan", INEXACT)
    .cpu(kernels!(divide_unless_zero for floats + complex))
    .gradient(divide_gradient);

fn divide<T: Inexact>(cx: &mut KernelContext) -> Result<()> {
    cx.map_binary(T::over)
}

fn divide_unless_zero<T: Inexact>(cx: &mut KernelContext) -> Result<()> {
    cx.map_binary(|x: T, y| if y == T::ZERO { T::ZERO } else { x.over(y) })
}

fn divide_integers<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    map_integers::<T>(cx, |x, y| truncated(x, y).0)
}

/// Divides as the op itself does, so that `DivNoNan`'s gradient is zero where its divisor is.
fn divide_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (y, z) = (conjugate(emit, call.input(1))?, conjugate(emit, call.output(0))?);
    let dx = emit.op(call.op.name(), &[call.upstream(0), y])?;
    let minus_z = emit.op("Neg", &[z])?;
    let dy = emit.op("Mul", &[dx, minus_z])?;
    unbroadcast_both(emit, call, [dx, dy])
}

pub(super) const TRUNCATE_DIV: Op = binary("TruncateDiv", NUMBERS)
    .cpu(kernels!(truncate_divide for floats, divide_integers for integers))
    .no_gradient();

fn truncate_divide<T: Float>(cx: &mut KernelContext) -> Result<()> {
    cx.map_binary(|x: T, y| (x / y).trunc())
}

pub(super) const FLOOR_DIV: Op = binary("FloorDiv", NUMBERS)
    .cpu(kernels!(floor_divide for floats, floor_divide_integers for integers))
    .no_gradient();

fn floor_divide<T: Float>(cx: &mut KernelContext) -> Result<()> {
    cx.map_binary(|x: T, y| (x / y).floor())
}

fn floor_divide_integers<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    map_integers::<T>(cx, |x, y| match truncated(x, y) {
        (quotient, remainder) if rounded_up(remainder, y) => quotient - T::ONE,
        (quotient, _) => quotient,
    })
}

pub(super) const FLOOR_MOD: Op = binary("FloorMod", REALS)
    .cpu(kernels!(floor_remainder for floats, floor_remainder_integers for integers))
    .gradient(|emit, call| {
        let quotient = emit.op("FloorDiv", call.inputs)?;
        let slope = emit.op("Neg", &[quotient])?;
        let dy = emit.op("Mul", &[call.upstream(0), slope])?;
        unbroadcast_both(emit, call, [call.upstream(0), dy])
    });

fn floor_remainder<T: Float>(cx: &mut KernelContext) -> Result<()> {
    cx.map_binary(|x: T, y| with_sign_of_divisor(x % y, y))
}

fn floor_remainder_integers<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    map_integers::<T>(cx, |x, y| with_sign_of_divisor(truncated(x, y).1, y))
}

pub(super) const MOD: Op = binary("Mod", &["T: {int32, int64, half, bfloat16, float, double}"])
    .cpu(kernels!(remainder for floats, remainder_integers for [i32, i64]))
    .gradient(|emit, call| {
        let removed = emit.op("Sub", &[call.output(0), call.input(0)])?;
        let slope = emit.op("Div", &[removed, call.input(1)])?;
        let dy = emit.op("Mul", &[call.upstream(0), slope])?;
        unbroadcast_both(emit, call, [call.upstream(0), dy])
    });

fn remainder<T: Float>(cx: &mut KernelContext) -> Result<()> {
    cx.map_binary(|x: T, y| x % y)
}

fn remainder_integers<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    map_integers::<T>(cx, |x, y| truncated(x, y).1)
}

/// Integer division has no vector form, so one loop that calls `f` serves all these ops.
fn map_integers<T: Integer>(cx: &mut KernelContext, f: fn(T, T) -> T) -> Result<()> {
    let by_zero = !cx.input(0).is_empty() && cx.input(1).as_slice()?.contains(&T::ZERO);
    ensure!(!by_zero, "integer division by zero");
    cx.map_binary(f)
}

/// The quotient rounded towards zero, and the remainder. The minimum over -1 wraps.
fn truncated<T: Integer>(x: T, y: T) -> (T, T) {
    x.checked_div(&y).map_or((x, T::ZERO), |quotient| (quotient, x - quotient * y))
}

/// Whether the truncated quotient that left `remainder` is above the exact one.
fn rounded_up<T: Real>(remainder: T, divisor: T) -> bool {
    remainder != T::ZERO && (remainder < T::ZERO) != (divisor < T::ZERO)
}

fn with_sign_of_divisor<T: Real>(remainder: T, divisor: T) -> T {
    if rounded_up(remainder, divisor) { remainder + divisor } else { remainder }
}
