//! The ops that give a convolution's gradients, and the gradient that they all share.

use runnel_core::{
    Backward, Emit, Gradients, KernelContext, Op, Result, ShapeContext, Tensor, ensure, error,
};
use runnel_cpu::Cpu;

use super::{CONV_2D, CONV_3D, Convolution, DEPTHWISE_CONV_2D, Kind, Unknown};
use crate::support::indexing::op_like;
use crate::support::window::{Layout, Sliding, described_dims};
use crate::support::{CpuContext, via_f32};

const FOR_INPUT: &[&str] = &["input_sizes: int32", "filter: T", "out_backprop: T"];
const FOR_FILTER: &[&str] = &["input: T", "filter_sizes: int32", "out_backprop: T"];

pub(super) const CONV_2D_INPUT: Op = CONV_2D
    .renamed("Conv2DBackpropInput")
    .inputs(FOR_INPUT)
    .shape(|cx| match cx.input(0).dim(0) {
        Some(2) | None => cx.set_output(0, [None; 4]),
        _ => described_shape(cx, 0, 4),
    })
    .cpu(|cx| {
        complete_sizes(cx)?;
        via_f32(cx, &|cx| for_input::<4>(cx, Kind::Grouped))
    });

pub(super) const CONV_2D_FILTER: Op = CONV_2D
    .renamed("Conv2DBackpropFilter")
    .inputs(FOR_FILTER)
    .attrs(&[
        "T: {half, bfloat16, float, double}",
        "strides: list(int)",
        "use_cudnn_on_gpu: bool = true",
        "padding: {'SAME', 'VALID', 'EXPLICIT'}",
        "explicit_paddings: list(int) = []",
        "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        "dilations: list(int) = [1, 1, 1, 1]",
    ])
    .shape(|cx| described_shape(cx, 1, 4))
    .cpu(|cx| via_f32(cx, &|cx| for_filter::<4>(cx, Kind::Grouped)));

pub(super) const DEPTHWISE_INPUT: Op = DEPTHWISE_CONV_2D
    .renamed("DepthwiseConv2dNativeBackpropInput")
    .inputs(FOR_INPUT)
    .shape(|cx| described_shape(cx, 0, 4))
    .cpu(|cx| via_f32(cx, &|cx| for_input::<4>(cx, Kind::Depthwise)));

pub(super) const DEPTHWISE_FILTER: Op = DEPTHWISE_CONV_2D
    .renamed("DepthwiseConv2dNativeBackpropFilter")
    .inputs(FOR_FILTER)
    .shape(|cx| described_shape(cx, 1, 4))
    .cpu(|cx| via_f32(cx, &|cx| for_filter::<4>(cx, Kind::Depthwise)));

pub(super) const CONV_3D_INPUT: Op = CONV_3D
    .renamed("Conv3DBackpropInputV2")
    .inputs(&["input_sizes: Tshape", "filter: T", "out_backprop: T"])
    .attrs(&[
        "T: {half, bfloat16, float, double}",
        "strides: list(int) >= 5",
        "padding: {'SAME', 'VALID'}",
        "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'",
        "dilations: list(int) = [1, 1, 1, 1, 1]",
        "Tshape: {int32, int64} = int32",
    ])
    .shape(|cx| described_shape(cx, 0, 5))
    .cpu(|cx| via_f32(cx, &|cx| for_input::<5>(cx, Kind::Grouped)));

pub(super) const CONV_3D_FILTER: Op = CONV_3D
    .renamed("Conv3DBackpropFilterV2")
    .inputs(FOR_FILTER)
    .shape(|cx| described_shape(cx, 1, 5))
    .cpu(|cx| via_f32(cx, &|cx| for_filter::<5>(cx, Kind::Grouped)));

fn described_shape(cx: &mut ShapeContext, sizes: usize, rank: usize) -> Result<()> {
    cx.set_output(0, cx.input_as_shape(sizes)?.with_rank(rank)?)
}

/// `Conv2DBackpropInput` may be given the height and the width alone.
fn complete_sizes(cx: &mut KernelContext) -> Result<()> {
    let ([2], &[height, width]) = (&cx.input(0).shape()[..], cx.input(0).as_slice::<i32>()?) else {
        return Ok(());
    };
    let batch = cx.input(2).dims::<4>("out_backprop")?[0] as i64;
    let channels = cx.input(1).dims::<4>("filter")?[2] as i64;
    let sizes = match Sliding::<4>::of(cx.attrs())?.layout {
        Layout::Nhwc => [batch, height.into(), width.into(), channels],
        Layout::Nchw => [batch, channels, height.into(), width.into()],
    };
    cx.inputs_mut()[0] = Tensor::vector(&sizes)?;
    Ok(())
}

fn for_input<const N: usize>(cx: &mut KernelContext, kind: Kind) -> Result<()> {
    let (sliding, filter) = (Sliding::<N>::of(cx.attrs())?, cx.take_input(1));
    let dims = sliding.layout.read(described_dims(cx.input(0), "input_sizes")?);
    let conv = Convolution::new(&sliding, kind, dims, filter.dims("filter")?)?;
    let upstream = read_upstream(cx, &sliding, &conv)?;
    let mut result = Tensor::zeros(filter.dtype(), &dims)?;
    conv.solve(Cpu::new(cx.pool()), Unknown::Input, [&filter, &upstream], &mut result)?;
    cx.set_output(0, sliding.layout.write_images::<N>(cx.pool(), result)?)
}

fn for_filter<const N: usize>(cx: &mut KernelContext, kind: Kind) -> Result<()> {
    let sliding = Sliding::<N>::of(cx.attrs())?;
    let images = sliding.layout.read_images::<N>(cx.pool(), cx.take_input(0))?;
    let dims = described_dims(cx.input(1), "filter_sizes")?;
    let conv = Convolution::new(&sliding, kind, images.dims("input")?, dims)?;
    let upstream = read_upstream(cx, &sliding, &conv)?;
    let mut result = Tensor::zeros(images.dtype(), &dims)?;
    conv.solve(Cpu::new(cx.pool()), Unknown::Filter, [&images, &upstream], &mut result)?;
    cx.set_output(0, result)
}

fn read_upstream<const N: usize>(
    cx: &mut KernelContext,
    sliding: &Sliding<N>,
    conv: &Convolution,
) -> Result<Tensor> {
    let upstream = sliding.layout.read_images::<N>(cx.pool(), cx.take_input(2))?;
    let (given, expected) =
        (upstream.dims::<N>("out_backprop")?, conv.volume.output_dims(conv.outputs));
    ensure!(
        given == expected,
        "with channels last, out_backprop has shape {given:?}, but the convolution gives {expected:?}"
    );
    Ok(upstream)
}

/// For each kind of convolution, the ops that compute its input, its filter and its output.
const TRIOS: [[&str; 3]; 3] = [
    ["Conv2DBackpropInput", "Conv2DBackpropFilter", "Conv2D"],
    [
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
        "DepthwiseConv2dNative",
    ],
    ["Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", "Conv3D"],
];

/// Each op of a trio is linear in the two tensors that it reads, and its gradients are the other
/// two ops, with the upstream gradient in the place of its own result.
pub(super) fn gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    const ATTRS: &[&str] = &["strides", "padding", "explicit_paddings", "data_format", "dilations"];
    let name = call.op.name();
    let locate = |trio: [&'static str; 3]| Some((trio, trio.iter().position(|&op| op == name)?));
    let (trio, own) = TRIOS
        .into_iter()
        .find_map(locate)
        .ok_or_else(|| error!(Internal, "{name} is not a convolution"))?;
    let tensors = [0, 1, 2].map(|at| if at == own { call.upstream(0) } else { call.input(at) });
    let mut gradients = [None; 3];
    for wanted in (0..3).filter(|&at| at != own) {
        let mut inputs = tensors.to_vec();
        if wanted == Unknown::Output as usize {
            inputs.pop();
        } else {
            inputs[wanted] = emit.op("Shape", &[tensors[wanted]])?;
        }
        gradients[wanted] = Some(op_like(emit, trio[wanted], &inputs, call, ATTRS)?);
    }
    Ok(gradients.into_iter().take(call.inputs.len()).collect())
}
