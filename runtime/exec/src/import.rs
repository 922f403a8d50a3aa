//! Importing a `GraphDef`.

use std::sync::Arc;

use runnel_core::{
    Attrs, Facts, Graph, NodeId, NodeSpec, PartialShape, Port, Registry, Result, ensure, invalid,
    split_port_name,
};
use runnel_proto::{Bytes, GraphDef, NodeDef};

use crate::node_defs::{Dialect, add_nodes};

/// The graph version of TensorFlow 2.22.
const CONSUMER_VERSION: i32 = 2474;

/// Up to this version, a placeholder of unknown shape was written as a scalar.
const LAST_AMBIGUOUS_PLACEHOLDER_VERSION: i32 = 21;

pub fn decode_graph(bytes: Bytes) -> Result<GraphDef> {
    runnel_proto::decode(bytes).map_err(|cause| invalid!("this is not a binary GraphDef: {cause}"))
}

/// Adds the nodes and functions of `def` to `graph`, or on failure nothing.
/// Unless `prefix` is empty, the nodes are named `prefix/name`.
pub fn import(
    graph: &mut Graph,
    registry: &Registry,
    mut def: GraphDef,
    prefix: &str,
) -> Result<()> {
    let versions = &def.versions;
    ensure!(
        versions.min_consumer <= CONSUMER_VERSION
            && !versions.bad_consumers.contains(&CONSUMER_VERSION),
        "the graph cannot be read as version {CONSUMER_VERSION} (TensorFlow 2.22); it needs {} or later",
        versions.min_consumer.max(CONSUMER_VERSION + 1)
    );
    let prefix = match prefix {
        "" => String::new(),
        _ => format!("{}/", prefix.strip_suffix('/').unwrap_or(prefix)),
    };
    ensure!(prefix.is_empty() || is_valid_name(&prefix), "'{prefix}' is not a valid prefix");
    if let Some(node) = def.node.iter().find(|node| !is_valid_name(&node.name)) {
        return Err(invalid!("'{}' is not a valid name for a node", node.name));
    }

    let dialect = GraphDialect { prefix, producer: versions.producer };
    graph.atomically(|graph| {
        for function in def.library.take().unwrap_or_default().function {
            let name = &function.signature.name;
            ensure!(!registry.contains(name), "function '{name}' has the name of an op");
            graph.library.add(function)?;
        }
        add_nodes(graph, registry, &def.node, &dialect)
    })
}

fn is_valid_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/>".contains(&byte))
}

struct GraphDialect {
    prefix: String,
    producer: i32,
}

impl Dialect for GraphDialect {
    fn prefix(&self) -> &str {
        &self.prefix
    }

    fn attrs(&self, def: &NodeDef) -> Result<Attrs> {
        let mut attrs = Attrs::from_proto(&def.attr, &Attrs::default())?;
        if def.op == "Placeholder"
            && self.producer <= LAST_AMBIGUOUS_PLACEHOLDER_VERSION
            && attrs.get("shape") == Ok(&PartialShape::scalar())
        {
            attrs.set("shape", PartialShape::UNKNOWN);
        }
        Ok(attrs)
    }

    fn external(&self, _: &str) -> Option<NodeId> {
        None
    }

    fn ports(&self, graph: &Graph, input: &str) -> Result<Vec<Port>> {
        let (name, index) = split_port_name(input);
        let node = graph.find(&format!("{}{name}", self.prefix));
        Ok(vec![node.ok_or_else(|| invalid!("unknown input '{input}'"))?.id().output(index)])
    }

    fn facts(&self, graph: &Graph, spec: &NodeSpec) -> Result<Arc<[Facts]>> {
        let mut facts = graph.infer(spec)?;
        // The exporter's own findings are all that is known of calls and of missing ops.
        if spec.op.attrs().value("_output_shapes").is_some()
            && let Ok(recorded) = spec.op.attrs().get::<&[PartialShape]>("_output_shapes")
        {
            if spec.op.is_missing() {
                facts.resize(recorded.len(), Facts::default());
            }
            for (facts, recorded) in facts.iter_mut().zip(recorded) {
                // Tools that edit graphs leave stale records behind, which must not stop a load.
                if let Ok(merged) = facts.shape.merge(recorded) {
                    facts.shape = merged;
                }
            }
        }
        Ok(facts.into())
    }
}
