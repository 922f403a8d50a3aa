//! Importing a `GraphDef`.

use std::collections::HashMap;
use std::sync::Arc;

use runnel_core::{
    Attrs, Facts, Graph, NodeId, NodeSpec, PartialShape, Port, Registry, Result, ensure, invalid,
    split_port_name,
};
use runnel_proto::{Bytes, FunctionDef, GraphDef, NodeDef, model_file};

use crate::export::versions;
use crate::import_options::{ImportOptions, Imported, Splice};
use crate::node_defs::{Dialect, add_nodes};

/// The graph version of TensorFlow 2.22.
pub(crate) const CONSUMER_VERSION: i32 = 2474;

/// Up to this version, a placeholder of unknown shape was written as a scalar.
const LAST_AMBIGUOUS_PLACEHOLDER_VERSION: i32 = 21;

/// Reads a `GraphDef` in binary or in text.
pub fn decode_graph(bytes: Bytes) -> Result<GraphDef> {
    model_file::read_graph(bytes).map(|(graph, _)| graph).map_err(|what| invalid!("{what}"))
}

/// Adds the nodes and functions of `def` to `graph`, or on failure nothing.
/// Unless `prefix` is empty, the nodes are named `prefix/name`.
pub fn import(graph: &mut Graph, registry: &Registry, def: GraphDef, prefix: &str) -> Result<()> {
    let options = ImportOptions { prefix: prefix.into(), ..ImportOptions::default() };
    import_with(graph, registry, def, &options).map(drop)
}

/// [`import`], with every option.
pub fn import_with(
    graph: &mut Graph,
    registry: &Registry,
    mut def: GraphDef,
    options: &ImportOptions,
) -> Result<Imported> {
    let versions = &def.versions;
    ensure!(
        versions.min_consumer <= CONSUMER_VERSION
            && !versions.bad_consumers.contains(&CONSUMER_VERSION),
        "the graph cannot be read as version {CONSUMER_VERSION} (TensorFlow 2.22); it needs {} or later",
        versions.min_consumer.max(CONSUMER_VERSION + 1)
    );

    let producer = versions.producer;
    let splice = Splice::new(graph, &mut def.node, options)?;
    let dialect = GraphDialect { externals: &splice.externals, producer };
    graph.atomically(|graph| {
        let library = def.library.get_or_insert_default();
        for function in library.function.drain(..) {
            add_function(graph, registry, function)?;
        }
        for pair in library.gradient.drain(..) {
            graph.library.set_gradient(&pair.function_name, &pair.gradient_func)?;
        }
        add_nodes(graph, registry, &std::mem::take(&mut def.node), &dialect)?;
        let imported = splice.results(graph)?;
        keep_remainder(graph, def);
        Ok(imported)
    })
}

pub fn add_function(graph: &mut Graph, registry: &Registry, function: FunctionDef) -> Result<()> {
    let name = &function.signature.name;
    ensure!(!registry.contains(name), "function '{name}' has the name of an op");
    graph.library.add(function)
}

/// Keeps for export all that is left in `def`. The graph's versions become the stricter of the two.
fn keep_remainder(graph: &mut Graph, mut def: GraphDef) {
    let mut versions = versions(graph);
    let imported = def.versions.take().unwrap_or_default();
    versions.producer = versions.producer.min(imported.producer);
    versions.min_consumer = versions.min_consumer.max(imported.min_consumer);
    versions.bad_consumers.extend(imported.bad_consumers);
    versions.bad_consumers.sort_unstable();
    versions.bad_consumers.dedup();
    graph.remainder.versions = versions.into();
    runnel_proto::move_unknown_fields(def, &mut graph.remainder);
}

/// For nodes that a [`Splice`] has given their final names.
struct GraphDialect<'a> {
    externals: &'a HashMap<&'a str, NodeId>,
    producer: i32,
}

impl Dialect for GraphDialect<'_> {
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

    fn external(&self, name: &str) -> Option<NodeId> {
        self.externals.get(name).copied()
    }

    fn ports(&self, graph: &Graph, input: &str) -> Result<Vec<Port>> {
        let (name, index) = split_port_name(input);
        let node = graph.find(name);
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
