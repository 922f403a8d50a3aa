//! Any group of elementwise nodes that ends in one, as a single pass over memory.

use std::collections::HashMap;

use runnel_core::{NodeId, Result};

use super::Rewriter;
use super::cuts::Cut;
use super::lowering::{Lowering, MAX_INSTRUCTIONS, elementwise_op, formula};
use super::tensors::{is_float, is_internal};

pub(super) fn fuse(graph: &mut Rewriter) -> Result<()> {
    let groups = Groups::find(graph);
    for &last in groups.ends.iter().filter(|last| groups.sizes[last].nodes > 1) {
        let is_inside = |node| groups.end_of.get(&node) == Some(&last);
        let Some((program, inputs)) = Lowering::run(graph, &is_inside, vec![], &[last.output(0)])
        else {
            continue;
        };
        if let Some(op) = elementwise_op(graph, last, &program, &inputs) {
            graph.replace(last, op, inputs);
        }
    }
    Ok(())
}

#[derive(Default)]
struct Groups {
    /// Each group goes by its last node.
    ends: Vec<NodeId>,
    end_of: HashMap<NodeId, NodeId>,
    sizes: HashMap<NodeId, Size>,
}

#[derive(Default)]
struct Size {
    nodes: usize,
    /// At most.
    instructions: usize,
}

impl Groups {
    fn find(graph: &Rewriter) -> Self {
        let mut groups = Self::default();
        for node in graph.order().into_iter().rev() {
            let formula = formula(graph, node);
            let len = match &formula {
                Some(formula) => formula.instructions.len(),
                None if cuts_columns(graph, node) => 0,
                None => continue,
            };
            let has_room =
                |last: &NodeId| groups.sizes[last].instructions + len <= MAX_INSTRUCTIONS;
            let last = match groups.joinable(graph, node).filter(has_room) {
                Some(last) => last,
                None if formula.is_some() && is_float(graph, node.output(0)) => {
                    groups.ends.push(node);
                    node
                }
                None => continue,
            };
            groups.end_of.insert(node, last);
            let size = groups.sizes.entry(last).or_default();
            *size = Size { nodes: size.nodes + 1, instructions: size.instructions + len };
        }
        groups
    }

    /// The group that has all of a node's readers, and would gain by doing its work.
    fn joinable(&self, graph: &Rewriter, node: NodeId) -> Option<NodeId> {
        let outputs = (0..graph.node(node).op.output_types().len()).map(|index| node.output(index));
        let mut readers = outputs.flat_map(|port| graph.consumers(port)).map(|(reader, _)| reader);
        // Work before a cut would be repeated for each part.
        let group_of = |reader| self.end_of.get(&reader).filter(|_| !cuts_columns(graph, reader));
        let last = *group_of(readers.next()?)?;
        // So would work on a small tensor, for each place to which it is broadcast.
        let [len, group_len] = [node, last].map(|node| graph.shape(node.output(0)).element_count());
        let is_broadcast = len.is_some() && len != group_len;
        let fits = readers.all(|reader| group_of(reader) == Some(&last))
            && is_internal(graph, node)
            && graph.node(node).device == graph.node(last).device;
        (fits && !is_broadcast).then_some(last)
    }
}

fn cuts_columns(graph: &Rewriter, node: NodeId) -> bool {
    let mut outputs = (0..graph.node(node).op.output_types().len()).map(|index| node.output(index));
    is_float(graph, node.output(0)) && outputs.all(|port| Cut::of_columns(graph, port).is_some())
}
