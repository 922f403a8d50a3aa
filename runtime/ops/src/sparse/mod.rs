//! Ops on sparse and ragged tensors, which graphs hold as several dense ones.

mod coordinates;
mod product;
mod ragged;

pub(crate) use ragged::row_lengths;
use runnel_core::Op;

pub(crate) const OPS: &[Op] = &[
    coordinates::SPARSE_FILL_EMPTY_ROWS,
    coordinates::SPARSE_RESHAPE,
    coordinates::SPARSE_TO_DENSE,
    product::SPARSE_TENSOR_DENSE_MAT_MUL,
    ragged::RAGGED_TENSOR_TO_SPARSE,
    ragged::RAGGED_TENSOR_TO_TENSOR,
];
