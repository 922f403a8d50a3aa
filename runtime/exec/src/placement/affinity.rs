//! Which nodes belong on one device, so that tensors are not copied for nothing.

use runnel_core::{ANY_ACCELERATOR, AttrValue, DType, Graph, Node, NodeId};

use super::{Memory, Placement, Placer, is_requested};
use crate::control_flow::Control;
use crate::{COLOCATION_ATTR, COLOCATION_MARK};

impl<'a> Placer<'a> {
    /// For each node that shares a resource or a `_class` with another, the best device that can
    /// run them all. Requests come first, so one request places the whole group.
    pub(super) fn group_devices(&self, graph: &Graph) -> Vec<Option<usize>> {
        let mut chosen = vec![None; graph.nodes().len()];
        for group in groups(graph) {
            let members = || group.iter().map(|&id| &graph[id]);
            let runs_all = |&device: &usize| {
                let mut kernels = members().filter(|node| Control::of(&node.op).is_none());
                kernels.all(|node| self.on(device, node).is_some())
            };
            let best = (0..self.devices.len()).filter(runs_all).min_by_key(|&index| {
                let device = &*self.devices[index];
                let refusals = members().filter(|node| !is_requested(&node.device, device));
                (refusals.count(), -device.priority())
            });
            group.iter().for_each(|id| chosen[id.0] = best);
        }
        chosen
    }

    /// Moves the nodes that compute nothing, such as `Const` and `Reshape`, to where their tensor
    /// comes from or else to where it goes. Those that are `pinned` stay.
    pub(super) fn follow_neighbours(
        &self,
        graph: &Graph,
        pinned: &[Option<usize>],
        placements: &mut [Option<Placement<'a>>],
    ) {
        let mut is_adrift = vec![false; placements.len()];
        for (id, node) in graph.nodes().iter().enumerate() {
            let is_passive =
                placements[id].is_some_and(|it| it.kernel.device_type == ANY_ACCELERATOR);
            if !is_passive || pinned[id].is_some() || !node.device.is_empty() {
                continue;
            }
            let source = node.inputs.first().map(|port| port.node.0).filter(|&id| !is_adrift[id]);
            match source.and_then(|source| placements[source]) {
                Some(source) => placements[id] = self.on(source.device, node).or(placements[id]),
                None => is_adrift[id] = true,
            }
        }

        let mut wanted: Vec<Option<Memory>> = vec![None; placements.len()];
        for (id, node) in graph.nodes().iter().enumerate().rev() {
            if is_adrift[id] {
                let device = match wanted[id] {
                    Some(Memory::Device(device)) => Some(device),
                    _ => self.devices.iter().position(|device| device.stream().is_none()),
                };
                placements[id] = device.and_then(|it| self.on(it, node)).or(placements[id]);
            }
            let memories =
                placements[id].and_then(|it| it.input_memories(self.devices, &node.op).ok());
            for (port, memory) in node.inputs.iter().zip(memories.unwrap_or_default()) {
                // Readers that disagree all get their copies from the host.
                let agrees = wanted[port.node.0].is_none_or(|earlier| earlier == memory);
                wanted[port.node.0] = Some(if agrees { memory } else { Memory::Host });
            }
        }
    }
}

/// The sets of two or more nodes that resource edges, reference edges and `_class` connect.
fn groups(graph: &Graph) -> Vec<Vec<NodeId>> {
    fn root(parents: &mut [usize], mut id: usize) -> usize {
        while parents[id] != id {
            parents[id] = parents[parents[id]];
            id = parents[id];
        }
        id
    }
    let mut parents = Vec::from_iter(0..graph.nodes().len());
    // A call may take many variables, and its body places their users itself.
    let is_call = |node: &Node| {
        use Control::{Call, Case, If, While};
        matches!(Control::of(&node.op), Some(Call | Case | If | While))
    };
    for node in graph.nodes().iter().filter(|node| !is_call(node)) {
        for companion in companions(graph, node).filter(|&id| !is_call(&graph[id])) {
            let merged = root(&mut parents, companion.0);
            parents[merged] = root(&mut parents, node.id().0);
        }
    }
    let mut groups = vec![vec![]; parents.len()];
    (0..parents.len()).for_each(|id| groups[root(&mut parents, id)].push(NodeId(id)));
    groups.retain(|group| group.len() > 1);
    groups
}

fn companions<'a>(graph: &'a Graph, node: &'a Node) -> impl Iterator<Item = NodeId> + 'a {
    let inputs = node.inputs.iter().zip(node.op.input_types());
    let owners = inputs.filter(|(_, input)| input.is_ref || input.dtype == DType::Resource);
    let classes = match node.op.attrs().value(COLOCATION_ATTR) {
        Some(AttrValue::Strings(classes)) => &classes[..],
        _ => &[],
    };
    let named = classes.iter().filter_map(|class| {
        graph.find(str::from_utf8(class).ok()?.strip_prefix(COLOCATION_MARK)?).map(|it| it.id())
    });
    owners.map(|(port, _)| port.node).chain(named)
}
