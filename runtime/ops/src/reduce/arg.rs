//! The positions of extremes.

use runnel_core::{DType, KernelContext, Op, Result, ShapeContext, Tensor, ensure, resolve_axis};

use super::Layout;
use crate::cast::cast;
use crate::support::{CpuContext, Real, widen};

pub(super) const ARG_MAX: Op = Op::new("ArgMax")
    .inputs(&["input: T", "dimension: Tidx"])
    .outputs(&["output: output_type"])
    .attrs(&[
        "T: {realnumbertype, quantizedtype, bool}",
        "Tidx: {int16, int32, int64} = int32",
        "output_type: {int16, uint16, int32, int64} = int64",
    ])
    .shape(arg_shape)
    .cpu(|cx| locate(cx, Extreme::Greatest))
    .no_gradient();

pub(super) const ARG_MIN: Op = ARG_MAX
    .renamed("ArgMin")
    .attrs(&[
        "T: {realnumbertype, quantizedtype, bool}",
        "Tidx: {int32, int64} = int32",
        "output_type: {int32, int64} = int64",
    ])
    .cpu(|cx| locate(cx, Extreme::Least));

#[derive(Clone, Copy)]
enum Extreme {
    Greatest,
    Least,
}

fn arg_shape(cx: &mut ShapeContext) -> Result<()> {
    cx.input(1).with_rank(0)?;
    let Some(mut dims) = cx.input(0).dims().map(<[_]>::to_vec) else { return Ok(()) };
    match cx.constant_int(1) {
        Some(axis) if dims.len() > 1 => drop(dims.remove(resolve_axis(axis, dims.len())?)),
        _ => dims = vec![None; dims.len().saturating_sub(1)],
    }
    cx.set_output(0, dims)
}

fn locate(cx: &mut KernelContext, extreme: Extreme) -> Result<()> {
    let input = match widen(cx.take_input(0))? {
        flags if flags.dtype() == DType::Bool => cast(cx.pool(), flags, DType::U8)?,
        numbers => numbers,
    };
    cx.input(1).dims::<0>("the axis")?;
    let axis = resolve_axis(cx.input(1).to_int()?, input.rank())?;
    let mut dims = input.shape().to_dims();
    ensure!(dims.remove(axis) > 0, "axis {axis} of shape {} is empty", input.shape());

    let Layout { len, inner, .. } = Layout::around(input.shape(), axis..axis + 1);
    let mut output = Tensor::zeros(DType::I64, &dims)?;
    let mut fill = |find: &(dyn Fn(usize) -> usize + Sync)| {
        cx.pool().for_each_rows(output.as_mut_slice::<i64>()?, 1, len, &|first, positions| {
            for (position, index) in positions.iter_mut().zip(first..) {
                *position = find(index / inner * len * inner + index % inner) as i64;
            }
        });
        Ok(())
    };
    dispatch!(input.dtype(), T in reals => {
        let values = input.as_slice::<T>()?;
        fill(&|start| position(values[start..].iter().step_by(inner).take(len), extreme))
    })?;
    cx.set_output(0, cast(cx.pool(), output, cx.output_dtype(0))?)
}

/// The first of equal extremes wins, and NaN never does.
fn position<'a, T: Real>(values: impl Iterator<Item = &'a T>, extreme: Extreme) -> usize {
    let mut best = match extreme {
        Extreme::Greatest => (0, T::LOWEST),
        Extreme::Least => (0, T::HIGHEST),
    };
    for (index, &value) in values.enumerate() {
        let wins = match extreme {
            Extreme::Greatest => value > best.1,
            Extreme::Least => value < best.1,
        };
        if wins {
            best = (index, value);
        }
    }
    best.0
}
