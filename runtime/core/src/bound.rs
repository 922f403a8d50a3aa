//! An op together with its attributes: all that a kernel or a shape function knows of a node.

use std::sync::Arc;

use crate::{Arg, Attrs, Op, PortType, Result, Schema};

/// What an op's name turned out to mean.
#[derive(Clone, Copy)]
pub enum Definition {
    Op(&'static Op),
    /// A function in the graph's library.
    Function,
    /// TensorFlow defines the op and this library does not, so its signature is unknown too.
    Missing,
}

/// An op whose attributes are complete and valid, and whose types therefore are known.
pub struct BoundOp {
    definition: Definition,
    schema: Arc<Schema>,
    attrs: Attrs,
    inputs: Vec<PortType>,
    outputs: Vec<PortType>,
}

impl BoundOp {
    pub fn new(definition: Definition, schema: Arc<Schema>, mut attrs: Attrs) -> Result<Self> {
        schema.complete(&mut attrs)?;
        let inputs = Arg::expand(&schema.inputs, &attrs)?;
        let outputs = Arg::expand(&schema.outputs, &attrs)?;
        Ok(Self { definition, schema, attrs, inputs, outputs })
    }

    /// Stands for a [`Definition::Missing`] op, which takes any inputs and has any outputs.
    pub fn missing(name: &str, attrs: Attrs) -> Self {
        let schema = Arc::new(Schema { name: name.into(), ..Schema::default() });
        Self { definition: Definition::Missing, schema, attrs, inputs: vec![], outputs: vec![] }
    }

    pub fn name(&self) -> &str {
        &self.schema.name
    }

    pub fn definition(&self) -> Definition {
        self.definition
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.definition, Definition::Missing)
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn attrs(&self) -> &Attrs {
        &self.attrs
    }

    pub fn input_types(&self) -> &[PortType] {
        &self.inputs
    }

    pub fn output_types(&self) -> &[PortType] {
        &self.outputs
    }
}
