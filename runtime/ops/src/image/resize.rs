//! Resizing images.

use runnel_core::{
    Backward, DType, Emit, Gradients, Item, KernelContext, Op, PartialShape, Result, Tensor, Value,
    ensure,
};

use super::sampling::{Stretch, Taps, interpolate};
use super::{image_size, size_input};
use crate::cast::cast;
use crate::support::CpuContext;
use crate::support::indexing::op_like;
use crate::support::movement::copy_row;
use crate::support::operands::{Operands, exact};

const ALIGN_CORNERS: &str = "align_corners: bool = false";
const HALF_PIXEL_CENTERS: &str = "half_pixel_centers: bool = false";
const SAMPLING: [&str; 2] = ["align_corners", "half_pixel_centers"];

pub(super) const BICUBIC: Op = Op::new("ResizeBicubic")
    .inputs(&["images: T", "size: int32"])
    .outputs(&["resized_images: float"])
    .attrs(&[
        "T: {int8, uint8, int16, uint16, int32, int64, half, float, double, bfloat16}",
        ALIGN_CORNERS,
        HALF_PIXEL_CENTERS,
    ])
    .shape(|cx| cx.set_output(0, resized_shape(cx)?))
    .cpu(bicubic)
    .gradient(|emit, call| gradient(emit, call, call.input(0)));

pub(super) const BILINEAR: Op = BICUBIC.renamed("ResizeBilinear").cpu(bilinear);

pub(super) const NEAREST: Op =
    BICUBIC.renamed("ResizeNearestNeighbor").outputs(&["resized_images: T"]).cpu(nearest).gradient(
        |emit, call| {
            let size = image_size(emit, call.input(0))?;
            gradient(emit, call, size)
        },
    );

pub(super) const BICUBIC_GRAD: Op = Op::new("ResizeBicubicGrad")
    .inputs(&["grads: float", "original_image: T"])
    .outputs(&["output: T"])
    .attrs(&["T: {float, double}", ALIGN_CORNERS, HALF_PIXEL_CENTERS])
    .shape(|cx| cx.set_output(0, original_shape(cx)?))
    .cpu(|cx| spread(cx, &original_shape(cx)?, Stretch::cubic_taps))
    .gradient(resized_upstream);

pub(super) const BILINEAR_GRAD: Op = BICUBIC_GRAD
    .renamed("ResizeBilinearGrad")
    .attrs(&["T: {float, bfloat16, half, double}", ALIGN_CORNERS, HALF_PIXEL_CENTERS])
    .cpu(|cx| spread(cx, &original_shape(cx)?, Stretch::linear_taps));

pub(super) const NEAREST_GRAD: Op = Op::new("ResizeNearestNeighborGrad")
    .inputs(&["grads: T", "size: int32"])
    .outputs(&["output: T"])
    .attrs(&[
        "T: {uint8, int8, int32, half, float, double, bfloat16}",
        ALIGN_CORNERS,
        HALF_PIXEL_CENTERS,
    ])
    .shape(|cx| cx.set_output(0, resized_shape(cx)?))
    .cpu(|cx| spread(cx, &resized_shape(cx)?, Stretch::nearest_taps))
    .gradient(resized_upstream);

fn resized_shape(op: &dyn Operands) -> Result<PartialShape> {
    let (images, [height, width]) = (op.ranked(0, 4, "images")?, size_input(op, 1, "size")?);
    Ok([images.dim(0), height, width, images.dim(3)].into())
}

fn original_shape(op: &dyn Operands) -> Result<PartialShape> {
    let (grads, original) = (op.ranked(0, 4, "grads")?, op.ranked(1, 4, "original_image")?);
    Ok([grads.dim(0), original.dim(1), original.dim(2), grads.dim(3)].into())
}

/// The output's shape, and how the rows and the columns are stretched.
fn plan(cx: &KernelContext) -> Result<([usize; 4], [Stretch; 2])> {
    let (from, to) = (cx.input(0).shape(), exact(&resized_shape(cx)?)?);
    ensure!(from[3] > 0, "the image must have at least one channel");
    let stretch = |axis: usize| Stretch::new(cx.attrs(), from[axis], to[axis]);
    Ok(([to[0], to[1], to[2], to[3]], [stretch(1)?, stretch(2)?]))
}

fn nearest(cx: &mut KernelContext) -> Result<()> {
    fn pick<T: Item>(image: &[T], width: usize, [y, x]: [usize; 2], pixel: &mut [T]) {
        copy_row(pixel, &image[(y * width + x) * pixel.len()..][..pixel.len()]);
    }
    by_width!(cx.input(0).dtype(), T => resample(cx, Stretch::nearest, pick::<T>))
}

/// `blend` sets one pixel from an image, its width and a sample for each axis.
fn resample<T: Item, S: Copy + Sync>(
    cx: &mut KernelContext,
    sample: fn(Stretch, usize) -> S,
    blend: impl Fn(&[T], usize, [S; 2], &mut [T]) + Sync,
) -> Result<()> {
    let (dims @ [batch, height, width, channels], [rows, cols]) = plan(cx)?;
    let images = cast(cx.pool(), cx.take_input(0), cx.output_dtype(0))?;
    if batch == 0 || images.shape()[..] == dims {
        return cx.set_output(0, images.reshape(&dims)?);
    }
    let mut output = Tensor::zeros(images.dtype(), &dims)?;
    let (rows, cols) = (rows.table(sample)?, cols.table(sample)?);
    let (values, old_width, line_len) = (images.items::<T>()?, images.shape()[2], width * channels);
    cx.pool().for_each_rows(
        output.items_mut()?,
        line_len,
        line_len.saturating_mul(4),
        &|first, lines| {
            for (number, line) in (first..).zip(lines.chunks_mut(line_len)) {
                let (image, y) =
                    (&values[number / height * (values.len() / batch)..], rows[number % height]);
                for (pixel, &x) in line.chunks_mut(channels).zip(&cols) {
                    blend(image, old_width, [y, x], pixel);
                }
            }
        },
    );
    cx.set_output(0, output)
}

fn bilinear(cx: &mut KernelContext) -> Result<()> {
    resample(cx, Stretch::between, interpolate)
}

fn bicubic(cx: &mut KernelContext) -> Result<()> {
    resample(cx, Stretch::cubic_taps, |image: &[f32], width, [rows, cols], pixel| {
        let channels = pixel.len();
        for (channel, out) in pixel.iter_mut().enumerate() {
            let value = |y: usize, x: usize| image[(y * width + x) * channels + channel];
            let column = |x| rows.iter().map(|&(y, weight)| value(y, x) * weight).sum::<f32>();
            *out = cols.iter().map(|&(x, weight)| column(x) * weight).sum();
        }
    })
}

/// Shares each pixel of the gradient among the pixels of the original images that made it.
fn spread(
    cx: &mut KernelContext,
    original: &PartialShape,
    taps: fn(Stretch, usize) -> Taps,
) -> Result<()> {
    let upstream = cast(cx.pool(), cx.take_input(0), DType::F64)?;
    let mut output = Tensor::zeros(DType::F64, &exact(original)?)?;
    let ([_, height, width, channels], [_, old_height, old_width, _]) =
        (upstream.dims("grads")?, output.dims("output")?);
    let (rows, cols) = (
        Stretch::new(cx.attrs(), old_height, height)?,
        Stretch::new(cx.attrs(), old_width, width)?,
    );
    if !upstream.is_empty() {
        let (rows, cols, sums) =
            (rows.table(taps)?, cols.table(taps)?, output.as_mut_slice::<f64>()?);
        let used = |taps: Taps| taps.into_iter().filter(|&(_, weight)| weight != 0.0);
        for (pixel, slopes) in upstream.as_slice::<f64>()?.chunks(channels).enumerate() {
            let (image, line) = (pixel / width / height, pixel / width % height);
            for (y, down) in used(rows[line]) {
                for (x, across) in used(cols[pixel % width]) {
                    let sums = &mut sums[((image * old_height + y) * old_width + x) * channels..];
                    let weight = f64::from(down * across);
                    sums.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += slope * weight);
                }
            }
        }
    }
    cx.set_output(0, cast(cx.pool(), output, cx.output_dtype(0))?)
}

/// `original` is what tells the backward op the size to return to.
fn gradient(emit: &mut dyn Emit, call: &Backward, original: Value) -> Result<Gradients> {
    if !emit.dtype(call.input(0)).is_float() {
        return Ok(Gradients::default());
    }
    let op = format!("{}Grad", call.op.name());
    Ok([Some(op_like(emit, &op, &[call.upstream(0), original], call, &SAMPLING)?)].into())
}

/// The gradient of a backward op, which is the transpose of the forward one.
fn resized_upstream(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let inputs = [call.upstream(0), image_size(emit, call.input(0))?];
    let op = call.op.name().trim_end_matches("Grad");
    Ok([Some(op_like(emit, op, &inputs, call, &SAMPLING)?)].into())
}
