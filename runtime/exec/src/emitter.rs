//! Gradients as new nodes in a graph.

use std::sync::Arc;

use runnel_core::{
    Attrs, Backward, DType, Definition, Emit, Graph, NodeId, NodeSpec, PartialShape, Port,
    Registry, Result, Value, ensure, error,
};

/// An [`Emit`] that appends each op to a graph.
pub struct GraphEmitter<'a> {
    graph: &'a mut Graph,
    registry: &'a Registry,
    /// What the new nodes' names begin with.
    prefix: String,
    values: Vec<(Port, DType)>,
}

impl<'a> GraphEmitter<'a> {
    pub fn new(graph: &'a mut Graph, registry: &'a Registry) -> Self {
        Self { graph, registry, prefix: String::new(), values: vec![] }
    }

    /// Names the new nodes `scope/Op`.
    pub(crate) fn within(self, scope: &str) -> Self {
        Self { prefix: format!("{scope}/"), ..self }
    }

    pub fn value(&mut self, port: Port) -> Result<Value> {
        let Some(port_type) = self.graph.port_type(port) else {
            return Err(error!(
                Unimplemented,
                "the type of '{}' is unknown",
                self.graph.port_name(port)
            ));
        };
        self.values.push((port, port_type.dtype));
        Ok(Value(self.values.len() - 1))
    }

    pub fn port(&self, value: Value) -> Port {
        self.values[value.0].0
    }

    /// Emits the gradient of each input of `node`, given that of each output.
    pub fn backward(&mut self, node: NodeId, upstream: &[Value]) -> Result<Vec<Option<Value>>> {
        let node = self.graph.nodes()[node.0].clone();
        let gradient = match node.op.definition() {
            Definition::Op(op) => op.gradient_fn(),
            Definition::Function | Definition::Missing => None,
        };
        let gradient = gradient.ok_or_else(|| error!(NotFound, "{} has no gradient", **node))?;
        let inputs = self.values_of(node.inputs.iter().copied())?;
        let outputs = self.outputs_of(node.id())?;
        ensure!(upstream.len() == outputs.len(), "{} needs {} gradients", **node, outputs.len());
        let call = Backward { op: &node.op, inputs: &inputs, outputs: &outputs, upstream };
        let gradients = gradient(self, &call)
            .map_err(|error| error.context(format_args!("the gradient of {}", **node)))?;
        Ok((0..inputs.len()).map(|index| gradients.get(index)).collect())
    }

    fn values_of(&mut self, ports: impl Iterator<Item = Port>) -> Result<Vec<Value>> {
        ports.map(|port| self.value(port)).collect()
    }

    fn outputs_of(&mut self, node: NodeId) -> Result<Vec<Value>> {
        let count = self.graph[node].op.output_types().len();
        self.values_of((0..count).map(|index| node.output(index)))
    }
}

impl Emit for GraphEmitter<'_> {
    fn apply(&mut self, op: &str, inputs: &[Value], mut attrs: Attrs) -> Result<Vec<Value>> {
        let (ports, dtypes): (Vec<_>, Vec<_>) =
            inputs.iter().map(|input| self.values[input.0]).unzip();
        let bound = (self.registry.schema(op)?.infer_attrs(&dtypes, &mut attrs))
            .and_then(|()| self.registry.bind(op, attrs))
            .map_err(|error| error.context(op))?;
        let name = self.graph.unique_name(format!("{}{op}", self.prefix));
        let node = self.graph.add(NodeSpec::new(name, Arc::new(bound), ports))?;
        self.outputs_of(node)
    }

    fn dtype(&self, value: Value) -> DType {
        self.values[value.0].1
    }

    fn shape(&self, value: Value) -> PartialShape {
        self.graph.facts(self.port(value)).shape.clone()
    }
}
