//! The gradients of ops that only move elements.

use runnel::internal::core::{AttrValue, DType, Tensor};

use crate::finite_differences::{Input, check, check_with, int, ints, x};

fn table(dims: &[usize], values: &[i64]) -> Input {
    Input::Fixed(Tensor::from_slice(dims, values).unwrap())
}

fn longs(values: &[i64]) -> Input {
    table(&[values.len()], values)
}

#[test]
fn joining_and_splitting() {
    check("ConcatV2", &[x(&[2, 1]), x(&[2, 0]), x(&[2, 3]), table(&[], &[-1])]);
    check("Concat", &[int(0), x(&[1, 2]), x(&[2, 2])]);
    check_with("Pack", &[x(&[2, 3]), x(&[2, 3])], &[("axis", (-2).into())]);
    check_with("Unpack", &[x(&[2, 3])], &[("num", 3.into()), ("axis", (-1).into())]);
    for parts in [1, 2] {
        check_with("Split", &[int(-1), x(&[3, 4])], &[("num_split", parts.into())]);
    }
    check_with("SplitV", &[x(&[4, 2]), longs(&[1, -1]), int(0)], &[("num_split", 2.into())]);
    check("Tile", &[x(&[2, 3]), longs(&[3, 2])]);
    check("Tile", &[x(&[]), ints(&[])]);
}

#[test]
fn padding() {
    let paddings = || table(&[2, 2], &[1, 0, 2, 2]);
    check("Pad", &[x(&[2, 3]), paddings()]);
    check("PadV2", &[x(&[2, 3]), paddings(), Input::Fixed(Tensor::scalar(5.0).unwrap())]);
    for mode in ["REFLECT", "SYMMETRIC"] {
        check_with("MirrorPad", &[x(&[2, 3]), paddings()], &[("mode", mode.into())]);
    }
}

#[test]
fn reordering() {
    check("Transpose", &[x(&[2, 3, 4]), longs(&[-1, 0, 1])]);
    check("ReverseV2", &[x(&[2, 3]), ints(&[-1])]);
    check("Roll", &[x(&[3, 4]), ints(&[1, -5]), ints(&[0, -1])]);
    let time_first = [("seq_dim", 0.into()), ("batch_dim", 1.into())];
    check_with("ReverseSequence", &[x(&[4, 2]), longs(&[3, 2])], &time_first);
}

#[test]
fn blocks() {
    let margins = || table(&[2, 2], &[1, 0, 0, 1]);
    check("SpaceToBatchND", &[x(&[2, 3, 2]), ints(&[2, 3]), margins()]);
    check("BatchToSpaceND", &[x(&[6, 2, 1]), ints(&[2, 3]), margins()]);
    check_with("SpaceToDepth", &[x(&[1, 2, 4, 2])], &[("block_size", 2.into())]);
    check_with("DepthToSpace", &[x(&[1, 1, 2, 8])], &[("block_size", 2.into())]);
}

#[test]
fn slicing() {
    check("Slice", &[x(&[3, 4]), longs(&[1, 1]), longs(&[-1, 2])]);

    // [-1, None, ..., ::-2]
    let bounds = || [ints(&[-1, 0, 0, 0]), ints(&[0; 4]), ints(&[1, 1, 1, -2])];
    let masks = [
        ("shrink_axis_mask", 1),
        ("new_axis_mask", 2),
        ("ellipsis_mask", 4),
        ("begin_mask", 8),
        ("end_mask", 8),
    ]
    .map(|(name, bits)| (name, AttrValue::from(bits)));
    let [begin, end, strides] = bounds();
    check_with("StridedSlice", &[x(&[2, 2, 3]), begin, end, strides], &masks);
    let [begin, end, strides] = bounds();
    check_with("StridedSliceGrad", &[ints(&[2, 2, 3]), begin, end, strides, x(&[1, 2, 2])], &masks);
}

#[test]
fn gathering() {
    let picks = || table(&[2, 2], &[2, 2, 0, 1]);
    check("Gather", &[x(&[3, 2]), picks()]);
    check("GatherV2", &[x(&[3, 2]), int(1), int(0)]);
    check("GatherV2", &[x(&[2, 3, 2]), picks(), int(-2)]);
    check_with("GatherV2", &[x(&[2, 2, 3]), picks(), int(2)], &[("batch_dims", (-1).into())]);
    check("GatherV2", &[x(&[3, 2]), picks(), int(-2)]);
    check("GatherV2", &[Input::Typed(DType::Complex128, vec![3]), picks(), int(0)]);
    check("GatherV2", &[x(&[3, 0]), ints(&[]), int(0)]);
    check("GatherNd", &[x(&[3, 3, 2]), table(&[3, 2], &[2, 1, 0, 0, 2, 1])]);
    check("GatherNd", &[x(&[3, 3]), ints(&[2, 1])]);
    check("GatherNd", &[x(&[3]), table(&[2, 0], &[])]);
}

#[test]
fn scattering() {
    let repeated = || table(&[3, 1], &[2, 0, 2]);
    check("ScatterNd", &[repeated(), x(&[3, 2]), longs(&[4, 2])]);
    check("TensorScatterAdd", &[x(&[4, 2]), repeated(), x(&[3, 2])]);
    let lenient = [("bad_indices_policy", "IGNORE".into())];
    check_with("TensorScatterUpdate", &[x(&[4]), table(&[3, 1], &[2, 9, 0]), x(&[3])], &lenient);
    let three = [("num_partitions", 3.into())];
    check_with("DynamicPartition", &[x(&[4, 2]), ints(&[2, 0, 2, 0])], &three);
    check("DynamicStitch", &[ints(&[2, 0]), int(1), x(&[2, 2]), x(&[2])]);
}
