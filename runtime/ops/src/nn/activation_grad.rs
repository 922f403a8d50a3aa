//! The ops with which TensorFlow's training graphs differentiate activations. Each multiplies a
//! gradient by a slope that it finds from the activation's input or output.

use runnel_core::{Backward, Emit, Gradients, KernelContext, Op, Result, Value, ensure};

use crate::linalg::conjugate_in_place;
use crate::support::complex::Inexact;
use crate::support::gradient::{chain, split_by, with_scalar};
use crate::support::indexing::op_like;
use crate::support::{CpuContext, Float, Real};

pub(super) const RELU_GRAD: Op = Op::new("ReluGrad")
    .inputs(&["gradients: T", "features: T"])
    .outputs(&["backprops: T"])
    .attrs(&["T: realnumbertype"])
    .shape(|cx| cx.set_output(0, cx.input(0).merge(cx.input(1))?))
    .cpu(kernels!(relu_grad for reals))
    .gradient(|emit, call| Ok([Some(reapplied(emit, call)?)].into()));

pub(super) const RELU6_GRAD: Op =
    RELU_GRAD.renamed("Relu6Grad").cpu(kernels!(relu6_grad for reals));

pub(super) const LEAKY_RELU_GRAD: Op = RELU_GRAD
    .renamed("LeakyReluGrad")
    .attrs(&["alpha: float = 0.2", "T: {half, bfloat16, float, double} = float"])
    .cpu(kernels!(leaky_relu_grad for floats));

pub(super) const SOFTPLUS_GRAD: Op = RELU_GRAD
    .renamed("SoftplusGrad")
    .attrs(&["T: {half, bfloat16, float, double}"])
    .cpu(kernels!(softplus_grad for floats))
    .gradient(|emit, call| {
        let weighted = emit.op("Mul", &[call.upstream(0), call.input(0)])?;
        let sigmoid = emit.op("Sigmoid", &[call.input(1)])?;
        Ok([Some(reapplied(emit, call)?), Some(emit.op("SigmoidGrad", &[sigmoid, weighted])?)]
            .into())
    });

pub(super) const ELU_GRAD: Op = SOFTPLUS_GRAD
    .renamed("EluGrad")
    .inputs(&["gradients: T", "outputs: T"])
    .cpu(kernels!(elu_grad for floats))
    .gradient(|emit, call| {
        let weighted = emit.op("Mul", &[call.upstream(0), call.input(0)])?;
        let is_negative = with_scalar(emit, "Less", call.input(1), 0.0)?;
        let [curved, _] = split_by(emit, is_negative, weighted)?;
        Ok([Some(reapplied(emit, call)?), Some(curved)].into())
    });

pub(super) const SELU_GRAD: Op = ELU_GRAD.renamed("SeluGrad").cpu(kernels!(selu_grad for floats));

pub(super) const SIGMOID_GRAD: Op = RELU_GRAD
    .renamed("SigmoidGrad")
    .inputs(&["y: T", "dy: T"])
    .outputs(&["z: T"])
    .attrs(&["T: {bfloat16, half, float, double, complex64, complex128}"])
    .cpu(kernels!(sigmoid_grad for floats + complex))
    .gradient(|emit, call| {
        let doubled = with_scalar(emit, "Mul", call.input(0), -2.0)?;
        let curvature = with_scalar(emit, "AddV2", doubled, 1.0)?;
        curved_gradient(emit, call, curvature)
    });

pub(super) const TANH_GRAD: Op = SIGMOID_GRAD
    .renamed("TanhGrad")
    .cpu(kernels!(tanh_grad for floats + complex))
    .gradient(|emit, call| monomial_gradient(emit, call, -2.0, 1.0));

pub(super) const SQRT_GRAD: Op = SIGMOID_GRAD
    .renamed("SqrtGrad")
    .cpu(kernels!(sqrt_grad for floats + complex))
    .gradient(|emit, call| monomial_gradient(emit, call, -0.5, -2.0));

pub(super) const RSQRT_GRAD: Op = SIGMOID_GRAD
    .renamed("RsqrtGrad")
    .cpu(kernels!(rsqrt_grad for floats + complex))
    .gradient(|emit, call| monomial_gradient(emit, call, -1.5, 2.0));

/// These ops do not broadcast.
fn expect_equal_shapes(cx: &KernelContext) -> Result<()> {
    let (first, second) = (cx.input(0).shape(), cx.input(1).shape());
    ensure!(first == second, "shapes {first} and {second} must be equal");
    Ok(())
}

fn relu_grad<T: Real>(cx: &mut KernelContext) -> Result<()> {
    expect_equal_shapes(cx)?;
    // A product, not a choice, so that a gradient that is not finite shows as NaN.
    cx.map_binary(|dy: T, x| dy.times(if x > T::ZERO { T::ONE } else { T::ZERO }))
}

fn relu6_grad<T: Real>(cx: &mut KernelContext) -> Result<()> {
    expect_equal_shapes(cx)?;
    let six = T::from_f64(6.0);
    cx.map_binary(|dy: T, x| dy.times(if x > T::ZERO && x < six { T::ONE } else { T::ZERO }))
}

fn leaky_relu_grad<T: Float>(cx: &mut KernelContext) -> Result<()> {
    expect_equal_shapes(cx)?;
    let alpha = T::from_f64(cx.attr::<f32>("alpha")?.into());
    cx.map_binary(|dy: T, x| if x > T::ZERO { dy } else { dy * alpha })
}

fn softplus_grad<T: Float>(cx: &mut KernelContext) -> Result<()> {
    expect_equal_shapes(cx)?;
    cx.map_binary(|dy: T, x| dy / ((-x).exp() + T::ONE))
}

fn elu_grad<T: Float>(cx: &mut KernelContext) -> Result<()> {
    exponential_grad(cx, T::ONE, T::ONE)
}

fn selu_grad<T: Float>(cx: &mut KernelContext) -> Result<()> {
    exponential_grad(cx, T::from_f64(1.050_700_987_355_480_5), T::from_f64(1.758_099_340_847_376_8))
}

/// For a unit of slope `scale` above zero, which falls toward `-depth` below it.
fn exponential_grad<T: Float>(cx: &mut KernelContext, scale: T, depth: T) -> Result<()> {
    expect_equal_shapes(cx)?;
    cx.map_binary(|dy: T, y| dy * if y < T::ZERO { y + depth } else { scale })
}

fn sigmoid_grad<T: Inexact>(cx: &mut KernelContext) -> Result<()> {
    expect_equal_shapes(cx)?;
    cx.map_binary(|y: T, dy| dy * y * (T::ONE - y))
}

fn tanh_grad<T: Inexact>(cx: &mut KernelContext) -> Result<()> {
    expect_equal_shapes(cx)?;
    cx.map_binary(|y: T, dy| dy * (T::ONE - y * y))
}

fn sqrt_grad<T: Inexact>(cx: &mut KernelContext) -> Result<()> {
    root_grad(cx, |y: T, dy| (T::from_f64(0.5) * dy).over(y))
}

fn rsqrt_grad<T: Inexact>(cx: &mut KernelContext) -> Result<()> {
    root_grad(cx, |y: T, dy| T::from_f64(-0.5) * (dy * y) * (y * y))
}

/// The roots conjugate `y`, and keep a gradient of zero where their slope is infinite.
fn root_grad<T: Inexact>(cx: &mut KernelContext, f: impl Fn(T, T) -> T + Sync) -> Result<()> {
    expect_equal_shapes(cx)?;
    if T::DTYPE.is_complex() {
        conjugate_in_place(&mut cx.inputs_mut()[0])?;
    }
    cx.map_binary(|y: T, dy| if dy == T::ZERO { T::ZERO } else { f(y, dy) })
}

/// The gradient for the first input, in which the op is linear.
fn reapplied(emit: &mut dyn Emit, call: &Backward) -> Result<Value> {
    op_like(emit, call.op.name(), &[call.upstream(0), call.input(1)], call, &["alpha"])
}

/// The gradients for `y` and `dy`, given the derivative of the slope with respect to `y`.
fn curved_gradient(emit: &mut dyn Emit, call: &Backward, curvature: Value) -> Result<Gradients> {
    let slope = emit.op("Mul", &[call.input(1), curvature])?;
    let linear = emit.op(call.op.name(), &[call.input(0), call.upstream(0)])?;
    Ok([Some(chain(emit, call.upstream(0), slope)?), Some(linear)].into())
}

fn monomial_gradient(
    emit: &mut dyn Emit,
    call: &Backward,
    factor: f64,
    exponent: f64,
) -> Result<Gradients> {
    let power = with_scalar(emit, "Pow", call.input(0), exponent)?;
    let curvature = with_scalar(emit, "Mul", power, factor)?;
    curved_gradient(emit, call, curvature)
}
