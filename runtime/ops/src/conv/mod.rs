//! Convolutions.

mod backward;
mod depthwise;
mod fused;
mod patches;

use std::sync::Arc;

use runnel_core::{
    DType, KernelContext, Op, Result, ShapeContext, Tensor, ensure, error, merge_dim,
};
use runnel_cpu::{Cpu, Epilogue, PackedFilter};

use crate::support::packed::packed_filter;
use crate::support::window::{Sliding, Volume};
use crate::support::{CpuContext, exhausted, via_f32};

pub(crate) const OPS: &[Op] = &[
    CONV_2D,
    backward::CONV_2D_INPUT,
    backward::CONV_2D_FILTER,
    DEPTHWISE_CONV_2D,
    backward::DEPTHWISE_INPUT,
    backward::DEPTHWISE_FILTER,
    CONV_3D,
    backward::CONV_3D_INPUT,
    backward::CONV_3D_FILTER,
    fused::CONV_2D,
    fused::DEPTHWISE_CONV_2D,
    fused::GATED_CONV_2D,
    fused::chain::CONV_CHAIN,
];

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
    .shape(|cx| conv_shape::<4>(cx, Kind::Grouped))
    .cpu(|cx| via_f32(cx, &|cx| conv::<4>(cx, Kind::Grouped)))
    .gradient(backward::gradient);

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
    .shape(|cx| conv_shape::<4>(cx, Kind::Depthwise))
    .cpu(|cx| via_f32(cx, &|cx| conv::<4>(cx, Kind::Depthwise)));

const CONV_3D: Op = CONV_2D
    .renamed("Conv3D")
    .attrs(&[
        "T: {half, bfloat16, float, double}",
        "strides: list(int) >= 5",
        "padding: {'SAME', 'VALID'}",
        "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'",
        "dilations: list(int) = [1, 1, 1, 1, 1]",
    ])
    .shape(|cx| conv_shape::<5>(cx, Kind::Grouped))
    .cpu(|cx| via_f32(cx, &|cx| conv::<5>(cx, Kind::Grouped)));

/// What the last two axes of the filter mean.
#[derive(Clone, Copy)]
enum Kind {
    /// The input channels of one group, and all the output channels.
    Grouped,
    /// All the input channels, and the output channels for each of them.
    Depthwise,
}

/// Which of a convolution's three tensors is computed from the other two. For the input and the
/// filter, that is their gradient, and the output stands for its own gradient.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unknown {
    Input,
    Filter,
    Output,
}

fn conv_shape<const N: usize>(cx: &mut ShapeContext, kind: Kind) -> Result<()> {
    let sliding = Sliding::<N>::of(cx.attrs())?;
    let mut dims = sliding.layout.read_shape::<N>(cx.input(0))?;
    let filter = cx.input(1).with_rank(N)?;
    let (channels, inputs, outputs) = (dims[N - 1], filter.dim(N - 2), filter.dim(N - 1));
    dims[N - 1] = match kind {
        Kind::Grouped => {
            if let (Some(channels), Some(inputs)) = (channels, inputs) {
                check_groups(channels, inputs, outputs.unwrap_or(0))?;
            }
            outputs
        }
        Kind::Depthwise => {
            let channels = merge_dim(channels, inputs)
                .map_err(|error| error.context("the channels of the input and the filter"))?;
            channels.zip(outputs).and_then(|(channels, each)| channels.checked_mul(each))
        }
    };
    for (axis, dim) in (1..).zip(&mut dims[1..N - 1]) {
        *dim = sliding.output_dim(axis, *dim, filter.dim(axis - 1))?;
    }
    cx.set_output(0, sliding.layout.write_shape(dims))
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

/// A convolution whose sizes have been checked against each other.
struct Convolution {
    volume: Volume,
    /// The input channels of one group. A depthwise convolution has groups of one channel.
    inputs: usize,
    /// The output channels of all groups.
    outputs: usize,
}

impl Convolution {
    fn new<const N: usize>(
        sliding: &Sliding<N>,
        kind: Kind,
        images: [usize; N],
        filter: [usize; N],
    ) -> Result<Self> {
        ensure!(sliding.is_spatial(), "{ONLY_SPATIAL}");
        let (channels, inputs, outputs) = (images[N - 1], filter[N - 2], filter[N - 1]);
        let (inputs, outputs) = match kind {
            Kind::Grouped => {
                check_groups(channels, inputs, outputs)?;
                ensure!(!filter[..N - 2].contains(&0), "the filter {filter:?} has no taps");
                (inputs, outputs)
            }
            Kind::Depthwise => {
                ensure!(
                    channels == inputs,
                    "the input has {channels} channels, the filter {inputs}"
                );
                (1, inputs * outputs)
            }
        };
        Ok(Self { volume: sliding.volume(images, &filter)?, inputs, outputs })
    }

    fn groups(&self) -> usize {
        self.volume.plane.channels / self.inputs
    }

    fn is_depthwise(&self) -> bool {
        self.inputs == 1 && self.groups() > 1
    }

    /// For flat images.
    fn output_dims(&self) -> [usize; 4] {
        self.volume.output_dims(self.outputs)
    }

    fn packed(&self, cpu: Cpu, filter: &Tensor) -> Result<Arc<PackedFilter>> {
        let window = &self.volume.plane;
        let shape = [window.rows.size, window.cols.size, self.inputs, self.outputs];
        packed_filter(cpu, filter, shape, self.groups())
    }

    /// Fills `result`, which starts as zeros. `known` keeps the order of [`Unknown`]'s variants.
    fn solve(
        &self,
        cpu: Cpu,
        unknown: Unknown,
        known: [&Tensor; 2],
        result: &mut Tensor,
    ) -> Result<()> {
        if known.iter().any(|tensor| tensor.is_empty()) || result.is_empty() {
            return Ok(());
        }
        let is_depthwise = self.is_depthwise();
        match (unknown, result.dtype()) {
            (Unknown::Output, DType::F32) if result.rank() == 4 => {
                self.convolve(cpu, known, result)
            }
            (Unknown::Input, dtype) if is_depthwise && dtype.is_float() => {
                dispatch!(dtype, T in floats => {
                    depthwise::input_gradient::<T>(cpu.pool, self, known, result)
                })
            }
            (Unknown::Filter, dtype) if is_depthwise => dispatch!(dtype, T in floats => {
                depthwise::filter_gradient::<T>(self, known, result)
            }),
            _ => patches::solve(cpu, self, unknown, known, result),
        }
    }

    /// Overwrites `output`, for flat `float32` images.
    fn convolve(
        &self,
        cpu: Cpu,
        [images, filter]: [&Tensor; 2],
        output: &mut Tensor,
    ) -> Result<()> {
        let (window, epilogue) = (&self.volume.plane, Epilogue::default());
        let (images, out) = (images.as_slice()?, output.as_mut_slice()?);
        if self.is_depthwise() {
            let multiplier = self.outputs / self.groups();
            cpu.depthwise_conv2d(window, images, filter.as_slice()?, multiplier, epilogue, out)
        } else {
            cpu.conv2d(window, images, &*self.packed(cpu, filter)?, epilogue, out)
        }
        .map_err(exhausted)
    }
}

const ONLY_SPATIAL: &str = "strides and dilations must be 1 for the batch and the channels";

fn conv<const N: usize>(cx: &mut KernelContext, kind: Kind) -> Result<()> {
    let (sliding, pool) = (Sliding::<N>::of(cx.attrs())?, cx.pool());
    // TensorFlow has another status code for this op than for the other convolutions.
    if !sliding.is_spatial() && cx.op().name() == CONV_2D.name() {
        return Err(error!(Unimplemented, "{ONLY_SPATIAL}"));
    }
    let (images, filter) =
        (sliding.layout.read_images::<N>(pool, cx.take_input(0))?, cx.take_input(1));
    let conv = Convolution::new(&sliding, kind, images.dims("input")?, filter.dims("filter")?)?;
    let mut output = Tensor::zeros(images.dtype(), &conv.volume.output_dims::<N>(conv.outputs))?;
    conv.solve(Cpu::new(pool), Unknown::Output, [&images, &filter], &mut output)?;
    cx.set_output(0, sliding.layout.write_images::<N>(pool, output)?)
}
