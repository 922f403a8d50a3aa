//! The ops that turn raw features into numbers: strings, examples, tables and sparse tensors.
//! Expected values and codes are TensorFlow 2.22's, but for sizes that it would try to allocate.

#[expect(dead_code, reason = "only the layers slide windows")]
#[path = "../layers/eager.rs"]
mod eager;
mod examples;
mod sparse;
mod strings;
mod tables;

use eager::{AttrList, Eager};
use runnel_core::{Code, Element, Result, Tensor};

fn run(op: &str, inputs: &[Tensor], attrs: AttrList) -> Result<Vec<Tensor>> {
    Eager::new().run(op, inputs, attrs)
}

#[track_caller]
fn code<T: std::fmt::Debug>(result: Result<T>) -> Code {
    result.unwrap_err().code()
}

fn scalar<T: Element>(value: T) -> Tensor {
    Tensor::scalar(value).unwrap()
}

fn vector<T: Element>(values: &[T]) -> Tensor {
    Tensor::vector(values).unwrap()
}

fn text(text: &str) -> Tensor {
    scalar(Vec::from(text))
}

fn texts(texts: &[&str]) -> Tensor {
    vector(&texts.iter().map(|&text| Vec::from(text)).collect::<Vec<_>>())
}

fn values<T: Element>(tensor: &Tensor) -> Vec<T> {
    tensor.as_slice().unwrap().to_vec()
}

fn strings(tensor: &Tensor) -> Vec<String> {
    values(tensor).into_iter().map(|bytes| String::from_utf8(bytes).unwrap()).collect()
}
