//! The activation functions of neural networks.

use runnel_core::{Backward, Complex64, Emit, Gradients, KernelContext, Op, Result};
use runnel_cpu::Function;

use super::Single::{Library, Vector};
use super::{FLOATS, INEXACT, map_floats, map_inexact, unary, with_op, with_slope};
use crate::support::gradient::with_scalar;
use crate::support::{CpuContext, Float, Real, complex};

const fn activation(name: &'static str, attrs: &'static [&'static str]) -> Op {
    unary(name, attrs).inputs(&["features: T"]).outputs(&["activations: T"])
}

pub(super) const RELU: Op = activation("Relu", &["T: {realnumbertype, qint8}"])
    .cpu(kernels!(relu for reals))
    .gradient(|emit, call| with_op(emit, "ReluGrad", [call.upstream(0), call.output(0)]));

fn relu<T: Real>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary(rectify::<T>)
}

/// NaN stays NaN.
#[inline]
fn rectify<T: Real>(x: T) -> T {
    if x <= T::ZERO { T::ZERO } else { x }
}

pub(super) const RELU6: Op = activation("Relu6", &["T: realnumbertype"])
    .cpu(kernels!(relu6 for reals))
    .gradient(|emit, call| with_op(emit, "Relu6Grad", [call.upstream(0), call.output(0)]));

fn relu6<T: Real>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary(|x: T| if x > T::from_f64(6.0) { T::from_f64(6.0) } else { rectify(x) })
}

pub(super) const LEAKY_RELU: Op =
    activation("LeakyRelu", &["alpha: float = 0.2", "T: {half, bfloat16, float, double} = float"])
        .cpu(kernels!(leaky_relu for floats))
        .gradient(|emit, call| {
            let alpha = [("alpha", call.attr::<f32>("alpha")?.into())];
            let operands = [call.upstream(0), call.input(0)];
            Ok([Some(emit.op_with("LeakyReluGrad", &operands, &alpha)?)].into())
        });

fn leaky_relu<T: Float>(cx: &mut KernelContext) -> Result<()> {
    let alpha = T::from_f64(cx.attr::<f32>("alpha")?.into());
    cx.map_unary(move |x: T| if x > T::ZERO { x } else { x * alpha })
}

pub(super) const ELU: Op = activation("Elu", FLOATS)
    .cpu(|cx| map_floats(cx, Library(elu), elu))
    .gradient(|emit, call| with_op(emit, "EluGrad", [call.upstream(0), call.output(0)]));

fn elu<T: Float>(x: T) -> T {
    if x < T::ZERO { x.exp_m1() } else { x }
}

/// The constants with which SELU keeps a mean of zero and a variance of one.
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_DEPTH: f64 = 1.758_099_340_847_376_8;

pub(super) const SELU: Op = activation("Selu", FLOATS)
    .cpu(|cx| map_floats(cx, Library(selu), selu))
    .gradient(selu_gradient);

fn selu<T: Float>(x: T) -> T {
    elu(x) * T::from_f64(if x < T::ZERO { SELU_DEPTH } else { SELU_SCALE })
}

fn selu_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let negative = with_scalar(emit, "Less", call.output(0), 0.0)?;
    let curve = with_scalar(emit, "AddV2", call.output(0), SELU_DEPTH)?;
    let line = emit.scalar_like(SELU_SCALE, curve)?;
    let slope = emit.op("SelectV2", &[negative, curve, line])?;
    with_slope(emit, call, slope)
}

pub(super) const SIGMOID: Op = unary("Sigmoid", INEXACT)
    .cpu(|cx| {
        let complex = |z: Complex64| complex::reciprocal(complex::exp(-z) + 1.0);
        map_inexact(cx, Vector(Function::Sigmoid), |x| ((-x).exp() + 1.0).recip(), complex)
    })
    .gradient(|emit, call| with_op(emit, "SigmoidGrad", [call.output(0), call.upstream(0)]));

pub(super) const SOFTPLUS: Op = activation("Softplus", FLOATS)
    .cpu(|cx| map_floats(cx, Library(softplus), softplus))
    .gradient(|emit, call| with_op(emit, "SoftplusGrad", [call.upstream(0), call.input(0)]));

/// Written so that the exponential cannot overflow.
fn softplus<T: Float>(x: T) -> T {
    rectify(x) + (-x.abs()).exp().ln_1p()
}

pub(super) const SOFTSIGN: Op =
    activation("Softsign", FLOATS).cpu(kernels!(softsign for floats)).gradient(|emit, call| {
        let size = emit.op("Abs", call.inputs)?;
        let divisor = with_scalar(emit, "AddV2", size, 1.0)?;
        let divisor = emit.op("Square", &[divisor])?;
        with_op(emit, "RealDiv", [call.upstream(0), divisor])
    });

fn softsign<T: Float>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary(|x: T| x / (T::ONE + x.abs()))
}
