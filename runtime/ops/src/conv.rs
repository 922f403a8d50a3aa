//! Convolutions.

use runnel_core::{DType, KernelContext, Op, Result, ShapeContext, Tensor, ensure, merge_dim};
use runnel_cpu::{Cpu, Epilogue, PackedFilter, Pool, Window};

use crate::support::window::Sliding;
use crate::support::{CpuContext, Number, exhausted, via_f32};

pub(crate) const OPS: &[Op] = &[CONV_2D, DEPTHWISE_CONV_2D];

const CONV_2D: Op = Op::new("Conv2D")
    .inputs(&["input: T", "filter: T"])
    .outputs(&["output: T"])
    .attrs(&[
        "T: {half, bfloat16, float, double, int32}",
        "strides: list(int)",
        "use_cudnn_on_gpu: bool = true",
        "padding: {'SAME', 'VALID', 'EXPLICIT'}",
        "explicit_paddings: list(int) = []",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "dilations: list(int) = [1, 1, 1, 1]",
    ])
    .shape(|cx| conv_shape(cx, Kind::Grouped))
    .cpu(|cx| via_f32(cx, &|cx| conv(cx, Kind::Grouped)));

const DEPTHWISE_CONV_2D: Op = CONV_2D
    .renamed("DepthwiseConv2dNative")
    .attrs(&[
        "T: {half, bfloat16, float, double}",
        "strides: list(int)",
        "padding: {'SAME', 'VALID', 'EXPLICIT'}",
        "explicit_paddings: list(int) = []",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "dilations: list(int) = [1, 1, 1, 1]",
    ])
    .shape(|cx| conv_shape(cx, Kind::Depthwise))
    .cpu(|cx| via_f32(cx, &|cx| conv(cx, Kind::Depthwise)));

/// What the last two axes of the filter mean.
#[derive(Clone, Copy)]
enum Kind {
    /// The input channels of one group, and all the output channels.
    Grouped,
    /// All the input channels, and the output channels for each of them.
    Depthwise,
}

fn conv_shape(cx: &mut ShapeContext, kind: Kind) -> Result<()> {
    let sliding = Sliding::of(cx.attrs())?;
    let [batch, height, width, channels] = sliding.layout.read_shape(cx.input(0))?;
    let filter = cx.input(1).with_rank(4)?;
    let outputs = match kind {
        Kind::Grouped => {
            if let (Some(channels), Some(inputs)) = (channels, filter.dim(2)) {
                check_groups(channels, inputs, filter.dim(3).unwrap_or(0))?;
            }
            filter.dim(3)
        }
        Kind::Depthwise => {
            let channels = merge_dim(channels, filter.dim(2))
                .map_err(|error| error.context("the channels of the input and the filter"))?;
            channels.zip(filter.dim(3)).and_then(|(channels, each)| channels.checked_mul(each))
        }
    };
    let height = sliding.output_dim(1, height, filter.dim(0))?;
    let width = sliding.output_dim(2, width, filter.dim(1))?;
    cx.set_output(0, sliding.layout.write_shape([batch, height, width, outputs]))
}

fn check_groups(channels: usize, inputs: usize, outputs: usize) -> Result<()> {
    ensure!(
        inputs > 0 && channels.is_multiple_of(inputs),
        "the input's {channels} channels do not divide into groups of the filter's {inputs}"
    );
    let groups = channels / inputs;
    ensure!(
        groups == 0 || outputs.is_multiple_of(groups),
        "the filter's {outputs} output channels do not divide into {groups} groups"
    );
    Ok(())
}

fn conv(cx: &mut KernelContext, kind: Kind) -> Result<()> {
    let (sliding, pool) = (Sliding::of(cx.attrs())?, cx.pool());
    if let Kind::Depthwise = kind {
        // TensorFlow has another status code for this op than `expect_spatial` gives.
        let [batch, _, _, channels] = sliding.strides;
        ensure!(batch == 1 && channels == 1, "strides must be 1 for the batch and the channels");
    }
    sliding.expect_spatial()?;
    let images = sliding.layout.read_images(pool, cx.take_input(0))?;
    let (dims, mut filter) = (images.dims::<4>("input")?, cx.take_input(1));
    let ([height, width, inputs, outputs], channels) = (filter.dims("filter")?, dims[3]);
    match kind {
        Kind::Grouped => {
            check_groups(channels, inputs, outputs)?;
            ensure!(height * width > 0, "the filter {} has no taps", filter.shape());
        }
        Kind::Depthwise => {
            ensure!(channels == inputs, "the input has {channels} channels, the filter {inputs}");
            // The same weights, seen as groups of one channel.
            filter = filter.reshape(&[height, width, 1, inputs * outputs])?;
        }
    }
    let window = sliding.window(dims, [height, width])?;
    let shape = [window.batch, window.rows.output, window.cols.output, filter.shape()[3]];
    let mut output = Tensor::zeros(images.dtype(), &shape)?;
    if !(images.is_empty() || filter.is_empty() || output.is_empty()) {
        match images.dtype() {
            DType::F32 => convolve_tuned(Cpu::new(pool), &window, &images, &filter, &mut output),
            dtype => dispatch!(dtype, T in [f64, i32] => {
                convolve_plain::<T>(pool, &window, &images, &filter, &mut output)
            }),
        }?;
    }
    cx.set_output(0, sliding.layout.write_images(pool, output)?)
}

fn convolve_tuned(
    cpu: Cpu,
    window: &Window,
    images: &Tensor,
    filter: &Tensor,
    output: &mut Tensor,
) -> Result<()> {
    let (images, weights, out) = (images.as_slice()?, filter.as_slice()?, output.as_mut_slice()?);
    let shape @ [_, _, inputs, outputs] = filter.dims("filter")?;
    let (groups, epilogue) = (window.channels / inputs, Epilogue::default());
    if inputs == 1 && groups > 1 {
        let result = cpu.depthwise_conv2d(window, images, weights, outputs / groups, epilogue, out);
        return result.map_err(exhausted);
    }
    let pack = || PackedFilter::new(cpu.pool, weights, shape, groups).map_err(exhausted);
    cpu.conv2d(window, images, &*filter.derived(&[groups], pack)?, epilogue, out);
    Ok(())
}

fn convolve_plain<T: Number>(
    pool: &Pool,
    window: &Window,
    images: &Tensor,
    filter: &Tensor,
    output: &mut Tensor,
) -> Result<()> {
    let (images, weights) = (images.as_slice::<T>()?, filter.as_slice::<T>()?);
    let [_, _, inputs, outputs] = filter.dims("filter")?;
    let group_outputs = outputs / (window.channels / inputs);
    pool.for_each_rows(output.as_mut_slice::<T>()?, outputs, weights.len(), &|first, pixels| {
        for (pixel, sums) in (first..).zip(pixels.chunks_mut(outputs)) {
            for (offset, tap) in window.sources(pixel) {
                for (channel, &value) in images[offset..][..window.channels].iter().enumerate() {
                    let start = channel / inputs * group_outputs;
                    let weights = &weights[(tap * inputs + channel % inputs) * outputs + start..];
                    for (sum, &weight) in sums[start..][..group_outputs].iter_mut().zip(weights) {
                        *sum = sum.plus(value.times(weight));
                    }
                }
            }
        }
    });
    Ok(())
}
