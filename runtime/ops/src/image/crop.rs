//! Cutting boxes out of images, all resampled to one size.

use runnel_core::{DType, KernelContext, Op, PartialShape, Result, Tensor, ensure, error};

use super::sampling::{Between, interpolate};
use super::{box_count, size_input};
use crate::cast::cast;
use crate::support::CpuContext;
use crate::support::operands::{Operands, exact};

pub(super) const CROP_AND_RESIZE: Op = Op::new("CropAndResize")
    .inputs(&["image: T", "boxes: float", "box_ind: int32", "crop_size: int32"])
    .outputs(&["crops: float"])
    .attrs(&[
        "T: {uint8, uint16, int8, int16, int32, int64, half, float, double}",
        "method: {'bilinear', 'nearest'} = 'bilinear'",
        "extrapolation_value: float = 0",
    ])
    .shape(|cx| cx.set_output(0, crops_shape(cx)?))
    .cpu(crop_and_resize)
    .gradient(super::crop_grad::gradient);

fn crops_shape(op: &dyn Operands) -> Result<PartialShape> {
    let count = box_count(op, 1, "box_ind")?;
    let [height, width] = size_input(op, 3, "crop_size")?;
    Ok([count, height, width, op.ranked(0, 4, "image")?.dim(3)].into())
}

/// Where sample `at` of `count` lies along an axis of `size` pixels, unless that is outside.
/// The ends are fractions of the axis.
pub(super) fn locate([start, end]: [f32; 2], at: usize, count: usize, size: usize) -> Option<f32> {
    let last = (size - 1) as f32;
    let position = match count {
        1 => 0.5 * (start + end) * last,
        _ => start * last + at as f32 * ((end - start) * last / (count - 1) as f32),
    };
    (0.0..=last).contains(&position).then_some(position)
}

/// The corners of each box and the number of its image, from the first two of `inputs`.
pub(super) fn read_boxes(
    inputs: &[Tensor],
    [batch, height, width]: [usize; 3],
) -> Result<(&[[f32; 4]], &[i32])> {
    ensure!(height > 0 && width > 0, "the image must have at least one row and one column");
    let (corners, origins) = (inputs[0].as_slice::<f32>()?, inputs[1].as_slice::<i32>()?);
    if let Some(origin) =
        origins.iter().find(|&&origin| !(0..batch as i64).contains(&origin.into()))
    {
        return Err(error!(OutOfRange, "box_ind {origin} is not in [0, {batch})"));
    }
    ensure!(corners.iter().all(|corner| corner.is_finite()), "the boxes must be finite");
    Ok((corners.as_chunks().0, origins))
}

fn crop_and_resize(cx: &mut KernelContext) -> Result<()> {
    let mut output = Tensor::zeros(DType::F32, &exact(&crops_shape(cx)?)?)?;
    let images = cast(cx.pool(), cx.take_input(0), DType::F32)?;
    let ([batch, height, width, channels], [_, rows, cols, _]) =
        (images.dims("image")?, output.dims("crops")?);
    let (boxes, origins) = read_boxes(&cx.inputs()[1..], [batch, height, width])?;
    let images = images.as_slice::<f32>()?;
    let (outside, method): (f32, &str) = (cx.attr("extrapolation_value")?, cx.attr("method")?);
    let (is_nearest, line_len) = (method == "nearest", cols * channels);
    cx.pool().for_each_rows(
        output.as_mut_slice()?,
        line_len,
        line_len.saturating_mul(4),
        &|first, lines| {
            for (number, line) in (first..).zip(lines.chunks_mut(line_len)) {
                let [top, left, bottom, right] = boxes[number / rows];
                let image = &images[origins[number / rows] as usize * height * width * channels..];
                let y = locate([top, bottom], number % rows, rows, height);
                for (col, pixel) in line.chunks_mut(channels).enumerate() {
                    match y.zip(locate([left, right], col, cols, width)) {
                        None => pixel.fill(outside),
                        Some((y, x)) if is_nearest => {
                            let (y, x) =
                                (Between::new(y.round(), height), Between::new(x.round(), width));
                            pixel.copy_from_slice(
                                &image[(y.lower * width + x.lower) * channels..][..channels],
                            );
                        }
                        Some((y, x)) => {
                            interpolate(
                                image,
                                width,
                                [Between::new(y, height), Between::new(x, width)],
                                pixel,
                            );
                        }
                    }
                }
            }
        },
    );
    cx.set_output(0, output)
}
