//! Ops that pick places along one axis.

use runnel_core::{
    Attrs, Backward, DType, Emit, Gradients, KernelContext, Op, PartialShape, Result, Rows, Tensor,
    Value, ensure, merge_dim, resolve_axis,
};

use super::indices_below;
use crate::support::CpuContext;
use crate::support::indexing::{cast, forward_axis, int32, op_like, reshape, sum_by_origin};
use crate::support::movement::take_rows;
use crate::support::operands::{Operands, carry_picked, exact};
use crate::variables::variable;

pub(super) const GATHER_V2: Op = Op::new("GatherV2")
    .inputs(&["params: Tparams", "indices: Tindices", "axis: Taxis"])
    .outputs(&["output: Tparams"])
    .attrs(&[
        "batch_dims: int = 0",
        "Tparams: type",
        "Tindices: {int16, int32, int64}",
        "Taxis: {int32, int64}",
    ])
    .shape(|cx| {
        cx.set_output(0, Gathering::of_tensor(cx)?.shape)?;
        cx.ints(1).map_or(Ok(()), |picks| carry_picked(cx, 0, picks))
    })
    .cpu(|cx| gather(cx, Gathering::of_tensor(cx)?))
    .gradient(gather_gradient);

pub(super) const GATHER: Op = GATHER_V2
    .renamed("Gather")
    .inputs(&["params: Tparams", "indices: Tindices"])
    .attrs(&["validate_indices: bool = true", "Tparams: type", "Tindices: {int32, int64}"]);

pub(super) const RESOURCE_GATHER: Op = Op::new("ResourceGather")
    .inputs(&["resource: resource", "indices: Tindices"])
    .outputs(&["output: dtype"])
    .attrs(&[
        "batch_dims: int = 0",
        "validate_indices: bool = true",
        "dtype: type",
        "Tindices: {int32, int64}",
    ])
    .stateful()
    .shape(|cx| {
        cx.set_output(0, Gathering::of_variable(cx, &cx.input_facts(0).handle_shape)?.shape)
    })
    .cpu(|cx| {
        cx.inputs_mut()[0] = variable(cx)?.read(cx.output_dtype(0))?;
        gather(cx, Gathering::of_variable(cx, &cx.shape(0))?)
    })
    .gradient(resource_gather_gradient);

#[derive(Default)]
struct Gathering {
    shape: PartialShape,
    axis: usize,
    /// How many leading axes the indices share with the tensor that they index.
    batch_rank: usize,
}

impl Gathering {
    fn of_tensor(cx: &dyn Operands) -> Result<Self> {
        let (axis, batch_dims) = match cx.count() {
            2 => (Some(0), 0),
            _ => (cx.scalar(2, "the axis")?, cx.attrs().get::<i64>("batch_dims")?),
        };
        Self::new(&cx.shape(0), &cx.shape(1), axis, batch_dims)
    }

    /// A variable is indexed along the first axis after the batch axes.
    fn of_variable(cx: &dyn Operands, params: &PartialShape) -> Result<Self> {
        let batch_dims = cx.attrs().get::<usize>("batch_dims")? as i64;
        Self::new(params, &cx.shape(1), Some(batch_dims), batch_dims)
    }

    fn new(
        params: &PartialShape,
        indices: &PartialShape,
        axis: Option<i64>,
        batch_dims: i64,
    ) -> Result<Self> {
        params.with_rank_at_least(1)?;
        let (Some(from), Some(picks)) = (params.dims(), indices.dims()) else {
            return Ok(Self::default());
        };
        let batch_rank = if batch_dims < 0 { batch_dims + picks.len() as i64 } else { batch_dims };
        ensure!(
            (0..=picks.len().min(from.len() - 1) as i64).contains(&batch_rank),
            "batch_dims {batch_dims} does not suit params {params} and indices {indices}"
        );
        let batch_rank = batch_rank as usize;
        let Some(axis) = axis else {
            let shape = PartialShape::of_rank(from.len() + picks.len() - batch_rank - 1)?;
            return Ok(Self { shape, ..Self::default() });
        };
        let axis = resolve_axis(axis, from.len())?;
        ensure!(batch_rank <= axis, "axis {axis} is one of the {batch_rank} batch axes");
        let mut dims = [&from[..axis], &picks[batch_rank..], &from[axis + 1..]].concat();
        for (size, &with) in dims.iter_mut().zip(&picks[..batch_rank]) {
            *size = merge_dim(*size, with).map_err(|error| {
                error.context(format_args!("batch axes of params {params} and indices {indices}"))
            })?;
        }
        Ok(Self { shape: dims.into(), axis, batch_rank })
    }
}

fn gather(cx: &mut KernelContext, Gathering { shape, axis, batch_rank }: Gathering) -> Result<()> {
    let (shape, params) = (exact(&shape)?, cx.input(0));
    if shape.contains(&0) {
        return cx.set_output(0, Tensor::zeros(params.dtype(), &shape)?);
    }
    let layout = [0..batch_rank, batch_rank..axis, axis..axis + 1, axis + 1..params.rank()]
        .map(|axes| params.shape()[axes].iter().product());
    let picks = indices_below(cx.input(1), params.shape()[axis])?;
    cx.set_output(0, take_rows(cx.pool(), params, layout, &picks, &shape)?)
}

fn gather_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let axis = call.inputs.get(2).map_or(Some(0), |&axis| emit.known_int(axis));
    let minus_rank = emit.shape(call.input(0)).rank().map(|rank| -(rank as i64));
    let is_first_axis = axis.is_some_and(|axis| axis == 0 || Some(axis) == minus_rank);
    let dtype = emit.dtype(call.input(0));
    if is_first_axis && (dtype.is_float() || dtype.is_complex()) {
        let shape = emit.op("Shape", &[call.input(0)])?;
        return picked_rows(emit, call, shape);
    }
    dense_gradient(emit, call)
}

fn resource_gather_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let batch_dims: i64 = call.attr("batch_dims")?;
    if batch_dims == 0 {
        let shape = emit.op("VariableShape", &[call.input(0)])?;
        return picked_rows(emit, call, shape);
    }
    let params = op_like(emit, "ReadVariableOp", &[call.input(0)], call, &["dtype"])?;
    let inputs = [params, call.input(1), emit.constant(Tensor::scalar(batch_dims)?)?];
    dense_gradient(emit, &Backward { inputs: &inputs, ..*call })
}

/// The gradient of a lookup along the first axis of something whose sizes are `shape`.
fn picked_rows(emit: &mut dyn Emit, call: &Backward, shape: Value) -> Result<Gradients> {
    let indices = cast(emit, call.input(1), DType::I64)?;
    let indices = reshape(emit, indices, &[-1])?;
    let (first, sizes) = (int32(emit, 0)?, emit.constant(Tensor::vector(&[1, -1])?)?);
    let in_two = Attrs::from_iter([("num_split", 2.into())]);
    let halves = emit.apply("SplitV", &[shape, sizes, first], in_two)?;
    let picks = emit.op("Shape", &[indices])?;
    let values_shape = emit.op("ConcatV2", &[picks, halves[1], first])?;
    let values = emit.op("Reshape", &[call.upstream(0), values_shape])?;
    Ok(Rows { indices, values, count: reshape(emit, halves[0], &[])? }.into())
}

fn dense_gradient(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (zero, one, rest) = (int32(emit, 0)?, int32(emit, 1)?, int32(emit, -1)?);
    let axis = forward_axis(emit, call.inputs.get(2).copied().unwrap_or(zero), call.input(0))?;
    let outer_rank = emit.op("AddV2", &[axis, one])?;
    let inputs = [emit.op("Shape", &[call.input(0)])?, emit.op("Pack", &[outer_rank, rest])?, zero];
    let halves = emit.apply("SplitV", &inputs, Attrs::from_iter([("num_split", 2.into())]))?;
    let gradient = sum_by_origin(emit, call, [halves[0], halves[1]], &|emit, numbers| {
        op_like(emit, "GatherV2", &[numbers, call.input(1), axis], call, &["batch_dims"])
    });
    Ok([Some(gradient?)].into())
}
