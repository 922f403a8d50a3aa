//! Linear algebra.

mod band;
mod einsum;
mod equation;
mod matmul;
mod product;

pub(crate) use product::add_product;
use runnel_core::Op;

pub(crate) const OPS: &[Op] = &[
    matmul::MAT_MUL,
    matmul::BATCH_MAT_MUL,
    matmul::BATCH_MAT_MUL_V2,
    einsum::EINSUM,
    band::MATRIX_BAND_PART,
];
