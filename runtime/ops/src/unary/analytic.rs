//! Roots, exponentials, trigonometry and error functions.

use std::f64::consts::FRAC_2_SQRT_PI;

use runnel_core::{Backward, Complex64, Emit, Gradients, Op, Result, Value};
use runnel_cpu::Function;

use super::Single::{Library, Slices, Vector};
use super::{
    FLOATS, INEXACT, SIGNED_NUMBERS, map_floats, map_inexact, unary, with_derivative, with_op,
    with_slope,
};
use crate::support::complex;
use crate::support::gradient::{conjugate, with_scalar};

pub(super) const RECIPROCAL: Op = unary("Reciprocal", SIGNED_NUMBERS)
    .cpu(|cx| {
        let single = Slices(|values| values.iter_mut().for_each(|x| *x = x.recip()));
        map_inexact(cx, single, f64::recip, complex::reciprocal)
    })
    .gradient(|emit, call| {
        let square = emit.op("Square", call.outputs)?;
        with_opposite_slope(emit, call, square)
    });

pub(super) const SQRT: Op = unary("Sqrt", INEXACT)
    .cpu(|cx| {
        let single = Slices(|values| values.iter_mut().for_each(|x| *x = x.sqrt()));
        map_inexact(cx, single, f64::sqrt, complex::sqrt)
    })
    .gradient(|emit, call| {
        let doubled = with_scalar(emit, "Mul", call.output(0), 2.0)?;
        with_inverse_slope(emit, call, doubled)
    });

pub(super) const RSQRT: Op = unary("Rsqrt", INEXACT)
    .cpu(|cx| {
        let single = Slices(|values| values.iter_mut().for_each(|x| *x = x.sqrt().recip()));
        map_inexact(cx, single, |x| x.sqrt().recip(), |z| complex::reciprocal(complex::sqrt(z)))
    })
    .gradient(|emit, call| {
        let cube = with_scalar(emit, "Pow", call.output(0), 3.0)?;
        let slope = with_scalar(emit, "Mul", cube, -0.5)?;
        with_slope(emit, call, slope)
    });

pub(super) const EXP: Op = unary("Exp", INEXACT)
    .cpu(|cx| map_inexact(cx, Vector(Function::Exp), f64::exp, complex::exp))
    .gradient(|emit, call| with_slope(emit, call, call.output(0)));

pub(super) const EXPM1: Op = unary("Expm1", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::exp_m1), f64::exp_m1, complex::exp_m1))
    .gradient(|emit, call| with_derivative(emit, call, "Exp"));

pub(super) const LOG: Op = unary("Log", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::ln), f64::ln, Complex64::ln))
    .gradient(|emit, call| with_inverse_slope(emit, call, call.input(0)));

pub(super) const LOG1P: Op = unary("Log1p", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::ln_1p), f64::ln_1p, complex::ln_1p))
    .gradient(|emit, call| {
        let sum = with_scalar(emit, "AddV2", call.input(0), 1.0)?;
        with_inverse_slope(emit, call, sum)
    });

pub(super) const SIN: Op = unary("Sin", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::sin), f64::sin, Complex64::sin))
    .gradient(|emit, call| with_derivative(emit, call, "Cos"));

pub(super) const COS: Op = unary("Cos", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::cos), f64::cos, Complex64::cos))
    .gradient(|emit, call| {
        let sine = emit.op("Sin", call.inputs)?;
        with_opposite_slope(emit, call, sine)
    });

pub(super) const TAN: Op = unary("Tan", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::tan), f64::tan, complex::tan))
    .gradient(|emit, call| {
        let slope = one_plus_square(emit, call.output(0))?;
        with_slope(emit, call, slope)
    });

pub(super) const ASIN: Op = unary("Asin", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::asin), f64::asin, complex::asin))
    .gradient(|emit, call| {
        let slope = arcsine_slope(emit, call.input(0))?;
        with_slope(emit, call, slope)
    });

pub(super) const ACOS: Op = unary("Acos", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::acos), f64::acos, complex::acos))
    .gradient(|emit, call| {
        let slope = arcsine_slope(emit, call.input(0))?;
        with_opposite_slope(emit, call, slope)
    });

pub(super) const ATAN: Op = unary("Atan", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::atan), f64::atan, complex::atan))
    .gradient(|emit, call| {
        let divisor = one_plus_square(emit, call.input(0))?;
        with_inverse_slope(emit, call, divisor)
    });

pub(super) const SINH: Op = unary("Sinh", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::sinh), f64::sinh, Complex64::sinh))
    .gradient(|emit, call| with_derivative(emit, call, "Cosh"));

pub(super) const COSH: Op = unary("Cosh", INEXACT)
    .cpu(|cx| map_inexact(cx, Library(f32::cosh), f64::cosh, Complex64::cosh))
    .gradient(|emit, call| with_derivative(emit, call, "Sinh"));

pub(super) const TANH: Op = unary("Tanh", INEXACT)
    .cpu(|cx| map_inexact(cx, Vector(Function::Tanh), f64::tanh, complex::tanh))
    .gradient(|emit, call| {
        let slope = one_minus_square(emit, call.output(0))?;
        with_slope(emit, call, slope)
    });

pub(super) const ERF: Op = unary("Erf", FLOATS)
    .cpu(|cx| map_floats(cx, Vector(Function::Erf), libm::erf))
    .gradient(|emit, call| bell_gradient(emit, call, FRAC_2_SQRT_PI));

pub(super) const ERFC: Op = unary("Erfc", FLOATS)
    .cpu(|cx| map_floats(cx, Vector(Function::Erfc), libm::erfc))
    .gradient(|emit, call| bell_gradient(emit, call, -FRAC_2_SQRT_PI));

/// The gradient of an op whose derivative is `height * exp(-x²)`.
fn bell_gradient(emit: &mut dyn Emit, call: &Backward, height: f64) -> Result<Gradients> {
    let square = emit.op("Square", call.inputs)?;
    let exponent = emit.op("Neg", &[square])?;
    let bell = emit.op("Exp", &[exponent])?;
    let slope = with_scalar(emit, "Mul", bell, height)?;
    with_slope(emit, call, slope)
}

fn with_opposite_slope(emit: &mut dyn Emit, call: &Backward, opposite: Value) -> Result<Gradients> {
    let slope = emit.op("Neg", &[opposite])?;
    with_slope(emit, call, slope)
}

fn with_inverse_slope(emit: &mut dyn Emit, call: &Backward, inverse: Value) -> Result<Gradients> {
    let inverse = conjugate(emit, inverse)?;
    with_op(emit, "RealDiv", [call.upstream(0), inverse])
}

fn one_plus_square(emit: &mut dyn Emit, x: Value) -> Result<Value> {
    let square = emit.op("Square", &[x])?;
    with_scalar(emit, "AddV2", square, 1.0)
}

fn one_minus_square(emit: &mut dyn Emit, x: Value) -> Result<Value> {
    let operands = [emit.scalar_like(1.0, x)?, emit.op("Square", &[x])?];
    emit.op("Sub", &operands)
}

fn arcsine_slope(emit: &mut dyn Emit, x: Value) -> Result<Value> {
    let difference = one_minus_square(emit, x)?;
    emit.op("Rsqrt", &[difference])
}
