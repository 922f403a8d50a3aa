//! Picking places along one axis.

use runnel_core::Stream;
use runnel_core::{DType, KernelContext, Result, Tensor, Variable, ensure, resolve_axis};

use super::region::word_setting;
use super::{GpuOp, REAL};
use crate::gpu::Gpu;
use crate::launch::Launch;
use crate::memory::element_size;
use crate::source::{Source, source};

pub(super) const OPS: &[GpuOp] = &[
    GATHER,
    GATHER.renamed("Gather"),
    GpuOp::new("ResourceGather", from_variable)
        .types(&[("dtype", REAL)])
        .host(&["resource", "indices"]),
];

// The indices stay on the host, where one that is out of range can be an error, as on the CPU.
const GATHER: GpuOp =
    GpuOp::new("GatherV2", from_tensor).types(&[("Tparams", REAL)]).host(&["indices", "axis"]);

fn from_tensor(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let axis =
        cx.inputs().get(2).map_or(Ok(0), |axis| axis.dims::<0>("axis").and(axis.to_int()))?;
    gather(gpu, cx, cx.input(0).clone(), axis)
}

fn from_variable(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let table = cx.input(0).to_resource::<Variable>()?.read_on(cx.output_dtype(0), Some(gpu))?;
    gather(gpu, cx, table, 0)
}

fn gather(gpu: &Gpu, cx: &mut KernelContext, table: Tensor, axis: i64) -> Result<()> {
    ensure!(cx.attr::<i64>("batch_dims").unwrap_or(0) == 0, "the GPU gathers with no batch_dims");
    let (before, rest) = table.shape().split_at(resolve_axis(axis, table.rank())?);
    let (size, after, indices) = (rest[0], &rest[1..], cx.input(1).to_ints()?);
    ensure!(indices.iter().all(|index| (0..size as i64).contains(index)), "out of range");
    let indices = gpu.upload(&Tensor::from_ints(DType::I32, &[indices.len()], &indices)?)?;
    let output = gpu.allocate(table.dtype(), &[before, cx.input(1).shape(), after].concat())?;

    let (address, element) = (gpu.address(&table)?, element_size(table.dtype())?);
    let row_bytes = after.iter().product::<usize>() * element;
    let word = 1 << (address as usize | row_bytes | 16).trailing_zeros();
    let count = output.len() * element / word;
    let mut launch = Launch::new(gpu);
    launch.pointer(address).tensor(&indices)?.tensor(&output)?;
    launch.sizes([count, size, indices.len(), row_bytes / word])?;
    // SAFETY: the arguments are gather.cu's, the table outlives the call, and each index is in it.
    unsafe { launch.run(&source!("gather", word_setting(word)), count) }?;
    cx.set_output(0, output)
}

pub(super) fn sources() -> Vec<Source> {
    [2, 4, 8, 16].map(|bytes| source!("gather", word_setting(bytes))).into()
}
