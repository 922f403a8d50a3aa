//! Shape inference: what a shape function sees and produces.

use crate::shape::MAX_RANK;
use crate::{Attrs, BoundOp, DType, Definition, FromAttr, PartialShape, Result, Tensor, ensure};

/// What is known of one output before the graph runs.
///
/// It is for error checks and for callers' questions. Execution never relies on it, because a
/// feed can replace any output with a tensor of another shape.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub shape: PartialShape,
    /// The value, if it is a small constant.
    pub value: Option<Tensor>,
    /// The elements of an integer vector of which only some are known, such as a shape.
    pub partial_value: Option<Vec<Option<i64>>>,
    /// For a resource handle, the shape of the variable behind it. For a list, of an element.
    pub handle_shape: PartialShape,
}

impl Facts {
    /// Constants matter here as sizes and axes; carrying weights along would only cost memory.
    pub const MAX_VALUE_LEN: usize = 1024;

    /// Runs `op`'s shape function, and returns the facts of each output.
    pub fn infer(op: &BoundOp, inputs: &[&Self]) -> Result<Vec<Self>> {
        let outputs = vec![Self::default(); op.output_types().len()];
        let mut cx = ShapeContext { op, inputs, outputs };
        if let Definition::Op(definition) = op.definition()
            && let Some(shape) = definition.shape
        {
            let expected = op.input_types().len();
            ensure!(inputs.len() == expected, "expected {expected} inputs, got {}", inputs.len());
            shape(&mut cx)?;
        }
        Ok(cx.outputs)
    }
}

/// A shape function's view of one node. Outputs that it does not set stay unknown.
pub struct ShapeContext<'a> {
    op: &'a BoundOp,
    inputs: &'a [&'a Facts],
    outputs: Vec<Facts>,
}

impl<'a> ShapeContext<'a> {
    pub fn op(&self) -> &'a BoundOp {
        self.op
    }

    pub fn attrs(&self) -> &'a Attrs {
        self.op.attrs()
    }

    pub fn attr<T: FromAttr<'a>>(&self, name: &str) -> Result<T> {
        self.op.attrs().get(name)
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    pub fn output_dtype(&self, index: usize) -> DType {
        self.op.output_types()[index].dtype
    }

    pub fn input(&self, index: usize) -> &'a PartialShape {
        &self.inputs[index].shape
    }

    pub fn input_facts(&self, index: usize) -> &'a Facts {
        self.inputs[index]
    }

    /// The value of an input, if it is a small constant.
    pub fn constant(&self, index: usize) -> Option<&'a Tensor> {
        self.inputs[index].value.as_ref()
    }

    /// The elements of an integer input, if it is a small constant.
    pub fn constant_ints(&self, index: usize) -> Option<Vec<i64>> {
        self.constant(index)?.to_ints().ok()
    }

    /// The value of an integer input with one element, if it is a constant.
    pub fn constant_int(&self, index: usize) -> Option<i64> {
        self.constant(index)?.to_int().ok()
    }

    /// The elements of a short integer scalar or vector, as far as they are known.
    pub fn partial_ints(&self, index: usize) -> Option<Vec<Option<i64>>> {
        let is_integer = matches!(self.op.input_types()[index].dtype, DType::I32 | DType::I64);
        let shape = self.input(index).to_shape().filter(|shape| is_integer && shape.rank() <= 1)?;
        let len = Some(shape.element_count()).filter(|&len| len <= MAX_RANK)?;
        Some(match self.constant_ints(index) {
            Some(values) => values.into_iter().map(Some).collect(),
            None => self.inputs[index].partial_value.clone().unwrap_or_else(|| vec![None; len]),
        })
    }

    /// The shape that an input vector of sizes describes. A size of -1 is unknown.
    pub fn input_as_shape(&self, index: usize) -> Result<PartialShape> {
        let unknown_as_negative =
            |sizes: Vec<Option<i64>>| sizes.into_iter().map(|size| size.unwrap_or(-1)).collect();
        let partial = || self.inputs[index].partial_value.clone().map(unknown_as_negative);
        match (self.constant_ints(index).or_else(partial), self.input(index).element_count()) {
            (Some(sizes), _) => PartialShape::from_signed(&sizes),
            (None, Some(rank)) => PartialShape::of_rank(rank),
            (None, None) => Ok(PartialShape::UNKNOWN),
        }
    }

    /// Returns `Ok` so that it can end a shape function.
    pub fn set_output(&mut self, index: usize, shape: impl Into<PartialShape>) -> Result<()> {
        self.outputs[index].shape = shape.into();
        Ok(())
    }

    /// Records the output's value, and with it its shape.
    pub fn set_constant(&mut self, index: usize, value: Tensor) -> Result<()> {
        self.set_output(index, value.shape())?;
        self.outputs[index].value = Some(value).filter(|value| value.len() <= Facts::MAX_VALUE_LEN);
        Ok(())
    }

    /// Records what is known of the elements of an integer output whose shape is set already.
    /// This is how sizes get from `Shape`, through slicing and packing, to an op like `Reshape`.
    pub fn set_partial_ints(&mut self, index: usize, values: Vec<Option<i64>>) -> Result<()> {
        let shape = self.outputs[index].shape.to_shape();
        let Some(shape) = shape.filter(|shape| shape.element_count() == values.len()) else {
            return Ok(());
        };
        if let Some(known) = values.iter().copied().collect::<Option<Vec<_>>>() {
            // A size that overflows the output's type is an error only if the node runs.
            let value = Tensor::from_ints(self.output_dtype(index), &shape, &known);
            return value.map_or(Ok(()), |value| self.set_constant(index, value));
        }
        if shape.rank() == 1 && values.len() <= MAX_RANK {
            self.outputs[index].partial_value = Some(values);
        }
        Ok(())
    }

    pub fn set_facts(&mut self, index: usize, facts: Facts) -> Result<()> {
        self.outputs[index] = facts;
        Ok(())
    }
}
