//! Arithmetic on axes and positions, for the gradients of ops that move elements.

use runnel_core::{Backward, DType, Emit, Result, Tensor, Value};

pub fn int32(emit: &mut dyn Emit, value: i32) -> Result<Value> {
    emit.constant(Tensor::scalar(value)?)
}

pub fn cast(emit: &mut dyn Emit, value: Value, dtype: DType) -> Result<Value> {
    if emit.dtype(value) == dtype {
        return Ok(value);
    }
    emit.op_with("Cast", &[value], &[("DstT", dtype.into())])
}

pub fn reshape(emit: &mut dyn Emit, value: Value, sizes: &[i32]) -> Result<Value> {
    let sizes = emit.constant(Tensor::vector(sizes)?)?;
    emit.op("Reshape", &[value, sizes])
}

/// The shape of `value`, with the integer type of `like`.
pub fn shape_as(emit: &mut dyn Emit, value: Value, like: Value) -> Result<Value> {
    emit.op_with("Shape", &[value], &[("out_type", emit.dtype(like).into())])
}

/// The rows of `value` that `indices` name.
pub fn gather(emit: &mut dyn Emit, value: Value, indices: Value) -> Result<Value> {
    let axis = int32(emit, 0)?;
    emit.op("GatherV2", &[value, indices, axis])
}

/// The number of rows of `value`, as an int32 scalar.
pub fn first_size(emit: &mut dyn Emit, value: Value) -> Result<Value> {
    let (shape, first) = (emit.op("Shape", &[value])?, int32(emit, 0)?);
    gather(emit, shape, first)
}

/// The size of one of the last axes of `value`, as an int32 scalar. The last is number 1.
pub fn size_from_end(emit: &mut dyn Emit, value: Value, number: i32) -> Result<Value> {
    let operands = [emit.op("Rank", &[value])?, int32(emit, number)?];
    let (shape, axis) = (emit.op("Shape", &[value])?, emit.op("Sub", &operands)?);
    gather(emit, shape, axis)
}

/// An axis of `value` as an int32 scalar that counts from the start.
pub fn forward_axis(emit: &mut dyn Emit, axis: Value, value: Value) -> Result<Value> {
    let axis = cast(emit, axis, DType::I32)?;
    let operands = [reshape(emit, axis, &[])?, emit.op("Rank", &[value])?];
    emit.op("FloorMod", &operands)
}

/// Applies `op` with those of the forward op's attributes that are named.
pub fn op_like(
    emit: &mut dyn Emit,
    op: &str,
    inputs: &[Value],
    call: &Backward,
    names: &[&str],
) -> Result<Value> {
    let attrs = call.op.attrs().iter().filter(|(name, _)| names.contains(name));
    let attrs: Vec<_> = attrs.map(|(name, value)| (name, value.clone())).collect();
    emit.op_with(op, inputs, &attrs)
}

/// The gradient of an op that copies rows of its first input, some perhaps more than once.
///
/// The input's shape is `outer` followed by `row`, both int32. `repeat` applies the op to a tensor
/// of shape `outer` that holds each row's number, which shows where each row went.
pub fn sum_by_origin(
    emit: &mut dyn Emit,
    call: &Backward,
    [outer, row]: [Value; 2],
    repeat: &dyn Fn(&mut dyn Emit, Value) -> Result<Value>,
) -> Result<Value> {
    let (zero, one, last) = (int32(emit, 0)?, int32(emit, 1)?, int32(emit, -1)?);
    let count = emit.op("Prod", &[outer, zero])?;
    let numbers = emit.op("Range", &[zero, count, one])?;
    let numbers = emit.op("Reshape", &[numbers, outer])?;
    let origins = repeat(emit, numbers)?;
    let origins = emit.op("ExpandDims", &[origins, last])?;
    // `ScatterNd` takes no lone index, so both gain a first axis.
    let origins = emit.op("ExpandDims", &[origins, zero])?;
    let updates = emit.op("ExpandDims", &[call.upstream(0), zero])?;
    let count = reshape(emit, count, &[1])?;
    let rows = emit.op("ConcatV2", &[count, row, zero])?;
    let sums = emit.op("ScatterNd", &[origins, updates, rows])?;
    super::gradient::reshape_like(emit, sums, call.input(0))
}
