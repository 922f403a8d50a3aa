//! Convolutions that also do the work of the ops around them. The optimizer makes these.
//!
//! Each computes `activation(convolution * scale + bias + residual)` in NHWC. `scale` and `bias`
//! hold one value for each output channel, `residual` has the output's shape, and any of them is
//! left out if it has no elements.

use runnel_core::{DType, KernelContext, Op, Result, Tensor, ensure};
use runnel_cpu::{Cpu, Epilogue};

use super::{Convolution, Kind, conv_shape};
use crate::support::window::Sliding;
use crate::support::{CpuContext, activation};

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
    .cpu(|cx| fused_conv(cx, Kind::Grouped));

pub(super) const DEPTHWISE_CONV_2D: Op = CONV_2D
    .renamed("_RunnelDepthwiseConv2D")
    .shape(|cx| conv_shape::<4>(cx, Kind::Depthwise))
    .cpu(|cx| fused_conv(cx, Kind::Depthwise));

/// The `len` values of an input, unless it is left out. `what` names it in the error.
fn optional<'a>(input: &'a Tensor, len: usize, what: &str) -> Result<Option<&'a [f32]>> {
    if input.is_empty() {
        return Ok(None);
    }
    ensure!(input.len() == len, "{what} must have {len} values, but has shape {}", input.shape());
    input.as_slice().map(Some)
}

fn fused_conv(cx: &mut KernelContext, kind: Kind) -> Result<()> {
    let (images, filter, sliding) = (cx.input(0), cx.input(1), Sliding::<4>::of(cx.attrs())?);
    let conv = Convolution::new(&sliding, kind, images.dims("input")?, filter.dims("filter")?)?;
    ensure!(conv.groups() > 0, "the input has no channels");
    let mut output =
        Tensor::for_overwrite(DType::F32, &conv.volume.output_dims::<4>(conv.outputs))?;
    let epilogue = Epilogue {
        scale: optional(cx.input(2), conv.outputs, "scale")?,
        bias: optional(cx.input(3), conv.outputs, "bias")?,
        residual: optional(cx.input(4), output.len(), "residual")?,
        activation: activation(cx.attrs())?,
    };
    conv.convolve(Cpu::new(cx.pool()), [images, filter], epilogue, &mut output)?;
    cx.set_output(0, output)
}
