//! The gradient of max pooling's gradient, which reads a tensor where the images are greatest.

use runnel_core::{Attrs, Backward, Emit, Gradients, KernelContext, Op, Result, Tensor, ensure};

use super::backward::{WINDOW_ATTRS, greatest, list_offsets};
use super::{Pooler, with_window_inputs};
use crate::support::indexing::op_like;
use crate::support::window::Volume;
use crate::support::{CpuContext, Real, via_f32};

pub(super) const MAX_POOL_GRAD_GRAD: Op = Op::new("MaxPoolGradGrad")
    .inputs(&["orig_input: T", "orig_output: T", "grad: T"])
    .outputs(&["output: T"])
    .attrs(&[
        "ksize: list(int) >= 4",
        "strides: list(int) >= 4",
        "padding: {'SAME', 'VALID'}",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "T: realnumbertype",
    ])
    .shape(|cx| cx.set_output(0, cx.input(1)))
    .cpu(|cx| via_f32(cx, &|cx| read_at_greatest::<4>(cx, cx.attrs())))
    .gradient(|emit, call| transposed(emit, call, &call.op.name().replace("GradGrad", "Grad")));

pub(super) const MAX_POOL_GRAD_GRAD_V2: Op = MAX_POOL_GRAD_GRAD
    .renamed("MaxPoolGradGradV2")
    .inputs(&["orig_input: T", "orig_output: T", "grad: T", "ksize: int32", "strides: int32"])
    .attrs(&[
        "padding: {'SAME', 'VALID'}",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "T: realnumbertype",
    ])
    .cpu(|cx| via_f32(cx, &|cx| read_at_greatest::<4>(cx, &with_window_inputs(cx)?)));

pub(super) const MAX_POOL_3D_GRAD_GRAD: Op = MAX_POOL_GRAD_GRAD
    .renamed("MaxPool3DGradGrad")
    .attrs(&[
        "ksize: list(int) >= 5",
        "strides: list(int) >= 5",
        "padding: {'SAME', 'VALID'}",
        "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'",
        "T: realnumbertype",
    ])
    .cpu(|cx| via_f32(cx, &|cx| read_at_greatest::<5>(cx, cx.attrs())));

/// The gradient of `MaxPoolGrad` and its variants.
pub(super) fn gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    if call.attr::<&str>("padding")? != "EXPLICIT" {
        return transposed(emit, call, &call.op.name().replace("Grad", "GradGrad"));
    }
    // `MaxPoolGradGrad` cannot pad explicitly, so its inputs are padded with what never wins.
    let paddings = Tensor::from_slice(&[4, 2], call.attr::<&[i64]>("explicit_paddings")?)?;
    let paddings = emit.constant(paddings)?;
    let lowest = emit.scalar_like(f64::NEG_INFINITY, call.input(0))?;
    let images = emit.op("PadV2", &[call.input(0), paddings, lowest])?;
    let inputs = [images, call.input(1), emit.op("Pad", &[call.upstream(0), paddings])?];
    let mut attrs = call.op.attrs().clone();
    attrs.remove("explicit_paddings");
    attrs.set("padding", "VALID");
    Ok([None, None, Some(emit.apply(MAX_POOL_GRAD_GRAD.name(), &inputs, attrs)?[0])].into())
}

/// Both kinds of op are linear in their third input, and each is the other's transpose.
fn transposed(emit: &mut dyn Emit, call: &Backward, op: &str) -> Result<Gradients> {
    let mut inputs = call.inputs.to_vec();
    inputs[2] = call.upstream(0);
    Ok([None, None, Some(op_like(emit, op, &inputs, call, WINDOW_ATTRS)?)].into())
}

fn read_at_greatest<const N: usize>(cx: &mut KernelContext, attrs: &Attrs) -> Result<()> {
    let (shape, given) = (cx.input(0).shape(), cx.input(2).shape());
    ensure!(shape == given, "orig_input has shape {shape}, but grad {given}");
    let pooler = Pooler::<N>::of(attrs)?;
    let layout = pooler.sliding.layout;
    let images = layout.read_images::<N>(cx.pool(), cx.take_input(0))?;
    let source = layout.read_images::<N>(cx.pool(), cx.take_input(2))?;
    let (volume, pooled) = pooler.across_pixels(images.dims("orig_input")?)?;
    let given = layout.read(cx.input(1).dims::<N>("orig_output")?);
    ensure!(given == pooled, "with channels last, pooling gives shape {pooled:?}, not {given:?}");
    let mut result = Tensor::zeros(source.dtype(), &pooled)?;
    if !(result.is_empty() || images.is_empty()) {
        dispatch!(result.dtype(), T in reals => pick::<T>(&volume, [&images, &source], &mut result))?;
    }
    cx.set_output(0, layout.write_images::<N>(cx.pool(), result)?)
}

fn pick<T: Real>(
    volume: &Volume,
    [images, source]: [&Tensor; 2],
    result: &mut Tensor,
) -> Result<()> {
    let (images, source, mut offsets) = (images.as_slice::<T>()?, source.as_slice()?, Vec::new());
    for (pixel, picked) in result.as_mut_slice()?.chunks_mut(volume.plane.channels).enumerate() {
        list_offsets(volume, pixel, &mut offsets);
        for (channel, picked) in picked.iter_mut().enumerate() {
            *picked = greatest(images, &offsets, channel).map_or(T::ZERO, |best| source[best]);
        }
    }
    Ok(())
}
