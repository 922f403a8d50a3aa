//! Matrix products, convolution, vector maths and a thread pool, on plain slices.
//!
//! This crate is internal to Runnel: its API may change in any release.

mod pool;

pub use pool::Pool;
