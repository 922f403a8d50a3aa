//! Ops that rearrange, repeat and join tensors.

use runnel_core::{KernelContext, Result, Tensor, ensure, invalid, resolve_axis};

use super::region::Region;
use super::{Body, GpuOp, REAL, Run, output_shape};
use crate::gpu::Gpu;

pub(super) const OPS: &[GpuOp] = &[
    moving("Transpose", transpose).host(&["perm"]),
    moving("ReverseV2", reverse).host(&["axis"]),
    moving("BroadcastTo", |gpu, cx| broadcast(gpu, cx, 0)).host(&["shape"]),
    moving("Fill", |gpu, cx| broadcast(gpu, cx, 1)).host(&["dims"]),
    moving("Tile", tile).host(&["multiples"]),
    moving("Pad", pad).host(&["paddings"]),
    moving("PadV2", pad).host(&["paddings"]),
    moving("ConcatV2", concatenate).host(&["axis"]),
    moving("Pack", pack),
    // A list is on the host, and its elements are wherever they were made.
    LIST,
    LIST.renamed("TensorListGetItem"),
    LIST.renamed("TensorListSetItem"),
    LIST.renamed("TensorListStack"),
    // A variable moves here when it is first read here. Until then a plan can make it a constant,
    // fold it into others and fuse its readers, all of which is the host's work.
    GpuOp::with_body("AssignVariableOp", Body::Shared).types(&[]).host(&["resource", "value"]),
];

const LIST: GpuOp = GpuOp::with_body("TensorListFromTensor", Body::Shared)
    .types(&[("element_dtype", REAL)])
    .host(&["input_handle", "output_handle", "element_shape", "index"]);

pub(super) const fn moving(name: &'static str, run: Run) -> GpuOp {
    GpuOp::new(name, run).types(&[("T", REAL)])
}

/// The elements of an integer input. A negative one becomes too large for any use.
pub(super) fn sizes(input: &Tensor) -> Result<Vec<usize>> {
    Ok(input.to_ints()?.into_iter().map(|size| size as usize).collect())
}

fn transpose(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let shape = output_shape(cx)?;
    let output = Region::whole(cx.input(0)).permuted(&sizes(cx.input(1))?)?.read(gpu, &shape)?;
    cx.set_output(0, output)
}

fn reverse(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let (shape, mut region) = (output_shape(cx)?, Region::whole(cx.input(0)));
    for axis in cx.input(1).to_ints()? {
        let axis = resolve_axis(axis, shape.rank())?;
        ensure!(region.strides()[axis] > 0, "an axis is repeated");
        region = region.stepped(axis, shape[axis] - 1, shape[axis], -1)?;
    }
    let output = region.read(gpu, &shape)?;
    cx.set_output(0, output)
}

fn broadcast(gpu: &Gpu, cx: &mut KernelContext, input: usize) -> Result<()> {
    let shape = output_shape(cx)?;
    ensure!(sizes(cx.input(1 - input))? == shape[..], "a size is not given");
    let output = Region::whole(cx.input(input)).broadcast(&shape)?.read(gpu, &shape)?;
    cx.set_output(0, output)
}

fn tile(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let (shape, input) = (output_shape(cx)?, cx.input(0));
    let once = Vec::from_iter(input.shape().iter().flat_map(|&size| [1, size]));
    let pairs = sizes(cx.input(1))?.into_iter().zip(input.shape().iter());
    let repeated = Vec::from_iter(pairs.flat_map(|(times, &size)| [times, size]));
    let output = Region::reshaped(input, &once)?.broadcast(&repeated)?.read(gpu, &shape)?;
    cx.set_output(0, output)
}

fn pad(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let (shape, input) = (output_shape(cx)?, cx.input(0));
    let output = gpu.allocate(input.dtype(), &shape)?;
    let mut interior = Region::whole(&output);
    let filler = cx.inputs().get(2).map(|it| Region::whole(it).broadcast(&shape)).transpose()?;
    interior.write(gpu, filler.as_ref())?;
    let befores = sizes(cx.input(1))?.into_iter().step_by(2);
    for (axis, (before, &size)) in befores.zip(input.shape().iter()).enumerate() {
        interior = interior.narrowed(axis, before, size)?;
    }
    interior.write(gpu, Some(&Region::whole(input)))?;
    cx.set_output(0, output)
}

fn concatenate(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let (shape, last) = (output_shape(cx)?, cx.inputs().len() - 1);
    let axis = resolve_axis(cx.input(last).to_int()?, shape.rank())?;
    let output = join(gpu, &Vec::from_iter(&cx.inputs()[..last]), &shape, axis)?;
    cx.set_output(0, output)
}

fn pack(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let shape = output_shape(cx)?;
    let axis = resolve_axis(cx.attr("axis")?, shape.rank())?;
    let output = join(gpu, &Vec::from_iter(cx.inputs()), &shape, axis)?;
    cx.set_output(0, output)
}

pub(crate) fn join_in_order(gpu: &Gpu, parts: &[&Tensor], dims: &[usize]) -> Result<Tensor> {
    join(gpu, parts, dims, 0)
}

/// A tensor of shape `dims` from parts that follow one another along `axis`.
fn join(gpu: &Gpu, parts: &[&Tensor], dims: &[usize], axis: usize) -> Result<Tensor> {
    let first = parts.first().ok_or_else(|| invalid!("there is nothing to join"))?;
    let (output, rows) = (gpu.allocate(first.dtype(), dims)?, dims[..axis].iter().product());
    let (whole, mut start) = (Region::reshaped(&output, &[rows, output.len() / rows])?, 0);
    for part in parts {
        let width = part.len() / rows;
        let source = Region::reshaped(part, &[rows, width])?;
        whole.clone().narrowed(1, start, width)?.write(gpu, Some(&source))?;
        start += width;
    }
    ensure!(start * rows == output.len(), "the parts do not fill the result");
    Ok(output)
}
