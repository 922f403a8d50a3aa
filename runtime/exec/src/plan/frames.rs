//! Finding the loops of a TensorFlow 1 graph, and an order in which each loop is in one piece.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use runnel_core::{Graph, Node, NodeId, Result, ensure, error};

use crate::control_flow::Control;

/// The frame of the nodes that are in no loop.
pub(super) const ROOT: usize = 0;

/// A frame is the inside of one loop. An `Enter` runs outside it, and an `Exit` inside.
pub(super) struct Frames {
    /// For each frame, the one around it.
    parents: Vec<usize>,
    /// For each node, the frame that it runs in.
    homes: Vec<usize>,
    /// For each node, the frame that its outputs go to.
    destinations: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Item {
    Node(NodeId),
    Begin(usize),
    End(usize),
}

impl Frames {
    pub(super) fn of(graph: &Graph) -> Result<Self> {
        let mut frames = Self { parents: vec![ROOT], homes: vec![], destinations: vec![] };
        let mut by_name = HashMap::new();
        for node in graph.nodes() {
            let earlier = node.predecessors().find(|&id| id < node.id());
            let home = earlier.map_or(ROOT, |id| frames.destination(id));
            let control = Control::of(&node.op);
            let needs_loop = matches!(control, Some(Control::Exit | Control::NextIteration));
            ensure!(home != ROOT || !needs_loop, "{} is not inside a loop", ***node);
            let destination = match control {
                Some(Control::Enter) => {
                    let name: &[u8] = node.op.attrs().get("frame_name")?;
                    *by_name.entry((home, name)).or_insert_with(|| {
                        frames.parents.push(home);
                        frames.parents.len() - 1
                    })
                }
                Some(Control::Exit) => frames.parents[home],
                _ => home,
            };
            frames.homes.push(home);
            frames.destinations.push(destination);
        }
        for node in graph.nodes() {
            let home = frames.home(node.id());
            let is_local = node.predecessors().all(|id| frames.destination(id) == home);
            ensure!(is_local, "{} has inputs from different frames", ***node);
        }
        Ok(frames)
    }

    pub(super) fn count(&self) -> usize {
        self.parents.len()
    }

    pub(super) fn home(&self, node: NodeId) -> usize {
        self.homes[node.0]
    }

    pub(super) fn destination(&self, node: NodeId) -> usize {
        self.destinations[node.0]
    }

    /// Every node after those that it needs, and otherwise in the graph's order.
    pub(super) fn schedule(&self, graph: &Graph) -> Result<Vec<Item>> {
        let mut contents = vec![vec![]; self.count()];
        for vertex in self.sorted(graph)? {
            match vertex.checked_sub(self.homes.len()) {
                None => contents[self.homes[vertex]].push(Item::Node(NodeId(vertex))),
                Some(ROOT) => {}
                Some(frame) => {
                    contents[self.parents[frame]].extend([Item::Begin(frame), Item::End(frame)]);
                }
            }
        }
        let mut pending = Vec::from_iter(contents[ROOT].iter().rev());
        let mut items = Vec::new();
        while let Some(&item) = pending.pop() {
            items.push(item);
            if let Item::Begin(frame) = item {
                pending.extend(contents[frame].iter().rev());
            }
        }
        Ok(items)
    }

    /// Sorts the nodes together with the frames, which are numbered after them. To the nodes
    /// around it, a frame is one op that takes its `Enter`s and gives its `Exit`s.
    fn sorted(&self, graph: &Graph) -> Result<Vec<usize>> {
        let (nodes, count) = (self.homes.len(), self.homes.len() + self.count());
        let (mut waiting, mut users) = (vec![0_usize; count], vec![vec![]; count]);
        let mut add_edge = |from: usize, to: usize| {
            users[from].push(to);
            waiting[to] += 1;
        };
        let is = |node: &Node, control| Control::of(&node.op) == Some(control);
        for node in graph.nodes() {
            let sources = node.inputs.iter().map(|port| port.node);
            let this_iteration = sources.filter(|&id| !is(&graph[id], Control::NextIteration));
            for id in this_iteration.chain(node.controls.iter().copied()) {
                match Control::of(&graph[id].op) {
                    Some(Control::Enter) => {}
                    Some(Control::Exit) => add_edge(nodes + self.home(id), node.id().0),
                    _ => add_edge(id.0, node.id().0),
                }
            }
            if is(node, Control::Enter) {
                add_edge(node.id().0, nodes + self.destination(node.id()));
            }
        }

        let mut ready: BinaryHeap<_> =
            (0..count).filter(|&vertex| waiting[vertex] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(count);
        while let Some(Reverse(vertex)) = ready.pop() {
            order.push(vertex);
            for &user in &users[vertex] {
                waiting[user] -= 1;
                ready.extend((waiting[user] == 0).then_some(Reverse(user)));
            }
        }
        match graph.nodes().iter().find(|node| waiting[node.id().0] > 0) {
            Some(stuck) => Err(error!(
                Unimplemented,
                "{} waits for a loop that needs one of its own results to start; give each loop \
                 a frame_name of its own",
                ***stuck
            )),
            None => Ok(order),
        }
    }
}
