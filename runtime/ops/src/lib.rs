//! TensorFlow's ops: schemas, shapes, CPU kernels and gradients. See docs/adding-an-op.md.
//!
//! This crate is internal to Runnel: its API may change in any release.

#[macro_use]
pub mod support;

mod create;
mod forward;
mod optimisers;
mod shape;
mod variables;

pub use support::CpuDevice;

/// Every op, one list for each file.
#[rustfmt::skip]
pub const FAMILIES: &[&[runnel_core::Op]] = &[
    create::OPS,
    forward::OPS,
    optimisers::OPS,
    shape::OPS,
    variables::OPS,
];
