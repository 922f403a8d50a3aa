//! Fusions: patterns of standard ops that one `_Runnel...` op computes faster.

mod algebra;
mod attention;
mod contraction;
mod convolution;
mod cuts;
mod dense;
mod elementwise;
mod gelu;
pub(super) mod loops;
mod lowering;
mod narrowing;
mod normalization;
mod tensors;

use super::{Rewrite, Rewriter};

/// In order. `RewriterConfig.remapping` turns these off.
pub(super) const REMAPPINGS: &[Rewrite] = &[
    normalization::fuse,
    gelu::fuse,
    convolution::batch_norm::lower,
    convolution::fuse,
    convolution::pooling::fuse,
    convolution::chain::fuse,
    attention::fuse,
    dense::fuse,
    narrowing::narrow,
];

/// These take what the remappings leave. The JIT level turns them off.
pub(super) const JIT_FUSIONS: &[Rewrite] = &[elementwise::fuse];
