//! Differentiating a graph in reverse, with each op's own gradient.

use std::collections::{HashMap, HashSet};

use runnel_core::{Emit, Graph, NodeId, Port, Registry, Result, Value, ensure};

use super::{dtype_of, free_scope};
use crate::GraphEmitter;

/// Adds the gradient of the sum of `ys` with respect to each of `xs`, or on failure nothing.
///
/// Each `y` comes with the gradient that has reached it, which is ones if there is none. A result
/// is `None` if all paths to its `x` go through ops that pass no gradient.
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
    }
    let path = path(graph, ys.iter().map(|&(y, _)| y).collect(), xs)?;
    let path: Vec<_> = path.iter().map(|&id| graph.nodes()[id.0].clone()).collect();

    graph.atomically(|graph| {
        let emitter = GraphEmitter::new(graph, registry).within(&free);
        let mut sums = Sums { emitter, terms: HashMap::new() };
        for &(y, seed) in ys {
            let seed = match seed {
                Some(seed) => sums.emitter.value(seed)?,
                None => sums.filled("OnesLike", y)?,
            };
            sums.terms.entry(y).or_default().push(seed);
        }
        for node in path.iter().rev() {
            let outputs = (0..node.op.output_types().len()).map(|index| node.id().output(index));
            if !outputs.clone().any(|port| sums.terms.contains_key(&port)) {
                continue;
            }
            let upstream: Result<Vec<_>> = outputs.map(|port| sums.total_or_zeros(port)).collect();
            let gradients = sums.emitter.backward(node.id(), &upstream?)?;
            for (&input, gradient) in node.inputs.iter().zip(gradients) {
                if let Some(gradient) = gradient {
                    sums.terms.entry(input).or_default().push(gradient);
                }
            }
        }
        xs.iter().map(|&x| Ok(sums.total(x)?.map(|value| sums.emitter.port(value)))).collect()
    })
}

/// The nodes that both depend on an `x` and lead to a `y`, in an order in which they can run.
fn path(graph: &Graph, mut pending: Vec<Port>, xs: &[Port]) -> Result<Vec<NodeId>> {
    let mut leads_to_y = HashSet::new();
    while let Some(port) = pending.pop() {
        if leads_to_y.insert(port.node) {
            pending.extend(&graph[port.node].inputs);
        }
    }
    for &x in xs {
        let name = graph.port_name(x);
        ensure!(
            leads_to_y.contains(&x.node),
            "no output depends on '{name}', so it has no gradient"
        );
    }
    let (mut path, mut follows_x) = (Vec::new(), HashSet::new());
    let xs: HashSet<_> = xs.iter().collect();
    for node in graph.in_order(|id| leads_to_y.contains(&id))? {
        if node.inputs.iter().any(|port| xs.contains(port) || follows_x.contains(&port.node)) {
            // A missing op has no known outputs, and so would silently pass no gradient.
            dtype_of(graph, node.id().output(0))?;
            follows_x.insert(node.id());
            path.push(node.id());
        }
    }
    Ok(path)
}

/// The gradients that have reached each output so far.
struct Sums<'a> {
    emitter: GraphEmitter<'a>,
    terms: HashMap<Port, Vec<Value>>,
}

impl Sums<'_> {
    fn total(&mut self, port: Port) -> Result<Option<Value>> {
        let Some(terms) = self.terms.get_mut(&port) else { return Ok(None) };
        if terms.len() > 1 {
            *terms = vec![self.emitter.op("AddN", terms)?];
        }
        Ok(terms.first().copied())
    }

    fn total_or_zeros(&mut self, port: Port) -> Result<Value> {
        self.total(port)?.map_or_else(|| self.filled("ZerosLike", port), Ok)
    }

    fn filled(&mut self, op: &str, like: Port) -> Result<Value> {
        let like = self.emitter.value(like)?;
        self.emitter.op(op, &[like])
    }
}
