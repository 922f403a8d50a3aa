use runnel_core::{AttrValue, Code, DType, Tensor};

use crate::{code, run, scalar, values, vector};

#[test]
fn filling_empty_rows_sorts_by_row_alone() {
    let indices = Tensor::from_slice(&[3, 2], &[2_i64, 1, 0, 1, 2, 0]).unwrap();
    let inputs = [indices, vector(&[1, 2, 3]), vector(&[3_i64, 2]), scalar(0)];
    let output = run("SparseFillEmptyRows", &inputs, &[]).unwrap();
    assert_eq!(values::<i64>(&output[0]), [0, 1, 1, 0, 2, 1, 2, 0]);
    assert_eq!(values::<i32>(&output[1]), [2, 0, 1, 3]);
    assert_eq!(values::<bool>(&output[2]), [false, true, false]);
    assert_eq!(values::<i64>(&output[3]), [2, 0, 3]);
}

#[test]
fn an_empty_segment_is_zero_if_sorted_and_else_the_lowest_finite_value() {
    let (data, ids) = (vector(&[-2.0_f32, f32::NEG_INFINITY]), vector(&[0, 2]));
    let sorted = run("SegmentMax", &[data.clone(), ids.clone()], &[]).unwrap();
    assert_eq!(values::<f32>(&sorted[0]), [-2.0, 0.0, f32::NEG_INFINITY]);
    let unsorted = run("UnsortedSegmentMax", &[data, ids, scalar(3)], &[]).unwrap();
    assert_eq!(values::<f32>(&unsorted[0]), [-2.0, f32::MIN, f32::MIN]);
}

#[test]
fn zeros_are_one_value_and_every_nan_is_another() {
    let output = run("Unique", &[vector(&[0.0, -0.0, f32::NAN, f32::NAN])], &[]).unwrap();
    assert_eq!(values::<i32>(&output[1]), [0, 0, 1, 2]);
}

#[test]
fn absurd_sizes_are_errors() {
    const HUGE: i64 = i64::MAX;
    let (one, first, zero) = (vector(&[1.0_f32]), vector(&[0_i64]), scalar(0.0_f32));
    let (index, sizes) = (Tensor::zeros(DType::I64, &[1, 2]).unwrap(), vector(&[HUGE, HUGE]));
    let splits = [("row_partition_types", AttrValue::Strings(vec!["ROW_SPLITS".into()]))];
    let ragged = [sizes.clone(), one.clone(), zero.clone(), vector(&[0_i64, 1])];
    for result in [
        run("SegmentSum", &[one.clone(), vector(&[HUGE])], &[]),
        run("SparseSegmentMean", &[one.clone(), first.clone(), vector(&[HUGE - 1])], &[]),
        run("UnsortedSegmentMax", &[one.clone(), first.clone(), scalar(HUGE)], &[]),
        run("DenseBincount", &[first, scalar(HUGE), one.clone()], &[]),
        run("LinSpace", &[zero.clone(), zero.clone(), scalar(HUGE)], &[]),
        run("SparseToDense", &[index.clone(), sizes.clone(), one.clone(), zero.clone()], &[]),
        run("SparseFillEmptyRows", &[index.clone(), one, sizes.clone(), zero], &[]),
        run("SparseReshape", &[index, sizes, vector(&[-1_i64])], &[]),
        run("RaggedTensorToTensor", &ragged, &splits),
    ] {
        assert!(matches!(code(result), Code::InvalidArgument | Code::ResourceExhausted));
    }
}
