//! Walking the nodes of a graph or of a function's body.

use std::collections::{BTreeSet, HashMap, HashSet};

use runnel_proto::attr_value::Value;
use runnel_proto::{FunctionDef, GraphDef, NodeDef};

/// From `node:index`, or `node` for its first output.
pub fn split_tensor_name(name: &str) -> (&str, usize) {
    let split = name.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?)));
    split.unwrap_or((name, 0))
}

/// Always with the index.
pub fn full_tensor_name(name: &str) -> String {
    let (node, index) = split_tensor_name(name);
    format!("{node}:{index}")
}

/// The node or argument that an input comes from, in a graph or in a function.
pub fn source_of(input: &str) -> &str {
    let input = input.trim_start_matches('^');
    input.split_once(':').map_or(input, |(node, _)| node)
}

pub fn attr<'a>(node: &'a NodeDef, name: &str) -> Option<&'a Value> {
    node.attr.get(name)?.value.as_ref()
}

pub fn functions(graph: &GraphDef) -> HashMap<&str, &FunctionDef> {
    graph
        .library
        .function
        .iter()
        .map(|function| (function.signature.name.as_str(), function))
        .collect()
}

/// The nodes that `roots` depend on, short of the tensors for which `is_fed` holds. Each comes
/// after its inputs, but for the edges that close a loop.
pub fn needed<'a, 'r>(
    nodes: &'a [NodeDef],
    roots: impl IntoIterator<Item = &'r str>,
    is_fed: impl Fn(&str) -> bool,
) -> Vec<&'a NodeDef> {
    let by_name: HashMap<&str, &NodeDef> =
        nodes.iter().map(|node| (node.name.as_str(), node)).collect();
    let producer = |input: &str| by_name.get(source_of(input)).copied().filter(|_| !is_fed(input));
    let mut pending = Vec::from_iter(roots.into_iter().filter_map(producer));
    pending.reverse();
    let (mut order, mut seen, mut path) = (Vec::new(), HashSet::new(), Vec::new());
    while let Some(root) = pending.pop() {
        if seen.insert(&root.name) {
            path.push((root, root.input.iter()));
        }
        while let Some((node, inputs)) = path.last_mut() {
            match inputs.next().map(|input| producer(input)) {
                Some(Some(source)) if source.op.ends_with("NextIteration") => pending.push(source),
                Some(Some(source)) if seen.insert(&source.name) => {
                    path.push((source, source.input.iter()))
                }
                Some(_) => {}
                None => {
                    order.push(*node);
                    path.pop();
                }
            }
        }
    }
    order
}

/// The nodes of a function's body that a call of it runs.
pub fn needed_in_body(function: &FunctionDef) -> Vec<&NodeDef> {
    let roots = function.ret.values().chain(function.control_ret.values());
    needed(&function.node_def, roots.map(String::as_str), |_| false)
}

/// The ops of `nodes`, and of the functions that they may call.
pub fn ops_reached<'a>(graph: &'a GraphDef, mut nodes: Vec<&'a NodeDef>) -> BTreeSet<&'a str> {
    let (mut unvisited, mut ops) = (functions(graph), BTreeSet::new());
    while let Some(node) = nodes.pop() {
        ops.insert(node.op.as_str());
        let mut callees = vec![&node.op];
        for (_, attr) in node.attr.iter().filter(|(name, _)| !name.starts_with('_')) {
            match &attr.value {
                Some(Value::Func(function)) => callees.push(&function.name),
                Some(Value::List(list)) => callees.extend(list.func.iter().map(|it| &it.name)),
                _ => {}
            }
        }
        let bodies = callees.into_iter().filter_map(|name| unvisited.remove(name.as_str()));
        nodes.extend(bodies.flat_map(needed_in_body));
    }
    ops
}
