//! Rewrites that leave a graph of standard ops, and every result the same bit for bit.

mod arithmetic;
mod branches;
mod common;
mod dependencies;
mod fold;

use runnel_core::{NodeId, Port};

use super::{Rewrite, Rewriter, Switch};

/// In order. Patterns match only once control edges are out of the way, and dropping an input
/// adds one, so those are simplified twice.
pub(super) const SIMPLIFICATIONS: &[(Switch, Rewrite)] = &[
    (Switch::Pruning, dependencies::bypass_markers),
    (Switch::Dependencies, dependencies::simplify),
    (Switch::Folding, fold::fold_constants),
    (Switch::Arithmetic, arithmetic::simplify),
    (Switch::Branches, branches::choose),
    (Switch::Dependencies, dependencies::simplify),
    (Switch::CommonSubexpressions, common::merge_duplicates),
];

/// Makes a node wait for the inputs that it is about to stop reading, so that the checks and
/// effects behind them still happen.
fn keep_waiting(rewriter: &mut Rewriter, id: NodeId, is_dropped: impl Fn(usize, Port) -> bool) {
    let node = rewriter.node(id);
    let dropped = node.inputs.iter().enumerate().filter(|&(slot, &port)| is_dropped(slot, port));
    let dropped =
        dropped.map(|(_, port)| port.node).filter(|&id| !rewriter.is_plain(id, &["Const"]));
    let controls = node.controls.iter().copied().chain(dropped).collect();
    rewriter.set_controls(id, controls);
}
