//! Batch normalization.

use runnel_core::{
    Attrs, DType, KernelContext, Op, Result, ShapeContext, Tensor, ensure, merge_dim,
};

use super::batch_norm_grad::gradient;
use super::{Channels, channel_axis};
use crate::support::{CpuContext, via_f32};

pub(super) const FUSED_BATCH_NORM: Op = Op::new("FusedBatchNorm")
    .inputs(&["x: T", "scale: T", "offset: T", "mean: T", "variance: T"])
    .outputs(&[
        "y: T",
        "batch_mean: T",
        "batch_variance: T",
        "reserve_space_1: T",
        "reserve_space_2: T",
    ])
    .attrs(&[
        "T: {float}",
        "epsilon: float = 0.0001",
        "exponential_avg_factor: float = 1",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "is_training: bool = true",
    ])
    .shape(batch_norm_shape)
    .cpu(|cx| via_f32(cx, &batch_norm))
    .gradient(gradient);

pub(super) const FUSED_BATCH_NORM_V2: Op = FUSED_BATCH_NORM_V3
    .renamed("FusedBatchNormV2")
    .outputs(&[
        "y: T",
        "batch_mean: U",
        "batch_variance: U",
        "reserve_space_1: U",
        "reserve_space_2: U",
    ])
    .attrs(&[
        "T: {half, bfloat16, float}",
        "U: {float}",
        "epsilon: float = 0.0001",
        "exponential_avg_factor: float = 1",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "is_training: bool = true",
    ]);

pub(super) const FUSED_BATCH_NORM_V3: Op = FUSED_BATCH_NORM
    .renamed("FusedBatchNormV3")
    .inputs(&["x: T", "scale: U", "offset: U", "mean: U", "variance: U"])
    .outputs(&[
        "y: T",
        "batch_mean: U",
        "batch_variance: U",
        "reserve_space_1: U",
        "reserve_space_2: U",
        "reserve_space_3: U",
    ])
    .attrs(&[
        "T: {half, bfloat16, float}",
        "U: {bfloat16, float}",
        "epsilon: float = 0.0001",
        "exponential_avg_factor: float = 1",
        "data_format: {'NHWC', 'NCHW', 'NDHWC', 'NCDHW'} = 'NHWC'",
        "is_training: bool = true",
    ]);

/// The inputs after `x`, each with one value for each channel.
const VECTORS: [&str; 4] = ["scale", "offset", "mean", "variance"];

/// How many of `VECTORS` are read. Training with no running average ignores the last two.
fn vectors_read(attrs: &Attrs) -> Result<usize> {
    let starts_afresh =
        attrs.get("is_training")? && attrs.get::<f32>("exponential_avg_factor")? == 1.0;
    Ok(if starts_afresh { 2 } else { VECTORS.len() })
}

fn batch_norm_shape(cx: &mut ShapeContext) -> Result<()> {
    // The format has one letter for each axis.
    let rank = cx.attr::<&str>("data_format")?.len();
    let (x, axis) = (cx.input(0).with_rank(rank)?, channel_axis(cx.attrs(), rank)?);
    let mut dims: Vec<_> = (0..rank).map(|axis| x.dim(axis)).collect();
    for (index, name) in (1..).zip(&VECTORS[..vectors_read(cx.attrs())?]) {
        let merged =
            cx.input(index).with_rank(1).and_then(|vector| merge_dim(dims[axis], vector.dim(0)));
        dims[axis] = merged.map_err(|error| error.context(name))?;
    }
    (1..5).try_for_each(|index| cx.set_output(index, [dims[axis]]))?;
    cx.set_output(0, dims)
}

fn batch_norm(cx: &mut KernelContext) -> Result<()> {
    let mut x = cx.take_input(0);
    ensure!(matches!(x.rank(), 4 | 5), "x must have rank 4 or 5, but has shape {}", x.shape());
    let (channels, read) = (Channels::of(cx.attrs(), x.shape())?, vectors_read(cx.attrs())?);
    for (index, name) in VECTORS.into_iter().enumerate() {
        let ([len], count) = (cx.input(index + 1).dims(name)?, channels.count);
        ensure!(
            len == count || index >= read,
            "x has {count} channels, but {name} has {len} values"
        );
    }

    // With no elements, the moments are NaN in either mode, as in TensorFlow.
    let given = [cx.take_input(3), cx.take_input(4)];
    let (used, running) = if cx.attr("is_training")? || x.is_empty() {
        let [mean, variance] = moments(x.as_slice()?, channels)?;
        let samples = (x.len() / channels.count.max(1)) as f32;
        let (weight, bessel) =
            (cx.attr("exponential_avg_factor")?, samples / (samples - 1.0).max(1.0));
        let running =
            [blend(&given[0], &mean, 1.0, weight)?, blend(&given[1], &variance, bessel, weight)?];
        ([mean, variance], running)
    } else {
        (given.clone(), given)
    };
    normalize(cx, x.as_mut_slice()?, channels, &used)?;

    cx.set_output(0, x)?;
    for (index, statistic) in (1..).zip(running.into_iter().chain(used)) {
        cx.set_output(index, statistic)?;
    }
    // The last output of V3 means something only on a GPU.
    (5..cx.output_count()).try_for_each(|index| cx.set_output(index, Tensor::scalar(0.0_f32)?))
}

/// The mean and the biased variance of each channel, summed in double precision.
fn moments(values: &[f32], channels: Channels) -> Result<[Tensor; 2]> {
    let samples = (values.len() / channels.count.max(1)) as f64;
    let mut scratch = Tensor::zeros(DType::F64, &[channels.count, 2])?;
    let (sums, _) = scratch.as_mut_slice::<f64>()?.as_chunks_mut::<2>();
    channels.fold(values, sums, |[sum, _], x| *sum += f64::from(x));
    sums.iter_mut().for_each(|[sum, _]| *sum /= samples);
    channels.fold(values, sums, |[mean, squares], x| *squares += (f64::from(x) - *mean).powi(2));
    let mean = per_channel(channels.count, |channel| sums[channel][0] as f32)?;
    Ok([mean, per_channel(channels.count, |channel| (sums[channel][1] / samples) as f32)?])
}

/// Moves the running statistic `old` toward `new * correction` by the share `weight`.
fn blend(old: &Tensor, new: &Tensor, correction: f32, weight: f32) -> Result<Tensor> {
    let (old, new) = (old.as_slice::<f32>()?, new.as_slice::<f32>()?);
    per_channel(new.len(), |channel| {
        let kept = if weight == 1.0 { 0.0 } else { (1.0 - weight) * old[channel] };
        kept + weight * correction * new[channel]
    })
}

fn normalize(
    cx: &KernelContext,
    values: &mut [f32],
    channels: Channels,
    [mean, variance]: &[Tensor; 2],
) -> Result<()> {
    let (scale, offsets) = (cx.input(1).as_slice::<f32>()?, cx.input(2).as_slice::<f32>()?);
    let (means, variance) = (mean.as_slice::<f32>()?, variance.as_slice::<f32>()?);
    let epsilon: f32 = cx.attr("epsilon")?;
    let gains = per_channel(channels.count, |at| scale[at] / (variance[at] + epsilon).sqrt())?;
    let (gains, len) = (gains.as_slice::<f32>()?, channels.block());
    cx.pool().for_each_rows(values, len, len.div_ceil(4), &|_, blocks| {
        for block in blocks.chunks_mut(len) {
            let terms = means.iter().zip(gains).zip(offsets);
            let apply = |x: &mut f32, ((mean, gain), offset)| *x = (*x - mean) * gain + offset;
            // Channels that come last get a loop of their own, which vectorizes across them.
            if channels.run == 1 {
                block.iter_mut().zip(terms).for_each(|(x, terms)| apply(x, terms));
            } else {
                for (run, terms) in block.chunks_mut(channels.run).zip(terms) {
                    run.iter_mut().for_each(|x| apply(x, terms));
                }
            }
        }
    });
    Ok(())
}

pub(super) fn per_channel(count: usize, value: impl Fn(usize) -> f32) -> Result<Tensor> {
    let mut vector = Tensor::zeros(DType::F32, &[count])?;
    vector.as_mut_slice()?.iter_mut().enumerate().for_each(|(channel, x)| *x = value(channel));
    Ok(vector)
}
