//! Weights are packed once, and again after their variable is written.

use std::any::Any;

use runnel_core::{DType, PartialShape, Tensor, invalid};
use runnel_cpu::{PackedFilter, PackedMatrix};

use crate::eager::{AttrList, Eager, sliding};

/// Applies 2x2 weights from a variable to `[1, 10]`, with `rank` axes for both.
fn check<Packed: Any + Send + Sync>(op: &str, attrs: AttrList, rank: usize, key: &[usize]) {
    let eager = Eager::new();
    let tensor = |values: &[f32]| {
        Tensor::from_slice(&[1, 1, values.len() / 2, 2][4 - rank..], values).unwrap()
    };
    let dtype = ("dtype", DType::F32.into());
    let declaration = [dtype.clone(), ("shape", PartialShape::UNKNOWN.into())];
    let handle = eager.run("VarHandleOp", &[], &declaration).unwrap();
    let read = || eager.run("ReadVariableOp", &handle, &declaration[..1]).unwrap().remove(0);
    let is_packed = || read().derived::<Packed>(key, || Err(invalid!("not packed"))).is_ok();

    for (write, value, expected) in [
        ("AssignVariableOp", [1.0, 2.0, 3.0, 4.0], [31.0, 42.0]),
        ("AssignAddVariableOp", [1.0, 0.0, 0.0, 1.0], [32.0, 52.0]),
        ("AssignVariableOp", [0.0, 1.0, 1.0, 0.0], [10.0, 1.0]),
    ] {
        eager.run(write, &[handle[0].clone(), tensor(&value)], &[]).unwrap();
        assert!(!is_packed(), "{write} left stale weights");
        for _ in 0..2 {
            let output = eager.run(op, &[tensor(&[1.0, 10.0]), read()], attrs).unwrap();
            assert_eq!(output[0].as_slice::<f32>().unwrap(), expected, "after {write}");
            assert!(is_packed(), "{op} did not keep its packed weights");
        }
    }
}

#[test]
fn matmul() {
    check::<PackedMatrix>("MatMul", &[], 2, &[0, 2]);
}

#[test]
fn conv2d() {
    check::<PackedFilter>("Conv2D", &sliding(1, "SAME"), 4, &[1]);
}
