//! Differentiating in reverse, both graphs and tapes. See docs/gradients.md.
//!
//! `reverse` is the one algorithm, and `rule` finds each op's gradient. A graph has to get at what
//! a function computed on the way, which `calls` and `loops` arrange. A tape runs a function
//! one op at a time instead.

mod calls;
mod graph;
mod loops;
mod reverse;
mod rule;
mod split;
mod tape;

pub use graph::add_gradients;
pub use rule::has_gradient;
use runnel_core::DType;
pub(crate) use tape::Tapes;
pub use tape::{BackwardCall, CustomGradient, Tape, to_dense};

/// Whether a tensor of this type can have a gradient. A resource has that of its variable.
fn is_differentiable(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_complex() || matches!(dtype, DType::Variant | DType::Resource)
}
