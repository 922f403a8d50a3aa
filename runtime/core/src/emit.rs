//! Gradients, written once for whatever records or runs the ops that they ask for.

use crate::{AttrValue, Attrs, BoundOp, DType, FromAttr, PartialShape, Result, Tensor, error};

/// A tensor that an [`Emit`] knows by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub usize);

/// Somewhere to apply ops.
pub trait Emit {
    /// Applies `op` and returns all its outputs. Type and count attributes that follow from the
    /// inputs may be left out, and so may those with defaults.
    fn apply(&mut self, op: &str, inputs: &[Value], attrs: Attrs) -> Result<Vec<Value>>;

    fn dtype(&self, value: Value) -> DType;

    /// As much of the shape as is known now; use the `Shape` op for the rest.
    fn shape(&self, value: Value) -> PartialShape;

    /// Applies an op that has one output.
    fn op(&mut self, op: &str, inputs: &[Value]) -> Result<Value> {
        self.op_with(op, inputs, &[])
    }

    /// Applies an op that has one output, with attributes.
    fn op_with(
        &mut self,
        op: &str,
        inputs: &[Value],
        attrs: &[(&str, AttrValue)],
    ) -> Result<Value> {
        let outputs = self.apply(op, inputs, attrs.iter().cloned().collect())?;
        outputs.first().copied().ok_or_else(|| error!(Internal, "{op} has no output"))
    }

    fn constant(&mut self, value: Tensor) -> Result<Value> {
        self.op_with("Const", &[], &[("dtype", value.dtype().into()), ("value", value.into())])
    }

    /// A scalar with the dtype of `like`.
    fn scalar_like(&mut self, value: f64, like: Value) -> Result<Value> {
        let (scalar, dtype) = (self.constant(Tensor::scalar(value)?)?, self.dtype(like));
        if dtype == DType::F64 {
            return Ok(scalar);
        }
        self.op_with("Cast", &[scalar], &[("DstT", dtype.into())])
    }
}

/// One forward application of an op, and the gradients that have reached its outputs.
pub struct Backward<'a> {
    pub op: &'a BoundOp,
    pub inputs: &'a [Value],
    pub outputs: &'a [Value],
    /// One for each output; zeros where no gradient arrived.
    pub upstream: &'a [Value],
}

impl<'a> Backward<'a> {
    pub fn input(&self, index: usize) -> Value {
        self.inputs[index]
    }

    pub fn output(&self, index: usize) -> Value {
        self.outputs[index]
    }

    pub fn upstream(&self, index: usize) -> Value {
        self.upstream[index]
    }

    pub fn attr<T: FromAttr<'a>>(&self, name: &str) -> Result<T> {
        self.op.attrs().get(name)
    }
}

/// The gradient for each input, in order. `None`, or a list that ends early, means that none flows.
#[derive(Clone, Debug, Default)]
pub struct Gradients(Vec<Option<Value>>);

impl Gradients {
    pub fn get(&self, input: usize) -> Option<Value> {
        self.0.get(input).copied().flatten()
    }
}

impl<const N: usize> From<[Option<Value>; N]> for Gradients {
    fn from(gradients: [Option<Value>; N]) -> Self {
        Self(gradients.into())
    }
}

impl FromIterator<Option<Value>> for Gradients {
    fn from_iter<I: IntoIterator<Item = Option<Value>>>(gradients: I) -> Self {
        Self(gradients.into_iter().collect())
    }
}
