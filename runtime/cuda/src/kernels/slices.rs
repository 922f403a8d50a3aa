//! Ops that take parts of a tensor. A part whose elements lie together costs no copy.

use runnel_core::{KernelContext, Result, Tensor, ensure, resolve_axis};

use super::movement::{moving, sizes};
use super::region::Region;
use super::{GpuOp, output_shape};
use crate::gpu::Gpu;

pub(super) const OPS: &[GpuOp] = &[
    moving("Slice", slice).host(&["begin", "size"]),
    moving("StridedSlice", strided_slice).host(&["begin", "end", "strides"]),
    moving("Split", split).host(&["split_dim"]),
    moving("SplitV", split_unevenly).host(&["size_splits", "split_dim"]),
    moving("Unpack", unpack),
];

fn slice(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let (shape, mut region) = (output_shape(cx)?, Region::whole(cx.input(0)));
    for (axis, (first, &count)) in sizes(cx.input(1))?.into_iter().zip(shape.iter()).enumerate() {
        region = region.narrowed(axis, first, count)?;
    }
    let output = region.read(gpu, &shape)?;
    cx.set_output(0, output)
}

/// The shape function has checked the slice and counted each range, so only the starts are left.
fn strided_slice(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let (shape, input) = (output_shape(cx)?, cx.input(0));
    let masks = ["begin_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];
    let [open, ellipsis, new_axis, shrink] = masks.map(|name| cx.attr::<i64>(name).unwrap_or(0));
    let (begins, steps) = (cx.input(1).to_ints()?, cx.input(3).to_ints()?);
    let named = (0..steps.len()).filter(|entry| (ellipsis | new_axis) >> entry & 1 == 0).count();

    let (mut region, mut axis, mut output_axis) = (Region::whole(input), 0, 0);
    for (entry, (begin, step)) in begins.into_iter().zip(steps).enumerate() {
        let has = |mask: i64| mask >> entry & 1 == 1;
        let (taken, given) = if has(ellipsis) {
            (input.rank() - named, input.rank() - named)
        } else if has(new_axis) {
            (0, 1)
        } else {
            let size = input.shape()[axis] as i64;
            let first = match begin {
                _ if has(open) && !has(shrink) => i64::from(step < 0) * size,
                ..0 => begin + size,
                _ => begin,
            };
            let count = if has(shrink) { 1 } else { shape[output_axis] };
            region = region.stepped(axis, first.clamp(0, size - 1) as usize, count, step)?;
            (1, usize::from(!has(shrink)))
        };
        (axis, output_axis) = (axis + taken, output_axis + given);
    }
    let output = region.read(gpu, &shape)?;
    cx.set_output(0, output)
}

fn split(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let (shape, input) = (output_shape(cx)?, cx.input(1).clone());
    let axis = resolve_axis(cx.input(0).to_int()?, input.rank())?;
    cut(gpu, cx, &input, axis, &vec![shape[axis]; cx.output_count()], None)
}

fn split_unevenly(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    output_shape(cx)?;
    let (input, given) = (cx.input(0).clone(), cx.input(1).to_ints()?);
    let axis = resolve_axis(cx.input(2).to_int()?, input.rank())?;
    // One length may be -1, for all that the others leave.
    let known = given.iter().fold(0_usize, |sum, &len| sum.saturating_add(len.max(0) as usize));
    let rest = input.shape()[axis].saturating_sub(known);
    let lengths =
        Vec::from_iter(given.iter().map(|&len| if len == -1 { rest } else { len as usize }));
    cut(gpu, cx, &input, axis, &lengths, None)
}

fn unpack(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let (shape, input) = (output_shape(cx)?, cx.input(0).clone());
    let axis = resolve_axis(cx.attr("axis")?, input.rank())?;
    cut(gpu, cx, &input, axis, &vec![1; cx.output_count()], Some(&shape))
}

/// Outputs the parts of `input` along `axis`, each under the shape `dims` if that is given.
fn cut(
    gpu: &Gpu,
    cx: &mut KernelContext,
    input: &Tensor,
    axis: usize,
    lengths: &[usize],
    dims: Option<&[usize]>,
) -> Result<()> {
    ensure!(lengths.len() == cx.output_count(), "there is not one length for each output");
    let mut start = 0;
    for (index, &length) in lengths.iter().enumerate() {
        let part = Region::whole(input).narrowed(axis, start, length)?;
        let dims = dims.unwrap_or(part.dims()).to_vec();
        cx.set_output(index, part.read(gpu, &dims)?)?;
        start += length;
    }
    ensure!(start == input.shape()[axis], "the parts do not make up the whole");
    Ok(())
}
