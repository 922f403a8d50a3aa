//! Local response normalization, which scales each value by the size of its neighbouring channels.

use std::ops::Range;

use runnel_core::{Attrs, DType, KernelContext, Op, Result, Tensor, ensure};

use crate::support::indexing::op_like;
use crate::support::{CpuContext, via_f32};

const ATTRS: &[&str] = &[
    "depth_radius: int = 5",
    "bias: float = 1",
    "alpha: float = 1",
    "beta: float = 0.5",
    "T: {half, bfloat16, float} = float",
];

pub(super) const LRN: Op = Op::new("LRN")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(ATTRS)
    .shape(|cx| cx.set_output(0, cx.input(0).with_rank(4)?))
    .cpu(|cx| via_f32(cx, &normalize))
    .gradient(|emit, call| {
        let inputs = [call.upstream(0), call.input(0), call.output(0)];
        let attrs = ["depth_radius", "bias", "alpha", "beta"];
        Ok([Some(op_like(emit, "LRNGrad", &inputs, call, &attrs)?)].into())
    });

pub(super) const LRN_GRAD: Op = Op::new("LRNGrad")
    .inputs(&["input_grads: T", "input_image: T", "output_image: T"])
    .outputs(&["output: T"])
    .attrs(ATTRS)
    .shape(|cx| cx.set_output(0, cx.input(0).merge(cx.input(1))?.merge(cx.input(2))?.with_rank(4)?))
    .cpu(|cx| via_f32(cx, &normalize_grad))
    .gradient(super::second_order::local_response);

/// Nanoseconds for one element, roughly.
const ELEMENT_COST: usize = 16;

struct Response {
    radius: usize,
    bias: f32,
    alpha: f32,
    beta: f32,
}

impl Response {
    fn of(attrs: &Attrs) -> Result<Self> {
        let (radius, bias) = (attrs.get("depth_radius")?, attrs.get("bias")?);
        ensure!(i32::try_from(radius).is_ok(), "depth_radius {radius} does not fit an int32");
        Ok(Self { radius, bias, alpha: attrs.get("alpha")?, beta: attrs.get("beta")? })
    }

    fn neighbours(&self, channel: usize, channels: usize) -> Range<usize> {
        channel.saturating_sub(self.radius)..channels.min(channel + self.radius + 1)
    }

    fn norm(&self, pixel: &[f32], channel: usize) -> f32 {
        let near = &pixel[self.neighbours(channel, pixel.len())];
        self.bias + self.alpha * near.iter().map(|x| x * x).sum::<f32>()
    }
}

/// A tensor shaped like the inputs. `fill` gets the place and the channels of each pixel.
fn for_each_pixel(
    cx: &KernelContext,
    fill: &(dyn Fn(Range<usize>, &mut [f32]) + Sync),
) -> Result<Tensor> {
    let dims @ [.., channels] = cx.input(0).dims::<4>("input")?;
    for other in cx.inputs().iter().map(Tensor::shape) {
        ensure!(other[..] == dims, "shapes {dims:?} and {other} must be equal");
    }
    let (mut output, cost) =
        (Tensor::zeros(DType::F32, &dims)?, channels.saturating_mul(ELEMENT_COST));
    cx.pool().for_each_rows(output.as_mut_slice()?, channels, cost, &|first, pixels| {
        for (pixel, out) in (first..).zip(pixels.chunks_mut(channels)) {
            fill(pixel * channels..(pixel + 1) * channels, out);
        }
    });
    Ok(output)
}

fn normalize(cx: &mut KernelContext) -> Result<()> {
    let (response, images) = (Response::of(cx.attrs())?, cx.input(0).as_slice::<f32>()?);
    let output = for_each_pixel(cx, &|place, out| {
        let pixel = &images[place];
        for (channel, out) in out.iter_mut().enumerate() {
            *out = pixel[channel] * response.norm(pixel, channel).powf(-response.beta);
        }
    })?;
    cx.set_output(0, output)
}

fn normalize_grad(cx: &mut KernelContext) -> Result<()> {
    let response @ Response { alpha, beta, .. } = Response::of(cx.attrs())?;
    let values = |index| cx.input(index).as_slice::<f32>();
    let inputs = [values(0)?, values(1)?, values(2)?];
    let output = for_each_pixel(cx, &|place, sums| {
        let [slopes, x, y] = inputs.map(|input| &input[place.clone()]);
        for (channel, slope) in slopes.iter().enumerate() {
            let norm = response.norm(x, channel);
            sums[channel] += slope * norm.powf(-beta);
            let through_norm = -2.0 * alpha * beta * slope * y[channel] / norm;
            response.neighbours(channel, x.len()).for_each(|at| sums[at] += through_norm * x[at]);
        }
    })?;
    cx.set_output(0, output)
}
