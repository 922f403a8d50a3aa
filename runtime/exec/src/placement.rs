//! Choosing a device and a kernel for each node.

use std::collections::BTreeSet;

use runnel_core::{Arg, Attrs, Device, Graph, KernelDef, Node, Registry, Result, error, invalid};

use crate::Runtime;
use crate::control_flow::Control;
use crate::function::reachable_ops;

pub(crate) struct Placement<'a> {
    /// An index into the runtime's devices.
    pub(crate) device: usize,
    pub(crate) kernel: &'a KernelDef,
}

/// Where a tensor's elements are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Memory {
    Host,
    Device(usize),
}

/// Places every node but those that steer the run, or lists every op that cannot run.
pub(crate) fn place<'a>(runtime: &'a Runtime, graph: &Graph) -> Result<Vec<Option<Placement<'a>>>> {
    runtime.devices.refresh()?;
    let mut placements = Vec::with_capacity(graph.nodes().len());
    let (mut missing, mut first) = (BTreeSet::new(), None);
    for node in graph.nodes() {
        if Control::of(&node.op).is_some() {
            placements.push(None);
            continue;
        }
        let placement = place_node(runtime, node).map_err(|error| error.context(&***node))?;
        if placement.is_none() {
            missing.insert(node.op.name());
            first.get_or_insert(node);
        }
        placements.push(placement);
    }
    let Some(first) = first else { return Ok(placements) };
    missing.extend(missing_in_functions(&runtime.registry, graph));
    let missing = Vec::from_iter(missing).join(", ");
    Err(error!(
        Unimplemented,
        "this run needs ops that Runnel does not implement: {missing}; the first use is {}",
        ***first
    ))
}

/// The ops that the registry lacks, in the branches and loop bodies that `graph` can reach.
fn missing_in_functions<'a>(registry: &Registry, graph: &'a Graph) -> BTreeSet<&'a str> {
    let ops = graph.nodes().iter().map(|node| &*node.op);
    let mut seen = reachable_ops(&graph.library, ops.filter(|op| Control::of(op).is_some()));
    seen.retain(|name| !registry.contains(name) && graph.library.get(name).is_none());
    seen
}

/// The device that the node asks for if it can run the op, or else the first that can.
fn place_node<'a>(runtime: &'a Runtime, node: &Node) -> Result<Option<Placement<'a>>> {
    let candidates = runtime.devices.iter().enumerate().filter_map(|(index, device)| {
        let kernel = runtime.registry.kernel(&node.op, device.device_type())?;
        Some((!is_requested(&node.device, &**device), Placement { device: index, kernel }))
    });
    match candidates
        .min_by_key(|(unrequested, it)| (*unrequested, -runtime.devices[it.device].priority()))
    {
        Some((true, _)) if !runtime.soft_placement => Err(invalid!(
            "cannot assign a device: it asks for '{}', which is absent or cannot run it; the \
             devices are {}. Set allow_soft_placement to run it elsewhere",
            node.device,
            Vec::from_iter(runtime.devices.iter().map(|device| device.name())).join(", ")
        )),
        best => Ok(best.map(|(_, placement)| placement)),
    }
}

/// Reads `/job:x/replica:0/task:0/device:GPU:0` and the older `/gpu:0`. Any part may be left out.
pub(crate) fn is_requested(request: &str, device: &dyn Device) -> bool {
    let is = |text: &str, number| text == "*" || text.parse() == Ok(number);
    request.split('/').filter(|part| !part.is_empty()).all(|part| {
        let part = part.strip_prefix("device:").unwrap_or(part);
        match part.split_once(':').unwrap_or((part, "*")) {
            ("job", job) => matches!(job, "localhost" | "*"),
            ("replica" | "task", number) => is(number, 0),
            (kind, ordinal) => {
                (kind == "*" || kind.eq_ignore_ascii_case(device.device_type()))
                    && is(ordinal, device.ordinal())
            }
        }
    })
}

impl Placement<'_> {
    /// Where the kernel wants each of the tensors that `args` stand for.
    pub(crate) fn memories(
        &self,
        runtime: &Runtime,
        args: &[Arg],
        attrs: &Attrs,
    ) -> Result<Vec<Memory>> {
        let has_own_memory = runtime.devices[self.device].stream().is_some();
        let mut memories = Vec::with_capacity(args.len());
        for arg in args {
            let on_device = has_own_memory && !self.kernel.host_memory.contains(&arg.name);
            let memory = if on_device { Memory::Device(self.device) } else { Memory::Host };
            memories.resize(memories.len() + arg.len(attrs)?, memory);
        }
        Ok(memories)
    }
}
