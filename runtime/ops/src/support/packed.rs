//! Weights in the form that the tuned products read, which takes the place of the original.

use std::sync::Arc;

use runnel_core::{Result, Tensor};
use runnel_cpu::{Cpu, Matrix, PackedFilter, PackedMatrix};

use super::exhausted;

/// All of `weights` as one matrix. Its sizes are those after any transposition.
pub fn packed_matrix(
    cpu: Cpu,
    weights: &Tensor,
    [rows, cols]: [usize; 2],
    is_transposed: bool,
) -> Result<Arc<PackedMatrix>> {
    let strides = if is_transposed { [1, rows] } else { [cols, 1] };
    weights.repacked(
        &[is_transposed.into(), rows],
        |values| {
            let matrix = Matrix::strided(values, [rows, cols], strides);
            PackedMatrix::new(cpu.pool, matrix).map_err(exhausted)
        },
        move |packed, values| packed.unpack(values, strides),
    )
}

/// As [`PackedFilter::new`].
pub fn packed_filter(
    cpu: Cpu,
    filter: &Tensor,
    shape: [usize; 4],
    groups: usize,
) -> Result<Arc<PackedFilter>> {
    let pack =
        |values: &[f32]| PackedFilter::new(cpu.pool, values, shape, groups).map_err(exhausted);
    filter.repacked(&[groups], pack, PackedFilter::unpack)
}
