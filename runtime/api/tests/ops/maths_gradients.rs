//! The gradients of the elementwise and reduction ops.

use runnel::internal::core::{DType, Tensor};

use crate::finite_differences::{Input, check, check_up_to, check_with, int, ints, x};

fn varied(dims: &[usize], map: fn(f64) -> f64) -> Input {
    Input::Varied(dims.to_vec(), map)
}

fn positive(dims: &[usize]) -> Input {
    varied(dims, f64::abs)
}

fn flags(values: &[bool]) -> Input {
    Input::Fixed(Tensor::vector(values).unwrap())
}

#[test]
fn one_input() {
    let anywhere = "Abs Acos Asin Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor LeakyRelu Log1p \
        Neg Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Square Tan Tanh";
    for op in anywhere.split_whitespace() {
        check(op, &[x(&[2, 3])]);
    }
    for op in ["Log", "Sqrt", "Rsqrt"] {
        check(op, &[positive(&[2, 3])]);
    }
    check("Relu6", &[varied(&[12], |value| value * 10.0)]);
    check_with("Cast", &[x(&[3])], &[("DstT", DType::F64.into())]);
}

#[test]
fn two_inputs_that_broadcast() {
    let anywhere = "Add AddV2 Atan2 Div DivNoNan FloorDiv FloorMod Maximum Minimum Mod Mul MulNoNan \
        RealDiv SquaredDifference Sub";
    for (left, right) in [(&[2, 1, 3][..], &[4, 1][..]), (&[], &[3]), (&[3], &[3])] {
        for op in anywhere.split_whitespace() {
            check(op, &[x(left), varied(right, f64::sin)]);
        }
        check("Pow", &[positive(left), x(right)]);
        check("Xlogy", &[x(left), positive(right)]);
    }
    check("DivNoNan", &[x(&[2]), Input::Fixed(Tensor::vector(&[0.0, 2.0]).unwrap())]);
    check("Pow", &[x(&[4]), Input::Fixed(Tensor::scalar(3.0).unwrap())]);
}

#[test]
fn more_inputs() {
    check("AddN", &[x(&[2]), x(&[2]), x(&[2])]);
    check("Select", &[flags(&[true, false]), x(&[2, 3]), x(&[2, 3])]);
    check("SelectV2", &[flags(&[true, false, true]), x(&[2, 1]), x(&[])]);
    let (low, high) = (varied(&[], |value| value / 9.0 - 0.4), positive(&[12]));
    check("ClipByValue", &[x(&[12]), low, high]);
}

#[test]
fn reductions() {
    for op in ["Sum", "Mean", "Prod", "Max", "Min"] {
        for keep_dims in [false, true] {
            for axes in [int(-1), ints(&[2, 0]), ints(&[0, 1, 2]), ints(&[])] {
                check_with(op, &[x(&[2, 3, 2]), axes], &[("keep_dims", keep_dims.into())]);
            }
        }
        check(op, &[x(&[]), ints(&[])]);
        check(op, &[x(&[0, 2]), int(1)]);
    }
}

#[test]
fn products_with_zeros() {
    // As in TensorFlow, the second derivative divides by the elements.
    check_up_to(1, "Prod", &[varied(&[8, 3], |value| value.max(0.0)), int(1)], &[]);
}

#[test]
fn scans() {
    for (exclusive, reverse) in [(false, false), (false, true), (true, false), (true, true)] {
        let attrs = [("exclusive", exclusive.into()), ("reverse", reverse.into())];
        check_with("Cumsum", &[x(&[3, 2]), int(0)], &attrs);
        check_with("Cumprod", &[x(&[2, 3]), int(-1)], &attrs);
    }
}
