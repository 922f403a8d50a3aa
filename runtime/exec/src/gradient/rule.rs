//! Finding and applying the gradient of one op.

use runnel_core::{
    AttrValue, Attrs, Backward, BoundOp, DType, Definition, Emit, FunctionRef, Gradients, Library,
    Op, Result, Tensor, Value, ensure, error,
};

use super::is_differentiable;
use crate::function::{callee, find, signature};

/// The ops that give only a measure of their input, which is far smaller to keep than the input.
pub(super) const MEASURES: [&str; 5] = ["Shape", "ShapeN", "Size", "Rank", "TensorListLength"];

/// Whether gradients can pass `op`, by a rule of its own or through the functions that it runs.
pub fn has_gradient(op: &Op) -> bool {
    let runs_functions = |kind| op.name().ends_with(kind) && !op.has_kernel();
    op.gradient_fn().is_some()
        || ["PartitionedCall", "If", "Case", "While"].into_iter().any(runs_functions)
}

/// Whether each output is the input of the same number, so that a sparse gradient can pass as it is.
pub(super) fn passes_through(op: &BoundOp) -> bool {
    matches!(op.name(), "Identity" | "IdentityN" | "RefIdentity" | "Snapshot" | "ReadVariableOp")
}

/// The function that the library names as the gradient of the one that `op` calls.
pub(super) fn declared_gradient(library: &Library, op: &BoundOp) -> Option<FunctionRef> {
    let (name, attrs) = callee(op)?;
    Some(FunctionRef { name: library.gradients().get(name)?.clone(), attrs: attrs.clone() })
}

/// One application of an op.
pub(super) struct Forward<'a> {
    pub op: &'a BoundOp,
    pub inputs: &'a [Value],
    pub outputs: &'a [Value],
}

impl Forward<'_> {
    /// Emits the gradient of each input, given those that have reached the outputs.
    pub(super) fn backward(
        &self,
        emit: &mut dyn Emit,
        library: &Library,
        upstream: &[Option<Value>],
    ) -> Result<Gradients> {
        let arrived = Vec::from_iter(upstream.iter().map(Option::is_some));
        let usual_type = upstream.iter().flatten().next().map_or(DType::F32, |&it| emit.dtype(it));
        let or_zeros = |(given, &output): (&Option<Value>, _)| {
            given.map_or_else(|| zeros_for(emit, output, usual_type), Ok)
        };
        let upstream: Vec<_> =
            upstream.iter().zip(self.outputs).map(or_zeros).collect::<Result<_>>()?;
        let Self { op, inputs, outputs } = *self;
        let call = Backward { op, inputs, outputs, upstream: &upstream, arrived: &arrived };

        if let Some(gradient) = declared_gradient(library, op) {
            return call_declared(emit, library, gradient, &call);
        }
        let rule = match op.definition() {
            Definition::Op(op) => op.gradient_fn(),
            _ => None,
        };
        rule.ok_or_else(|| error!(NotFound, "op {} has no gradient", op.name()))?(emit, &call)
    }
}

/// A gradient of zeros for `like`. If that is a resource, its variable has type `dtype`.
pub(super) fn zeros_for(emit: &mut dyn Emit, like: Value, dtype: DType) -> Result<Value> {
    if emit.dtype(like) != DType::Resource {
        return emit.op("ZerosLike", &[like]);
    }
    let inputs = [emit.op("VariableShape", &[like])?, emit.constant(Tensor::zeros(dtype, &[])?)?];
    emit.op("Fill", &inputs)
}

/// A declared gradient takes the inputs and then the outputs' gradients, and gives the inputs'.
fn call_declared(
    emit: &mut dyn Emit,
    library: &Library,
    gradient: FunctionRef,
    call: &Backward,
) -> Result<Gradients> {
    let signature = signature(find(library, &gradient.name)?, &gradient.attrs)?;
    let types = Vec::from_iter(signature.output_types().iter().map(|output| output.dtype));
    let (name, given, expected) = (&gradient.name, types.len(), call.inputs.len());
    ensure!(given == expected, "function '{name}' gives {given} gradients for {expected} inputs");
    let attrs = Attrs::from_iter([("f", AttrValue::Function(gradient)), ("Tout", types.into())]);
    let op =
        if signature.schema().stateful { "StatefulPartitionedCall" } else { "PartitionedCall" };
    let results = emit.apply(op, &[call.inputs, call.upstream].concat(), attrs)?;
    let is_gradient = |dtype| is_differentiable(dtype) && dtype != DType::Resource;
    Ok(results.into_iter().map(|it| is_gradient(emit.dtype(it)).then_some(it)).collect())
}
