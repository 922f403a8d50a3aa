//! Adding one value to each channel.

use runnel_core::{
    Backward, Dims, Emit, Gradients, KernelContext, Op, Result, ShapeContext, Tensor, ensure,
    merge_dim,
};

use super::{Channels, channel_axis};
use crate::support::{CpuContext, Number};

pub(super) const BIAS_ADD: Op = Op::new("BiasAdd")
    .inputs(&["value: T", "bias: T"])
    .outputs(&["output: T"])
    .attrs(&["T: numbertype", "data_format: {'NHWC', 'NCHW'} = 'NHWC'"])
    .shape(bias_add_shape)
    .cpu(kernels!(bias_add for numbers))
    .gradient(|emit, call| {
        let format = [("data_format", call.attr::<&str>("data_format")?.into())];
        let dy = call.upstream(0);
        Ok([Some(dy), Some(emit.op_with("BiasAddGrad", &[dy], &format)?)].into())
    });

pub(super) const BIAS_ADD_GRAD: Op = BIAS_ADD
    .renamed("BiasAddGrad")
    .inputs(&["out_backprop: T"])
    .shape(|cx| {
        let axis = cx.input(0).rank().map(|rank| channel_axis(cx.attrs(), rank)).transpose()?;
        cx.set_output(0, [axis.and_then(|axis| cx.input(0).dim(axis))])
    })
    .cpu(kernels!(sum_channels for numbers))
    .gradient(sum_channels_gradient);

fn bias_add_shape(cx: &mut ShapeContext) -> Result<()> {
    let biases = cx.input(1).with_rank(1)?.dim(0);
    let Some(mut dims) = cx.input(0).dims().map(<[_]>::to_vec) else { return Ok(()) };
    let axis = channel_axis(cx.attrs(), dims.len())?;
    dims[axis] =
        merge_dim(dims[axis], biases).map_err(|error| error.context("channels and biases"))?;
    cx.set_output(0, dims)
}

fn bias_add<T: Number>(cx: &mut KernelContext) -> Result<()> {
    align_bias(cx)?;
    cx.map_binary(T::plus)
}

/// Reshapes the bias so that it broadcasts along the channels.
fn align_bias(cx: &mut KernelContext) -> Result<()> {
    let (bias, shape) = (cx.take_input(1), cx.input(0).shape());
    let (Channels { axis, count, .. }, [biases]) =
        (Channels::of(cx.attrs(), shape)?, bias.dims("bias")?);
    ensure!(biases == count, "shape {shape} has {count} channels, but there are {biases} biases");
    let mut dims = Dims::from_elem(1, shape.rank() - axis);
    dims[0] = count;
    cx.inputs_mut()[1] = bias.reshape(&dims)?;
    Ok(())
}

fn sum_channels<T: Number>(cx: &mut KernelContext) -> Result<()> {
    let channels = Channels::of(cx.attrs(), cx.input(0).shape())?;
    let mut output = Tensor::zeros(T::DTYPE, &[channels.count])?;
    let mut partial = Tensor::zeros(T::DTYPE, &[channels.count])?;
    let (sums, partial) = (output.as_mut_slice::<T>()?, partial.as_mut_slice::<T>()?);
    // Summing in two levels keeps the rounding error of a large batch small.
    let blocks = 256_usize.div_ceil(channels.run.max(1));
    for values in cx.input(0).as_slice::<T>()?.chunks(channels.block().saturating_mul(blocks)) {
        channels.fold(values, partial, |sum, value| *sum = sum.plus(value));
        for (sum, part) in sums.iter_mut().zip(partial.iter_mut()) {
            *sum = sum.plus(std::mem::take(part));
        }
    }
    cx.set_output(0, output)
}

fn sum_channels_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let format = [("data_format", call.attr::<&str>("data_format")?.into())];
    let zeros = emit.op("ZerosLike", &[call.input(0)])?;
    Ok([Some(emit.op_with("BiasAdd", &[zeros, call.upstream(0)], &format)?)].into())
}
