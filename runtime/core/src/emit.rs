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

    /// The integer in a scalar, if that is known now.
    fn known_int(&self, value: Value) -> Option<i64>;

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
    /// Whether a gradient arrived at each output, for rules that can save work if none did.
    pub arrived: &'a [bool],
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

/// The gradient for one tensor or variable.
#[derive(Clone, Copy, Debug)]
pub enum Gradient<V = Value> {
    Dense(V),
    Rows(Rows<V>),
}

/// A gradient that is zero but for some rows, as that of a lookup is.
#[derive(Clone, Copy, Debug)]
pub struct Rows<V = Value> {
    /// An int64 vector. Rows that are named more than once add up.
    pub indices: V,
    /// One row for each index.
    pub values: V,
    /// The number of rows in the whole gradient, as an integer scalar.
    pub count: V,
}

impl<V> Gradient<V> {
    pub fn try_map<W>(self, mut convert: impl FnMut(V) -> Result<W>) -> Result<Gradient<W>> {
        Ok(match self {
            Self::Dense(value) => Gradient::Dense(convert(value)?),
            Self::Rows(Rows { indices, values, count }) => Gradient::Rows(Rows {
                indices: convert(indices)?,
                values: convert(values)?,
                count: convert(count)?,
            }),
        })
    }
}

/// The gradient for each input, in order. `None`, or a list that ends early, means that none flows.
#[derive(Clone, Debug, Default)]
pub struct Gradients(Vec<Option<Gradient>>);

impl Gradients {
    pub fn get(&self, input: usize) -> Option<Gradient> {
        self.0.get(input).copied().flatten()
    }
}

/// A gradient for the first input alone.
impl From<Rows> for Gradients {
    fn from(rows: Rows) -> Self {
        Self(vec![Some(Gradient::Rows(rows))])
    }
}

impl<const N: usize> From<[Option<Value>; N]> for Gradients {
    fn from(gradients: [Option<Value>; N]) -> Self {
        gradients.into_iter().collect()
    }
}

impl FromIterator<Option<Value>> for Gradients {
    fn from_iter<I: IntoIterator<Item = Option<Value>>>(gradients: I) -> Self {
        Self(gradients.into_iter().map(|gradient| gradient.map(Gradient::Dense)).collect())
    }
}
