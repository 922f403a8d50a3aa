//! What an optimizer's output must be, whatever it computes. TensorFlow checks little of this.

use std::collections::HashMap;

use anyhow::{Result, anyhow, ensure};
use runnel_proto::{Bytes, GraphDef, NodeDef};

use crate::array::Array;
use crate::graph::{source_of, split_tensor_name};
use crate::model::Spec;
use crate::request::check_shape;

pub fn output(
    bytes: &Bytes,
    input: &GraphDef,
    preserved: &[String],
    feeds: &[(String, Array)],
) -> Result<GraphDef> {
    ensure!(
        !bytes.is_empty(),
        "optimize_func returns nothing, which empties the graph; to change nothing, return a copy"
    );
    let output: GraphDef = runnel_proto::decode(bytes.clone())
        .map_err(|cause| anyhow!("its output does not parse as a GraphDef: {cause}"))?;

    let mut nodes = HashMap::new();
    for node in &output.node {
        let name = node.name.as_str();
        ensure!(nodes.insert(name, node).is_none(), "its output has two nodes named '{name}'");
    }
    for node in input.node.iter().filter(|node| preserved.contains(&node.name)) {
        let name = node.name.as_str();
        ensure!(
            nodes.contains_key(name),
            "it removes '{name}', which TF_GetNodesToPreserveList says must stay"
        );
    }
    for NodeDef { name, input, .. } in &output.node {
        if let Some(lost) = input.iter().find(|it| !nodes.contains_key(source_of(it))) {
            return Err(anyhow!("in its output, '{name}' reads '{lost}', which is not there"));
        }
        let is_ordered = input.is_sorted_by_key(|input| input.starts_with('^'));
        ensure!(is_ordered, "in its output, '{name}' has a control input before a data input");
    }
    for (tensor, fed) in feeds {
        if contradicted(input, tensor, fed).is_none()
            && let Some(spec) = contradicted(&output, tensor, fed)
        {
            let fed = fed.describe();
            return Err(anyhow!(
                "it makes the placeholder {spec}, which contradicts its feed, {fed}"
            ));
        }
    }
    Ok(output)
}

/// The placeholder `tensor`, if `fed` does not fit it.
pub fn contradicted(graph: &GraphDef, tensor: &str, fed: &Array) -> Option<Spec> {
    let name = split_tensor_name(tensor).0;
    let node = graph.node.iter().find(|node| node.name == name && node.op == "Placeholder")?;
    let spec = Spec::of_placeholder(graph, node);
    let fits =
        check_shape(&fed.shape, &spec).is_ok() && spec.dtype.is_none_or(|it| it == fed.dtype);
    (!fits).then_some(spec)
}
