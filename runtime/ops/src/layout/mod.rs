//! Ops that rearrange elements.

mod blocks;
mod join;
mod pad;
mod reorder;
mod split;

use runnel_core::Op;

pub(crate) const OPS: &[Op] = &[
    blocks::SPACE_TO_BATCH_ND,
    blocks::BATCH_TO_SPACE_ND,
    blocks::SPACE_TO_DEPTH,
    blocks::DEPTH_TO_SPACE,
    join::CONCAT_V2,
    join::CONCAT,
    join::CONCAT_OFFSET,
    join::PACK,
    join::TILE,
    pad::PAD,
    pad::PAD_V2,
    pad::MIRROR_PAD,
    reorder::TRANSPOSE,
    reorder::INVERT_PERMUTATION,
    reorder::REVERSE_V2,
    reorder::REVERSE_SEQUENCE,
    reorder::ROLL,
    split::SPLIT,
    split::SPLIT_V,
    split::UNPACK,
];
