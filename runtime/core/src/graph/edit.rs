//! Changing nodes that are in a graph already. Plans that exist do not see the change.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use crate::{Facts, Graph, Node, NodeId, NodeSpec, Port, Result, ensure, error, invalid};

impl Graph {
    /// Changes anything of a node but its name.
    ///
    /// Edges are not checked, since it may take several edits to make them right again. A run that
    /// needs the node checks them.
    pub fn edit(&mut self, id: NodeId, change: impl FnOnce(&mut NodeSpec)) {
        let node = Arc::make_mut(&mut self.nodes[id.0]);
        change(&mut node.spec);
        self.is_reordered |= node.predecessors().any(|predecessor| predecessor >= id);
        if !node.op.is_missing() {
            let mut facts = node.facts.to_vec();
            facts.resize(node.op.output_types().len(), Facts::default());
            node.facts = facts.into();
        }
    }

    /// Records more of what is known of an output that exists. Its readers are not revisited.
    pub fn edit_facts(&mut self, port: Port, change: impl FnOnce(&mut Facts)) -> Result<()> {
        let node = Arc::make_mut(&mut self.nodes[port.node.0]);
        let mut all = node.facts.to_vec();
        let unknown = || error!(Unimplemented, "the outputs of {} are unknown", node.spec);
        change(all.get_mut(port.index).ok_or_else(unknown)?);
        node.facts = all.into();
        Ok(())
    }

    /// Makes an input read `source`, whose type and shape must suit it.
    pub fn rewire(&mut self, id: NodeId, input: usize, source: Port) -> Result<()> {
        let mut spec = self[id].spec.clone();
        let absent = || error!(OutOfRange, "{} has no input {input}", *self[id]);
        let old = std::mem::replace(spec.inputs.get_mut(input).ok_or_else(absent)?, source);
        (self.facts(old).shape.merge(&self.facts(source).shape))
            .and_then(|_| self.check_inputs(&spec))
            .map_err(|error| error.context(&spec))?;
        self.edit(id, |node| *node = spec);
        Ok(())
    }

    /// The chosen nodes, each after those of them that it waits for.
    pub fn in_order(&self, is_chosen: impl Fn(NodeId) -> bool) -> Result<Vec<&Arc<Node>>> {
        let chosen: Vec<_> = self.nodes.iter().filter(|node| is_chosen(node.id)).collect();
        if !self.is_reordered {
            return Ok(chosen);
        }
        let mut waiting = vec![0_usize; self.nodes.len()];
        let mut followers = vec![Vec::new(); self.nodes.len()];
        for node in &chosen {
            for earlier in node.predecessors().filter(|&id| is_chosen(id)) {
                if !closes_loop(&self[earlier], node) {
                    waiting[node.id.0] += 1;
                    followers[earlier.0].push(node.id);
                }
            }
        }
        let ids = chosen.iter().map(|node| node.id);
        let mut ready: BinaryHeap<_> = ids.filter(|id| waiting[id.0] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(chosen.len());
        while let Some(Reverse(id)) = ready.pop() {
            order.push(&self.nodes[id.0]);
            for &follower in &followers[id.0] {
                waiting[follower.0] -= 1;
                ready.extend((waiting[follower.0] == 0).then_some(Reverse(follower)));
            }
        }
        if let Some(stuck) = chosen.iter().find(|node| waiting[node.id.0] > 0) {
            return Err(invalid!("{} is in a cycle, or depends on one", stuck.spec));
        }
        for node in &order {
            let has_way_in = node.inputs.iter().any(|port| !closes_loop(&self[port.node], node));
            ensure!(has_way_in || node.inputs.is_empty(), "{} is never entered", node.spec);
        }
        Ok(order)
    }
}

fn closes_loop(from: &Node, to: &Node) -> bool {
    matches!(from.op.name(), "NextIteration" | "RefNextIteration")
        && matches!(to.op.name(), "Merge" | "RefMerge")
        && !to.controls.contains(&from.id)
}
