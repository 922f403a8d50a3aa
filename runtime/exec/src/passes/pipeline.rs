//! Which passes run, and in what order.

use std::io::Write;
use std::sync::Arc;

use runnel_core::{
    Device, Environment, LocalFileSystem, NodeSpec, Pass, Registry, Result, Subgraph,
};
use runnel_proto::ConfigProto;

use super::simplify::SIMPLIFICATIONS;
use super::switches::Switches;
use super::{Inline, Optimizer, Rewriter, Switch, fuse, plugins};
use crate::Devices;
use crate::function::callee;
use crate::placement::is_requested;

/// Choosing a branch makes a call, whose body may choose another. A recursive function could go on
/// for ever, so the plan makes the calls that are left.
const MAX_ROUNDS: usize = 4;

/// The optimizer's two halves, as [`crate::Runtime`] holds them.
pub struct Pipeline {
    pub passes: Vec<Box<dyn Pass>>,
    pub specializers: Vec<Box<dyn Pass>>,
}

impl Pipeline {
    pub fn new(registry: &Arc<Registry>, devices: &Devices, config: &ConfigProto) -> Self {
        let environment =
            Environment { resources: Default::default(), files: Arc::new(LocalFileSystem) };
        let rewrite = &config.graph_options.rewrite_options;
        let stages = Arc::new(Stages {
            machine: Machine { registry: registry.clone(), devices: devices.clone(), environment },
            inline: Inline::new(registry.clone()),
            switches: Switches::new(config),
            is_placement_soft: config.allow_soft_placement,
            min_plugin_nodes: rewrite.min_graph_nodes.try_into().unwrap_or(0),
            are_plugin_errors_fatal: rewrite.fail_on_optimizer_errors,
        });
        Self {
            passes: vec![Box::new(Stage(stages.clone(), Stages::prepare))],
            specializers: vec![Box::new(Stage(stages, Stages::specialize))],
        }
    }
}

/// What a graph is optimized for.
pub(crate) struct Machine {
    pub(crate) registry: Arc<Registry>,
    pub(crate) devices: Devices,
    /// For the kernels that folding runs, which keep no state in it.
    pub(crate) environment: Environment,
}

impl Machine {
    /// The device that the node asks for if it can run the op, or else the first that can.
    pub(crate) fn device_for(&self, node: &NodeSpec) -> Option<&dyn Device> {
        let devices = self.devices.iter().map(|device| &**device);
        devices
            .filter(|device| self.registry.kernel(&node.op, device.device_type()).is_some())
            .min_by_key(|&device| (!is_requested(&node.device, device), -device.priority()))
    }

    pub(crate) fn has_foreign_kernel(&self, node: &NodeSpec) -> bool {
        let kernel = |device: &dyn Device| self.registry.kernel(&node.op, device.device_type());
        // Until something is registered, there is no need to look.
        self.registry.generation() > 0
            && self.device_for(node).and_then(kernel).is_some_and(|kernel| kernel.is_foreign)
    }
}

struct Stage(Arc<Stages>, fn(&Stages, Subgraph) -> Result<Subgraph>);

impl Pass for Stage {
    fn run(&self, subgraph: Subgraph) -> Result<Subgraph> {
        self.1(&self.0, subgraph)
    }
}

struct Stages {
    machine: Machine,
    inline: Inline,
    switches: Switches,
    is_placement_soft: bool,
    min_plugin_nodes: usize,
    are_plugin_errors_fatal: bool,
}

impl Stages {
    /// Once for each request. It leaves standard ops, which plugins know.
    fn prepare(&self, subgraph: Subgraph) -> Result<Subgraph> {
        let (switches, plugins) = self.settings();
        let mut subgraph = self.simplified(subgraph, &switches, true)?.finish()?;
        for plugin in plugins {
            subgraph = self.apply_plugin(&*plugin, subgraph)?;
        }
        Ok(subgraph)
    }

    /// For each plan, when more is constant and more shapes are known.
    fn specialize(&self, subgraph: Subgraph) -> Result<Subgraph> {
        let (switches, _) = self.settings();
        let mut rewriter = self.simplified(subgraph, &switches, false)?;
        let fusions = [(Switch::Remapping, fuse::REMAPPINGS), (Switch::Jit, fuse::JIT_FUSIONS)];
        for (_, fusions) in fusions.into_iter().filter(|&(switch, _)| switches.is_on(switch)) {
            fusions.iter().try_for_each(|fuse| fuse(&mut rewriter))?;
        }
        rewriter.finish()
    }

    /// Asked each time, since a plugin may be loaded after the session is made.
    fn settings(&self) -> (Switches, Vec<Arc<dyn Optimizer>>) {
        let (mut switches, mut plugins) = (self.switches.clone(), plugins::registered());
        let has_device =
            |kind: &str| self.machine.devices.iter().any(|it| it.device_type() == kind);
        plugins.retain(|it| switches.is_on(Switch::Plugins) && has_device(it.device_type()));
        plugins.iter().for_each(|plugin| switches.turn_off(plugin.disabled_passes()));
        (switches, plugins)
    }

    fn simplified(
        &self,
        mut subgraph: Subgraph,
        switches: &Switches,
        mut needs_placing: bool,
    ) -> Result<Rewriter<'_>> {
        let inlines = switches.is_on(Switch::Inlining);
        let mut round = 1;
        loop {
            if inlines {
                subgraph = self.inline.run(subgraph)?;
            }
            let mut rewriter = Rewriter::new(&self.machine, subgraph);
            if needs_placing {
                self.place(&mut rewriter)?;
            }
            let calls = call_count(&rewriter);
            for (_, simplify) in SIMPLIFICATIONS.iter().filter(|it| switches.is_on(it.0)) {
                simplify(&mut rewriter)?;
            }
            if !inlines || round == MAX_ROUNDS || call_count(&rewriter) <= calls {
                return Ok(rewriter);
            }
            (subgraph, round, needs_placing) = (rewriter.finish()?, round + 1, true);
        }
    }

    /// Writes into each node the full name of the device on which it will run.
    fn place(&self, rewriter: &mut Rewriter) -> Result<()> {
        rewriter.walk(|rewriter, id| {
            let node = rewriter.node(id);
            let is_allowed =
                |it: &&dyn Device| self.is_placement_soft || is_requested(&node.device, *it);
            if let Some(device) = self.machine.device_for(node).filter(is_allowed) {
                rewriter.set_device(id, &device.name());
            }
            Ok(())
        })
    }

    /// As in TensorFlow, a plugin that fails only costs its optimizations, unless the config says.
    fn apply_plugin(&self, plugin: &dyn Optimizer, subgraph: Subgraph) -> Result<Subgraph> {
        let (nodes, kind) = (subgraph.graph.nodes(), plugin.device_type());
        let is_there = |node: &NodeSpec| {
            self.machine.device_for(node).is_some_and(|device| device.device_type() == kind)
        };
        if nodes.len() < self.min_plugin_nodes || !nodes.iter().any(|node| is_there(node)) {
            return Ok(subgraph);
        }
        plugins::apply(plugin, &self.machine.registry, &subgraph).or_else(|error| {
            let error = error.context(format_args!("the optimizer plugin for {kind} failed"));
            if self.are_plugin_errors_fatal {
                return Err(error);
            }
            // Unlike `eprintln!`, this does not panic if the stream is closed.
            drop(writeln!(std::io::stderr(), "warning: {error}; the graph runs without it"));
            Ok(subgraph)
        })
    }
}

fn call_count(rewriter: &Rewriter) -> usize {
    rewriter.live_nodes().filter(|&id| callee(&rewriter.node(id).op).is_some()).count()
}
