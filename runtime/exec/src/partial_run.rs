//! Partial runs: one run whose feeds and fetches come over several calls.

use std::sync::RwLock;

use runnel_core::{Graph, NodeId, Port, Result, Subgraph, Tensor, ensure, error, invalid};
use runnel_proto::RunOptions;

use crate::Session;
use crate::plan::{Plan, Slots};

/// Each node runs at most once, in the first call that needs it.
pub struct PartialRun {
    subgraph: Subgraph,
    plan: Plan,
    slots: Slots,
    feeds: Vec<Promise>,
    fetches: Vec<Promise>,
    targets: Vec<NodeId>,
    /// For each node of the subgraph, whether it has run or been fed.
    is_done: Vec<bool>,
    has_failed: bool,
}

/// A tensor of the session's graph that is to be fed or fetched, once.
struct Promise {
    port: Port,
    name: String,
    is_kept: bool,
}

impl PartialRun {
    /// Takes all the feeds, fetches and targets that later calls will have.
    pub fn new(
        session: &Session,
        graph: &RwLock<Graph>,
        feeds: &[Port],
        fetches: &[Port],
        targets: &[NodeId],
    ) -> Result<Self> {
        let locked = Session::lock_checked(graph, feeds.iter().chain(fetches), targets)?;
        let promise = |&port| Promise { port, name: locked.port_name(port), is_kept: false };
        let typed = |&port| match locked.port_type(port) {
            Some(declared) => Ok((port, declared.dtype)),
            None => Err(error!(Unimplemented, "the type of {} is unknown", *locked[port.node])),
        };
        let typed: Vec<_> = feeds.iter().map(typed).collect::<Result<_>>()?;
        let [feed_promises, fetch_promises] =
            [feeds, fetches].map(|ports| ports.iter().map(promise).collect());
        drop(locked);

        let subgraph = session.specialize(session.subgraph(graph, &typed, fetches, targets)?)?;
        let plan = Plan::new(session, &subgraph)?.keeping_tensors();
        Ok(Self {
            slots: plan.empty_slots(),
            is_done: vec![false; subgraph.graph.nodes().len()],
            subgraph,
            plan,
            feeds: feed_promises,
            fetches: fetch_promises,
            targets: targets.to_vec(),
            has_failed: false,
        })
    }

    /// Whether everything has been fed and fetched, or a node has failed.
    pub fn is_over(&self) -> bool {
        self.has_failed || self.feeds.iter().chain(&self.fetches).all(|promise| promise.is_kept)
    }

    /// A request that is refused changes nothing. The last call also runs the remaining targets.
    pub fn advance(
        &mut self,
        session: &Session,
        feeds: Vec<(Port, Tensor)>,
        fetches: &[Port],
        targets: &[NodeId],
    ) -> Result<Vec<Tensor>> {
        let fed = positions(&self.feeds, feeds.iter().map(|(port, _)| *port), "fed")?;
        let fetched = positions(&self.fetches, fetches.iter().copied(), "fetched")?;
        let mut is_done = self.is_done.clone();
        for (&index, (_, value)) in fed.iter().zip(&feeds) {
            let (port, name) = (self.subgraph.feeds[index], &self.feeds[index].name);
            let dtype = value.dtype();
            let expected = self.subgraph.graph.port_type(port).map_or(dtype, |it| it.dtype);
            ensure!(dtype == expected, "'{name}' must be fed {expected}, not {dtype}");
            is_done[port.node.0] = true;
        }
        let mut wanted: Vec<_> = fetched.iter().map(|&at| self.subgraph.fetches[at].node).collect();
        for target in targets {
            let at = self.targets.iter().position(|known| known == target);
            wanted.push(self.subgraph.targets[at.ok_or_else(|| not_set_up("a target"))?]);
        }
        let open = self.feeds.iter().chain(&self.fetches).filter(|promise| !promise.is_kept);
        if open.count() == fed.len() + fetched.len() {
            wanted.extend(&self.subgraph.targets);
        }
        let needed = self.needed(wanted, &is_done)?;

        for (&index, (_, value)) in fed.iter().zip(feeds) {
            self.feeds[index].is_kept = true;
            // The caller may change the tensor's memory before a later call reads it.
            self.slots[index] = Some(value.into_private()?);
        }
        fetched.iter().for_each(|&index| self.fetches[index].is_kept = true);
        self.is_done = is_done.iter().zip(&needed).map(|(done, needed)| done | needed).collect();
        let monitor = &mut session.monitor(&RunOptions::default());
        let results = self.plan.run_part(session, monitor, &mut self.slots, &needed, &fetched);
        self.has_failed = results.is_err();
        results
    }

    /// For each node, whether it must run before the `pending` ones are done.
    fn needed(&self, mut pending: Vec<NodeId>, is_done: &[bool]) -> Result<Vec<bool>> {
        let mut needed = vec![false; is_done.len()];
        while !pending.is_empty() {
            while let Some(id) = pending.pop() {
                if !is_done[id.0] && !std::mem::replace(&mut needed[id.0], true) {
                    pending.extend(self.subgraph.graph[id].predecessors());
                }
            }
            let begun = self.plan.loops().filter(|nodes| nodes.iter().any(|id| needed[id.0]));
            pending.extend(begun.flatten().filter(|id| !needed[id.0]));
        }
        match self.subgraph.feeds.iter().position(|feed| needed[feed.node.0]) {
            Some(index) => Err(invalid!("'{}' must be fed first", self.feeds[index].name)),
            None => Ok(needed),
        }
    }
}

/// Where each of `ports` is among the promises that are still open.
fn positions(
    promises: &[Promise],
    ports: impl Iterator<Item = Port>,
    verb: &str,
) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for port in ports {
        let mut same = (0..promises.len()).filter(|&at| promises[at].port == port).peekable();
        let first = *same.peek().ok_or_else(|| not_set_up(&format!("a tensor to be {verb}")))?;
        let open = same.find(|at| !promises[*at].is_kept && !found.contains(at));
        let name = &promises[first].name;
        found.push(open.ok_or_else(|| invalid!("'{name}' has already been {verb}"))?);
    }
    Ok(found)
}

fn not_set_up(what: &str) -> runnel_core::Error {
    invalid!("{what} was not named when the partial run was set up")
}
