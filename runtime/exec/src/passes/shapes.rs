//! Shapes that passes can rely on.
//!
//! The facts in a user's graph rest on declarations that no run enforces, and a feed can replace
//! any tensor. A rewrite that trusted them could change a result.

use std::sync::Arc;

use runnel_core::{Facts, Graph, NodeSpec, PartialShape, Pass, Result, Subgraph};

use super::Mapping;
use crate::control_flow::Control;

/// Replaces every node's facts with [sound ones](sound_facts).
pub struct InferShapes;

impl Pass for InferShapes {
    fn run(&self, subgraph: Subgraph) -> Result<Subgraph> {
        let Subgraph { graph, feeds, fetches, targets } = &subgraph;
        let mut copy = Graph::with_library(graph.library.clone());
        let mut mapping = Mapping::default();
        let mut is_fed = vec![false; graph.nodes().len()];
        feeds.iter().for_each(|feed| is_fed[feed.node.0] = true);
        for node in graph.nodes() {
            let spec = mapping.spec(node);
            let facts = if node.op.name() == "Placeholder" && !is_fed[node.id().0] {
                // The run must still fail for want of this feed.
                unknown(&spec)
            } else {
                sound_facts(&copy, &spec)
            };
            mapping.add_inferred(&mut copy, node, spec, facts)?;
        }
        mapping.finish(copy, feeds, fetches, targets)
    }
}

/// What holds of the outputs of `spec` in every run that computes them, given that the facts in
/// `graph` do. A node that can only fail gets no facts, and is left to report its own error.
pub(crate) fn sound_facts(graph: &Graph, spec: &NodeSpec) -> Arc<[Facts]> {
    let op = &spec.op;
    if op.name() == "PlaceholderWithDefault" {
        return Arc::new([graph.facts(spec.inputs[0]).clone()]);
    }
    if Control::of(op).is_some() || op.output_types().iter().any(|output| output.is_ref) {
        return unknown(spec);
    }
    let inputs: Vec<_> = spec.inputs.iter().map(|&port| graph.facts(port)).collect();
    let Ok(facts) = Facts::infer(op, &inputs) else { return unknown(spec) };
    // Variables and lists may come to hold other shapes than they declared.
    let undeclared = |facts| Facts { handle_shape: PartialShape::UNKNOWN, ..facts };
    facts.into_iter().map(undeclared).collect()
}

fn unknown(spec: &NodeSpec) -> Arc<[Facts]> {
    spec.op.output_types().iter().map(|_| Facts::default()).collect()
}
