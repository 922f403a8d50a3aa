//! Softmax along the last axis, and the loss that is built on it.

use runnel_core::{
    Backward, DType, Emit, Gradients, KernelContext, Op, Result, ShapeContext, Tensor, Value,
    ensure, invalid, merge_dim,
};
use runnel_cpu::{Cpu, Pool};

use crate::support::gradient::unbroadcast_both;
use crate::support::{CpuContext, Float, broadcast_to, via_f32};

pub(super) const SOFTMAX: Op = Op::new("Softmax")
    .inputs(&["logits: T"])
    .outputs(&["softmax: T"])
    .attrs(&["T: {half, bfloat16, float, double}"])
    .shape(|cx| cx.set_output(0, cx.input(0).with_rank_at_least(1)?))
    .cpu(|cx| via_f32(cx, &|cx| softmax(cx, Scale::Linear)))
    .gradient(|emit, call| {
        Ok([Some(through_softmax(emit, call.upstream(0), call.output(0))?)].into())
    });

pub(super) const LOG_SOFTMAX: Op = SOFTMAX
    .renamed("LogSoftmax")
    .outputs(&["logsoftmax: T"])
    .cpu(|cx| via_f32(cx, &|cx| softmax(cx, Scale::Logarithmic)))
    .gradient(|emit, call| {
        let (total, shares) =
            (row_sums(emit, call.upstream(0))?, emit.op("Exp", &[call.output(0)])?);
        let shared = emit.op("Mul", &[total, shares])?;
        Ok([Some(emit.op("Sub", &[call.upstream(0), shared])?)].into())
    });

pub(super) const SPARSE_CROSS_ENTROPY: Op = Op::new("SparseSoftmaxCrossEntropyWithLogits")
    .inputs(&["features: T", "labels: Tlabels"])
    .outputs(&["loss: T", "backprop: T"])
    .attrs(&["T: {half, bfloat16, float, double}", "Tlabels: {int32, int64} = int64"])
    .shape(cross_entropy_shape)
    .cpu(kernels!(cross_entropy for floats))
    .gradient(|emit, call| Ok([Some(logits_gradient(emit, call)?)].into()));

pub(super) const CROSS_ENTROPY: Op = SPARSE_CROSS_ENTROPY
    .renamed("SoftmaxCrossEntropyWithLogits")
    .inputs(&["features: T", "labels: T"])
    .attrs(&["T: {half, bfloat16, float, double}"])
    .shape(|cx| {
        let shape = cx.input(0).broadcast(cx.input(1))?.with_rank(2)?;
        cx.set_output(0, [shape.dim(0)])?;
        cx.set_output(1, shape)
    })
    .cpu(kernels!(dense_cross_entropy for floats))
    .gradient(dense_cross_entropy_gradient);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scale {
    Linear,
    Logarithmic,
}

fn softmax(cx: &mut KernelContext, scale: Scale) -> Result<()> {
    let result = normalize(cx.pool(), cx.take_input(0), scale)?;
    cx.set_output(0, result)
}

fn normalize(pool: &Pool, mut logits: Tensor, scale: Scale) -> Result<Tensor> {
    let len = *logits.shape().last().ok_or_else(|| invalid!("logits must not be a scalar"))?;
    match (logits.dtype(), scale) {
        (DType::F32, Scale::Linear) => Cpu::new(pool).softmax(logits.as_mut_slice()?, len),
        (DType::F32, Scale::Logarithmic) => Cpu::new(pool).log_softmax(logits.as_mut_slice()?, len),
        _ => pool.for_each_rows(logits.as_mut_slice()?, len, len.saturating_mul(8), &|_, rows| {
            rows.chunks_mut(len).for_each(|row| normalize_f64(row, scale));
        }),
    }
    Ok(logits)
}

fn normalize_f64(row: &mut [f64], scale: Scale) {
    let greatest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = row.iter().map(|x| (x - greatest).exp()).sum();
    match scale {
        Scale::Linear => row.iter_mut().for_each(|x| *x = (*x - greatest).exp() / total),
        Scale::Logarithmic => row.iter_mut().for_each(|x| *x = (*x - greatest) - total.ln()),
    }
}

fn row_sums(emit: &mut dyn Emit, values: Value) -> Result<Value> {
    let last = emit.constant(Tensor::scalar(-1_i32)?)?;
    emit.op_with("Sum", &[values, last], &[("keep_dims", true.into())])
}

/// The gradient for the logits, given that for their softmax.
fn through_softmax(emit: &mut dyn Emit, upstream: Value, softmax: Value) -> Result<Value> {
    let weighted = emit.op("Mul", &[upstream, softmax])?;
    let mean = row_sums(emit, weighted)?;
    let centred = emit.op("Sub", &[upstream, mean])?;
    emit.op("Mul", &[centred, softmax])
}

fn cross_entropy_shape(cx: &mut ShapeContext) -> Result<()> {
    let (logits, labels) = (cx.input(0).with_rank(2)?, cx.input(1).with_rank(1)?);
    let batch = merge_dim(logits.dim(0), labels.dim(0))?;
    cx.set_output(0, [batch])?;
    cx.set_output(1, [batch, logits.dim(1)])
}

fn cross_entropy<T: Float>(cx: &mut KernelContext) -> Result<()> {
    let (logits, labels) = (cx.take_input(0), cx.input(1));
    let ([batch, classes], [count]) = (logits.dims("features")?, labels.dims("labels")?);
    ensure!(batch == count, "there are {batch} rows of logits, but {count} labels");
    ensure!(classes > 0, "the logits, of shape {}, have no classes", logits.shape());
    let logarithms = normalize(cx.pool(), logits.clone(), Scale::Logarithmic)?;
    let mut backprop = normalize(cx.pool(), logits, Scale::Linear)?;
    let mut loss = Tensor::zeros(T::DTYPE, &[batch])?;
    let (losses, slopes) = (loss.as_mut_slice::<T>()?, backprop.as_mut_slice::<T>()?);
    let logarithms = logarithms.as_slice::<T>()?;
    for (row, label) in labels.to_ints()?.into_iter().enumerate() {
        ensure!((0..classes as i64).contains(&label), "label {label} is not in [0, {classes})");
        let at = row * classes + label as usize;
        losses[row] = T::ZERO - logarithms[at];
        slopes[at] -= T::ONE;
    }
    cx.set_output(0, loss)?;
    cx.set_output(1, backprop)
}

fn dense_cross_entropy<T: Float>(cx: &mut KernelContext) -> Result<()> {
    let (pool, shape) = (cx.pool(), cx.input(0).shape().broadcast(cx.input(1).shape())?);
    let (logits, labels) =
        (broadcast_to(pool, cx.input(0), &shape)?, broadcast_to(pool, cx.input(1), &shape)?);
    let [batch, classes] = logits.dims("the features, broadcast with the labels,")?;
    let logarithms = normalize(pool, logits.clone(), Scale::Logarithmic)?;
    let mut backprop = normalize(pool, logits, Scale::Linear)?;
    let mut loss = Tensor::zeros(T::DTYPE, &[batch])?;
    let (losses, slopes) = (loss.as_mut_slice::<T>()?, backprop.as_mut_slice::<T>()?);
    let terms = labels.as_slice::<T>()?.iter().zip(logarithms.as_slice::<T>()?);
    for (at, (&label, &logarithm)) in terms.enumerate() {
        losses[at / classes] -= label * logarithm;
        slopes[at] -= label;
    }
    cx.set_output(0, loss)?;
    cx.set_output(1, backprop)
}

/// `values` with each row multiplied by the gradient for its loss.
fn scaled_by_loss(emit: &mut dyn Emit, call: &Backward, values: Value) -> Result<Value> {
    let last = emit.constant(Tensor::scalar(-1_i32)?)?;
    let per_row = emit.op("ExpandDims", &[call.upstream(0), last])?;
    emit.op("Mul", &[per_row, values])
}

fn logits_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Value> {
    let from_loss = scaled_by_loss(emit, call, call.output(1))?;
    // The second output is the softmax less the labels; second derivatives arrive through it.
    if !call.arrived[1] {
        return Ok(from_loss);
    }
    let softmax = emit.op("Softmax", &[call.input(0)])?;
    let from_backprop = through_softmax(emit, call.upstream(1), softmax)?;
    emit.op("AddV2", &[from_loss, from_backprop])
}

fn dense_cross_entropy_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let logarithms = emit.op("LogSoftmax", &[call.input(0)])?;
    let from_loss = scaled_by_loss(emit, call, logarithms)?;
    let from_both = emit.op("AddV2", &[from_loss, call.upstream(1)])?;
    let gradients = [logits_gradient(emit, call)?, emit.op("Neg", &[from_both])?];
    unbroadcast_both(emit, call, gradients)
}
