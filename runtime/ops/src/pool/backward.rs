//! The gradients of pooling.

use runnel_core::{Attrs, Backward, Emit, Gradients, KernelContext, Op, Result, Tensor, ensure};

use super::{AVERAGE_3D_ATTRS, AVERAGE_ATTRS, Pooler, with_window_inputs};
use crate::support::indexing::op_like;
use crate::support::window::{Volume, described_dims};
use crate::support::{CpuContext, Float, Real, via_f32};

pub(super) const AVG_POOL_GRAD: Op = Op::new("AvgPoolGrad")
    .inputs(&["orig_input_shape: int32", "grad: T"])
    .outputs(&["output: T"])
    .attrs(AVERAGE_ATTRS)
    .shape(|cx| cx.set_output(0, cx.input_as_shape(0)?.with_rank(4)?))
    .cpu(|cx| via_f32(cx, &average_grad::<4>))
    .gradient(|emit, call| pooled_upstream(emit, call, "AvgPool"));

pub(super) const AVG_POOL_3D_GRAD: Op = AVG_POOL_GRAD
    .renamed("AvgPool3DGrad")
    .attrs(AVERAGE_3D_ATTRS)
    .shape(|cx| cx.set_output(0, cx.input_as_shape(0)?.with_rank(5)?))
    .cpu(|cx| via_f32(cx, &average_grad::<5>))
    .gradient(|emit, call| pooled_upstream(emit, call, "AvgPool3D"));

pub(super) const MAX_POOL_GRAD: Op = Op::new("MaxPoolGrad")
    .inputs(&["orig_input: T", "orig_output: T", "grad: T"])
    .outputs(&["output: T"])
    .attrs(&[
        "ksize: list(int) >= 4",
        "strides: list(int) >= 4",
        "padding: {'SAME', 'VALID', 'EXPLICIT'}",
        "explicit_paddings: list(int) = []",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "T: realnumbertype = float",
    ])
    .shape(|cx| cx.set_output(0, cx.input(0).with_rank(4)?))
    .cpu(|cx| via_f32(cx, &|cx| max_grad::<4>(cx, cx.attrs())))
    .gradient(super::second_order::gradient);

pub(super) const MAX_POOL_GRAD_V2: Op = MAX_POOL_GRAD
    .renamed("MaxPoolGradV2")
    .inputs(&["orig_input: T", "orig_output: T", "grad: T", "ksize: int32", "strides: int32"])
    .attrs(&[
        "padding: {'SAME', 'VALID'}",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "T: realnumbertype = float",
    ])
    .cpu(|cx| via_f32(cx, &|cx| max_grad::<4>(cx, &with_window_inputs(cx)?)));

pub(super) const MAX_POOL_3D_GRAD: Op = MAX_POOL_GRAD
    .renamed("MaxPool3DGrad")
    .inputs(&["orig_input: TInput", "orig_output: TInput", "grad: T"])
    .attrs(&[
        "ksize: list(int) >= 5",
        "strides: list(int) >= 5",
        "padding: {'SAME', 'VALID'}",
        "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'",
        "T: {half, bfloat16, float} = float",
        "TInput: {half, bfloat16, float} = float",
    ])
    .shape(|cx| cx.set_output(0, cx.input(0).with_rank(5)?))
    .cpu(|cx| via_f32(cx, &|cx| max_grad::<5>(cx, cx.attrs())));

pub(super) const WINDOW_ATTRS: &[&str] =
    &["ksize", "strides", "padding", "explicit_paddings", "data_format"];

pub(super) fn average_gradient(
    emit: &mut dyn Emit,
    call: &Backward,
    op: &str,
) -> Result<Gradients> {
    let inputs = [emit.op("Shape", &[call.input(0)])?, call.upstream(0)];
    Ok([Some(op_like(emit, op, &inputs, call, WINDOW_ATTRS)?)].into())
}

pub(super) fn max_gradient(emit: &mut dyn Emit, call: &Backward, op: &str) -> Result<Gradients> {
    let inputs = [&[call.input(0), call.output(0), call.upstream(0)], &call.inputs[1..]].concat();
    Ok([Some(op_like(emit, op, &inputs, call, WINDOW_ATTRS)?)].into())
}

fn pooled_upstream(emit: &mut dyn Emit, call: &Backward, op: &str) -> Result<Gradients> {
    Ok([None, Some(op_like(emit, op, &[call.upstream(0)], call, WINDOW_ATTRS)?)].into())
}

/// Sends the gradient at input `index` back to images of shape `dims`, through `spread`.
fn unpool<const N: usize>(
    cx: &mut KernelContext,
    pooler: &Pooler<N>,
    (dims, index): ([usize; N], usize),
    spread: &dyn Fn(&Volume, &Tensor, &mut Tensor) -> Result<()>,
) -> Result<()> {
    let (layout, (volume, pooled)) = (pooler.sliding.layout, pooler.across_pixels(dims)?);
    for input in &cx.inputs()[1..=index] {
        let given = layout.read(input.dims::<N>("a pooled tensor")?);
        ensure!(
            given == pooled,
            "with channels last, pooling gives shape {pooled:?}, not {given:?}"
        );
    }
    let upstream = layout.read_images::<N>(cx.pool(), cx.take_input(index))?;
    let mut result = Tensor::zeros(upstream.dtype(), &dims)?;
    if !(upstream.is_empty() || result.is_empty()) {
        spread(&volume, &upstream, &mut result)?;
    }
    cx.set_output(0, layout.write_images::<N>(cx.pool(), result)?)
}

fn average_grad<const N: usize>(cx: &mut KernelContext) -> Result<()> {
    let pooler = Pooler::<N>::of(cx.attrs())?;
    let dims = pooler.sliding.layout.read(described_dims(cx.input(0), "orig_input_shape")?);
    unpool(
        cx,
        &pooler,
        (dims, 1),
        &|volume, upstream, result| dispatch!(result.dtype(), T in floats => spread_evenly::<T>(volume, upstream, result)),
    )
}

fn spread_evenly<T: Float>(volume: &Volume, upstream: &Tensor, result: &mut Tensor) -> Result<()> {
    let sums = result.as_mut_slice::<T>()?;
    for (pixel, slopes) in upstream.as_slice::<T>()?.chunks(volume.plane.channels).enumerate() {
        let share = T::from_f64(1.0 / volume.sources(pixel).count() as f64);
        volume.sources(pixel).for_each(|(offset, _)| {
            sums[offset..].iter_mut().zip(slopes).for_each(|(sum, &slope)| *sum += slope * share);
        });
    }
    Ok(())
}

fn max_grad<const N: usize>(cx: &mut KernelContext, attrs: &Attrs) -> Result<()> {
    let pooler = Pooler::<N>::of(attrs)?;
    let images = pooler.sliding.layout.read_images::<N>(cx.pool(), cx.take_input(0))?;
    unpool(
        cx,
        &pooler,
        (images.dims("orig_input")?, 2),
        &|volume, upstream, result| dispatch!(result.dtype(), T in reals => send_to_greatest::<T>(volume, [&images, upstream], result)),
    )
}

fn send_to_greatest<T: Real>(
    volume: &Volume,
    [images, upstream]: [&Tensor; 2],
    result: &mut Tensor,
) -> Result<()> {
    let (images, sums) = (images.as_slice::<T>()?, result.as_mut_slice::<T>()?);
    let mut offsets = Vec::new();
    for (pixel, slopes) in upstream.as_slice::<T>()?.chunks(volume.plane.channels).enumerate() {
        list_offsets(volume, pixel, &mut offsets);
        for (channel, &slope) in slopes.iter().enumerate() {
            if let Some(best) = greatest(images, &offsets, channel) {
                sums[best] = sums[best].plus(slope);
            }
        }
    }
    Ok(())
}

/// Where a channel is greatest among the pixels at `offsets`. Among equal values, the first wins.
pub(super) fn greatest<T: Real>(images: &[T], offsets: &[usize], channel: usize) -> Option<usize> {
    let places = offsets.iter().map(|offset| offset + channel);
    places.reduce(|best, place| if images[place] > images[best] { place } else { best })
}

pub(super) fn list_offsets(volume: &Volume, pixel: usize, offsets: &mut Vec<usize>) {
    offsets.clear();
    volume.sources(pixel).for_each(|(offset, _)| offsets.push(offset));
}
