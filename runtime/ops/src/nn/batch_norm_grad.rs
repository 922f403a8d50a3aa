//! The gradient of batch normalization.

use runnel_core::{
    Backward, DType, Emit, Gradients, KernelContext, Op, Result, ShapeContext, Tensor, ensure,
    merge_dim,
};

use super::batch_norm::per_channel;
use super::{Channels, channel_axis};
use crate::support::{CpuContext, via_f32};

pub(super) const FUSED_BATCH_NORM_GRAD: Op = Op::new("FusedBatchNormGrad")
    .inputs(&["y_backprop: T", "x: T", "scale: T", "reserve_space_1: T", "reserve_space_2: T"])
    .outputs(&[
        "x_backprop: T",
        "scale_backprop: T",
        "offset_backprop: T",
        "reserve_space_3: T",
        "reserve_space_4: T",
    ])
    .attrs(&[
        "T: {float}",
        "epsilon: float = 0.0001",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "is_training: bool = true",
    ])
    .shape(grad_shape)
    .cpu(|cx| via_f32(cx, &batch_norm_grad))
    .gradient(super::second_order::batch_norm);

pub(super) const FUSED_BATCH_NORM_GRAD_V2: Op = FUSED_BATCH_NORM_GRAD
    .renamed("FusedBatchNormGradV2")
    .inputs(&["y_backprop: T", "x: T", "scale: float", "reserve_space_1: U", "reserve_space_2: U"])
    .outputs(&[
        "x_backprop: T",
        "scale_backprop: U",
        "offset_backprop: U",
        "reserve_space_3: U",
        "reserve_space_4: U",
    ])
    .attrs(&[
        "T: {half, bfloat16, float}",
        "U: {float}",
        "epsilon: float = 0.0001",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "is_training: bool = true",
    ]);

pub(super) const FUSED_BATCH_NORM_GRAD_V3: Op = FUSED_BATCH_NORM_GRAD
    .renamed("FusedBatchNormGradV3")
    .inputs(&[
        "y_backprop: T",
        "x: T",
        "scale: float",
        "reserve_space_1: U",
        "reserve_space_2: U",
        "reserve_space_3: U",
    ])
    .outputs(&[
        "x_backprop: T",
        "scale_backprop: U",
        "offset_backprop: U",
        "reserve_space_4: U",
        "reserve_space_5: U",
    ])
    .attrs(&[
        "T: {half, bfloat16, float}",
        "U: {float}",
        "epsilon: float = 0.0001",
        "data_format: {'NHWC', 'NCHW', 'NDHWC', 'NCDHW'} = 'NHWC'",
        "is_training: bool = true",
    ]);

/// The inputs after `x`, each with one value for each channel.
const VECTORS: [&str; 3] = ["scale", "the mean", "the variance"];

/// As in TensorFlow, nothing flows from the statistics that come out or to those that go in.
pub(super) fn gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let moments = if call.attr("is_training")? { &call.outputs[3..5] } else { &call.inputs[3..] };
    let inputs = [&[call.upstream(0), call.input(0), call.input(1)], moments, &call.outputs[5..]];
    let is_shared =
        |(name, _): &(&str, _)| ["epsilon", "data_format", "is_training"].contains(name);
    let attrs = call.op.attrs().iter().map(|(name, value)| (name, value.clone())).filter(is_shared);
    let op = call.op.name().replace("Norm", "NormGrad");
    Ok(emit.apply(&op, &inputs.concat(), attrs.collect())?.into_iter().take(3).map(Some).collect())
}

fn grad_shape(cx: &mut ShapeContext) -> Result<()> {
    // The format has one letter for each axis.
    let rank = cx.attr::<&str>("data_format")?.len();
    let x = cx.input(0).merge(cx.input(1))?.with_rank(rank)?;
    let mut channels = x.dim(channel_axis(cx.attrs(), rank)?);
    for (index, name) in (2..).zip(VECTORS) {
        let merged =
            cx.input(index).with_rank(1).and_then(|vector| merge_dim(channels, vector.dim(0)));
        channels = merged.map_err(|error| error.context(name))?;
    }
    cx.set_output(0, x)?;
    (1..5).try_for_each(|index| cx.set_output(index, [if index < 3 { channels } else { Some(0) }]))
}

fn batch_norm_grad(cx: &mut KernelContext) -> Result<()> {
    let (mut slopes, x) = (cx.take_input(0), cx.take_input(1));
    let (shape, given) = (x.shape(), slopes.shape());
    ensure!(matches!(x.rank(), 4 | 5), "x must have rank 4 or 5, but has shape {shape}");
    ensure!(shape == given, "x has shape {shape}, but y_backprop {given}");
    let channels @ Channels { count, .. } = Channels::of(cx.attrs(), shape)?;
    let mut vectors = [&[][..]; 3];
    for (index, name) in VECTORS.into_iter().enumerate() {
        let [len] = cx.input(index + 2).dims(name)?;
        ensure!(len == count, "x has {count} channels, but {name} has {len} values");
        vectors[index] = cx.input(index + 2).as_slice::<f32>()?;
    }
    let ([scales, means, variances], x) = (vectors, x.as_slice::<f32>()?);
    let (epsilon, is_training): (f32, bool) = (cx.attr("epsilon")?, cx.attr("is_training")?);

    // For each channel, the sums of the gradient and of its product with the centred input.
    let mut sums = Tensor::zeros(DType::F64, &[count, 2])?;
    let (sums, _) = sums.as_mut_slice::<f64>()?.as_chunks_mut::<2>();
    let (len, values) = (channels.block(), slopes.as_mut_slice::<f32>()?);
    for (slopes, x) in values.chunks_mut(len).zip(x.chunks(len)) {
        for_each_pair(channels, slopes, x, |channel, slope, x| {
            sums[channel][0] += f64::from(*slope);
            sums[channel][1] += f64::from(*slope * (x - means[channel]));
        });
    }
    let precision = |channel: usize| 1.0 / f64::from(variances[channel] + epsilon);
    let for_scale = per_channel(count, |at| (sums[at][1] * precision(at).sqrt()) as f32)?;
    let for_offset = per_channel(count, |at| sums[at][0] as f32)?;

    // In training, each element also moves the mean and the variance.
    let share = count as f64 / x.len() as f64;
    let gains = per_channel(count, |at| scales[at] * precision(at).sqrt() as f32)?;
    let shifts = per_channel(count, |at| (sums[at][0] * share) as f32)?;
    let tilts = per_channel(count, |at| (sums[at][1] * share * precision(at)) as f32)?;
    let (gains, shifts, tilts) =
        (gains.as_slice::<f32>()?, shifts.as_slice::<f32>()?, tilts.as_slice::<f32>()?);
    cx.pool().for_each_rows(values, len, len, &|first, blocks| {
        for (slopes, x) in blocks.chunks_mut(len).zip(x[first * len..].chunks(len)) {
            for_each_pair(channels, slopes, x, |at, slope, x| {
                let moved =
                    if is_training { shifts[at] + (x - means[at]) * tilts[at] } else { 0.0 };
                *slope = gains[at] * (*slope - moved);
            });
        }
    });
    let outputs = [slopes, for_scale, for_offset, Tensor::default(), Tensor::default()];
    outputs.into_iter().enumerate().try_for_each(|(index, output)| cx.set_output(index, output))
}

/// Visits the elements of one block of the gradient and of the input, with their channel.
fn for_each_pair(
    channels: Channels,
    slopes: &mut [f32],
    x: &[f32],
    mut visit: impl FnMut(usize, &mut f32, f32),
) {
    if channels.run == 1 {
        return slopes
            .iter_mut()
            .zip(x)
            .enumerate()
            .for_each(|(at, (slope, &x))| visit(at, slope, x));
    }
    for (at, (slopes, x)) in slopes.chunks_mut(channels.run).zip(x.chunks(channels.run)).enumerate()
    {
        slopes.iter_mut().zip(x).for_each(|(slope, &x)| visit(at, slope, x));
    }
}
