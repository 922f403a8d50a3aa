//! Shape functions on partly known inputs.

use runnel_core::{DType, Facts};

use crate::eager::{AttrList, Eager, sliding};

const REFUSED: &str = "INVALID_ARGUMENT";

#[track_caller]
fn check(op: &str, attrs: AttrList, inputs: &[&str], expected: &str) {
    let dtypes = vec![DType::F32; inputs.len()];
    let bound = Eager::new().bind(op, &dtypes, attrs.iter().cloned().collect()).unwrap();
    let facts = |shape: &&str| Facts { shape: shape.parse().unwrap(), ..Facts::default() };
    let facts: Vec<_> = inputs.iter().map(facts).collect();
    let actual = match Facts::infer(&bound, &facts.iter().collect::<Vec<_>>()) {
        Ok(outputs) => outputs[0].shape.to_string(),
        Err(error) => error.code().to_string(),
    };
    assert_eq!(actual, expected, "{op} on {inputs:?}");
}

#[test]
fn products() {
    check("MatMul", &[], &["[?,3]", "?"], "[?,?]");
    check("MatMul", &[("transpose_b", true.into())], &["[2,?]", "[5,3]"], "[2,5]");
    check("MatMul", &[], &["[2,3]", "[4,5]"], REFUSED);
    check("BatchMatMul", &[], &["[?,2,3]", "[7,3,?]"], "[7,2,?]");
    check("BatchMatMul", &[], &["[1,2,3]", "[7,3,4]"], REFUSED);
    check("BatchMatMulV2", &[], &["[5,1,2,3]", "[7,3,4]"], "[5,7,2,4]");
    check("BatchMatMulV2", &[], &["?", "[7,3,4]"], "?");
    let equation = [("equation", "...ij,...j->i...".into())];
    check("Einsum", &equation, &["[?,1,2,?]", "[5,3]"], "[2,?,5]");
    check("Einsum", &equation, &["[2,4]", "[3]"], REFUSED);
}

#[test]
fn windows() {
    check("Conv2D", &sliding(2, "SAME"), &["[?,7,?,3]", "[3,3,3,8]"], "[?,4,?,8]");
    check("Conv2D", &sliding(2, "VALID"), &["[1,7,8,6]", "[3,3,3,8]"], "[1,3,3,8]");
    check("Conv2D", &sliding(1, "VALID"), &["[1,2,8,3]", "[3,3,3,8]"], REFUSED);
    check("Conv2D", &sliding(0, "SAME"), &["?", "?"], REFUSED);
    check("DepthwiseConv2dNative", &sliding(1, "SAME"), &["?", "[3,3,4,2]"], "[?,?,?,8]");
    let pooling = [sliding(2, "VALID"), vec![("ksize", vec![1, 3, 2, 1].into())]].concat();
    check("MaxPool", &pooling, &["[?,8,8,5]"], "[?,3,4,5]");
}

#[test]
fn channels() {
    check("BiasAdd", &[("data_format", "NCHW".into())], &["[2,?,4]", "[3]"], "[2,3,4]");
    check("BiasAdd", &[], &["[2,4]", "[3]"], REFUSED);
    check("BiasAddGrad", &[], &["?"], "[?]");
    let inputs = ["?", "[3]", "[?]", "[0]", "[0]"];
    check("FusedBatchNormV3", &[], &inputs, "[?,?,?,3]");
    check("FusedBatchNormV3", &[("is_training", false.into())], &inputs, REFUSED);
}
