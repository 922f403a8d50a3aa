//! Optimizers from outside the library, which see a graph as a `GraphDef`.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError, RwLock};

use runnel_core::{Facts, Graph, Node, Port, Registry, Result, Subgraph, ensure, invalid};
use runnel_proto::GraphDef;

use super::{Switch, stand_in_for_back_edges};
use crate::{export, import};

static OPTIMIZERS: RwLock<Vec<Arc<dyn Optimizer>>> = RwLock::new(Vec::new());

pub trait Optimizer: Send + Sync {
    /// It is called for graphs that have a node on a device of this type.
    fn device_type(&self) -> &str;

    /// The built-in passes that sessions with such a device must leave out.
    fn disabled_passes(&self) -> &[Switch];

    fn optimize(&self, graph: &GraphDef, item: &Arc<OptimizerItem>) -> Result<GraphDef>;
}

/// Applies to every request that is planned from now on, in any session.
pub fn register_optimizer(optimizer: Arc<dyn Optimizer>) {
    OPTIMIZERS.write().unwrap_or_else(PoisonError::into_inner).push(optimizer);
}

pub(super) fn registered() -> Vec<Arc<dyn Optimizer>> {
    OPTIMIZERS.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// What an optimizer may ask about the graph that it is given.
pub struct OptimizerItem {
    nodes: Vec<Arc<Node>>,
    /// Each tensor as `node:index`, and then each target's name.
    pub fetches: Vec<String>,
    /// The nodes that are fed, fetched or targets.
    pub preserved: Vec<String>,
    fed: BTreeSet<String>,
}

impl OptimizerItem {
    fn new(subgraph: &Subgraph) -> Self {
        let Subgraph { graph, feeds, fetches, targets } = subgraph;
        let name = |port: &Port| graph[port.node].name.clone();
        let targets = targets.iter().map(|&id| graph[id].name.clone());
        let preserved = feeds.iter().chain(fetches).map(name).chain(targets.clone());
        Self {
            nodes: graph.nodes().to_vec(),
            fetches: fetches.iter().map(|&port| graph.port_name(port)).chain(targets).collect(),
            preserved: BTreeSet::from_iter(preserved).into_iter().collect(),
            fed: feeds.iter().map(name).collect(),
        }
    }

    /// The graph, with the facts that follow from its declarations. Those of the feeds count only
    /// if they are trusted.
    pub fn infer(&self, are_feeds_trusted: bool) -> Result<Graph> {
        let mut graph = Graph::default();
        let mut back_edges = Vec::new();
        for node in &self.nodes {
            let mut spec = (***node).clone();
            let is_trusted = are_feeds_trusted || !self.fed.contains(&spec.name);
            stand_in_for_back_edges(&mut spec, node.id(), &mut back_edges);
            let facts = is_trusted.then(|| graph.infer(&spec).ok()).flatten().unwrap_or_default();
            graph.add_inferred(spec, facts.into())?;
        }
        back_edges.into_iter().try_for_each(|(id, slot, port)| graph.close_loop(id, slot, port))?;
        Ok(graph)
    }
}

/// What `optimizer` makes of `subgraph`, if that still has the same feeds, fetches and targets.
pub(super) fn apply(
    optimizer: &dyn Optimizer,
    registry: &Registry,
    subgraph: &Subgraph,
) -> Result<Subgraph> {
    let old = &subgraph.graph;
    let given = export::graph_def(old)?;
    let returned = optimizer.optimize(&given, &Arc::new(OptimizerItem::new(subgraph)))?;
    let is_untouched = |def: &&runnel_proto::NodeDef| {
        let before = old.find(&def.name).map(|node| &given.node[node.id().0]);
        before.is_some_and(|before| (&before.op, &before.attr) == (&def.op, &def.attr))
    };
    let untouched =
        Vec::from_iter(returned.node.iter().filter(is_untouched).map(|def| def.name.clone()));

    let mut graph = Graph::default();
    import(&mut graph, registry, returned, "").map_err(|error| error.context("its graph"))?;
    // Sharing an op shares its weights, and a stateful kernel's state, with the other plans.
    for name in untouched {
        let op = old[old.find_node(&name)?].op.clone();
        graph.edit(graph.find_node(&name)?, |node| node.op = op);
    }

    let node = |id| {
        let name = &old[id].name;
        let found = graph.find(name).map(|node| node.id());
        found.ok_or_else(|| invalid!("it removed node '{name}', which must be preserved"))
    };
    let port = |&port: &Port| {
        let kept = node(port.node)?.output(port.index);
        let is_alike = graph.port_type(kept) == old.port_type(port);
        ensure!(is_alike, "it changed the type of '{}'", old.port_name(port));
        Ok(kept)
    };
    let feeds: Vec<_> = subgraph.feeds.iter().map(port).collect::<Result<_>>()?;
    let fetches = subgraph.fetches.iter().map(port).collect::<Result<_>>()?;
    let targets = subgraph.targets.iter().map(|&id| node(id)).collect::<Result<_>>()?;
    for &feed in &feeds {
        let node = &graph[feed.node];
        ensure!(node.op.name() == "Placeholder", "it made {} of a feed", **node);
        // A feed need not have the shape that its placeholder declares.
        graph.edit_facts(feed, |facts| *facts = Facts::default())?;
    }
    Ok(Subgraph { graph, feeds, fetches, targets })
}
