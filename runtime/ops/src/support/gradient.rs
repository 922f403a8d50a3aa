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
