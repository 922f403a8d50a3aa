//! The gradients of a convolution with one input channel in each group. Its matrix products would
//! be one column wide, so these loops run along the channels.

use runnel_core::{Result, Tensor};
use runnel_cpu::Pool;

use super::Convolution;
use crate::support::Float;

pub(super) fn input_gradient<T: Float>(
    pool: &Pool,
    conv: &Convolution,
    [filter, upstream]: [&Tensor; 2],
    result: &mut Tensor,
) -> Result<()> {
    let &Convolution { ref volume, outputs, .. } = conv;
    let (filter, upstream) = (filter.as_slice::<T>()?, upstream.as_slice::<T>()?);
    let (batch, channels) = (volume.plane.batch, volume.plane.channels);
    let (image_len, output_len) = (result.len() / batch, upstream.len() / batch);
    let cost = output_len.saturating_mul(volume.taps()) / 4;
    pool.for_each_rows(result.as_mut_slice::<T>()?, image_len, cost, &|first, images| {
        let upstream = &upstream[first * output_len..][..images.len() / image_len * output_len];
        for (pixel, slopes) in upstream.chunks(outputs).enumerate() {
            volume.sources(pixel).for_each(|(offset, tap)| {
                let (sums, weights) = (&mut images[offset..][..channels], &filter[tap * outputs..]);
                if outputs == channels {
                    return add_products(sums, slopes, weights);
                }
                for (output, (&slope, &weight)) in slopes.iter().zip(weights).enumerate() {
                    sums[output / (outputs / channels)] += slope * weight;
                }
            });
        }
    });
    Ok(())
}

pub(super) fn filter_gradient<T: Float>(
    conv: &Convolution,
    [images, upstream]: [&Tensor; 2],
    result: &mut Tensor,
) -> Result<()> {
    // Summing in two levels keeps the rounding error of a large batch small.
    const BLOCK_PIXELS: usize = 256;
    let &Convolution { ref volume, outputs, .. } = conv;
    let (images, channels) = (images.as_slice::<T>()?, volume.plane.channels);
    let mut partial = Tensor::zeros(T::DTYPE, result.shape())?;
    let (totals, partial) = (result.as_mut_slice::<T>()?, partial.as_mut_slice::<T>()?);
    for (block, slopes) in upstream.as_slice::<T>()?.chunks(BLOCK_PIXELS * outputs).enumerate() {
        for (pixel, slopes) in (block * BLOCK_PIXELS..).zip(slopes.chunks(outputs)) {
            volume.sources(pixel).for_each(|(offset, tap)| {
                let (sums, values) = (&mut partial[tap * outputs..], &images[offset..]);
                if outputs == channels {
                    return add_products(sums, slopes, values);
                }
                for (output, (sum, &slope)) in sums.iter_mut().zip(slopes).enumerate() {
                    *sum += slope * values[output / (outputs / channels)];
                }
            });
        }
        totals
            .iter_mut()
            .zip(&mut *partial)
            .for_each(|(total, part)| *total += std::mem::take(part));
    }
    Ok(())
}

fn add_products<T: Float>(sums: &mut [T], a: &[T], b: &[T]) {
    sums.iter_mut().zip(a).zip(b).for_each(|((sum, &a), &b)| *sum += a * b);
}
