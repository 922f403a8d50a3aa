//! Fusions: patterns of standard ops that one `_Runnel...` op computes faster.

use super::Rewrite;

/// In order. `RewriterConfig.remapping` turns these off.
pub(super) const REMAPPINGS: &[Rewrite] = &[];

/// These take what the remappings leave. The JIT level turns them off.
pub(super) const JIT_FUSIONS: &[Rewrite] = &[];
