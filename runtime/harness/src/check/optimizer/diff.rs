//! What an optimizer did to the nodes of a graph.

use std::collections::{BTreeSet, HashMap, HashSet};

use runnel_proto::{GraphDef, NodeDef};

use super::intercept::Exchange;

/// One line for each node that was removed (`-`), added (`+`) or changed (`~`) in any call.
pub fn changes(exchanges: &[Exchange]) -> Vec<String> {
    let pairs = exchanges.iter().filter_map(|it| Some((&it.input, it.output.as_ref().ok()?)));
    let mut seen = HashSet::new();
    let lines = pairs.flat_map(|(before, after)| between(before, after));
    lines.filter(|line| seen.insert(line.clone())).collect()
}

fn between(before: &GraphDef, after: &GraphDef) -> Vec<String> {
    let (old, new) = (by_name(before), by_name(after));
    let mut lines = Vec::new();
    for node in &before.node {
        match new.get(node.name.as_str()) {
            None => lines.push(format!("- {}", describe(node))),
            Some(changed) => lines.extend(change(node, changed)),
        }
    }
    let added = after.node.iter().filter(|node| !old.contains_key(node.name.as_str()));
    lines.extend(added.map(|node| format!("+ {}", describe(node))));
    lines
}

fn by_name(graph: &GraphDef) -> HashMap<&str, &NodeDef> {
    graph.node.iter().map(|node| (node.name.as_str(), node)).collect()
}

fn change(old: &NodeDef, new: &NodeDef) -> Option<String> {
    if (&old.op, &old.input) != (&new.op, &new.input) {
        return Some(format!("~ {} becomes {}({})", describe(old), new.op, new.input.join(", ")));
    }
    let names = BTreeSet::from_iter(old.attr.keys().chain(new.attr.keys()).map(String::as_str));
    let mut changed =
        Vec::from_iter(names.into_iter().filter(|&it| old.attr.get(it) != new.attr.get(it)));
    changed.extend((old.device != new.device).then_some("device"));
    (!changed.is_empty())
        .then(|| format!("~ {} gets another {}", describe(old), changed.join(", ")))
}

pub fn describe(node: &NodeDef) -> String {
    format!("{} = {}({})", node.name, node.op, node.input.join(", "))
}
