//! Layer normalization along the last axis or, if not `centered`, RMS normalization.

use runnel_core::{KernelContext, Op, Result, invalid};
use runnel_cpu::{Cpu, Normalization};

use super::{optional_inputs, optional_values};
use crate::support::{CpuContext, same_shape};

pub(super) const NORMALIZE: Op = Op::new("_RunnelNormalize")
    .inputs(&["input: float", "scale: num_scale * float", "offset: num_offset * float"])
    .outputs(&["output: float"])
    .attrs(&[
        "epsilon: float",
        "centered: bool = true",
        "num_scale: int >= 0 = 0",
        "num_offset: int >= 0 = 0",
    ])
    .shape(same_shape)
    .cpu(normalize);

fn normalize(cx: &mut KernelContext) -> Result<()> {
    let mut values = cx.take_input(0);
    let len = *values.shape().last().ok_or_else(|| invalid!("cannot normalize a scalar"))?;
    let [scale, offset] = optional_inputs(cx.attrs(), 1, ["num_scale", "num_offset"])?;
    let how = Normalization {
        is_centered: cx.attr("centered")?,
        epsilon: cx.attr("epsilon")?,
        scale: optional_values(cx.inputs(), scale, len, "the scale")?,
        offset: optional_values(cx.inputs(), offset, len, "the offset")?,
    };
    Cpu::new(cx.pool()).normalize(how, values.as_mut_slice()?, len);
    cx.set_output(0, values)
}
