//! Ops whose indices are coordinates: the last axis of `indices` runs over leading axes of a tensor.

use runnel_core::{
    Backward, ByteString, DType, Element, Emit, Gradients, KernelContext, Op, PartialShape, Result,
    Shape, Tensor, Value, ensure, invalid,
};

use crate::support::gradient::unbroadcast;
use crate::support::indexing::{cast, int32, op_like, shape_as};
use crate::support::movement::{combine_rows, put_rows, take_rows};
use crate::support::operands::{Operands, exact};
use crate::support::{CpuContext, Number, broadcast_to, narrow, widen};

const POLICY: &str = "bad_indices_policy";

/// The shape of the rows of `tensor` that `indices` names, taken together.
fn named_shape(tensor: &PartialShape, indices: &PartialShape) -> Result<PartialShape> {
    tensor.with_rank_at_least(1)?;
    indices.with_rank_at_least(1).map_err(|error| error.context("indices"))?;
    let (Some(dims), Some([outer @ .., Some(depth)])) = (tensor.dims(), indices.dims()) else {
        return Ok(PartialShape::UNKNOWN);
    };
    ensure!(*depth <= dims.len(), "{depth} coordinates are too many for shape {tensor}");
    Ok([outer, &dims[*depth..]].concat().into())
}

/// The number of the row that each set of coordinates names in a tensor of shape `dims`. One that
/// is outside the tensor is an error or, if the policy is to ignore it, `usize::MAX`.
fn row_numbers(cx: &KernelContext, indices: &Tensor, dims: &Shape) -> Result<Vec<usize>> {
    let ignore = match cx.attr(POLICY)? {
        "" | "DEFAULT" | "ERROR" => false,
        "IGNORE" => true,
        other => return Err(invalid!("{POLICY} is '{other}', not DEFAULT, ERROR or IGNORE")),
    };
    let number = |coordinates: &[i64]| {
        let row = coordinates.iter().zip(dims.iter()).try_fold(0, |row, (&at, &size)| {
            usize::try_from(at).ok().filter(|&at| at < size).map(|at| row * size + at)
        });
        row.or(ignore.then_some(usize::MAX))
            .ok_or_else(|| invalid!("index {coordinates:?} is outside shape {dims}"))
    };
    match depth(indices) {
        0 => Ok(Vec::new()),
        depth => indices.to_ints()?.chunks_exact(depth).map(number).collect(),
    }
}

/// How many coordinates make one index.
fn depth(indices: &Tensor) -> usize {
    indices.shape().last().copied().unwrap_or(0)
}

pub(super) const GATHER_ND: Op = Op::new("GatherNd")
    .inputs(&["params: Tparams", "indices: Tindices"])
    .outputs(&["output: Tparams"])
    .attrs(&["Tparams: type", "Tindices: {int16, int32, int64}", "bad_indices_policy: string = ''"])
    .shape(|cx| cx.set_output(0, named_shape(cx.input(0), cx.input(1))?))
    .cpu(gather_nd)
    .gradient(gather_nd_gradient);

fn gather_nd(cx: &mut KernelContext) -> Result<()> {
    let shape = exact(&named_shape(&cx.shape(0), &cx.shape(1))?)?;
    let (params, indices) = (cx.input(0), cx.input(1));
    ensure!(
        !params.is_empty() || indices.shape()[..indices.rank() - 1].contains(&0),
        "cannot gather from params of shape {}, which is empty",
        params.shape()
    );
    let picks = row_numbers(cx, indices, params.shape())?;
    let output = match params.shape().split_at(depth(indices)) {
        ([], _) => broadcast_to(cx.pool(), params, &shape)?,
        (rows, row) => {
            let layout = [1, 1, rows.iter().product(), row.iter().product()];
            take_rows(cx.pool(), params, layout, &picks, &shape)?
        }
    };
    cx.set_output(0, output)
}

fn gather_nd_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    if emit.shape(call.input(1)).dims().and_then(<[_]>::last) == Some(&Some(0)) {
        // Indices without coordinates repeat the whole tensor.
        return Ok([Some(unbroadcast(emit, call.upstream(0), call.input(0))?)].into());
    }
    // `ScatterNd` takes no lone index, so the indices and the updates gain a first axis.
    let (indices, first) = (cast(emit, call.input(1), DType::I64)?, int32(emit, 0)?);
    let inputs = [
        emit.op("ExpandDims", &[indices, first])?,
        emit.op("ExpandDims", &[call.upstream(0), first])?,
        shape_as(emit, call.input(0), indices)?,
    ];
    Ok([Some(op_like(emit, "ScatterNd", &inputs, call, &[POLICY])?)].into())
}

/// Checks that the updates, which follow the indices in input `indices`, suit a `target`.
fn scattered(cx: &dyn Operands, target: PartialShape, indices: usize) -> Result<PartialShape> {
    let (updates, indices) = (cx.shape(indices + 1), cx.shape(indices));
    indices.with_rank_at_least(2).map_err(|error| error.context("indices"))?;
    let expected = named_shape(&target, &indices)?;
    ensure!(
        expected.merge(&updates).is_ok(),
        "indices {indices} into shape {target} need updates of shape {expected}, not {updates}"
    );
    Ok(target)
}

/// Brings the updates, which follow the indices in input `indices`, into `target`.
fn scatter(
    cx: &mut KernelContext,
    mut target: Tensor,
    indices: usize,
    combine: fn(&mut Tensor, &[usize], &Tensor) -> Result<()>,
) -> Result<()> {
    scattered(cx, target.shape().into(), indices)?;
    let (indices, updates) = (cx.input(indices), cx.input(indices + 1));
    ensure!(
        !target.is_empty() || (indices.is_empty() && updates.is_empty()),
        "cannot scatter into shape {}, which is empty",
        target.shape()
    );
    ensure!(depth(indices) > 0 || updates.is_empty(), "each index needs at least one coordinate");
    let places = row_numbers(cx, indices, target.shape())?;
    combine(&mut target, &places, updates)?;
    cx.set_output(0, target)
}

/// Like [`put_rows`], but adds: booleans with "or", and strings by joining them.
fn add_rows(target: &mut Tensor, places: &[usize], updates: &Tensor) -> Result<()> {
    fn each<T: Element>(
        target: &mut Tensor,
        places: &[usize],
        updates: &Tensor,
        add: impl Fn(&mut T, &T),
    ) -> Result<()> {
        combine_rows(target.as_mut_slice()?, places, updates.as_slice()?, |to, from| {
            to.iter_mut().zip(from).for_each(|(to, from)| add(to, from));
        });
        Ok(())
    }
    match target.dtype() {
        DType::Bool => each::<bool>(target, places, updates, |to, from| *to |= from),
        DType::String => each::<ByteString>(target, places, updates, |to, from| to.extend(from)),
        dtype @ (DType::F16 | DType::BF16) => {
            let mut wide = widen(target.clone())?;
            add_rows(&mut wide, places, &widen(updates.clone())?)?;
            *target = narrow(wide, dtype)?;
            Ok(())
        }
        dtype => dispatch!(dtype, T in numbers => {
            each::<T>(target, places, updates, |to, from| *to = to.plus(*from))
        }),
    }
}

/// The gradient of the updates: the upstream gradient at the places that they went to.
fn updates_gradient(emit: &mut dyn Emit, call: &Backward, indices: Value) -> Result<Option<Value>> {
    let indices = cast(emit, indices, DType::I64)?;
    op_like(emit, "GatherNd", &[call.upstream(0), indices], call, &[POLICY]).map(Some)
}

pub(super) const SCATTER_ND: Op = Op::new("ScatterNd")
    .inputs(&["indices: Tindices", "updates: T", "shape: Tindices"])
    .outputs(&["output: T"])
    .attrs(&["T: type", "Tindices: {int16, int32, int64}", "bad_indices_policy: string = ''"])
    .shape(|cx| {
        cx.length(2, "shape")?;
        cx.set_output(0, scattered(cx, cx.input_as_shape(2)?, 0)?)
    })
    .cpu(|cx| {
        cx.length(2, "shape")?;
        let shape = Shape::from_signed(&cx.input(2).to_ints()?)?;
        scatter(cx, Tensor::zeros(cx.output_dtype(0), &shape)?, 0, add_rows)
    })
    .gradient(|emit, call| Ok([None, updates_gradient(emit, call, call.input(0))?].into()));

pub(super) const TENSOR_SCATTER_ADD: Op = Op::new("TensorScatterAdd")
    .inputs(&["tensor: T", "indices: Tindices", "updates: T"])
    .outputs(&["output: T"])
    .attrs(&["T: type", "Tindices: {int32, int64}", "bad_indices_policy: string = ''"])
    .shape(|cx| cx.set_output(0, scattered(cx, cx.shape(0), 1)?))
    .cpu(|cx| {
        let target = cx.take_input(0);
        scatter(cx, target, 1, add_rows)
    })
    .gradient(|emit, call| {
        Ok([Some(call.upstream(0)), None, updates_gradient(emit, call, call.input(1))?].into())
    });

pub(super) const TENSOR_SCATTER_UPDATE: Op = TENSOR_SCATTER_ADD
    .renamed("TensorScatterUpdate")
    .attrs(&[
        "T: type",
        "Tindices: {int16, int32, int64, uint16}",
        "bad_indices_policy: string = ''",
    ])
    .cpu(|cx| {
        let target = cx.take_input(0);
        scatter(cx, target, 1, put_rows)
    })
    .gradient(|emit, call| {
        let inputs = [call.upstream(0), call.input(1), emit.op("ZerosLike", &[call.input(2)])?];
        let kept = op_like(emit, "TensorScatterUpdate", &inputs, call, &[POLICY])?;
        Ok([Some(kept), None, updates_gradient(emit, call, call.input(1))?].into())
    });
