//! Sums, means, products and extremes along axes.

use runnel_core::{DType, KernelContext, Result, Tensor, ensure, resolve_axis};

use super::region::Region;
use super::{GpuOp, output_shape};
use crate::gpu::Gpu;
use crate::launch::{Launch, THREADS};
use crate::source::{Source, source};

pub(super) const OPS: &[GpuOp] =
    &[SUM, SUM.renamed("Mean"), SUM.renamed("Prod"), SUM.renamed("Max"), SUM.renamed("Min")];

const SUM: GpuOp = GpuOp::new("Sum", reduce).host(&["reduction_indices"]);

/// The fewest elements that are worth a thread, and a further pass.
const MIN_THREAD_LEN: usize = 4;
const MIN_PART_LEN: usize = 16 * MIN_THREAD_LEN;

fn source_of(op: &str) -> Source {
    let fold = match op {
        "Prod" => "Product",
        "Max" => "Greatest",
        "Min" => "Least",
        _ => "Sum",
    };
    source!("reduce", format!("using Fold = {fold};"))
}

fn reduce(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let (shape, input) = (output_shape(cx)?, cx.input(0));
    let axes = cx.input(1).to_ints()?.into_iter().map(|axis| resolve_axis(axis, input.rank()));
    let mut axes = axes.collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    ensure!(axes.windows(2).all(|pair| pair[0] < pair[1]), "an axis is repeated");

    // The kernel folds one axis, so those to fold are moved next to the last of them.
    let last = axes[axes.len() - 1];
    let before = (0..last).filter(|axis| !axes.contains(axis));
    let order = Vec::from_iter(before.chain(axes.iter().copied()).chain(last + 1..input.rank()));
    let size: usize = axes.iter().map(|&axis| input.shape()[axis]).product();
    let inner: usize = input.shape()[last + 1..].iter().product();
    let dims = [input.len() / size / inner, size, inner];
    let values = Region::whole(input).permuted(&order)?.read(gpu, &dims)?;

    let divisor = if cx.op().name() == "Mean" { size as f32 } else { 1.0 };
    let folded = fold(gpu, &source_of(cx.op().name()), &values, divisor)?;
    cx.set_output(0, folded.reshape(&shape)?)
}

/// From `[outer, size, inner]` to `[outer, 1, inner]`.
fn fold(gpu: &Gpu, source: &Source, values: &Tensor, divisor: f32) -> Result<Tensor> {
    let [outer, size, inner] = values.dims("the values")?;
    let columns = inner.next_power_of_two().min(32);
    let depth = size.div_ceil(MIN_THREAD_LEN).next_power_of_two().min(THREADS / columns);
    let blocks = |rows: usize| rows.div_ceil(THREADS / columns / depth) * inner.div_ceil(columns);

    // A few long folds would leave most of the GPU idle, so they are done in parts.
    let idle = 2 * gpu.card.properties.multiprocessors / blocks(outer);
    let part_size = size.div_ceil(idle.min(size / depth / MIN_PART_LEN).max(1));
    let parts = size.div_ceil(part_size);

    let output = gpu.allocate(DType::F32, &[outer, parts, inner])?;
    let mut launch = Launch::new(gpu);
    launch.tensor(values)?.tensor(&output)?;
    launch.sizes([outer, size, inner, parts, part_size, depth, columns])?;
    launch.float(if parts == 1 { divisor } else { 1.0 });
    // SAFETY: the arguments are reduce.cu's, and all sizes are those of the tensors.
    unsafe { launch.run_grid(source, [blocks(outer * parts), 1, 1], THREADS) }?;
    if parts == 1 { Ok(output) } else { fold(gpu, source, &output, divisor) }
}

pub(super) fn sources() -> Vec<Source> {
    ["Sum", "Prod", "Max", "Min"].map(source_of).into()
}
