//! `OneHot`.

use runnel_core::{KernelContext, Op, PartialShape, Result, ensure, resolve_axis};

use crate::support::movement::put_rows;
use crate::support::operands::{Operands, exact};
use crate::support::{CpuContext, broadcast_to};

pub(super) const ONE_HOT: Op = Op::new("OneHot")
    .inputs(&["indices: TI", "depth: int32", "on_value: T", "off_value: T"])
    .outputs(&["output: T"])
    .attrs(&["axis: int = -1", "T: type", "TI: {uint8, int8, int32, int64} = int64"])
    .shape(|cx| cx.set_output(0, encoded(cx)?))
    .cpu(one_hot)
    .no_gradient();

fn encoded(cx: &dyn Operands) -> Result<PartialShape> {
    let (axis, depth) = (cx.attrs().get("axis")?, cx.scalar(1, "depth")?);
    ensure!(axis >= -1, "the axis must be -1 or more, not {axis}");
    ensure!(depth.is_none_or(|depth| depth >= 0), "depth must not be negative");
    cx.ranked(2, 0, "on_value")?;
    cx.ranked(3, 0, "off_value")?;
    let Some(mut dims) = cx.shape(0).dims().map(<[_]>::to_vec) else { return Ok(cx.shape(0)) };
    dims.insert(resolve_axis(axis, dims.len() + 1)?, depth.map(|depth| depth as usize));
    Ok(dims.into())
}

fn one_hot(cx: &mut KernelContext) -> Result<()> {
    let shape = exact(&encoded(cx)?)?;
    let axis = resolve_axis(cx.attr("axis")?, shape.rank())?;
    let (depth, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let place = |(at, index): (usize, i64)| {
        let index = usize::try_from(index).ok().filter(|&index| index < depth)?;
        Some((at / inner * depth + index) * inner + at % inner)
    };
    let places: Vec<_> = cx.input(0).to_ints()?.into_iter().enumerate().filter_map(place).collect();
    let mut output = broadcast_to(cx.pool(), cx.input(3), &shape)?;
    put_rows(&mut output, &places, &broadcast_to(cx.pool(), cx.input(2), &[places.len()])?)?;
    cx.set_output(0, output)
}
