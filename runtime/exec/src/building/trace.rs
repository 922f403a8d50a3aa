//! Tracing: ops are asked for as if they ran at once, and end up as a function.

use std::sync::Arc;

use runnel_core::{
    AttrValue, Attrs, DType, Graph, Library, NodeId, NodeSpec, PartialShape, Port, Registry,
    Result, ensure, error,
};
use runnel_proto::FunctionDef;

use super::{FunctionParts, dtype_of};
use crate::import_options::is_valid_name;
use crate::node_defs::bind;

/// The attribute of a function that lists the positions at which its model gave nothing.
const ABSENT_OUTPUTS: &str = "_absent_outputs";

pub struct Trace {
    name: String,
    registry: Arc<Registry>,
    pub graph: Graph,
    parameters: Vec<Port>,
    last_effect: Option<NodeId>,
}

impl Trace {
    pub fn new(name: &str, registry: Arc<Registry>) -> Result<Self> {
        ensure!(!name.is_empty(), "a function needs a name");
        let (graph, parameters, last_effect) = Default::default();
        Ok(Self { name: name.into(), registry, graph, parameters, last_effect })
    }

    pub fn parameter(&mut self, dtype: DType, shape: PartialShape) -> Result<Port> {
        let attrs = Attrs::from_iter([("dtype", dtype.into()), ("shape", shape.into())]);
        let port = self.add("Placeholder", "parameter", attrs, vec![])?.output(0);
        self.parameters.push(port);
        Ok(port)
    }

    /// Adds an op or a call, under `name` or one like it, and returns its model's outputs.
    pub fn apply(
        &mut self,
        op: &str,
        name: &str,
        attrs: Attrs,
        inputs: Vec<Port>,
    ) -> Result<Vec<Option<Port>>> {
        let id = self.add(op, name, attrs, inputs)?;
        let outputs = (0..self.graph[id].op.output_types().len()).map(|index| id.output(index));
        Ok(with_absent(&self.graph.library, op, outputs))
    }

    fn add(&mut self, op: &str, name: &str, mut attrs: Attrs, inputs: Vec<Port>) -> Result<NodeId> {
        ensure!(is_valid_name(name), "'{name}' is not a valid name");
        let (graph, registry) = (&self.graph, &self.registry);
        let bound = || {
            let dtypes: Vec<_> =
                inputs.iter().map(|&it| dtype_of(graph, it)).collect::<Result<_>>()?;
            let function = graph.library.get(op).map(|function| &*function.schema);
            if let Some(schema) = registry.schema(op).ok().or(function) {
                schema.infer_attrs(&dtypes, &mut attrs)?;
            }
            let bound = bind(registry, &graph.library, op, attrs)?;
            if bound.is_missing() {
                return Err(error!(Unimplemented, "Runnel does not implement the op"));
            }
            Ok(bound)
        };
        let bound = bound().map_err(|error| error.context(format_args!("node '{name}' ({op})")))?;

        // Effects have to happen in the order in which they would if the ops ran at once.
        let is_effect = bound.schema().stateful;
        let mut spec = NodeSpec::new(graph.unique_name(name.into()), Arc::new(bound), inputs);
        spec.controls.extend(self.last_effect.filter(|_| is_effect));
        let id = self.graph.add(spec)?;
        self.last_effect = is_effect.then_some(id).or(self.last_effect);
        Ok(id)
    }

    /// The function that gives those of `outputs` that are present.
    pub fn finish(&self, outputs: &[Option<Port>]) -> Result<FunctionDef> {
        let parts = FunctionParts {
            name: &self.name,
            description: "",
            append_hash: false,
            body: None,
            inputs: self.parameters.clone(),
            outputs: outputs.iter().flatten().map(|&port| (port, None)).collect(),
            control_outputs: self.last_effect.iter().map(|&id| (id, None)).collect(),
        };
        let mut def = parts.to_function_def(&self.graph)?;
        let absent =
            Vec::from_iter((0..).zip(outputs).filter(|(_, it)| it.is_none()).map(|(at, _)| at));
        if !absent.is_empty() {
            def.attr.insert(ABSENT_OUTPUTS.into(), AttrValue::Ints(absent).to_proto()?);
        }
        Ok(def)
    }
}

/// The results of `op`. If that is a traced function, `None` is wherever its model gave none.
pub fn with_absent<T>(
    library: &Library,
    op: &str,
    results: impl IntoIterator<Item = T>,
) -> Vec<Option<T>> {
    let mut outputs = Vec::from_iter(results.into_iter().map(Some));
    let attr = library.get(op).and_then(|function| function.def.attr.get(ABSENT_OUTPUTS));
    if let Some(Ok(AttrValue::Ints(absent))) =
        attr.map(|it| AttrValue::from_proto(it, &Attrs::default()))
    {
        absent.into_iter().for_each(|at| outputs.insert(outputs.len().min(at as usize), None));
    }
    outputs
}
