//! Orders a run so that no reduction waits for a member that the same run has yet to reach.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use runnel_core::{Attrs, Graph, Node, NodeId, NodeSpec, Pass, Registry, Result, Subgraph};

use super::{FINISH, REDUCE, REDUCTIONS, START, START_V2, is_reduction, known_keys};
use crate::control_flow::Control;
use crate::function::reachable_ops;
use crate::passes::Mapping;

/// It must be the last pass, since the order of the nodes is its result.
pub(super) struct Interleave(pub(super) Arc<Registry>);

impl Pass for Interleave {
    fn run(&self, subgraph: Subgraph) -> Result<Subgraph> {
        let Subgraph { graph: old, feeds, fetches, targets } = &subgraph;
        if !old.nodes().iter().any(|node| is_reduction(node)) {
            return Ok(subgraph);
        }
        let (mut graph, mut mapping) =
            (Graph::with_library(old.library.clone()), Mapping::default());
        let mut tickets = HashMap::new();
        for event in Schedule::new(old).events() {
            match event {
                Event::Start(id) => {
                    let whole = mapping.spec(&old[id]);
                    let half = if whole.op.name() == REDUCE.name() { START } else { START_V2 };
                    let op = Arc::new(self.0.bind(half.name(), whole.op.attrs().clone())?);
                    let name = graph.unique_name(format!("{}/_start", whole.name));
                    tickets.insert(id, graph.add(NodeSpec { name, op, ..whole })?.output(0));
                }
                Event::Run(id) => {
                    let mut spec = mapping.spec(&old[id]);
                    if let Some(&ticket) = tickets.get(&id) {
                        let attrs =
                            Attrs::from_iter([("T", spec.op.input_types()[0].dtype.into())]);
                        spec.op = Arc::new(self.0.bind(FINISH.name(), attrs)?);
                        (spec.inputs, spec.controls) = (vec![ticket], vec![]);
                    }
                    mapping.add_inferred(&mut graph, &old[id], spec, old[id].facts().clone())?;
                }
            }
        }
        mapping.finish(graph, feeds, fetches, targets)
    }
}

enum Event {
    /// The first half of a reduction.
    Start(NodeId),
    /// Its second half, or all of any other node.
    Run(NodeId),
}

struct Schedule<'a> {
    graph: &'a Graph,
    users: Vec<Vec<NodeId>>,
    /// For each node, how many of its predecessors have yet to run.
    waiting: Vec<usize>,
    /// Whether the node may wait for other members: a reduction, or a call that reaches one.
    blocks: Vec<bool>,
    /// Whether a node that blocks depends on this one.
    is_awaited: Vec<bool>,
    /// By keys, how many reductions have yet to start.
    unstarted: HashMap<[i64; 3], usize>,
}

impl<'a> Schedule<'a> {
    fn new(graph: &'a Graph) -> Self {
        let count = graph.nodes().len();
        let reaches_reduction = |node: &Node| {
            Control::of(&node.op).is_some() && {
                let reached = reachable_ops(&graph.library, [&*node.op]);
                REDUCTIONS.iter().any(|op| reached.contains(op))
            }
        };
        let blocks = graph.nodes().iter().map(|node| is_reduction(node) || reaches_reduction(node));
        let mut schedule = Self {
            graph,
            users: vec![vec![]; count],
            waiting: vec![0; count],
            blocks: blocks.collect(),
            is_awaited: vec![false; count],
            unstarted: HashMap::new(),
        };
        for node in graph.nodes().iter().rev() {
            let id = node.id();
            for earlier in node.predecessors().filter(|&earlier| earlier < id) {
                schedule.users[earlier.0].push(id);
                schedule.waiting[id.0] += 1;
                schedule.is_awaited[earlier.0] |= schedule.blocks[id.0] | schedule.is_awaited[id.0];
            }
            if let Some(keys) = known_keys(graph, node) {
                *schedule.unstarted.entry(keys).or_default() += 1;
            }
        }
        schedule
    }

    /// Everything that cannot block comes first, in the graph's order.
    fn events(mut self) -> Vec<Event> {
        let sources = (0..self.waiting.len()).filter(|&id| self.waiting[id] == 0);
        let mut ready: BinaryHeap<_> = sources.map(|id| Reverse(NodeId(id))).collect();
        let (mut events, mut blocked) = (vec![], vec![]);
        loop {
            let id = match ready.pop() {
                Some(Reverse(id)) if self.blocks[id.0] => {
                    let keys = known_keys(self.graph, &self.graph[id]);
                    if let Some(count) = keys.and_then(|keys| self.unstarted.get_mut(&keys)) {
                        *count -= 1;
                    }
                    events.extend(is_reduction(&self.graph[id]).then_some(Event::Start(id)));
                    blocked.push((id, keys));
                    continue;
                }
                Some(Reverse(id)) => id,
                None => match (0..blocked.len()).min_by_key(|&at| self.risk(blocked[at])) {
                    Some(safest) => blocked.remove(safest).0,
                    None => return events,
                },
            };
            events.push(Event::Run(id));
            for &user in &self.users[id.0] {
                self.waiting[user.0] -= 1;
                ready.extend((self.waiting[user.0] == 0).then_some(Reverse(user)));
            }
        }
    }

    /// Least for a node that other members may be waiting behind, and whose own have all started.
    /// A call goes before reductions whose keys are not known, as it may hold their other members.
    fn risk(&self, (id, keys): (NodeId, Option<[i64; 3]>)) -> (bool, bool, bool) {
        let lacks_members = keys.is_some_and(|keys| self.unstarted[&keys] > 0);
        (lacks_members, is_reduction(&self.graph[id]), !self.is_awaited[id.0])
    }
}
