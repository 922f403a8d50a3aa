//! Ops that take a regular part of a tensor.

mod selection;

use runnel_core::{
    Backward, DType, Emit, Gradients, KernelContext, Op, PartialShape, Result, Shape, Tensor,
    ensure, merge_dim,
};

use crate::support::CpuContext;
use crate::support::indexing::{cast, op_like, shape_as};
use crate::support::movement::Region;
use crate::support::operands::{Operands, carry_picked, exact, non_negative};
use selection::{MASKS, Selection};

pub(crate) const OPS: &[Op] = &[SLICE, STRIDED_SLICE, STRIDED_SLICE_GRAD];

const SLICE: Op = Op::new("Slice")
    .inputs(&["input: T", "begin: Index", "size: Index"])
    .outputs(&["output: T"])
    .attrs(&["T: type", "Index: {int32, int64}"])
    .shape(|cx| {
        let shape = sliced(cx)?;
        cx.set_output(0, &shape)?;
        let Some((first, count)) = cx.constant_int(1).zip(shape.dim(0)) else { return Ok(()) };
        carry_picked(cx, 0, (first..i64::MAX).take(count))
    })
    .cpu(|cx| {
        let (shape, input) = (exact(&sliced(cx)?)?, cx.input(0));
        let mut region = Region::whole(input.shape());
        for (axis, first) in cx.input(1).to_ints()?.into_iter().enumerate() {
            region.narrow(axis, first as usize, shape[axis], 1);
        }
        cx.set_output(0, region.read(cx.pool(), input, &shape)?)
    })
    .gradient(slice_gradient);

fn sliced(cx: &dyn Operands) -> Result<PartialShape> {
    let rank = merge_dim(cx.length(1, "begin")?, cx.length(2, "size")?)
        .map_err(|error| error.context("begin and size"))?;
    let Some(rank) = rank.or(cx.shape(0).rank()) else { return Ok(PartialShape::UNKNOWN) };
    let input = cx.ranked(0, rank, "begin must have an entry for each axis")?;
    let Some(sizes) = cx.ints(2) else { return PartialShape::of_rank(rank) };
    let begin = cx.ints(1).map(|begin| non_negative(&begin, "begin")).transpose()?;
    let size = |(axis, size): (usize, i64)| {
        ensure!(size >= -1, "size {size} is negative, and only -1 means the rest of the axis");
        let size = usize::try_from(size).ok();
        let (Some(whole), Some(begin)) = (input.dim(axis), &begin) else { return Ok(size) };
        let end = begin[axis] + size.unwrap_or(0);
        ensure!(end <= whole, "the slice reaches {end} on axis {axis}, of size {whole}");
        Ok(size.or(Some(whole - end)))
    };
    sizes.into_iter().enumerate().map(size).collect()
}

fn slice_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let before = call.input(1);
    let shapes = [shape_as(emit, call.input(0), before)?, shape_as(emit, call.output(0), before)?];
    let spare = emit.op("Sub", &shapes)?;
    let after = emit.op("Sub", &[spare, before])?;
    let paddings = emit.op_with("Pack", &[before, after], &[("axis", 1.into())])?;
    Ok([Some(emit.op("Pad", &[call.upstream(0), paddings])?)].into())
}

/// The attributes of an op that slices with strides, given the types of its indices.
macro_rules! strided_attrs {
    ($index:literal) => {
        &[
            "T: type",
            $index,
            "begin_mask: int = 0",
            "end_mask: int = 0",
            "ellipsis_mask: int = 0",
            "new_axis_mask: int = 0",
            "shrink_axis_mask: int = 0",
        ]
    };
}

const STRIDED_SLICE: Op = Op::new("StridedSlice")
    .inputs(&["input: T", "begin: Index", "end: Index", "strides: Index"])
    .outputs(&["output: T"])
    .attrs(strided_attrs!("Index: {int16, int32, int64}"))
    .shape(|cx| {
        let selection = Selection::new(cx, cx.input(0))?;
        cx.set_output(0, &selection.shape)?;
        carry_picked(cx, 0, selection.positions())
    })
    .cpu(|cx| {
        let input = cx.input(0);
        let (region, shape) = Selection::locate(cx, input.shape())?;
        cx.set_output(0, region.read(cx.pool(), input, &shape)?)
    })
    .gradient(strided_slice_gradient);

fn strided_slice_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    // `StridedSliceGrad` takes no int16.
    let mut inputs = [call.input(0), call.input(1), call.input(2), call.input(3), call.upstream(0)];
    for bounds in &mut inputs[1..4] {
        *bounds = cast(emit, *bounds, DType::I64)?;
    }
    inputs[0] = shape_as(emit, call.input(0), inputs[1])?;
    Ok([Some(op_like(emit, "StridedSliceGrad", &inputs, call, &MASKS)?)].into())
}

const STRIDED_SLICE_GRAD: Op = Op::new("StridedSliceGrad")
    .inputs(&["shape: Index", "begin: Index", "end: Index", "strides: Index", "dy: T"])
    .outputs(&["output: T"])
    .attrs(strided_attrs!("Index: {int32, int64}"))
    .shape(|cx| {
        cx.length(0, "shape")?;
        cx.set_output(0, cx.input_as_shape(0)?)
    })
    .cpu(strided_slice_grad)
    .gradient(|emit, call| {
        let inputs = [call.upstream, &call.inputs[1..4]].concat();
        let gradient = op_like(emit, "StridedSlice", &inputs, call, &MASKS)?;
        Ok([None, None, None, None, Some(gradient)].into())
    });

fn strided_slice_grad(cx: &mut KernelContext) -> Result<()> {
    cx.length(0, "shape")?;
    let (whole, part) = (Shape::from_signed(&cx.input(0).to_ints()?)?, cx.input(4));
    let (region, shape) = Selection::locate(cx, &whole)?;
    ensure!(*part.shape() == shape, "dy must have shape {shape}, but has shape {}", part.shape());
    let mut output = Tensor::zeros(part.dtype(), &whole)?;
    region.write(&mut output, part)?;
    cx.set_output(0, output)
}
