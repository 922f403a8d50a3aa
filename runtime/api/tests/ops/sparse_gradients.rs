//! Gradients of the segment, search, sparse and ragged ops.

use runnel::internal::core::{AttrValue, Tensor};

use crate::finite_differences::{Input, check, check_with, int, ints, x};

fn longs(dims: &[usize], values: &[i64]) -> Input {
    Input::Fixed(Tensor::from_slice(dims, values).unwrap())
}

/// Three places in a 3 by 2 matrix, none of them in its middle row.
fn indices() -> Input {
    longs(&[3, 2], &[0, 1, 2, 0, 2, 1])
}

#[test]
fn segments() {
    for op in ["SegmentSum", "SegmentMean", "SegmentMax", "SegmentMin"] {
        check(op, &[x(&[5, 2]), ints(&[0, 0, 2, 2, 2])]);
    }
    for op in ["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"] {
        check(op, &[x(&[4, 2]), ints(&[3, 0, 3, 1]), ints(&[0, 2, 2, 2])]);
    }
    for op in ["UnsortedSegmentSum", "UnsortedSegmentMax", "UnsortedSegmentMin"] {
        check(op, &[x(&[2, 3, 2]), longs(&[2, 3], &[1, -1, 0, 1, -3, 1]), int(2)]);
    }
}

#[test]
fn top_k() {
    check("TopKV2", &[x(&[5]), int(2)]);
    check("TopKV2", &[x(&[2, 3, 4]), int(3)]);
}

#[test]
fn sparse_tensors() {
    let shape = || longs(&[2], &[3, 2]);
    check("SparseToDense", &[indices(), shape(), x(&[3]), x(&[])]);
    check("SparseToDense", &[ints(&[1, 3]), ints(&[5]), x(&[]), x(&[])]);
    check("SparseFillEmptyRows", &[indices(), x(&[3]), shape(), x(&[])]);
    for (a, b, dims) in
        [(false, false, [2, 4]), (true, false, [3, 4]), (false, true, [4, 2]), (true, true, [4, 3])]
    {
        let attrs = [("adjoint_a", a.into()), ("adjoint_b", b.into())];
        check_with("SparseTensorDenseMatMul", &[indices(), x(&[3]), shape(), x(&dims)], &attrs);
    }
}

#[test]
fn ragged_tensors() {
    let splits = || ints(&[0, 3, 3, 4]);
    check("RaggedTensorToSparse", &[splits(), x(&[4, 2])]);
    let types = [("row_partition_types", AttrValue::Strings(vec!["ROW_SPLITS".into()]))];
    check_with("RaggedTensorToTensor", &[int(-1), x(&[4]), x(&[]), splits()], &types);
    let cut = ints(&[4, 2, -1]);
    check_with("RaggedTensorToTensor", &[cut, x(&[4, 2]), x(&[2]), splits()], &types);
}
