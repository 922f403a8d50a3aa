//! A graph in Graphviz's DOT language. Nodes are known by number, so names appear only in labels.

use std::collections::{BTreeSet, HashMap};

use runnel_proto::{GraphDef, NodeDef, op_def::ArgDef};

use crate::graph::source_of;
use crate::output::printable;

pub fn draw(graph: &GraphDef, unsupported: &BTreeSet<String>) -> String {
    let mut lines = vec!["digraph model {".to_owned(), "node [shape=box];".to_owned()];
    lines.extend(body("n", &[], &graph.node, unsupported));
    for (index, function) in graph.library.function.iter().enumerate() {
        lines.push(format!("subgraph cluster_{index} {{"));
        lines.push(format!("label=\"{}\";", escaped(&function.signature.name)));
        lines.extend(body(
            &format!("f{index}_"),
            &function.signature.input_arg,
            &function.node_def,
            unsupported,
        ));
        lines.push("}".into());
    }
    lines.join("\n") + "\n}\n"
}

fn body(
    prefix: &str,
    arguments: &[ArgDef],
    nodes: &[NodeDef],
    unsupported: &BTreeSet<String>,
) -> Vec<String> {
    let names = nodes.iter().map(|node| &node.name).chain(arguments.iter().map(|it| &it.name));
    let numbers: HashMap<&str, usize> = names.map(String::as_str).zip(0..).collect();
    let mut lines = Vec::new();
    for (argument, number) in arguments.iter().zip(nodes.len()..) {
        lines.push(format!(
            "{prefix}{number} [label=\"{}\", shape=ellipse];",
            escaped(&argument.name)
        ));
    }
    for (number, node) in nodes.iter().enumerate() {
        let colour = if unsupported.contains(&node.op) { ", color=red" } else { "" };
        lines.push(format!(
            "{prefix}{number} [label=\"{}\\n{}\"{colour}];",
            escaped(&node.name),
            escaped(&node.op)
        ));
        for input in &node.input {
            let style = if input.starts_with('^') { " [style=dashed]" } else { "" };
            let source = numbers.get(source_of(input));
            lines.extend(
                source.map(|source| format!("{prefix}{source} -> {prefix}{number}{style};")),
            );
        }
    }
    lines
}

/// Graphviz expands backslash escapes and HTML entities even inside quotes.
fn escaped(text: &str) -> String {
    printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
