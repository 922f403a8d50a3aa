//! Decoding, resampling and cutting up images, and choosing among boxes.

mod crop;
mod crop_grad;
mod decode;
mod patches;
mod resize;
mod sampling;
mod suppression;

use runnel_core::{Dim, Emit, Op, Result, Value, ensure, merge_dim};

use crate::support::indexing::size_from_end;
use crate::support::operands::Operands;

pub(crate) const OPS: &[Op] = &[
    crop::CROP_AND_RESIZE,
    crop_grad::FOR_IMAGE,
    crop_grad::FOR_BOXES,
    decode::DECODE_PNG,
    patches::EXTRACT_IMAGE_PATCHES,
    resize::BILINEAR,
    resize::BILINEAR_GRAD,
    resize::BICUBIC,
    resize::BICUBIC_GRAD,
    resize::NEAREST,
    resize::NEAREST_GRAD,
    suppression::V2,
    suppression::V3,
    suppression::V4,
    suppression::V5,
    suppression::COMBINED,
];

/// The height and the width that an input asks for.
fn size_input(op: &dyn Operands, index: usize, what: &str) -> Result<[Dim; 2]> {
    merge_dim(op.length(index, what)?, Some(2)).map_err(|error| error.context(what))?;
    let Some(sizes) = op.ints(index) else { return Ok([None; 2]) };
    ensure!(sizes.iter().all(|&size| size > 0), "{what} must be positive, not {sizes:?}");
    Ok([0, 1].map(|axis| Some(sizes[axis] as usize)))
}

/// The height and the width of `images`, as an op's input.
fn image_size(emit: &mut dyn Emit, images: Value) -> Result<Value> {
    let sizes = [size_from_end(emit, images, 3)?, size_from_end(emit, images, 2)?];
    emit.op("Pack", &sizes)
}

/// The number of boxes in input `index`, given that the next input has one value for each.
fn box_count(op: &dyn Operands, index: usize, each: &str) -> Result<Dim> {
    let boxes = op.ranked(index, 2, "boxes")?;
    merge_dim(boxes.dim(1), Some(4)).map_err(|error| error.context("the corners of a box"))?;
    merge_dim(boxes.dim(0), op.length(index + 1, each)?)
        .map_err(|error| error.context(format_args!("boxes and {each}")))
}
