//! Telling whether an output has the same value in every run.

use std::collections::{BTreeMap, HashSet};

use runnel_core::{AttrKind, Definition, Graph, Node, Port, Tensor};

/// Their outputs depend on feeds, or on which way control went.
const VARYING_OPS: [&str; 6] =
    ["Placeholder", "PlaceholderV2", "PlaceholderWithDefault", "Merge", "Enter", "Exit"];

/// If `port` is constant, the feeds with which a run computes it: the values that shape inference
/// found, such as the `Shape` of a placeholder.
pub fn constant_sources(graph: &Graph, port: Port) -> Option<Vec<(Port, Tensor)>> {
    let (mut known, mut seen, mut pending) = (BTreeMap::new(), HashSet::new(), vec![port]);
    while let Some(port) = pending.pop() {
        let node = &graph[port.node];
        if may_vary(node) {
            return None;
        }
        if let Some(value) = &graph.facts(port).value {
            known.insert(port, value.clone());
        } else if seen.insert(port.node) {
            // A run would honour a control edge, and its source may have effects.
            node.controls.is_empty().then(|| pending.extend(&node.inputs))?;
        }
    }
    Some(known.into_iter().collect())
}

fn may_vary(node: &Node) -> bool {
    let is_call = node.op.schema().attrs.iter().any(|it| it.kind == AttrKind::Function);
    !matches!(node.op.definition(), Definition::Op(_))
        || is_call
        || node.op.schema().stateful
        || VARYING_OPS.contains(&node.op.name())
}
