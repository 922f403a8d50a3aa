//! Elementwise ops of one input.

mod activation;
mod analytic;
mod parts;
mod simple;

use runnel_core::{
    Backward, Complex32, Complex64, DType, Emit, Gradients, KernelContext, Op, Result, Value,
};
use runnel_cpu::{Cpu, Function};

use crate::support::gradient::chain;
use crate::support::{CpuContext, complex, same_shape, unsupported, via_f32};

pub(crate) const OPS: &[Op] = &[
    activation::ELU,
    activation::LEAKY_RELU,
    activation::RELU,
    activation::RELU6,
    activation::SELU,
    activation::SIGMOID,
    activation::SOFTPLUS,
    activation::SOFTSIGN,
    analytic::ACOS,
    analytic::ASIN,
    analytic::ATAN,
    analytic::COS,
    analytic::COSH,
    analytic::ERF,
    analytic::ERFC,
    analytic::EXP,
    analytic::EXPM1,
    analytic::LOG,
    analytic::LOG1P,
    analytic::RECIPROCAL,
    analytic::RSQRT,
    analytic::SIN,
    analytic::SINH,
    analytic::SQRT,
    analytic::TAN,
    analytic::TANH,
    parts::COMPLEX_ABS,
    parts::CONJ,
    parts::IMAG,
    parts::REAL,
    simple::ABS,
    simple::CEIL,
    simple::FLOOR,
    simple::IS_FINITE,
    simple::IS_INF,
    simple::IS_NAN,
    simple::LOGICAL_NOT,
    simple::NEG,
    simple::ROUND,
    simple::SIGN,
    simple::SQUARE,
];

const FLOATS: &[&str] = &["T: {bfloat16, half, float, double}"];
const INEXACT: &[&str] = &["T: {bfloat16, half, float, double, complex64, complex128}"];
const SIGNED_NUMBERS: &[&str] =
    &["T: {bfloat16, half, float, double, int8, int16, int32, int64, complex64, complex128}"];

/// An op whose output has its input's type and shape.
const fn unary(name: &'static str, attrs: &'static [&'static str]) -> Op {
    Op::new(name).inputs(&["x: T"]).outputs(&["y: T"]).attrs(attrs).shape(same_shape)
}

/// How a function is computed for f32, the one type that has to be fast.
#[derive(Clone, Copy)]
enum Single {
    Vector(Function),
    /// Transforms a slice in place.
    Slices(fn(&mut [f32])),
    /// A routine of the maths library, beside which an indirect call costs little.
    Library(fn(f32) -> f32),
}

/// The kernel of a function of floats.
fn map_floats(cx: &mut KernelContext, single: Single, double: fn(f64) -> f64) -> Result<()> {
    via_f32(cx, &|cx| map_widened(cx, single, double))
}

/// Like [`map_floats`], for an input that is already f32 or f64.
fn map_widened(cx: &mut KernelContext, single: Single, double: fn(f64) -> f64) -> Result<()> {
    match (cx.input(0).dtype(), single) {
        (DType::F32, Single::Vector(function)) => {
            let mut values = cx.take_input(0);
            Cpu::new(cx.pool()).map(function, values.as_mut_slice()?);
            cx.set_output(0, values)
        }
        (DType::F32, Single::Slices(transform)) => cx.map_slices(&transform),
        (DType::F32, Single::Library(function)) => cx.map_unary(function),
        (DType::F64, _) => cx.map_unary(double),
        (dtype, _) => Err(unsupported(dtype)),
    }
}

/// The kernel of a function of floats and complex numbers.
fn map_inexact(
    cx: &mut KernelContext,
    single: Single,
    double: fn(f64) -> f64,
    complex: fn(Complex64) -> Complex64,
) -> Result<()> {
    match cx.input(0).dtype() {
        DType::Complex64 => {
            cx.map_unary(|z: Complex32| complex::narrow(complex(complex::widen(z))))
        }
        DType::Complex128 => cx.map_unary(complex),
        _ => map_floats(cx, single, double),
    }
}

/// The gradient of an op whose derivative is `slope`.
fn with_slope(emit: &mut dyn Emit, call: &Backward, slope: Value) -> Result<Gradients> {
    Ok([Some(chain(emit, call.upstream(0), slope)?)].into())
}

/// The gradient of an op whose derivative is the op `derivative`.
fn with_derivative(emit: &mut dyn Emit, call: &Backward, derivative: &str) -> Result<Gradients> {
    let slope = emit.op(derivative, call.inputs)?;
    with_slope(emit, call, slope)
}

/// The gradient of an op for which one op, given `operands`, does all the work.
fn with_op(emit: &mut dyn Emit, op: &str, operands: [Value; 2]) -> Result<Gradients> {
    Ok([Some(emit.op(op, &operands)?)].into())
}
