//! Ops that move elements to or from places that a tensor of indices names.

mod along_axis;
mod coordinates;
mod dynamic;
mod one_hot;

pub(crate) use dynamic::{row_shape, rows_of};
use runnel_core::{Op, Result, Tensor, invalid};

pub(crate) const OPS: &[Op] = &[
    along_axis::GATHER_V2,
    along_axis::GATHER,
    along_axis::RESOURCE_GATHER,
    coordinates::GATHER_ND,
    coordinates::SCATTER_ND,
    coordinates::TENSOR_SCATTER_ADD,
    coordinates::TENSOR_SCATTER_UPDATE,
    dynamic::DYNAMIC_PARTITION,
    dynamic::DYNAMIC_STITCH,
    dynamic::PARALLEL_DYNAMIC_STITCH,
    one_hot::ONE_HOT,
];

/// The elements of `indices`, which must all be below `limit`.
pub(crate) fn indices_below(indices: &Tensor, limit: usize) -> Result<Vec<usize>> {
    let check = |(position, index): (usize, i64)| {
        let inside = usize::try_from(index).ok().filter(|&index| index < limit);
        inside.ok_or_else(|| invalid!("index {index}, at {position}, is not in [0, {limit})"))
    };
    indices.to_ints()?.into_iter().enumerate().map(check).collect()
}
