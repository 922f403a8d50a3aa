//! Linear algebra.

mod band;
mod diagonals;
mod einsum;
mod equation;
mod inverse;
mod matmul;
mod norm;
mod product;

pub(crate) use matmul::conjugate_in_place;
pub(crate) use product::add_product;
use runnel_core::Op;

pub(crate) const OPS: &[Op] = &[
    matmul::MAT_MUL,
    matmul::BATCH_MAT_MUL,
    matmul::BATCH_MAT_MUL_V2,
    matmul::BATCH_MAT_MUL_V3,
    einsum::EINSUM,
    diagonals::MATRIX_DIAG,
    diagonals::MATRIX_DIAG_PART,
    inverse::MATRIX_INVERSE,
    norm::L2_LOSS,
    band::MATRIX_BAND_PART,
];
