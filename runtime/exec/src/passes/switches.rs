//! Which passes a session's config and the plugins leave on.

use runnel_proto::ConfigProto;

const TOGGLE_OFF: i32 = 2;

/// A built-in pass that can be turned off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Pruning,
    Inlining,
    Folding,
    CommonSubexpressions,
    Arithmetic,
    Branches,
    Dependencies,
    Remapping,
    ScopedAllocator,
    Jit,
    Plugins,
}

/// The passes that are off.
#[derive(Clone, Default)]
pub(crate) struct Switches(Vec<Switch>);

impl Switches {
    pub(crate) fn new(config: &ConfigProto) -> Self {
        let rewrite = &config.graph_options.rewrite_options;
        let pruning = if rewrite.disable_model_pruning { TOGGLE_OFF } else { 0 };
        let toggles = [
            (Switch::Pruning, "pruning", pruning),
            (Switch::Inlining, "function", rewrite.function_optimization),
            (Switch::Folding, "constfold", rewrite.constant_folding),
            (
                Switch::CommonSubexpressions,
                "common_subgraph_elimination",
                rewrite.common_subgraph_elimination,
            ),
            (Switch::Arithmetic, "arithmetic", rewrite.arithmetic_optimization),
            (Switch::Branches, "loop", rewrite.loop_optimization),
            (Switch::Dependencies, "dependency", rewrite.dependency_optimization),
            (Switch::Remapping, "remap", rewrite.remapping),
            (Switch::ScopedAllocator, "scoped_allocator", rewrite.scoped_allocator_optimization),
        ];
        let is_off = |name: &str, toggle| match &rewrite.optimizers[..] {
            _ if rewrite.disable_meta_optimizer => true,
            [] => toggle == TOGGLE_OFF,
            listed => listed.iter().all(|it| it != name),
        };
        let off = toggles.into_iter().filter(|&(_, name, toggle)| is_off(name, toggle));
        let mut off = Vec::from_iter(off.map(|(switch, ..)| switch));
        let jit_level = config.graph_options.optimizer_options.global_jit_level;
        if jit_level < 0 || (jit_level == 0 && rewrite.disable_meta_optimizer) {
            off.push(Switch::Jit);
        }
        if rewrite.use_plugin_optimizers == TOGGLE_OFF || rewrite.disable_meta_optimizer {
            off.push(Switch::Plugins);
        }
        Self(off)
    }

    pub(crate) fn is_on(&self, switch: Switch) -> bool {
        !self.0.contains(&switch)
    }

    pub(crate) fn turn_off(&mut self, switches: &[Switch]) {
        self.0.extend(switches);
    }
}
