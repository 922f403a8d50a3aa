//! Ops that cut a tensor into parts.

use runnel_core::{
    Backward, Dim, Emit, KernelContext, Op, PartialShape, Result, ShapeContext, Value, ensure,
    invalid, merge_dim, resolve_axis,
};

use crate::support::CpuContext;
use crate::support::indexing::op_like;
use crate::support::movement::Region;
use crate::support::operands::{
    Operands, add_dims, carry_picked, divide_dim, exact, non_negative, of_rank,
};

/// An axis and the size of each part along it, unless the axis is not known yet.
type Cuts = Option<(usize, Vec<Dim>)>;

pub(super) const SPLIT: Op = Op::new("Split")
    .inputs(&["split_dim: int32", "value: T"])
    .outputs(&["output: num_split * T"])
    .attrs(&["num_split: int >= 1", "T: type"])
    .shape(|cx| part_shapes(cx, 1, even_cuts(cx)?))
    .cpu(|cx| split(cx, 1, even_cuts(cx)?))
    .gradient(|emit, call| Ok([None, Some(rejoin(emit, call, call.input(0))?)].into()));

fn even_cuts(cx: &dyn Operands) -> Result<Cuts> {
    let (value, count) = (cx.shape(1), cx.attrs().get("num_split")?);
    let Some((axis, rank)) = cx.scalar(0, "the axis")?.zip(value.rank()) else { return Ok(None) };
    let axis = resolve_axis(axis, rank)?;
    let size = divide_dim(value.dim(axis), Some(count), "the size to split")?;
    Ok(Some((axis, vec![size; count])))
}

pub(super) const SPLIT_V: Op = Op::new("SplitV")
    .inputs(&["value: T", "size_splits: Tlen", "split_dim: int32"])
    .outputs(&["output: num_split * T"])
    .attrs(&["num_split: int >= 1", "T: type", "Tlen: {int8, int32, int64} = int64"])
    .shape(|cx| part_shapes(cx, 0, given_cuts(cx)?))
    .cpu(|cx| split(cx, 0, given_cuts(cx)?))
    .gradient(|emit, call| Ok([Some(rejoin(emit, call, call.input(2))?)].into()));

fn given_cuts(cx: &dyn Operands) -> Result<Cuts> {
    let (value, count) = (cx.shape(0).with_rank_at_least(1)?, cx.attrs().get("num_split")?);
    ensure!(cx.shape(1).admits(&[count]), "size_splits must be a vector of {count} sizes");
    ensure!(cx.shape(2).element_count().is_none_or(|n| n == 1), "there must be exactly one axis");
    let Some((axis, rank)) = cx.ints(2).zip(value.rank()) else { return Ok(None) };
    let axis = resolve_axis(axis[0], rank)?;
    let Some(given) = cx.ints(1) else { return Ok(Some((axis, vec![None; count]))) };

    let fixed: Vec<_> = given.iter().copied().filter(|&size| size != -1).collect();
    ensure!(fixed.len() + 1 >= count, "only one size of {given:?} may be -1");
    let mut sizes = non_negative(&fixed, "sizes other than -1")?.into_iter().map(Some);
    let taken = sizes.try_fold(Some(0), add_dims)?;
    let rest = value.dim(axis).zip(taken).map(|(size, taken)| {
        let rest = size.checked_sub(taken).filter(|&rest| rest == 0 || fixed.len() < count);
        rest.ok_or_else(|| invalid!("sizes {given:?} must add up to {size}"))
    });
    let rest = rest.transpose()?;
    Ok(Some((axis, given.iter().map(|&size| size.try_into().ok().or(rest)).collect())))
}

fn part_shapes(cx: &mut ShapeContext, value: usize, cuts: Cuts) -> Result<()> {
    let value = cx.input(value);
    let (Some(dims), Some((axis, sizes))) = (value.dims(), cuts) else {
        let part = if cx.output_count() == 1 { value.clone() } else { of_rank(value.rank())? };
        return (0..cx.output_count()).try_for_each(|index| cx.set_output(index, &part));
    };
    sizes.into_iter().enumerate().try_for_each(|(index, size)| {
        let mut dims = dims.to_vec();
        dims[axis] = size;
        cx.set_output(index, dims)
    })
}

fn split(cx: &mut KernelContext, value: usize, cuts: Cuts) -> Result<()> {
    let (axis, sizes) = cuts.ok_or_else(|| invalid!("the axis must be an integer"))?;
    let (value, mut first) = (cx.take_input(value), 0);
    for (index, size) in sizes.into_iter().flatten().enumerate() {
        let mut part = Region::whole(value.shape());
        part.narrow(axis, first, size, 1);
        cx.set_output(index, part.read(cx.pool(), &value, &part.dims)?)?;
        first += size;
    }
    Ok(())
}

fn rejoin(emit: &mut dyn Emit, call: &Backward, axis: Value) -> Result<Value> {
    match call.upstream {
        [only] => Ok(*only),
        parts => emit.op("ConcatV2", &[parts, &[axis]].concat()),
    }
}

pub(super) const UNPACK: Op = Op::new("Unpack")
    .inputs(&["value: T"])
    .outputs(&["output: num * T"])
    .attrs(&["num: int >= 0", "T: type", "axis: int = 0"])
    .shape(|cx| {
        let part = unpacked(cx)?;
        (0..cx.output_count()).try_for_each(|index| {
            cx.set_output(index, &part)?;
            carry_picked(cx, index, [index as i64])
        })
    })
    .cpu(unpack)
    .gradient(|emit, call| {
        Ok([Some(op_like(emit, "Pack", call.upstream, call, &["axis"])?)].into())
    });

fn unpacked(cx: &dyn Operands) -> Result<PartialShape> {
    let Some(mut dims) = cx.shape(0).dims().map(<[_]>::to_vec) else { return Ok(cx.shape(0)) };
    let size = dims.remove(resolve_axis(cx.attrs().get("axis")?, dims.len())?);
    merge_dim(size, Some(cx.attrs().get("num")?))
        .map_err(|error| error.context("'num' is not the size of the axis"))?;
    Ok(dims.into())
}

fn unpack(cx: &mut KernelContext) -> Result<()> {
    let (shape, value) = (exact(&unpacked(cx)?)?, cx.take_input(0));
    let axis = resolve_axis(cx.attr("axis")?, value.rank())?;
    (0..cx.output_count()).try_for_each(|index| {
        let mut part = Region::whole(value.shape());
        part.narrow(axis, index, 1, 1);
        cx.set_output(index, part.read(cx.pool(), &value, &shape)?)
    })
}
