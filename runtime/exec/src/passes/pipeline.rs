//! Which passes run, and in what order.

use std::sync::Arc;

use runnel_core::{Device, NodeSpec, Pass, Registry, Result, Subgraph};
use runnel_proto::ConfigProto;

use super::{Inline, Rewrite, Rewriter, fuse};
use crate::Devices;
use crate::placement::is_requested;

/// The optimizer's two halves, as [`crate::Runtime`] holds them.
pub struct Pipeline {
    pub passes: Vec<Box<dyn Pass>>,
    pub specializers: Vec<Box<dyn Pass>>,
}

impl Pipeline {
    pub fn new(registry: &Arc<Registry>, devices: &Devices, _: &ConfigProto) -> Self {
        let machine = Arc::new(Machine { registry: registry.clone(), devices: devices.clone() });
        let rewrites = |rewrites| Box::new(Rewrites { machine: machine.clone(), rewrites });
        Self {
            passes: vec![Box::new(Inline::new(registry.clone())), rewrites(vec![])],
            specializers: vec![rewrites([fuse::REMAPPINGS, fuse::JIT_FUSIONS].concat())],
        }
    }
}

/// What a graph is optimized for.
pub(crate) struct Machine {
    pub(crate) registry: Arc<Registry>,
    pub(crate) devices: Devices,
}

impl Machine {
    /// The device that the node asks for if it can run the op, or else the first that can.
    pub(crate) fn device_for(&self, node: &NodeSpec) -> Option<&dyn Device> {
        let devices = self.devices.iter().map(|device| &**device);
        devices
            .filter(|device| self.registry.kernel(&node.op, device.device_type()).is_some())
            .min_by_key(|&device| (!is_requested(&node.device, device), -device.priority()))
    }
}

/// Rewrites that share one [`Rewriter`], so that the graph is copied once at most.
struct Rewrites {
    machine: Arc<Machine>,
    rewrites: Vec<Rewrite>,
}

impl Pass for Rewrites {
    fn run(&self, subgraph: Subgraph) -> Result<Subgraph> {
        let mut rewriter = Rewriter::new(&self.machine, subgraph);
        self.rewrites.iter().try_for_each(|rewrite| rewrite(&mut rewriter))?;
        rewriter.finish()
    }
}
