//! Writing variables' values and feeds' shapes into a subgraph.

use std::collections::HashMap;
use std::sync::Arc;

use runnel_core::{
    Attrs, Facts, Graph, Node, NodeId, NodeSpec, PartialShape, Port, Registry, Result, Shape,
    Subgraph, Tensor,
};

use super::variables::origins;
use crate::control_flow::Control;
use crate::passes::Mapping;

/// A copy of `subgraph` in which reads of the variables in `values` are constants, and the feeds
/// have `shapes`, if any are given.
pub(super) fn freeze(
    registry: &Registry,
    subgraph: &Subgraph,
    values: &HashMap<NodeId, &Tensor>,
    shapes: &[Shape],
) -> Result<Subgraph> {
    let Subgraph { graph, feeds, fetches, targets } = subgraph;
    let shapes: HashMap<_, _> = feeds.iter().map(|feed| feed.node).zip(shapes).collect();
    let origins = origins(graph);
    let value_read_by = |node: &Node| {
        let source = match node.op.name() {
            "ReadVariableOp" | "ResourceGather" => origins[node.inputs[0].node.0],
            "VariableV2" | "Variable" => node.id(),
            _ => return None,
        };
        // A read of the wrong type is left to fail.
        values.get(&source).filter(|value| node.op.attrs().get("dtype") == Ok(value.dtype()))
    };

    let mut copy = Graph::with_library(graph.library.clone());
    let mut mapping = Mapping::default();
    for node in graph.nodes() {
        let mut spec = mapping.spec(node);
        // The specializers infer all other facts from those of the feeds.
        let mut facts = Arc::<[Facts]>::default();
        if let Some(&shape) = shapes.get(&node.id()) {
            facts = Arc::new([Facts { shape: PartialShape::from(shape), ..Facts::default() }]);
        } else if let Some(&value) = value_read_by(node) {
            // Whatever the handle waited for, the read still does.
            let handle = spec.inputs.first().map(|port| port.node);
            spec.controls.extend(handle.filter(|&id| copy[id].predecessors().next().is_some()));
            spec = match node.op.name() {
                "ResourceGather" => gather(registry, &mut copy, spec, value)?,
                _ => constant(registry, spec, value)?,
            };
        } else if Control::of(&node.op) == Some(Control::While) {
            let mut attrs = node.op.attrs().clone();
            for (slot, input) in node.inputs.iter().enumerate() {
                if let Some(&value) = values.get(&origins[input.node.0]) {
                    attrs.set(&frozen_attr(slot), value.clone());
                }
            }
            spec.op = Arc::new(registry.bind(node.op.name(), attrs)?);
        }
        mapping.add_inferred(&mut copy, node, spec, facts)?;
    }
    mapping.finish(copy, feeds, fetches, targets)
}

/// The attribute in which a loop finds the value of the variable that is its input at `slot`.
pub(crate) fn frozen_attr(slot: usize) -> String {
    format!("_frozen_{slot}")
}

/// A constant with the name, device and control inputs of `like`.
fn constant(registry: &Registry, like: NodeSpec, value: &Tensor) -> Result<NodeSpec> {
    let attrs = [("dtype", value.dtype().into()), ("value", value.clone().into())];
    let op = Arc::new(registry.bind("Const", Attrs::from_iter(attrs))?);
    Ok(NodeSpec { op, inputs: vec![], ..like })
}

fn gather(
    registry: &Registry,
    graph: &mut Graph,
    lookup: NodeSpec,
    table: &Tensor,
) -> Result<NodeSpec> {
    if lookup.op.attrs().get::<i64>("batch_dims")? != 0 {
        return Ok(lookup);
    }
    let mut add = |suffix: &str, value: &Tensor| -> Result<Port> {
        let name = graph.unique_name(format!("{}/{suffix}", lookup.name));
        let spec = constant(registry, NodeSpec { name, ..lookup.clone() }, value)?;
        Ok(graph.add_inferred(spec, Arc::default())?.output(0))
    };
    let axis = Tensor::scalar(0i32)?;
    let inputs = vec![add("_table", table)?, lookup.inputs[1], add("_axis", &axis)?];
    let attrs = Attrs::from_iter([
        ("Tparams", table.dtype().into()),
        ("Tindices", lookup.op.input_types()[1].dtype.into()),
        ("Taxis", axis.dtype().into()),
    ]);
    Ok(NodeSpec { op: Arc::new(registry.bind("GatherV2", attrs)?), inputs, ..lookup })
}
