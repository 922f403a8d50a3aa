//! The mean over the height and width of NHWC images, which the optimizer makes of a `Mean`.

use runnel_core::{DType, KernelContext, Op, Result, ShapeContext, Tensor, ensure};
use runnel_cpu::Cpu;

use crate::support::{CpuContext, exhausted};

pub(super) const GLOBAL_AVERAGE_POOL: Op = Op::new("_RunnelGlobalAveragePool")
    .inputs(&["input: float"])
    .outputs(&["output: float"])
    .attrs(&["keep_dims: bool = false"])
    .shape(average_shape)
    .cpu(average);

fn average_shape(cx: &mut ShapeContext) -> Result<()> {
    let images = cx.input(0).with_rank(4)?;
    let (batch, channels) = (images.dim(0), images.dim(3));
    if cx.attr("keep_dims")? {
        cx.set_output(0, [batch, Some(1), Some(1), channels])
    } else {
        cx.set_output(0, [batch, channels])
    }
}

fn average(cx: &mut KernelContext) -> Result<()> {
    let (images, cpu) = (cx.input(0), Cpu::new(cx.pool()));
    let [batch, height, width, channels] = images.dims("input")?;
    ensure!(!images.is_empty(), "there is nothing to average in shape {}", images.shape());
    let dims: &[usize] =
        if cx.attr("keep_dims")? { &[batch, 1, 1, channels] } else { &[batch, channels] };
    let mut output = Tensor::for_overwrite(DType::F32, dims)?;
    cpu.global_average(
        [batch, height * width, channels],
        images.as_slice()?,
        output.as_mut_slice()?,
    )
    .map_err(exhausted)?;
    cx.set_output(0, output)
}
