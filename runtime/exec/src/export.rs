//! From a graph back to protocol buffers.

use runnel_core::{Graph, Node, Port, Result};
use runnel_proto::{GradientDef, GraphDef, NodeDef, VersionDef};

use crate::import::CONSUMER_VERSION;

pub fn graph_def(graph: &Graph) -> Result<GraphDef> {
    let mut def = graph.remainder.clone();
    def.node = graph.nodes().iter().map(|node| node_def(graph, node)).collect::<Result<_>>()?;
    def.versions = versions(graph).into();
    let library = def.library.get_or_insert_default();
    library.function.extend(graph.library.functions().map(|function| function.def.clone()));
    library.gradient.extend(graph.library.gradients().iter().map(|(function, gradient)| {
        let (function_name, gradient_func) = (function.clone(), gradient.clone());
        GradientDef { function_name, gradient_func, ..Default::default() }
    }));
    Ok(def)
}

pub fn versions(graph: &Graph) -> VersionDef {
    let current = || VersionDef { producer: CONSUMER_VERSION, ..Default::default() };
    graph.remainder.versions.as_option().cloned().unwrap_or_else(current)
}

pub fn node_def(graph: &Graph, node: &Node) -> Result<NodeDef> {
    let input = |&port: &Port| match port.index {
        0 => graph[port.node].name.clone(),
        _ => graph.port_name(port),
    };
    let controls = node.controls.iter().map(|&id| graph[id].name.as_str());
    node_def_with(node, node.inputs.iter().map(input).collect(), controls.collect())
}

/// `node`, with its edges spelled by the caller.
pub(crate) fn node_def_with(
    node: &Node,
    mut input: Vec<String>,
    mut controls: Vec<&str>,
) -> Result<NodeDef> {
    controls.sort_unstable();
    input.extend(controls.iter().map(|name| format!("^{name}")));
    let mut def = NodeDef {
        name: node.name.clone(),
        op: node.op.name().into(),
        input,
        device: node.device.clone(),
        attr: node.op.attrs().to_proto().map_err(|error| error.context(&**node))?,
        ..Default::default()
    };
    runnel_proto::set_unknown_fields(&mut def, node.unknown_fields.clone());
    Ok(def)
}
