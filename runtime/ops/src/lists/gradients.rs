//! The gradients of the `TensorList` ops.
//!
//! A list's gradient is a list of the same length. It has no element shape, and its elements may
//! be unset, so whatever reads one says what shape its zeros have.

use runnel_core::{Attrs, Backward, Emit, Gradients, Result, Tensor, Value};

use crate::support::indexing::{self, int32, op_like};

/// Applies a list op to elements of the forward op's type.
fn typed(emit: &mut dyn Emit, call: &Backward, op: &str, inputs: &[Value]) -> Result<Value> {
    op_like(emit, op, inputs, call, &["element_dtype"])
}

fn any_shape(emit: &mut dyn Emit) -> Result<Value> {
    int32(emit, -1)
}

fn row_shape(emit: &mut dyn Emit, rows: Value) -> Result<Value> {
    let shape = emit.op("Shape", &[rows])?;
    let (start, rest) =
        (emit.constant(Tensor::vector(&[1])?)?, emit.constant(Tensor::vector(&[-1])?)?);
    emit.op("Slice", &[shape, start, rest])
}

fn input_length(emit: &mut dyn Emit, call: &Backward) -> Result<Value> {
    emit.op("TensorListLength", &[call.input(0)])
}

/// Makes `list` as long as the one that the forward op took.
fn like_input(emit: &mut dyn Emit, call: &Backward, list: Value) -> Result<Option<Value>> {
    let length = input_length(emit, call)?;
    emit.op("TensorListResize", &[list, length]).map(Some)
}

pub(super) fn resize(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    Ok([like_input(emit, call, call.upstream(0))?].into())
}

pub(super) fn push_back(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let inputs = [call.upstream(0), emit.op("Shape", &[call.input(1)])?];
    let attrs = Attrs::from_iter([("element_dtype", emit.dtype(call.input(1)).into())]);
    Ok(emit.apply("TensorListPopBack", &inputs, attrs)?.into_iter().map(Some).collect())
}

pub(super) fn pop_back(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    Ok([Some(emit.op("TensorListPushBack", call.upstream)?)].into())
}

pub(super) fn get_item(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let inputs = [any_shape(emit)?, input_length(emit, call)?];
    let zeros = typed(emit, call, "TensorListReserve", &inputs)?;
    Ok([Some(emit.op("TensorListSetItem", &[zeros, call.input(1), call.upstream(0)])?)].into())
}

pub(super) fn set_item(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (list, index, item) = (call.upstream(0), call.input(1), call.input(2));
    let inputs = [list, index, emit.op("Shape", &[item])?];
    let for_item = typed(emit, call, "TensorListGetItem", &inputs)?;
    let zeros = emit.op("ZerosLike", &[for_item])?;
    let cleared = emit.op("TensorListSetItem", &[list, index, zeros])?;
    Ok([like_input(emit, call, cleared)?, None, Some(for_item)].into())
}

pub(super) fn from_tensor(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let inputs = [call.upstream(0), row_shape(emit, call.input(0))?];
    Ok([Some(typed(emit, call, "TensorListStack", &inputs)?)].into())
}

pub(super) fn stack(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let inputs = [call.upstream(0), any_shape(emit)?];
    Ok([Some(emit.op("TensorListFromTensor", &inputs)?)].into())
}

pub(super) fn gather(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let (indices, length) = (call.input(1), input_length(emit, call)?);
    // Scattering keeps only the last of an element's rows, so each first becomes their sum.
    let sums = emit.op("UnsortedSegmentSum", &[call.upstream(0), indices, length])?;
    let inputs = [indexing::gather(emit, sums, indices)?, indices, any_shape(emit)?, length];
    Ok([Some(emit.op("TensorListScatterV2", &inputs)?)].into())
}

/// The gradient of the rows in input `rows`, which the next input has scattered.
fn scattered(emit: &mut dyn Emit, call: &Backward, rows: usize) -> Result<Value> {
    let (list, indices) = (call.upstream(0), call.input(rows + 1));
    let inputs = [list, indices, row_shape(emit, call.input(rows))?];
    let gathered = typed(emit, call, "TensorListGather", &inputs)?;

    // Of the rows that went to one element, only the last stayed.
    let bounds = [int32(emit, 0)?, emit.op("Size", &[indices])?, int32(emit, 1)?];
    let (numbers, length) = (emit.op("Range", &bounds)?, emit.op("TensorListLength", &[list])?);
    let last = emit.op("UnsortedSegmentMax", &[numbers, indices, length])?;
    let last = indexing::gather(emit, last, indices)?;
    let inputs =
        [emit.op("Equal", &[last, numbers])?, gathered, emit.op("ZerosLike", &[gathered])?];
    emit.op("Select", &inputs)
}

pub(super) fn scatter(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    Ok([Some(scattered(emit, call, 0)?)].into())
}

pub(super) fn scatter_into(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let inputs = [call.upstream(0), emit.op("ZerosLike", &[call.input(1)])?, call.input(2)];
    let cleared = emit.op(call.op.name(), &inputs)?;
    Ok([like_input(emit, call, cleared)?, Some(scattered(emit, call, 1)?)].into())
}

pub(super) fn split(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    // The elements differ in length, so no one shape could describe those that are unset.
    let zeros = emit.op("ZerosLike", &[call.output(0)])?;
    let all_set = emit.op("AddN", &[call.upstream(0), zeros])?;
    Ok([Some(typed(emit, call, "TensorListConcat", &[all_set])?)].into())
}

pub(super) fn concat(emit: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    let inputs = [call.upstream(0), any_shape(emit)?, call.output(1)];
    Ok([Some(emit.op("TensorListSplit", &inputs)?)].into())
}
