//! One line for each gradient, and for each way through it.

use runnel::internal::core::PartialShape;

use crate::finite_differences::{check, check_with, int, ints, x};

#[test]
fn forwarding() {
    let any_shape = [("shape", PartialShape::UNKNOWN.into())];
    check("Identity", &[x(&[2, 3])]);
    check("IdentityN", &[x(&[2]), int(1), x(&[])]);
    check("Snapshot", &[x(&[2])]);
    check_with("CheckNumerics", &[x(&[2])], &[("message", "x".into())]);
    check_with("EnsureShape", &[x(&[2])], &any_shape);
    check_with("PlaceholderWithDefault", &[x(&[2])], &any_shape);
}

#[test]
fn reshaping() {
    check("Reshape", &[x(&[2, 3]), ints(&[3, -1])]);
    check("ExpandDims", &[x(&[2, 3]), int(-1)]);
    check("Squeeze", &[x(&[1, 3, 1])]);
}
