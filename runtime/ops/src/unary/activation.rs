//! The activation functions of neural networks.

use runnel_core::{Backward, Complex64, Emit, Gradients, KernelContext, Op, Result};
use runnel_cpu::Function;

use super::Single::{Library, Vector};
use super::{
    FLOATS, INEXACT, map_floats, map_inexact, map_widened, unary, with_derivative, with_op,
    with_slope,
};
use crate::support::gradient::{split_by, with_scalar};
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
    .gradient(|emit, call| {
        let below_cap = with_scalar(emit, "Less", call.output(0), 6.0)?;
        let [uncapped, _] = split_by(emit, below_cap, call.output(0))?;
        with_op(emit, "ReluGrad", [call.upstream(0), uncapped])
    });

fn relu6<T: Real>(cx: &mut KernelContext) -> Result<()> {
    cx.map_unary(|x: T| if x > T::from_f64(6.0) { T::from_f64(6.0) } else { rectify(x) })
}

pub(super) const LEAKY_RELU: Op =
    activation("LeakyRelu", &["alpha: float = 0.2", "T: {half, bfloat16, float, double} = float"])
        .cpu(kernels!(leaky_relu for floats))
        .gradient(|emit, call| {
            let positive = with_scalar(emit, "Greater", call.input(0), 0.0)?;
            let leaked =
                with_scalar(emit, "Mul", call.upstream(0), call.attr::<f32>("alpha")?.into())?;
            Ok([Some(emit.op("SelectV2", &[positive, call.upstream(0), leaked])?)].into())
        });

fn leaky_relu<T: Float>(cx: &mut KernelContext) -> Result<()> {
    let alpha = T::from_f64(cx.attr::<f32>("alpha")?.into());
    cx.map_unary(move |x: T| if x > T::ZERO { x } else { x * alpha })
}

pub(super) const ELU: Op = activation("Elu", FLOATS)
    .cpu(|cx| map_floats(cx, Vector(Function::Elu), elu))
    .gradient(|emit, call| {
        let dip = with_scalar(emit, "Minimum", call.output(0), 0.0)?;
        let slope = with_scalar(emit, "AddV2", dip, 1.0)?;
        with_slope(emit, call, slope)
    });

fn elu(x: f64) -> f64 {
    if x < 0.0 { x.exp_m1() } else { x }
}

/// The constants with which SELU keeps a mean of zero and a variance of one.
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
const SELU_DEPTH: f64 = 1.758_099_340_847_376_8;

pub(super) const SELU: Op =
    activation("Selu", FLOATS).cpu(kernels!(selu for floats)).gradient(selu_gradient);

fn selu<T: Float>(cx: &mut KernelContext) -> Result<()> {
    map_widened(cx, Vector(Function::Elu), elu)?;
    cx.inputs_mut()[0] = cx.take_output(0).unwrap_or_default();
    cx.map_unary(|y: T| y * T::from_f64(if y < T::ZERO { SELU_DEPTH } else { SELU_SCALE }))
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
    .gradient(|emit, call| {
        let one = emit.scalar_like(1.0, call.output(0))?;
        let complement = emit.op("Sub", &[one, call.output(0)])?;
        let slope = emit.op("Mul", &[call.output(0), complement])?;
        with_slope(emit, call, slope)
    });

pub(super) const SOFTPLUS: Op = activation("Softplus", FLOATS)
    .cpu(|cx| map_floats(cx, Library(softplus), softplus))
    .gradient(|emit, call| with_derivative(emit, call, "Sigmoid"));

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
