//! Finding the variables that a run only reads.

use std::collections::HashSet;

use runnel_core::{
    ArgType, CPU, DType, Graph, KernelContext, KernelSetup, Node, NodeId, Registry, Tensor,
    Variable,
};

use crate::Session;
use crate::control_flow::Control;
use crate::function::reachable_ops;

const SOURCES: [&str; 3] = ["VarHandleOp", "VariableV2", "Variable"];
pub(crate) const READERS: [&str; 6] = [
    "ReadVariableOp",
    "ResourceGather",
    "ResourceGatherNd",
    "VariableShape",
    "VarIsInitializedOp",
    "DisableCopyOnRead",
];

/// A variable, and the node that names it.
pub(super) struct Source {
    pub(super) node: NodeId,
    handle: Tensor,
}

impl Source {
    /// `None` while the variable has no value in host memory.
    pub(super) fn value(&self) -> Option<Tensor> {
        self.variable()?.lock().clone().filter(|value| value.is_on(None))
    }

    fn variable(&self) -> Option<&Variable> {
        self.handle.to_resource().ok()
    }

    fn address(&self) -> Option<*const Variable> {
        self.variable().map(std::ptr::from_ref)
    }

    /// Only the op's kernel knows which of the session's variables a node means.
    fn of(node: &Node, session: &Session) -> Option<Self> {
        let runtime = session.runtime();
        let device = &**runtime.devices.iter().find(|device| device.device_type() == CPU)?;
        let environment = session.environment();
        let setup = KernelSetup { node_name: &node.name, op: &node.op, device, environment };
        let kernel = (runtime.registry.kernel(&node.op, CPU)?.build)(&setup).ok()?;
        let mut outputs = [None];
        kernel.run(&mut KernelContext::new(setup, &mut [], &mut outputs)).ok()?;
        let [handle] = outputs;
        Some(Self { node: node.id(), handle: handle? })
    }
}

/// The variables that nothing in `graph` can write, under any name.
pub(super) fn read_only(graph: &Graph, session: &Session) -> Vec<Source> {
    let named = graph.nodes().iter().filter(|node| SOURCES.contains(&node.op.name()));
    let mut sources: Vec<_> = named.filter_map(|node| Source::of(node, session)).collect();
    if sources.is_empty() {
        return sources;
    }
    let Some(written) = written(graph, &session.runtime().registry) else { return vec![] };
    let written = sources.iter().filter(|source| written.contains(&source.node));
    let written: HashSet<_> = written.map(Source::address).collect();
    sources.retain(|source| !written.contains(&source.address()));
    sources
}

/// For each node, the one whose output it hands on unchanged; for most, that is itself.
pub(super) fn origins(graph: &Graph) -> Vec<NodeId> {
    let mut origins: Vec<NodeId> = Vec::with_capacity(graph.nodes().len());
    for node in graph.nodes() {
        let forwarded = node.inputs.first().filter(|_| node.op.name() == "Identity");
        let origin = forwarded.and_then(|port| origins.get(port.node.0));
        origins.push(origin.copied().unwrap_or(node.id()));
    }
    origins
}

/// The nodes whose resources may be written, or `None` if any might be.
fn written(graph: &Graph, registry: &Registry) -> Option<HashSet<NodeId>> {
    let origins = origins(graph);
    let mut written = HashSet::new();
    for node in graph.nodes() {
        let may_write = match Control::of(&node.op) {
            Some(Control::Call | Control::If | Control::Case | Control::While) => {
                let ops = reachable_ops(&graph.library, [&*node.op]);
                if ops.iter().any(|op| SOURCES.contains(op)) {
                    return None;
                }
                ops.iter().any(|op| may_write_by_handle(op, registry))
            }
            _ => node.op.name() != "Identity" && !READERS.contains(&node.op.name()),
        };
        for (port, input) in node.inputs.iter().zip(node.op.input_types()) {
            if may_write && (input.is_ref || input.dtype == DType::Resource) {
                let origin = &graph[origins[port.node.0]];
                written.insert(makes_its_resource(origin).then_some(origin.id())?);
            }
        }
    }
    Some(written)
}

/// As opposed to passing on one that may be any variable.
fn makes_its_resource(node: &Node) -> bool {
    let inputs = node.op.input_types();
    let is_opaque = |dtype| matches!(dtype, DType::Resource | DType::Variant);
    node.op.schema().stateful
        && Control::of(&node.op).is_none()
        && !inputs.iter().any(|input| input.is_ref || is_opaque(input.dtype))
}

fn may_write_by_handle(op: &str, registry: &Registry) -> bool {
    let inputs = registry.schema(op).map_or(&[][..], |schema| &schema.inputs);
    !READERS.contains(&op)
        && inputs.iter().any(|arg| arg.is_ref || arg.dtype == ArgType::Fixed(DType::Resource))
}
