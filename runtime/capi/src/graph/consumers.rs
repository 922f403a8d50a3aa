//! A graph's edges, looked up by their source.

use std::collections::HashMap;

use runnel::internal::core::{Graph, NodeId, Port};

/// Nodes are only ever appended, so the index catches up by reading the new ones. An edit
/// starts it afresh.
#[derive(Default)]
pub(super) struct Consumers {
    nodes_seen: usize,
    /// Each reader, with the position of the input.
    data: HashMap<Port, Vec<(NodeId, usize)>>,
    control: HashMap<NodeId, Vec<NodeId>>,
}

impl Consumers {
    pub(super) fn of_output(&mut self, graph: &Graph, port: Port) -> &[(NodeId, usize)] {
        self.catch_up(graph);
        self.data.get(&port).map_or(&[], Vec::as_slice)
    }

    pub(super) fn of_control(&mut self, graph: &Graph, node: NodeId) -> &[NodeId] {
        self.catch_up(graph);
        self.control.get(&node).map_or(&[], Vec::as_slice)
    }

    fn catch_up(&mut self, graph: &Graph) {
        for node in &graph.nodes()[self.nodes_seen..] {
            for (slot, &port) in node.inputs.iter().enumerate() {
                self.data.entry(port).or_default().push((node.id(), slot));
            }
            for &control in &node.controls {
                self.control.entry(control).or_default().push(node.id());
            }
        }
        self.nodes_seen = graph.nodes().len();
    }
}
