//! Pieces that many gradients share.

use runnel_core::{Attrs, Backward, Emit, Gradients, Result, Value};

/// The gradient of an op that passes each input to the output of the same number.
pub fn pass_through(_: &mut dyn Emit, call: &Backward) -> Result<Gradients> {
    Ok(call.upstream.iter().copied().map(Some).collect())
}

/// Gives `value` the shape of `like`.
pub fn reshape_like(emit: &mut dyn Emit, value: Value, like: Value) -> Result<Value> {
    let shape = emit.op("Shape", &[like])?;
    emit.op("Reshape", &[value, shape])
}

/// Sums `gradient` over the axes along which `input` was broadcast.
pub fn unbroadcast(emit: &mut dyn Emit, gradient: Value, input: Value) -> Result<Value> {
    let shapes = [emit.op("Shape", &[input])?, emit.op("Shape", &[gradient])?];
    let axes = emit.apply("BroadcastGradientArgs", &shapes, Attrs::default())?[0];
    let sum = emit.op("Sum", &[gradient, axes])?;
    emit.op("Reshape", &[sum, shapes[0]])
}

/// The gradients of an op that broadcasts two inputs, given them in the output's shape.
pub fn unbroadcast_both(
    emit: &mut dyn Emit,
    call: &Backward,
    [dx, dy]: [Value; 2],
) -> Result<Gradients> {
    let dx = unbroadcast(emit, dx, call.input(0))?;
    Ok([Some(dx), Some(unbroadcast(emit, dy, call.input(1))?)].into())
}

/// Applies the binary `op` to `value` and a constant.
pub fn with_scalar(emit: &mut dyn Emit, op: &str, value: Value, scalar: f64) -> Result<Value> {
    let scalar = emit.scalar_like(scalar, value)?;
    emit.op(op, &[value, scalar])
}

/// The complex conjugate of a value of any numeric type.
pub fn conjugate(emit: &mut dyn Emit, value: Value) -> Result<Value> {
    if emit.dtype(value).is_complex() { emit.op("Conj", &[value]) } else { Ok(value) }
}

/// The chain rule for an elementwise op whose derivative is `slope`.
pub fn chain(emit: &mut dyn Emit, upstream: Value, slope: Value) -> Result<Value> {
    let slope = conjugate(emit, slope)?;
    emit.op("Mul", &[upstream, slope])
}

/// `value` where `condition` holds, then zero there and `value` elsewhere.
pub fn split_by(emit: &mut dyn Emit, condition: Value, value: Value) -> Result<[Value; 2]> {
    let zero = emit.scalar_like(0.0, value)?;
    let chosen = emit.op("SelectV2", &[condition, value, zero])?;
    Ok([chosen, emit.op("SelectV2", &[condition, zero, value])?])
}

/// Gives `value` the dtype of `like`.
pub fn cast_like(emit: &mut dyn Emit, value: Value, like: Value) -> Result<Value> {
    let dtype = emit.dtype(like);
    emit.op_with("Cast", &[value], &[("DstT", dtype.into())])
}

/// The product of one or more factors, which broadcast.
pub fn product(emit: &mut dyn Emit, factors: &[Value]) -> Result<Value> {
    factors[1..].iter().try_fold(factors[0], |so_far, &factor| emit.op("Mul", &[so_far, factor]))
}
