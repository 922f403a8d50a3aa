//! Gradients as new nodes in a graph.

use std::sync::Arc;

use runnel_core::{
    Attrs, DType, Emit, Graph, NodeId, NodeSpec, PartialShape, Port, Registry, Result, Value, error,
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

    pub(crate) fn graph(&mut self) -> &mut Graph {
        self.graph
    }

    pub(crate) fn registry(&self) -> &'a Registry {
        self.registry
    }

    pub fn values_of(&mut self, ports: impl IntoIterator<Item = Port>) -> Result<Vec<Value>> {
        ports.into_iter().map(|port| self.value(port)).collect()
    }

    pub(crate) fn outputs_of(&mut self, node: NodeId) -> Result<Vec<Value>> {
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

    fn known_int(&self, value: Value) -> Option<i64> {
        self.graph.facts(self.port(value)).value.as_ref()?.to_int().ok()
    }
}
