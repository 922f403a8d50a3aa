//! Sums, means, products and extremes over any set of axes.

use runnel_core::{
    Backward, DType, Dims, Element, Emit, Gradients, KernelContext, Op, PartialShape, Result,
    ShapeContext, Tensor, Value, ensure, resolve_axis,
};
use smallvec::{SmallVec, smallvec};

use super::fold::fold;
use crate::cast::cast;
use crate::support::complex::Inexact;
use crate::support::gradient::{cast_like, chain, split_by, with_scalar};
use crate::support::{CpuContext, Integer, Number, Real};

pub(super) const SUM: Op = Op::new("Sum")
    .inputs(&["input: T", "reduction_indices: Tidx"])
    .outputs(&["output: T"])
    .attrs(&["keep_dims: bool = false", "T: numbertype", "Tidx: {int32, int64} = int32"])
    .shape(reduced_shape)
    .cpu(kernels!(sum for numbers))
    .gradient(|emit, call| spread(emit, call, call.upstream(0)));

pub(super) const MEAN: Op = SUM
    .renamed("Mean")
    .cpu(kernels!(mean for floats + complex, integer_mean for integers))
    .gradient(mean_gradient);

pub(super) const PROD: Op =
    SUM.renamed("Prod").cpu(kernels!(product for numbers)).gradient(product_gradient);

pub(super) const MAX: Op = SUM
    .renamed("Max")
    .attrs(&[
        "keep_dims: bool = false",
        "T: {realnumbertype, quantizedtype}",
        "Tidx: {int32, int64} = int32",
    ])
    .cpu(kernels!(maximum for reals))
    .gradient(extreme_gradient);

pub(super) const MIN: Op = MAX.renamed("Min").cpu(kernels!(minimum for reals));

pub(super) const ALL: Op = SUM
    .renamed("All")
    .inputs(&["input: bool", "reduction_indices: Tidx"])
    .outputs(&["output: bool"])
    .attrs(&["keep_dims: bool = false", "Tidx: {int32, int64} = int32"])
    .cpu(|cx| reduce(cx, true, |x, y| x & y))
    .no_gradient();

pub(super) const ANY: Op = ALL.renamed("Any").cpu(|cx| reduce(cx, false, |x, y| x | y));

/// Whether each axis is reduced.
type Marks = SmallVec<[bool; 8]>;

/// The output's sizes, in which `one` stands for each reduced axis if `keep_dims` is set.
fn remaining<D: Copy>(dims: &[D], reduced: &[bool], one: Option<D>) -> impl Iterator<Item = D> {
    dims.iter()
        .zip(reduced)
        .filter_map(move |(&size, &reduced)| if reduced { one } else { Some(size) })
}

fn reduced_shape(cx: &mut ShapeContext) -> Result<()> {
    let (Some(dims), keep_dims) = (cx.input(0).dims(), cx.attr::<bool>("keep_dims")?) else {
        return Ok(());
    };
    let Some(axes) = cx.constant_ints(1) else {
        return if keep_dims {
            cx.set_output(0, PartialShape::of_rank(dims.len())?)
        } else {
            Ok(())
        };
    };
    let mut reduced: Marks = smallvec![false; dims.len()];
    for axis in axes {
        reduced[resolve_axis(axis, dims.len())?] = true;
    }
    let shape: PartialShape = remaining(dims, &reduced, keep_dims.then_some(Some(1))).collect();
    cx.set_output(0, shape)
}

/// Which axes the node reduces, and the shape that is left.
fn plan(cx: &KernelContext) -> Result<(Marks, Dims)> {
    let shape = cx.input(0).shape();
    let mut reduced: Marks = smallvec![false; shape.rank()];
    for axis in cx.input(1).to_ints()? {
        let axis = resolve_axis(axis, shape.rank())?;
        ensure!(!reduced[axis], "axis {axis} is listed twice");
        reduced[axis] = true;
    }
    let dims = remaining(shape, &reduced, cx.attr::<bool>("keep_dims")?.then_some(1)).collect();
    Ok((reduced, dims))
}

fn reduce<T: Element + Copy>(
    cx: &mut KernelContext,
    identity: T,
    f: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let (reduced, dims) = plan(cx)?;
    let output = fold(cx.pool(), cx.take_input(0), &reduced, &dims, identity, f)?;
    cx.set_output(0, output)
}

fn sum<T: Number>(cx: &mut KernelContext) -> Result<()> {
    reduce(cx, T::ZERO, T::plus)
}

fn product<T: Number>(cx: &mut KernelContext) -> Result<()> {
    reduce(cx, T::ONE, T::times)
}

fn maximum<T: Real>(cx: &mut KernelContext) -> Result<()> {
    reduce(cx, T::LOWEST, T::greater)
}

fn minimum<T: Real>(cx: &mut KernelContext) -> Result<()> {
    reduce(cx, T::HIGHEST, T::lesser)
}

/// Sums, then divides each sum by the number of its terms.
fn average<T: Number>(cx: &mut KernelContext, divide: impl Fn(T, T) -> T) -> Result<Tensor> {
    let len = cx.input(0).len();
    sum::<T>(cx)?;
    let mut sums = cx.take_output(0).unwrap_or_default();
    let count = len / sums.len().max(1);
    // The mean of nothing is NaN for floats, and zero for the other types.
    if count > 0 || T::DTYPE.is_float() {
        let count = T::from_f64(count as f64);
        sums.as_mut_slice::<T>()?.iter_mut().for_each(|sum| *sum = divide(*sum, count));
    }
    Ok(sums)
}

fn mean<T: Inexact>(cx: &mut KernelContext) -> Result<()> {
    let means = average(cx, T::over)?;
    cx.set_output(0, means)
}

/// Sums in 64 bits, so that a narrower type does not overflow.
fn integer_mean<T: Integer>(cx: &mut KernelContext) -> Result<()> {
    let wide = if T::LOWEST < T::ZERO { DType::I64 } else { DType::U64 };
    cx.inputs_mut()[0] = cast(cx.pool(), cx.take_input(0), wide)?;
    let means = dispatch!(wide, W in [i64, u64] => average::<W>(cx, |sum, count| sum / count))?;
    cx.set_output(0, cast(cx.pool(), means, T::DTYPE)?)
}

/// Gives a value of the output's shape the input's rank, with a size of one for each reduced axis.
fn restore_axes(emit: &mut dyn Emit, call: &Backward, value: Value) -> Result<Value> {
    if call.attr("keep_dims")? {
        return Ok(value);
    }
    let shape = emit.op("Shape", &[call.input(0)])?;
    let rank = emit.op("Size", &[shape])?;
    let (zero, one) = (emit.constant(Tensor::scalar(0)?)?, emit.constant(Tensor::scalar(1)?)?);
    let column = emit.constant(Tensor::vector(&[-1, 1])?)?;
    let axes = cast_like(emit, call.input(1), rank)?;
    let axes = emit.op("Reshape", &[axes, column])?;
    let operands = [emit.op("FloorMod", &[axes, rank])?, emit.op("Range", &[zero, rank, one])?];
    let matches = emit.op("Equal", &operands)?;
    let reduced = emit.op("Any", &[matches, zero])?;
    let shape = emit.op("SelectV2", &[reduced, one, shape])?;
    emit.op("Reshape", &[value, shape])
}

/// Reduces a value of the input's shape over the node's axes, keeping its rank.
fn reduce_again(emit: &mut dyn Emit, call: &Backward, op: &str, value: Value) -> Result<Value> {
    emit.op_with(op, &[value, call.input(1)], &[("keep_dims", true.into())])
}

/// Gives each element of the input the gradient of the output that it went into.
fn spread(emit: &mut dyn Emit, call: &Backward, gradient: Value) -> Result<Gradients> {
    let operands = [restore_axes(emit, call, gradient)?, emit.op("Shape", &[call.input(0)])?];
    Ok([Some(emit.op("BroadcastTo", &operands)?)].into())
}

fn mean_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let wide = [("out_type", DType::I64.into())];
    let (inputs, outputs) = (
        emit.op_with("Size", &[call.input(0)], &wide)?,
        emit.op_with("Size", call.outputs, &wide)?,
    );
    let outputs = with_scalar(emit, "Maximum", outputs, 1.0)?;
    let count = emit.op("FloorDiv", &[inputs, outputs])?;
    let count = cast_like(emit, count, call.upstream(0))?;
    let share = emit.op("RealDiv", &[call.upstream(0), count])?;
    spread(emit, call, share)
}

/// Elements that tie for the extreme share its gradient equally.
fn extreme_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let extreme = restore_axes(emit, call, call.output(0))?;
    let upstream = restore_axes(emit, call, call.upstream(0))?;
    let chosen = emit.op("Equal", &[call.input(0), extreme])?;
    let chosen = cast_like(emit, chosen, upstream)?;
    let ties = reduce_again(emit, call, "Sum", chosen)?;
    let share = emit.op("RealDiv", &[upstream, ties])?;
    Ok([Some(emit.op("Mul", &[chosen, share])?)].into())
}

/// The slope is the product of the other factors. Zeros are counted instead of divided by.
fn product_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let is_zero = with_scalar(emit, "Equal", call.input(0), 0.0)?;
    let zeros = cast_like(emit, is_zero, call.input(0))?;
    let factors = emit.op("AddV2", &[call.input(0), zeros])?;
    let product = reduce_again(emit, call, "Prod", factors)?;
    let others = emit.op("RealDiv", &[product, factors])?;
    let zero_count = reduce_again(emit, call, "Sum", zeros)?;
    let no_other_zero = emit.op("Equal", &[zero_count, zeros])?;
    let [slope, _] = split_by(emit, no_other_zero, others)?;
    let upstream = restore_axes(emit, call, call.upstream(0))?;
    Ok([Some(chain(emit, upstream, slope)?)].into())
}
