//! Listing and calling signatures. Names and shapes are those that TensorFlow saved.

use runnel::Code::{InvalidArgument, NotFound};
use runnel::{DType, SavedModel, Signature, Tensor};

use crate::assert_fails;
use crate::model_files::model;

fn rows(count: usize) -> Tensor {
    Tensor::new(&[count, 6], &vec![1_f32; count * 6]).unwrap()
}

#[test]
fn signatures_are_listed_without_the_initializer() {
    let model = SavedModel::open(model("module_signatures")).unwrap();
    let names = Vec::from_iter(model.signatures().iter().map(Signature::name));
    assert_eq!(names, ["compare", "serving_default", "weights"]);
    let b = &model.signature("compare").unwrap().inputs()[1];
    assert_eq!((b.name(), b.tensor_name(), b.dtype()), ("b", "compare_b:0", Some(DType::F32)));
    assert_eq!(b.shape(), Some(&[None, Some(6)][..]));
}

#[test]
fn inputs_go_by_name_in_any_order() {
    let model = SavedModel::open(model("module_signatures")).unwrap();
    let outputs = model.call("compare", &[("b", &rows(4)), ("a", &rows(3))]).unwrap();
    let shapes = Vec::from_iter(outputs.iter().map(|(_, value)| value.shape()));
    assert_eq!(shapes, [&[3, 4][..], &[3]]);
    let (name, _) = outputs.iter().next().unwrap();
    assert_fails(outputs.get("absent"), NotFound, name);
}

#[test]
fn a_mistake_is_answered_with_what_the_model_expects() {
    let (model, row) = (SavedModel::open(model("module_signatures")).unwrap(), rows(1));
    assert_fails(model.call("predict", &[]), NotFound, "has compare, serving_default, weights");
    let check = |inputs: &[(&str, &Tensor)], mistake: &str| {
        let expected = format!("{mistake}; signature 'compare' takes a: float[?,6], b: float[?,6]");
        assert_fails(model.call("compare", inputs), InvalidArgument, &expected);
    };
    check(&[("a", &row)], "input 'b' is missing");
    check(&[("a", &row), ("c", &row)], "there is no input 'c'");
    check(&[("a", &row), ("a", &row)], "input 'a' is given twice");
    check(&[("a", &Tensor::new(&[6], &[0_f32; 6]).unwrap())], "cannot be float[6]");
    check(&[("a", &Tensor::from_strings(&[1, 6], &["w"; 6]).unwrap())], "cannot be string[1,6]");
}
