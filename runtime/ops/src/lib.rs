//! TensorFlow's ops: schemas, shapes, CPU kernels and gradients. See docs/adding-an-op.md.
//!
//! This crate is internal to Runnel: its API may change in any release.

#[macro_use]
pub mod support;

mod binary;
mod cast;
mod conv;
mod create;
mod files;
mod forward;
mod fused;
mod gather;
mod image;
mod layout;
mod linalg;
mod lists;
mod nn;
mod optimisers;
mod parsing;
mod pool;
mod print;
mod random;
mod reduce;
mod scatter;
mod search;
mod segment;
mod shape;
mod signal;
mod slices;
mod sparse;
mod strings;
mod tables;
mod unary;
mod variables;

pub use lists::{add_with, zeros_like_with};
pub use support::CpuDevice;

/// Every op, one list for each file.
#[rustfmt::skip]
pub const FAMILIES: &[&[runnel_core::Op]] = &[
    binary::OPS,
    cast::OPS,
    conv::OPS,
    create::OPS,
    files::OPS,
    forward::OPS,
    fused::OPS,
    gather::OPS,
    image::OPS,
    layout::OPS,
    linalg::OPS,
    lists::OPS,
    nn::OPS,
    optimisers::OPS,
    parsing::OPS,
    pool::OPS,
    print::OPS,
    random::OPS,
    reduce::OPS,
    scatter::OPS,
    search::OPS,
    segment::OPS,
    shape::OPS,
    signal::OPS,
    slices::OPS,
    sparse::OPS,
    strings::OPS,
    tables::OPS,
    unary::OPS,
    variables::OPS,
];
