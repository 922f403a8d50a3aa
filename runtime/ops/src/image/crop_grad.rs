//! The gradients of `CropAndResize`.

use runnel_core::{
    Backward, DType, Emit, Gradients, KernelContext, Op, PartialShape, Result, Tensor, Value,
    merge_dim,
};

use super::crop::{locate, read_boxes};
use super::sampling::Between;
use super::{box_count, image_size};
use crate::cast::cast;
use crate::support::CpuContext;
use crate::support::indexing::op_like;
use crate::support::operands::{Operands, exact};

pub(super) const FOR_IMAGE: Op = Op::new("CropAndResizeGradImage")
    .inputs(&["grads: float", "boxes: float", "box_ind: int32", "image_size: int32"])
    .outputs(&["output: T"])
    .attrs(&["T: {float, half, double}", "method: {'bilinear', 'nearest'} = 'bilinear'"])
    .shape(|cx| cx.set_output(0, checked_image(cx, cx.input_as_shape(3)?, 1)?))
    .cpu(for_image)
    .gradient(|emit, call| {
        let size = image_size(emit, call.input(0))?;
        let inputs = [call.upstream(0), call.input(1), call.input(2), size];
        let for_grads = op_like(emit, "CropAndResize", &inputs, call, &["method"])?;
        let for_boxes = boxes_gradient(emit, call, [call.input(0), call.upstream(0)])?;
        Ok([Some(for_grads), for_boxes].into())
    });

pub(super) const FOR_BOXES: Op = Op::new("CropAndResizeGradBoxes")
    .inputs(&["grads: float", "image: T", "boxes: float", "box_ind: int32"])
    .outputs(&["output: float"])
    .attrs(&[
        "T: {uint8, uint16, int8, int16, int32, int64, half, float, double}",
        "method: {'bilinear'} = 'bilinear'",
    ])
    .shape(|cx| {
        checked_image(cx, cx.shape(1), 2)?;
        cx.set_output(0, cx.input(2))
    })
    .cpu(for_boxes);

pub(super) fn gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (image, dtype) = (call.input(0), emit.dtype(call.input(0)));
    let mut for_image = None;
    if dtype.is_float() {
        let inputs = [call.upstream(0), call.input(1), call.input(2), emit.op("Shape", &[image])?];
        for_image = Some(op_like(emit, FOR_IMAGE.name(), &inputs, call, &["T", "method"])?);
    }
    Ok([for_image, boxes_gradient(emit, call, [call.upstream(0), image])?].into())
}

/// The nearest pixel stays the same when a box moves a little.
fn boxes_gradient(
    emit: &mut dyn Emit,
    call: &Backward,
    [grads, image]: [Value; 2],
) -> Result<Option<Value>> {
    let inputs = [grads, image, call.input(1), call.input(2)];
    let is_smooth = call.attr::<&str>("method")? == "bilinear";
    is_smooth.then(|| emit.op(FOR_BOXES.name(), &inputs)).transpose()
}

/// Checks that the gradients suit `image`, and the boxes in input `boxes`.
fn checked_image(op: &dyn Operands, image: PartialShape, boxes: usize) -> Result<PartialShape> {
    let (grads, image) = (op.ranked(0, 4, "grads")?, image.with_rank(4)?);
    merge_dim(grads.dim(0), box_count(op, boxes, "box_ind")?)
        .map_err(|error| error.context("grads and boxes"))?;
    merge_dim(grads.dim(3), image.dim(3)).map_err(|error| error.context("the channels"))?;
    Ok(image)
}

/// One pixel of a crop that lies inside its image.
struct Sample<'a> {
    box_number: usize,
    /// How far it is from the box's first edge to its second, down and across.
    along: [f32; 2],
    position: [f32; 2],
    slopes: &'a [f32],
}

/// Where the pixel in a row and a column of a sample's image begins.
type Offset<'a> = &'a dyn Fn(usize, usize) -> usize;

fn for_each_sample(
    cx: &KernelContext,
    boxes: usize,
    [batch, height, width, channels]: [usize; 4],
    visit: &mut dyn FnMut(Sample, Offset),
) -> Result<()> {
    let (boxes, origins) = read_boxes(&cx.inputs()[boxes..], [batch, height, width])?;
    let [_, rows, cols, _] = cx.input(0).dims("grads")?;
    let along = |at: usize, count| if count == 1 { 0.5 } else { at as f32 / (count - 1) as f32 };
    for (pixel, slopes) in cx.input(0).as_slice()?.chunks(channels.max(1)).enumerate() {
        let (box_number, row, col) = (pixel / cols / rows, pixel / cols % rows, pixel % cols);
        let [top, left, bottom, right] = boxes[box_number];
        let y = locate([top, bottom], row, rows, height);
        if let Some((y, x)) = y.zip(locate([left, right], col, cols, width)) {
            let along = [along(row, rows), along(col, cols)];
            let offset =
                |y, x| ((origins[box_number] as usize * height + y) * width + x) * channels;
            visit(Sample { box_number, along, position: [y, x], slopes }, &offset);
        }
    }
    Ok(())
}

fn for_image(cx: &mut KernelContext) -> Result<()> {
    cx.length(3, "image_size")?;
    let shape = checked_image(cx, PartialShape::from_signed(&cx.input(3).to_ints()?)?, 1)?;
    let mut output = Tensor::zeros(DType::F32, &exact(&shape)?)?;
    let dims @ [_, height, width, _] = output.dims("the image")?;
    let (sums, is_nearest) =
        (output.as_mut_slice::<f32>()?, cx.attr::<&str>("method")? == "nearest");
    for_each_sample(cx, 1, dims, &mut |Sample { position, slopes, .. }, offset| {
        let [y, x] = if is_nearest { position.map(f32::round) } else { position };
        for (y, down) in weighted(Between::new(y, height)) {
            for (x, across) in weighted(Between::new(x, width)) {
                let sums = sums[offset(y, x)..].iter_mut();
                sums.zip(slopes).for_each(|(sum, slope)| *sum += slope * down * across);
            }
        }
    })?;
    cx.set_output(0, cast(cx.pool(), output, cx.output_dtype(0))?)
}

fn weighted(between: Between) -> [(usize, f32); 2] {
    [(between.lower, 1.0 - between.share), (between.upper, between.share)]
}

fn for_boxes(cx: &mut KernelContext) -> Result<()> {
    checked_image(cx, cx.shape(1), 2)?;
    let images = cast(cx.pool(), cx.take_input(1), DType::F32)?;
    let mut output = Tensor::zeros(DType::F32, cx.input(2).shape())?;
    let (dims @ [_, height, width, _], images) = (images.dims("image")?, images.as_slice::<f32>()?);
    let (sums, _) = output.as_mut_slice::<f32>()?.as_chunks_mut::<4>();
    for_each_sample(cx, 2, dims, &mut |Sample { box_number, along, position, slopes }, offset| {
        let (y, x) = (Between::new(position[0], height), Between::new(position[1], width));
        let at =
            |y, x| -> f32 { slopes.iter().zip(&images[offset(y, x)..]).map(|(a, b)| a * b).sum() };
        let down = weighted(x).map(|(x, share)| share * (at(y.upper, x) - at(y.lower, x)));
        let across = weighted(y).map(|(y, share)| share * (at(y, x.upper) - at(y, x.lower)));
        for (axis, (terms, size)) in [(down, height), (across, width)].into_iter().enumerate() {
            let slope = (terms[0] + terms[1]) * (size - 1) as f32;
            sums[box_number][axis] += slope * (1.0 - along[axis]);
            sums[box_number][axis + 2] += slope * along[axis];
        }
    })?;
    cx.set_output(0, output)
}
