//! Rewrites that are applied to a graph before it runs.

use crate::{Graph, NodeId, Port, Result};

/// A graph, and what one run gives it and wants from it.
#[derive(Default)]
pub struct Subgraph {
    pub graph: Graph,
    /// The placeholders whose values the caller supplies.
    pub feeds: Vec<Port>,
    pub fetches: Vec<Port>,
    /// Nodes to run for their effects.
    pub targets: Vec<NodeId>,
}

/// Turns a subgraph into one that takes the same feeds, in the same order, and gives the same
/// fetches and effects. Graphs only grow, so a pass builds a new one.
pub trait Pass: Send + Sync {
    fn run(&self, subgraph: Subgraph) -> Result<Subgraph>;
}
