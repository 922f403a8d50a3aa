//! Which passes run, and in what order.

use std::io::Write;
use std::sync::Arc;

use runnel_core::{
    Device, Environment, LocalFileSystem, NodeId, NodeSpec, Pass, Registry, Result, Subgraph,
};
use runnel_proto::ConfigProto;

use super::simplify::SIMPLIFICATIONS;
use super::switches::Switches;
use super::{Inline, Optimizer, Rewriter, Switch, fuse, plugins};
use crate::Devices;
use crate::collective::collective_passes;
use crate::function::callee;
use crate::placement::{assign, is_requested};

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
        let stages = Arc::new(Stages {
            machine: Machine { registry: registry.clone(), devices: devices.clone(), environment },
            inline: Inline::new(registry.clone()),
            switches: Switches::new(config),
            config: config.clone(),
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
        self.device_for(node).and_then(kernel).is_some_and(|kernel| kernel.is_foreign)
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
    config: ConfigProto,
}

impl Stages {
    /// Once for each request. It leaves standard ops, which plugins know.
    fn prepare(&self, subgraph: Subgraph) -> Result<Subgraph> {
        let (switches, plugins) = self.settings();
        let mut subgraph = self.simplified(subgraph, &switches, false)?.finish()?;
        for plugin in plugins {
            subgraph = self.apply_plugin(&*plugin, subgraph)?;
        }
        Ok(subgraph)
    }

    /// For each plan, when more is constant and more shapes are known.
    fn specialize(&self, subgraph: Subgraph) -> Result<Subgraph> {
        let (switches, _) = self.settings();
        let mut rewriter = self.simplified(subgraph, &switches, true)?;
        for _ in 0..MAX_ROUNDS {
            if !switches.is_on(Switch::Remapping) || !fuse::loops::fuse(&mut rewriter)? {
                break;
            }
            simplify(&mut rewriter, &switches)?;
        }
        let fusions = [(Switch::Remapping, fuse::REMAPPINGS), (Switch::Jit, fuse::JIT_FUSIONS)];
        for (_, fusions) in fusions.into_iter().filter(|&(switch, _)| switches.is_on(switch)) {
            fusions.iter().try_for_each(|fuse| fuse(&mut rewriter))?;
        }
        let may_merge = switches.is_on(Switch::ScopedAllocator);
        let last = collective_passes(&self.machine.registry, &self.config, may_merge);
        last.iter().try_fold(rewriter.finish()?, |subgraph, pass| pass.run(subgraph))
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
        mut is_placed: bool,
    ) -> Result<Rewriter<'_>> {
        let inlines = switches.is_on(Switch::Inlining);
        let mut round = 1;
        loop {
            if inlines {
                subgraph = self.inline.run(subgraph)?;
            }
            let mut rewriter = if is_placed {
                Rewriter::new(&self.machine, subgraph)
            } else {
                self.placed(subgraph)?
            };
            let calls = call_count(&rewriter);
            simplify(&mut rewriter, switches)?;
            if !inlines || round == MAX_ROUNDS || call_count(&rewriter) <= calls {
                return Ok(rewriter);
            }
            (subgraph, round, is_placed) = (rewriter.finish()?, round + 1, false);
        }
    }

    /// Opens a subgraph in which each node names, in full, the device on which it will run.
    fn placed(&self, subgraph: Subgraph) -> Result<Rewriter<'_>> {
        let Machine { registry, devices, .. } = &self.machine;
        let placements =
            assign(registry, devices, self.config.allow_soft_placement, &subgraph.graph)?;
        let names = Vec::from_iter(devices.iter().map(|device| device.name()));
        let mut rewriter = Rewriter::new(&self.machine, subgraph);
        for (id, placement) in placements.into_iter().enumerate() {
            if let Some(placement) = placement {
                rewriter.set_device(NodeId(id), &names[placement.device]);
            }
        }
        Ok(rewriter)
    }

    /// As in TensorFlow, a plugin that fails only costs its optimizations, unless the config says.
    fn apply_plugin(&self, plugin: &dyn Optimizer, subgraph: Subgraph) -> Result<Subgraph> {
        let (nodes, kind) = (subgraph.graph.nodes(), plugin.device_type());
        let is_there = |node: &NodeSpec| {
            self.machine.device_for(node).is_some_and(|device| device.device_type() == kind)
        };
        let options = &self.config.graph_options.rewrite_options;
        let is_small = usize::try_from(options.min_graph_nodes).is_ok_and(|min| nodes.len() < min);
        if is_small || !nodes.iter().any(|node| is_there(node)) {
            return Ok(subgraph);
        }
        plugins::apply(plugin, &self.machine.registry, &subgraph).or_else(|error| {
            let error = error.context(format_args!("the optimizer plugin for {kind} failed"));
            if options.fail_on_optimizer_errors {
                return Err(error);
            }
            // Unlike `eprintln!`, this does not panic if the stream is closed.
            drop(writeln!(std::io::stderr(), "warning: {error}; the graph runs without it"));
            Ok(subgraph)
        })
    }
}

fn simplify(rewriter: &mut Rewriter, switches: &Switches) -> Result<()> {
    let mut chosen = SIMPLIFICATIONS.iter().filter(|(switch, _)| switches.is_on(*switch));
    chosen.try_for_each(|(_, simplify)| simplify(rewriter))
}

fn call_count(rewriter: &Rewriter) -> usize {
    rewriter.live_nodes().filter(|&id| callee(&rewriter.node(id).op).is_some()).count()
}
