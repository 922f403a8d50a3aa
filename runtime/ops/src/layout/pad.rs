//! Ops that add a border.

use runnel_core::{
    Attrs, Backward, Emit, Gradients, KernelContext, Op, PartialShape, Result, Tensor, ensure,
};
use runnel_cpu::Pool;

use crate::support::indexing::{op_like, shape_as, sum_by_origin};
use crate::support::movement::{Region, remap_axis};
use crate::support::operands::{Operands, add_dims, exact, non_negative, of_rank};
use crate::support::{CpuContext, broadcast_to};

/// How much comes before and after, along one axis.
pub(super) type Margin = [usize; 2];

/// The margins in an input that must have a row for each of `axes`, if it is known.
pub(super) fn margins(
    cx: &dyn Operands,
    index: usize,
    axes: usize,
    what: &str,
) -> Result<Option<Vec<Margin>>> {
    let shape = cx.shape(index);
    ensure!(shape.admits(&[axes, 2]), "{what} must have shape [{axes},2], but has shape {shape}");
    let Some(values) = cx.ints(index) else { return Ok(None) };
    Ok(Some(non_negative(&values, what)?.as_chunks().0.to_vec()))
}

pub(super) const PAD: Op = Op::new("Pad")
    .inputs(&["input: T", "paddings: Tpaddings"])
    .outputs(&["output: T"])
    .attrs(&["T: type", "Tpaddings: {int32, int64} = int32"])
    .shape(|cx| cx.set_output(0, padded(cx)?))
    .cpu(|cx| {
        let shape = exact(&padded(cx)?)?;
        let margins = margins(cx, 1, shape.rank(), "paddings")?.unwrap_or_default();
        cx.set_output(0, pad(cx.pool(), cx.input(0), &shape, &margins, cx.inputs().get(2))?)
    })
    .gradient(pad_gradient);

pub(super) const PAD_V2: Op =
    PAD.renamed("PadV2").inputs(&["input: T", "paddings: Tpaddings", "constant_values: T"]);

fn padded(cx: &dyn Operands) -> Result<PartialShape> {
    if cx.count() > 2 {
        cx.ranked(2, 0, "constant_values")?;
    }
    let (input, paddings) = (cx.shape(0), cx.ranked(1, 2, "paddings")?);
    let Some(rank) = input.rank().or(paddings.dim(0)) else { return Ok(input) };
    let Some(margins) = margins(cx, 1, rank, "paddings")? else { return of_rank(Some(rank)) };
    let size = |(axis, margin): (usize, Margin)| {
        margin.map(Some).into_iter().try_fold(input.dim(axis), add_dims)
    };
    margins.into_iter().enumerate().map(size).collect()
}

/// Sets `input` within a tensor of shape `dims` that is otherwise `filler`, or zero.
pub(super) fn pad(
    pool: &Pool,
    input: &Tensor,
    dims: &[usize],
    margins: &[Margin],
    filler: Option<&Tensor>,
) -> Result<Tensor> {
    if input.shape()[..] == *dims {
        return Ok(input.clone());
    }
    let mut output = match filler {
        Some(filler) => broadcast_to(pool, filler, dims)?,
        None => Tensor::zeros(input.dtype(), dims)?,
    };
    interior(dims, margins).write(&mut output, input)?;
    Ok(output)
}

/// What is left of a tensor of shape `dims` without its margins.
pub(super) fn interior(dims: &[usize], margins: &[Margin]) -> Region {
    let mut region = Region::whole(dims);
    for (axis, &[before, after]) in margins.iter().enumerate() {
        region.narrow(axis, before, dims[axis] - before - after, 1);
    }
    region
}

/// As in TensorFlow, none reaches `constant_values`.
fn pad_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let columns = Attrs::from_iter([("num", 2.into()), ("axis", 1.into())]);
    let before = emit.apply("Unpack", &[call.input(1)], columns)?[0];
    let shape = shape_as(emit, call.input(0), before)?;
    Ok([Some(emit.op("Slice", &[call.upstream(0), before, shape])?)].into())
}

pub(super) const MIRROR_PAD: Op = PAD
    .renamed("MirrorPad")
    .attrs(&["T: type", "Tpaddings: {int32, int64} = int32", "mode: {'REFLECT', 'SYMMETRIC'}"])
    .cpu(mirror_pad)
    .gradient(mirror_pad_gradient);

fn mirror_pad(cx: &mut KernelContext) -> Result<()> {
    let margins = margins(cx, 1, cx.input(0).rank(), "paddings")?.unwrap_or_default();
    let mode = cx.attr::<&str>("mode")?;
    // A reflection does not repeat the element at the edge.
    let skipped = usize::from(mode == "REFLECT");
    let mut output = cx.take_input(0);
    for (axis, &[before, after]) in margins.iter().enumerate().rev() {
        let (size, widest) = (output.shape()[axis], before.max(after));
        ensure!(
            widest + skipped <= size,
            "axis {axis}, of size {size}, is too short for {mode} padding of {widest}"
        );
        let count = [before, after].map(Some).into_iter().try_fold(Some(size), add_dims)?;
        if let Some(count) = count.filter(|_| widest > 0) {
            let origin = |at: usize| match at.checked_sub(before) {
                None => before - at - 1 + skipped,
                Some(inside) if inside < size => inside,
                Some(beyond) => 2 * size - beyond - 1 - skipped,
            };
            output = remap_axis(cx.pool(), &output, axis, count, &origin)?;
        }
    }
    cx.set_output(0, output)
}

fn mirror_pad_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let shape = [emit.op("Shape", &[call.input(0)])?, emit.constant(Tensor::vector::<i32>(&[])?)?];
    let gradient = sum_by_origin(emit, call, shape, &|emit, numbers| {
        op_like(emit, "MirrorPad", &[numbers, call.input(1)], call, &["mode"])
    });
    Ok([Some(gradient?)].into())
}
