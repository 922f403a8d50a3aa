//! Matrix products, convolution, vector maths and a thread pool, on plain slices.
//!
//! This crate is internal to Runnel: its API may change in any release. Callers validate shapes;
//! slices whose lengths contradict the shapes given with them cause a panic.

mod activation;
mod attention;
mod chain;
mod conv;
mod depthwise;
mod elementwise;
mod epilogue;
mod gemm;
mod maths;
mod matrix;
mod memory;
mod normalization;
mod pool;
mod pooling;
mod recurrence;
mod scratch;
mod simd;
mod split;
mod window;

use std::sync::LazyLock;

pub use activation::Activation;
pub use attention::{Attention, Heads};
pub use chain::{Layer, MAX_CHAIN, Work};
pub use conv::PackedFilter;
pub use elementwise::{Operation, Routine, Sources};
pub use epilogue::Epilogue;
pub use gemm::PackedMatrix;
pub use maths::Function;
pub use matrix::Matrix;
pub use memory::OutOfMemory;
pub use normalization::Normalization;
pub use pool::Pool;
pub use pooling::Pooling;
pub use recurrence::{CellInput, Recurrence, RecurrentWeights};
pub use simd::Isa;
pub use window::{Axis, Window};

/// The threads and the instruction set that a computation runs on.
#[derive(Clone, Copy, Debug)]
pub struct Cpu<'a> {
    pub pool: &'a Pool,
    pub isa: Isa,
}

impl<'a> Cpu<'a> {
    /// Runs on `pool` with [`Isa::active`].
    pub fn new(pool: &'a Pool) -> Self {
        Self { pool, isa: Isa::active() }
    }

    /// The same instruction set on the calling thread only, for work inside a task.
    pub fn alone(self) -> Cpu<'static> {
        static NO_WORKERS: LazyLock<Pool> = LazyLock::new(|| Pool::new(1));
        Cpu { pool: &NO_WORKERS, isa: self.isa }
    }
}
