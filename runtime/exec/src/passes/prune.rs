//! Cutting a graph down to what one run needs.

use std::sync::Arc;

use runnel_core::{DType, Graph, NodeId, Pass, Port, Registry, Result, Subgraph, ensure, error};

use super::{Mapping, add_feed};

/// Drops the nodes that no fetch or target depends on.
pub struct Prune(pub Arc<Registry>);

impl Pass for Prune {
    fn run(&self, subgraph: Subgraph) -> Result<Subgraph> {
        let Subgraph { graph, feeds, fetches, targets } = subgraph;
        let typed = |&port| Some((port, graph.port_type(port)?.dtype));
        let feeds: Option<Vec<_>> = feeds.iter().map(typed).collect();
        let feeds = feeds.ok_or_else(|| error!(Internal, "a feed has no type"))?;
        extract(&self.0, &graph, &feeds, &fetches, &targets)
    }
}

/// Copies out what the fetches and targets depend on, with a placeholder for each feed.
pub(crate) fn extract(
    registry: &Registry,
    graph: &Graph,
    feeds: &[(Port, DType)],
    fetches: &[Port],
    targets: &[NodeId],
) -> Result<Subgraph> {
    let mut copy = Graph::with_library(graph.library.clone());
    let mut mapping = Mapping::default();
    for &(port, dtype) in feeds {
        let name = || graph.port_name(port);
        let expected = graph.port_type(port).map_or(dtype, |expected| expected.dtype);
        ensure!(dtype == expected, "'{}' must be fed {expected}, not {dtype}", name());

        let node = &graph[port.node];
        let unique = copy.unique_name(node.name.clone());
        let feed = add_feed(&mut copy, registry, unique, dtype, graph.facts(port).shape.clone())?;
        ensure!(mapping.ports.insert(port, feed).is_none(), "'{}' is fed twice", name());
        // A control edge from any other node that is fed still makes it run.
        if node.op.name() == "Placeholder" {
            mapping.nodes.insert(port.node, feed.node);
        }
    }

    let unfed = |port: &Port| (!mapping.ports.contains_key(port)).then_some(port.node);
    let mut needed = vec![false; graph.nodes().len()];
    let mut pending: Vec<_> =
        fetches.iter().filter_map(unfed).chain(targets.iter().copied()).collect();
    while let Some(id) = pending.pop() {
        if !needed[id.0] && !mapping.nodes.contains_key(&id) {
            needed[id.0] = true;
            pending.extend(graph[id].inputs.iter().filter_map(unfed));
            pending.extend(&graph[id].controls);
        }
    }

    for node in graph.in_order(|id| needed[id.0])? {
        mapping.add(&mut copy, node, mapping.spec(node))?;
    }
    let feeds: Vec<_> = feeds.iter().map(|&(port, _)| port).collect();
    mapping.finish(copy, &feeds, fetches, targets)
}
