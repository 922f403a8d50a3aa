//! Laying out what a sliding window covers.

use runnel_core::{
    Attrs, Backward, Emit, Gradients, KernelContext, Op, Result, ShapeContext, Tensor, error,
};

use crate::support::CpuContext;
use crate::support::gradient::reshape_like;
use crate::support::indexing::{gather, int32, op_like, size_from_end};
use crate::support::operands::multiply_dims;
use crate::support::window::{Layout, Padding, Sliding};

pub(super) const EXTRACT_IMAGE_PATCHES: Op = Op::new("ExtractImagePatches")
    .inputs(&["images: T"])
    .outputs(&["patches: T"])
    .attrs(&[
        "ksizes: list(int) >= 4",
        "strides: list(int) >= 4",
        "rates: list(int) >= 4",
        "T: {bfloat16, half, float, double, int8, int16, int32, int64, uint8, uint16, uint32, \
         uint64, complex64, complex128, bool}",
        "padding: {'SAME', 'VALID'}",
    ])
    .shape(patches_shape)
    .cpu(extract_patches)
    .gradient(patches_gradient);

/// How the window slides, and its size along each axis.
fn window(attrs: &Attrs) -> Result<(Sliding<4>, [usize; 4])> {
    let layout = Layout::Nhwc;
    let (strides, dilations) =
        (layout.read_attr(attrs, "strides")?, layout.read_attr(attrs, "rates")?);
    let sliding = Sliding { layout, padding: Padding::of(attrs, layout)?, strides, dilations };
    Ok((sliding, layout.read_attr(attrs, "ksizes")?))
}

fn patches_shape(cx: &mut ShapeContext) -> Result<()> {
    let (sliding, sizes) = window(cx.attrs())?;
    let [batch, height, width, channels] = sliding.layout.read_shape(cx.input(0))?;
    let height = sliding.output_dim(1, height, Some(sizes[1]))?;
    let width = sliding.output_dim(2, width, Some(sizes[2]))?;
    cx.set_output(0, [batch, height, width, multiply_dims(channels, Some(sizes[1] * sizes[2]))?])
}

fn extract_patches(cx: &mut KernelContext) -> Result<()> {
    let ((sliding, sizes), images) = (window(cx.attrs())?, cx.input(0));
    if !sliding.is_spatial() || sizes[0] != 1 || sizes[3] != 1 {
        return Err(error!(
            Unimplemented,
            "ksizes, strides and rates must be 1 for the batch and the channels"
        ));
    }
    let dims @ [.., channels] = images.dims::<4>("images")?;
    let volume = sliding.volume(dims, &sizes[1..])?;
    let shape = volume.output_dims::<4>(volume.taps().saturating_mul(channels));
    let mut output = Tensor::zeros(images.dtype(), &shape)?;
    by_width!(images.dtype(), T => {
        volume.gather::<T>(cx.pool(), images.items()?, [0, channels], output.items_mut()?)
    });
    cx.set_output(0, output)
}

/// The patches of an image whose pixels hold their own numbers show where each pixel went.
fn patches_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (zero, one, images) = (int32(emit, 0)?, int32(emit, 1)?, call.input(0));
    let (shape, pixel_axes) = (emit.op("Shape", &[images])?, Tensor::vector(&[0, 1, 2])?);
    let pixel_axes = emit.constant(pixel_axes)?;
    let grid = gather(emit, shape, pixel_axes)?;
    let count = emit.op("Prod", &[grid, zero])?;
    // Padding reads as zero, so the numbers start at one, and padding ends up in no segment.
    let end = emit.op("AddV2", &[count, one])?;
    let numbers = emit.op("Range", &[one, end, one])?;
    let inputs = [emit.op("Reshape", &[numbers, grid])?, int32(emit, -1)?];
    let numbers = emit.op("ExpandDims", &inputs)?;
    let window = ["ksizes", "strides", "rates", "padding"];
    let origins = op_like(emit, call.op.name(), &[numbers], call, &window)?;
    let origins = emit.op("Sub", &[origins, one])?;

    let channels = size_from_end(emit, images, 1)?;
    let inputs = [emit.op("Shape", &[origins])?, emit.op("Pack", &[channels])?, zero];
    let by_pixel = emit.op("ConcatV2", &inputs)?;
    let slopes = emit.op("Reshape", &[call.upstream(0), by_pixel])?;
    let sums = emit.op("UnsortedSegmentSum", &[slopes, origins, count])?;
    Ok([Some(reshape_like(emit, sums, images)?)].into())
}
