//! Linear algebra.

mod band;
mod einsum;
mod equation;
mod matmul;
mod product;

use runnel_core::{Emit, Op, Result, Value};

pub(crate) const OPS: &[Op] = &[
    matmul::MAT_MUL,
    matmul::BATCH_MAT_MUL,
    matmul::BATCH_MAT_MUL_V2,
    einsum::EINSUM,
    band::MATRIX_BAND_PART,
];

/// The factor by which a product's gradient reaches the other operand.
fn conjugate(emit: &mut dyn Emit, value: Value) -> Result<Value> {
    if emit.dtype(value).is_complex() { emit.op("Conj", &[value]) } else { Ok(value) }
}
