//! The gradients of the linear algebra and nn ops.

use crate::finite_differences::{Input, check, check_with, int, ints, x};

#[test]
fn products() {
    for (flip_a, flip_b) in [(false, false), (false, true), (true, false), (true, true)] {
        let [m, k] = if flip_a { [3, 2] } else { [2, 3] };
        let [l, n] = if flip_b { [4, 3] } else { [3, 4] };
        let transposes = [("transpose_a", flip_a.into()), ("transpose_b", flip_b.into())];
        check_with("MatMul", &[x(&[m, k]), x(&[l, n])], &transposes);
        let adjoints = [("adj_x", flip_a.into()), ("adj_y", flip_b.into())];
        check_with("BatchMatMul", &[x(&[2, m, k]), x(&[2, l, n])], &adjoints);
        check_with("BatchMatMulV2", &[x(&[2, 1, m, k]), x(&[3, l, n])], &adjoints);
    }
}

#[track_caller]
fn check_einsum(equation: &str, inputs: &[Input]) {
    check_with("Einsum", inputs, &[("equation", equation.into())]);
}

#[test]
fn einsum() {
    check_einsum("abc,cde->abde", &[x(&[2, 1, 3]), x(&[3, 2, 2])]);
    check_einsum("ab,cd->da", &[x(&[2, 3]), x(&[4, 2])]);
    check_einsum("i...j,...jk->k...i", &[x(&[2, 3, 1, 2]), x(&[4, 2, 3])]);
    check_einsum("...i,ij->...j", &[x(&[2, 3, 2]), x(&[2, 4])]);
    check_einsum("iij,jk->k", &[x(&[2, 2, 3]), x(&[3, 2])]);
    check_einsum("ii->", &[x(&[3, 3])]);
    check_einsum("ii->i", &[x(&[3, 3])]);
    check_einsum("ij->jij", &[x(&[2, 3])]);
    check_einsum("i...j->...", &[x(&[2, 3, 2])]);
}

#[test]
fn band_bias_and_relu() {
    check("MatrixBandPart", &[x(&[2, 3, 4]), int(1), int(0)]);
    for (format, channels) in [("NHWC", 4), ("NCHW", 3)] {
        let format = [("data_format", format.into())];
        check_with("BiasAdd", &[x(&[2, 3, 4]), x(&[channels])], &format);
        check_with("BiasAddGrad", &[x(&[2, 3, 4])], &format);
    }
    check("ReluGrad", &[x(&[6]), x(&[6])]);
}

#[test]
fn softmax_and_cross_entropy() {
    check("Softmax", &[x(&[2, 2, 3])]);
    check("LogSoftmax", &[x(&[2, 2, 3])]);
    check("SparseSoftmaxCrossEntropyWithLogits", &[x(&[2, 3]), ints(&[2, 0])]);
}
