//! Differentiating a graph, by adding nodes to it.

use std::collections::HashSet;
use std::sync::Arc;

use runnel_core::{
    Emit, Gradient, Gradients, Graph, Node, NodeId, NodeSpec, Port, Registry, Result, Tensor,
    Value, ensure, error,
};

use super::reverse::{Medium, Step, all_dense, backpropagate};
use super::rule::{Forward, declared_gradient, passes_through};
use super::{calls, is_differentiable, loops};
use crate::GraphEmitter;
use crate::building::{dtype_of, free_scope};
use crate::control_flow::Control;

/// Adds the gradient of the sum of `ys` with respect to each of `xs`, or on failure nothing.
///
/// Each `y` comes with the gradient that has reached it, which is ones if there is none. A result
/// is `None` if all paths to its `x` go through ops that pass no gradient. Calls, conditionals and
/// loops on the way gain outputs, which hold what their gradients need.
pub fn add_gradients(
    graph: &mut Graph,
    registry: &Registry,
    scope: Option<&str>,
    ys: &[(Port, Option<Port>)],
    xs: &[Port],
) -> Result<Vec<Option<Port>>> {
    let free = free_scope(graph, scope.unwrap_or("gradients"))?;
    if let Some(scope) = scope {
        ensure!(scope == free, "the graph already has nodes named or under '{scope}'");
    }
    for &(y, seed) in ys {
        let (expected, actual) = (dtype_of(graph, y)?, dtype_of(graph, seed.unwrap_or(y))?);
        let name = graph.port_name(y);
        ensure!(expected == actual, "the gradient of '{name}' must be {expected}, not {actual}");
        // TensorFlow refuses these, and its bindings test for that.
        if let op @ ("ArgMax" | "ArgMin") = graph[y.node].op.name() {
            return Err(error!(NotFound, "'{name}' holds indices, and {op} has no gradient"));
        }
    }
    let leads_to_y = ancestors(graph, ys.iter().map(|(y, _)| y.node));
    for &x in xs {
        let name = graph.port_name(x);
        ensure!(
            leads_to_y.contains(&x.node),
            "no output depends on '{name}', so it has no gradient"
        );
    }

    let before = graph.nodes().to_vec();
    let gradients = graph.atomically(|graph| {
        let emit = GraphEmitter::new(graph, registry).within(&free);
        Builder { emit, depth: 0 }.differentiate(ys, xs)
    });
    gradients.inspect_err(|_| {
        for node in &before {
            if !graph.contains(node) {
                graph.edit(node.id(), |spec| *spec = NodeSpec::clone(node));
            }
        }
    })
}

/// `nodes`, and all whose outputs they depend on.
pub(super) fn ancestors(graph: &Graph, nodes: impl Iterator<Item = NodeId>) -> HashSet<NodeId> {
    let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(nodes));
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(graph[id].inputs.iter().map(|port| port.node));
        }
    }
    found
}

pub(super) struct Builder<'a> {
    pub emit: GraphEmitter<'a>,
    /// How many functions deep the graph is.
    pub depth: usize,
}

impl Builder<'_> {
    pub(super) fn differentiate(
        &mut self,
        ys: &[(Port, Option<Port>)],
        xs: &[Port],
    ) -> Result<Vec<Option<Port>>> {
        let steps = steps(self.emit.graph(), ys, xs)?;
        let mut seeds = Vec::new();
        for &(y, seed) in ys {
            let value = self.emit.value(seed.unwrap_or(y))?;
            seeds.push((y, if seed.is_some() { value } else { self.op("OnesLike", &[value])? }));
        }
        let gradients = backpropagate(self, steps, seeds, xs)?;
        let gradients = all_dense(self, gradients)?.into_iter();
        Ok(gradients.map(|gradient| gradient.map(|value| self.emit.port(value))).collect())
    }

    fn through(
        &mut self,
        node: &Node,
        upstream: &[Option<Value>],
        wanted: &[bool],
    ) -> Result<Gradients> {
        let inputs = self.emit.values_of(node.inputs.iter().copied())?;
        let can_vary = |(&input, &wanted)| wanted && is_differentiable(self.emit.dtype(input));
        let wanted = Vec::from_iter(inputs.iter().zip(wanted).map(can_vary));
        let library = self.emit.graph().library.clone();
        match Control::of(&node.op) {
            Some(Control::While) => loops::backward(self, node, upstream, &wanted),
            Some(Control::Call | Control::If | Control::Case)
                if declared_gradient(&library, &node.op).is_none() =>
            {
                calls::backward(self, node, upstream, &wanted)
            }
            _ => {
                let outputs = self.emit.outputs_of(node.id())?;
                let forward = Forward { op: &node.op, inputs: &inputs, outputs: &outputs };
                forward.backward(&mut self.emit, &library, upstream)
            }
        }
    }
}

/// The nodes that both depend on an `x` and lead to a `y`, in an order in which they can run.
fn steps(
    graph: &Graph,
    ys: &[(Port, Option<Port>)],
    xs: &[Port],
) -> Result<Vec<Step<Port, Arc<Node>>>> {
    let leads_to_y = ancestors(graph, ys.iter().map(|(y, _)| y.node));
    let (mut steps, mut follows_x) = (Vec::new(), HashSet::new());
    let xs: HashSet<_> = xs.iter().collect();
    for node in graph.in_order(|id| leads_to_y.contains(&id))? {
        if node.inputs.iter().any(|port| xs.contains(port) || follows_x.contains(&port.node)) {
            // A missing op has no known outputs, and so would silently pass no gradient.
            dtype_of(graph, node.id().output(0))?;
            follows_x.insert(node.id());
            let outputs = (0..node.op.output_types().len()).map(|index| node.id().output(index));
            let action = (!passes_through(&node.op)).then(|| node.clone());
            steps.push(Step { inputs: node.inputs.clone(), outputs: outputs.collect(), action });
        }
    }
    Ok(steps)
}

impl Medium for Builder<'_> {
    type Id = Port;
    type Action = Arc<Node>;
    type Tensor = Value;

    fn op(&mut self, op: &str, inputs: &[Value]) -> Result<Value> {
        self.emit.op(op, inputs)
    }

    fn constant(&mut self, value: Tensor) -> Result<Value> {
        self.emit.constant(value)
    }

    fn backward(
        &mut self,
        node: Arc<Node>,
        upstream: Vec<Option<Value>>,
        wanted: &[bool],
    ) -> Result<Vec<Option<Gradient>>> {
        let gradients = (self.through(&node, &upstream, wanted))
            .map_err(|error| error.context(format_args!("the gradient of {}", **node)))?;
        Ok((0..wanted.len()).map(|index| gradients.get(index)).collect())
    }
}
