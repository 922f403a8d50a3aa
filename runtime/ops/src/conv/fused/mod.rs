//! Convolutions that also do the work of the ops around them. The optimizer makes these.
//!
//! Each computes `activation(convolution * scale + bias + residual)` in NHWC. `scale` and `bias`
//! hold one value for each output channel, `residual` has the output's shape, and any of them is
//! left out if it has no elements.

pub(super) mod chain;

use std::sync::Arc;

use runnel_core::{Attrs, DType, Kernel, KernelContext, Op, Result, Tensor, ensure, invalid};
use runnel_cpu::{Activation, Cpu, Epilogue, Layer, PackedFilter, Work};

use super::{Convolution, Kind, conv_shape};
use crate::support::window::Sliding;
use crate::support::{CpuContext, activation, exhausted};

pub(super) const CONV_2D: Op = Op::new("_RunnelConv2D")
    .inputs(&["input: float", "filter: float", "scale: float", "bias: float", "residual: float"])
    .outputs(&["output: float"])
    .attrs(&[
        "strides: list(int)",
        "padding: {'SAME', 'VALID', 'EXPLICIT'}",
        "explicit_paddings: list(int) = []",
        "data_format: {'NHWC'} = 'NHWC'",
        "dilations: list(int) = [1, 1, 1, 1]",
        "activation: string = 'Identity'",
        "alpha: float = 0.2",
    ])
    .shape(|cx| conv_shape::<4>(cx, Kind::Grouped))
    .cpu_with(|setup| Ok(Box::new(Fused::new(setup.attrs(), Kind::Grouped)?)));

pub(super) const DEPTHWISE_CONV_2D: Op = CONV_2D
    .renamed("_RunnelDepthwiseConv2D")
    .shape(|cx| conv_shape::<4>(cx, Kind::Depthwise))
    .cpu_with(|setup| Ok(Box::new(Fused::new(setup.attrs(), Kind::Depthwise)?)));

/// A 1x1 convolution of `input * gate`, where the gate has one value for each image and channel.
pub(super) const GATED_CONV_2D: Op = CONV_2D.renamed("_RunnelGatedConv2D").inputs(&[
    "input: float",
    "filter: float",
    "scale: float",
    "bias: float",
    "residual: float",
    "gate: float",
]);

/// The inputs from `filter` to `residual`.
const OPERANDS: usize = 4;

/// A fused convolution's attributes.
struct Fused {
    sliding: Sliding<4>,
    kind: Kind,
    activation: Activation,
}

/// A fused convolution whose operands have been checked.
struct Prepared<'a> {
    conv: Convolution,
    weights: Weights<'a>,
    epilogue: Epilogue<'a>,
}

enum Weights<'a> {
    Packed(Arc<PackedFilter>),
    Depthwise(&'a [f32]),
}

impl Fused {
    fn new(attrs: &Attrs, kind: Kind) -> Result<Self> {
        Ok(Self { sliding: Sliding::of(attrs)?, kind, activation: activation(attrs)? })
    }

    /// `operands` starts with the filter.
    fn prepare<'a>(
        &self,
        cpu: Cpu,
        images: [usize; 4],
        operands: &'a [Tensor],
    ) -> Result<Prepared<'a>> {
        let conv = Convolution::new(&self.sliding, self.kind, images, operands[0].dims("filter")?)?;
        ensure!(conv.groups() > 0, "the input has no channels");
        let len = conv.output_dims().into_iter().fold(1, usize::saturating_mul);
        let epilogue = Epilogue {
            scale: optional(&operands[1], conv.outputs, "scale")?,
            bias: optional(&operands[2], conv.outputs, "bias")?,
            residual: optional(&operands[3], len, "residual")?,
            activation: self.activation,
        };
        let weights = if conv.is_depthwise() {
            Weights::Depthwise(operands[0].as_slice()?)
        } else {
            Weights::Packed(conv.packed(cpu, &operands[0])?)
        };
        Ok(Prepared { conv, weights, epilogue })
    }
}

/// The `len` values of an input, unless it is left out. `what` names it in the error.
fn optional<'a>(input: &'a Tensor, len: usize, what: &str) -> Result<Option<&'a [f32]>> {
    if input.is_empty() {
        return Ok(None);
    }
    ensure!(input.len() == len, "{what} must have {len} values, but has shape {}", input.shape());
    input.as_slice().map(Some)
}

impl Kernel for Fused {
    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        let (cpu, images) = (Cpu::new(cx.pool()), cx.input(0));
        let prepared = self.prepare(cpu, images.dims("input")?, &cx.inputs()[1..])?;
        let mut output = Tensor::for_overwrite(DType::F32, &prepared.conv.output_dims())?;
        let (images, out) = (images.as_slice()?, output.as_mut_slice()?);
        match cx.inputs().get(1 + OPERANDS) {
            Some(gate) => prepared.run_gated(cpu, images, gate, out)?,
            None => prepared.run(cpu, images, out)?,
        }
        cx.set_output(0, output)
    }
}

impl Prepared<'_> {
    fn run(&self, cpu: Cpu, images: &[f32], out: &mut [f32]) -> Result<()> {
        let (window, epilogue) = (&self.conv.volume.plane, self.epilogue);
        match &self.weights {
            Weights::Packed(filter) => cpu.fast_conv2d(window, images, filter, epilogue, out),
            Weights::Depthwise(filter) => {
                let multiplier = self.conv.outputs / window.channels;
                cpu.depthwise_conv2d(window, images, filter, multiplier, epilogue, out)
            }
        }
        .map_err(exhausted)
    }

    fn run_gated(&self, cpu: Cpu, images: &[f32], gate: &Tensor, out: &mut [f32]) -> Result<()> {
        let window = &self.conv.volume.plane;
        let expected = [window.batch, 1, 1, window.channels];
        ensure!(
            gate.shape()[..] == expected,
            "gate must have shape {expected:?}, not {}",
            gate.shape()
        );
        match &self.weights {
            Weights::Packed(filter) if window.is_pointwise() && self.conv.groups() == 1 => {
                let sizes = [window.batch, window.rows.input * window.cols.input];
                cpu.gated_pointwise_conv2d(
                    sizes,
                    [images, gate.as_slice()?],
                    filter,
                    self.epilogue,
                    out,
                )
                .map_err(exhausted)
            }
            _ => Err(invalid!("a gate needs a 1x1 filter with no stride, padding or groups")),
        }
    }

    fn layer(&self) -> Result<Layer<'_>> {
        let window = self.conv.volume.plane;
        let work = match &self.weights {
            Weights::Packed(filter) => Work::Convolve(filter, self.epilogue),
            Weights::Depthwise(filter) => {
                ensure!(self.conv.outputs == window.channels, "a chain takes no depth multiplier");
                Work::Depthwise(filter, self.epilogue)
            }
        };
        Ok(Layer { window, work })
    }
}
