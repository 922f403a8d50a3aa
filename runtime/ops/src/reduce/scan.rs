//! Running sums and products.

use runnel_core::{Backward, Emit, KernelContext, Op, Result, Value, resolve_axis};

use super::Layout;
use crate::support::gradient::{chain, conjugate};
use crate::support::{CpuContext, Number, same_shape};

pub(super) const CUMSUM: Op = Op::new("Cumsum")
    .inputs(&["x: T", "axis: Tidx"])
    .outputs(&["out: T"])
    .attrs(&[
        "exclusive: bool = false",
        "reverse: bool = false",
        "T: numbertype",
        "Tidx: {int32, int64} = int32",
    ])
    .shape(same_shape)
    .cpu(kernels!(running_sum for numbers))
    .gradient(|emit, call| Ok([Some(sum_backwards(emit, call, call.upstream(0))?)].into()));

pub(super) const CUMPROD: Op =
    CUMSUM.renamed("Cumprod").cpu(kernels!(running_product for numbers)).gradient(|emit, call| {
        let weighted = chain(emit, call.upstream(0), call.output(0))?;
        let operands = [sum_backwards(emit, call, weighted)?, conjugate(emit, call.input(0))?];
        Ok([Some(emit.op("DivNoNan", &operands)?)].into())
    });

fn running_sum<T: Number>(cx: &mut KernelContext) -> Result<()> {
    scan(cx, T::ZERO, T::plus)
}

fn running_product<T: Number>(cx: &mut KernelContext) -> Result<()> {
    scan(cx, T::ONE, T::times)
}

/// Each step waits for the last, so calling `f` through a pointer costs little.
fn scan<T: Number>(cx: &mut KernelContext, identity: T, f: fn(T, T) -> T) -> Result<()> {
    let (exclusive, reverse) = (cx.attr::<bool>("exclusive")?, cx.attr::<bool>("reverse")?);
    let mut values = cx.take_input(0);
    cx.input(1).dims::<0>("the axis")?;
    let axis = resolve_axis(cx.input(1).to_int()?, values.rank())?;
    if values.is_empty() {
        return cx.set_output(0, values);
    }
    let Layout { len, inner, .. } = Layout::around(values.shape(), axis..axis + 1);
    let size = len * inner;
    cx.pool().for_each_rows(values.as_mut_slice::<T>()?, size, 2 * size, &|_, blocks| {
        for block in blocks.chunks_exact_mut(size) {
            if reverse {
                block.reverse();
            }
            if exclusive {
                block.copy_within(..size - inner, inner);
                block[..inner].fill(identity);
            }
            for index in inner..size {
                block[index] = f(block[index - inner], block[index]);
            }
            if reverse {
                block.reverse();
            }
        }
    });
    cx.set_output(0, values)
}

/// The running sum of `value` against the node's direction.
fn sum_backwards(emit: &mut dyn Emit, call: &Backward, value: Value) -> Result<Value> {
    let (exclusive, reverse) = (call.attr::<bool>("exclusive")?, call.attr::<bool>("reverse")?);
    let attrs = [("exclusive", exclusive.into()), ("reverse", (!reverse).into())];
    emit.op_with("Cumsum", &[value, call.input(1)], &attrs)
}
