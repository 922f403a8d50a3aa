//! Adding and replacing nodes, and keeping count of which are still needed.

use std::sync::Arc;

use runnel_core::{
    BoundOp, DType, Facts, Library, NodeId, NodeSpec, PartialShape, Port, Result, Tensor, error,
};

use super::{Entry, Rewriter};

impl Rewriter<'_> {
    /// A new node, on the device of `beside` and named after it. It is live once something live
    /// reads it.
    pub(crate) fn add(
        &mut self,
        beside: NodeId,
        label: &str,
        op: Arc<BoundOp>,
        inputs: Vec<Port>,
    ) -> NodeId {
        let beside = self.node(beside);
        let spec = NodeSpec::new(format!("{}/_{label}", beside.name), op, inputs);
        self.push(NodeSpec { device: beside.device.clone(), ..spec })
    }

    /// Like [`Self::add`], for a node that is described in full.
    pub(crate) fn push(&mut self, spec: NodeSpec) -> NodeId {
        let id = NodeId(self.entries.len());
        self.entries.push(Entry { edited: Some(Box::new(spec)), ..Entry::default() });
        self.refresh(id);
        id
    }

    pub(crate) fn add_constant(
        &mut self,
        beside: NodeId,
        label: &str,
        value: Tensor,
    ) -> Result<Port> {
        let op = self.constant_op(value)?;
        Ok(self.add(beside, label, op, vec![]).output(0))
    }

    /// A tensor of which only the type and shape are known, for nodes that will never be live.
    pub(crate) fn add_stand_in(
        &mut self,
        beside: NodeId,
        dtype: DType,
        shape: PartialShape,
    ) -> Result<Port> {
        let id = self.add(
            beside,
            "stand_in",
            self.bind("Placeholder", [("dtype", dtype.into())])?,
            vec![],
        );
        self.entries[id.0].facts = Arc::new([Facts { shape, ..Facts::default() }]);
        Ok(id.output(0))
    }

    /// For adding functions that new nodes call.
    pub(crate) fn library_mut(&mut self) -> &mut Library {
        &mut self.original.graph.library
    }

    pub(crate) fn constant_op(&self, value: Tensor) -> Result<Arc<BoundOp>> {
        self.bind("Const", [("dtype", value.dtype().into()), ("value", value.into())])
    }

    /// Has a node compute the same outputs another way. It keeps its name, device, control edges
    /// and readers, so `op` must have each output that is in use.
    pub(crate) fn replace(&mut self, id: NodeId, op: Arc<BoundOp>, inputs: Vec<Port>) {
        self.edit(id, |node| (node.op, node.inputs) = (op, inputs));
        self.refresh(id);
    }

    /// Replaces a node by a tensor that equals its first output, which must be the only one in
    /// use. An `Identity` stays in its place if it is fetched or has control edges.
    pub(crate) fn forward(&mut self, id: NodeId, source: Port) -> Result<()> {
        if self.node(id).controls.is_empty() {
            self.redirect(id.output(0), source);
        }
        if self.is_live(id)
            && (self.op_name(id), self.node(id).inputs.first()) != ("Identity", Some(&source))
        {
            let dtype = self.dtype(id.output(0));
            let dtype = dtype.ok_or_else(|| error!(Internal, "{} has no output", self.node(id)))?;
            let op = self.bind("Identity", [("T", dtype.into())])?;
            self.replace(id, op, vec![source]);
        }
        Ok(())
    }

    /// Makes every reader of `from` read `to`, which must not depend on any of them. A fetch of
    /// `from` stays as it is.
    pub(crate) fn redirect(&mut self, from: Port, to: Port) {
        for (reader, slot) in Vec::from_iter(self.consumers(from)) {
            self.reads.remove(&(from, reader, slot));
            self.reads.insert((to, reader, slot));
            self.node_mut(reader).inputs[slot] = to;
            self.hold(vec![to.node]);
            self.release(vec![from.node]);
        }
    }

    pub(crate) fn set_controls(&mut self, id: NodeId, mut controls: Vec<NodeId>) {
        controls.sort_unstable();
        controls.dedup();
        if controls != self.node(id).controls {
            self.edit(id, |node| node.controls = controls);
        }
    }

    pub(crate) fn set_device(&mut self, id: NodeId, device: &str) {
        if self.node(id).device != device {
            self.node_mut(id).device = device.into();
        }
    }

    fn edit(&mut self, id: NodeId, change: impl FnOnce(&mut NodeSpec)) {
        if !self.is_live(id) {
            return change(self.node_mut(id));
        }
        let (mut before, mut after) = (Vec::new(), Vec::new());
        self.unlink(id, &mut before);
        change(self.node_mut(id));
        self.link(id, &mut after);
        self.hold(after);
        self.release(before);
    }

    fn node_mut(&mut self, id: NodeId) -> &mut NodeSpec {
        self.is_changed = true;
        let original = || Box::new(NodeSpec::clone(&self.original.graph[id]));
        self.entries[id.0].edited.get_or_insert_with(original)
    }

    /// Counts one more holder of each node, which may bring it and its predecessors to life.
    pub(super) fn hold(&mut self, mut pending: Vec<NodeId>) {
        while let Some(id) = pending.pop() {
            self.entries[id.0].holders += 1;
            if self.entries[id.0].holders == 1 {
                self.link(id, &mut pending);
            }
        }
    }

    fn release(&mut self, mut pending: Vec<NodeId>) {
        while let Some(id) = pending.pop() {
            self.entries[id.0].holders -= 1;
            if self.entries[id.0].holders == 0 {
                self.unlink(id, &mut pending);
            }
        }
    }

    /// Records the edges into a node, and appends their sources to `sources`.
    fn link(&mut self, id: NodeId, sources: &mut Vec<NodeId>) {
        let node = self.entries[id.0].edited.as_deref().unwrap_or_else(|| &self.original.graph[id]);
        self.reads.extend(node.inputs.iter().enumerate().map(|(slot, &port)| (port, id, slot)));
        self.waits.extend(node.controls.iter().map(|&first| (first, id)));
        sources.extend(node.predecessors());
    }

    fn unlink(&mut self, id: NodeId, sources: &mut Vec<NodeId>) {
        let node = self.entries[id.0].edited.as_deref().unwrap_or_else(|| &self.original.graph[id]);
        for (slot, &port) in node.inputs.iter().enumerate() {
            self.reads.remove(&(port, id, slot));
        }
        for &first in &node.controls {
            self.waits.remove(&(first, id));
        }
        sources.extend(node.predecessors());
    }
}
