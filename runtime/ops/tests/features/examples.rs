use runnel_core::{AttrValue, Code, DType, Result, Tensor};

use crate::{code, run, scalar, texts, values, vector};

/// A length-delimited protobuf field of fewer than 128 bytes.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

/// An example whose feature `n` has this serialized `Int64List`.
fn example(list: &[u8]) -> Vec<u8> {
    field(1, &field(1, &[field(1, b"n"), field(2, &field(3, list))].concat()))
}

fn parse_dense(examples: &[Vec<u8>], shape: &str, default: Tensor) -> Result<Tensor> {
    let inputs = [vector(examples), texts(&[]), texts(&[]), texts(&["n"]), texts(&[]), default];
    let none = ["sparse_types", "ragged_value_types", "ragged_split_types"];
    let mut attrs = none.map(|name| (name, AttrValue::EmptyList)).to_vec();
    attrs.push(("num_sparse", 0.into()));
    attrs.push(("dense_shapes", AttrValue::Shapes(vec![shape.parse()?])));
    Ok(run("ParseExampleV2", &inputs, &attrs)?.remove(0))
}

#[test]
fn lists_are_packed_or_not_and_the_last_of_a_key_counts() {
    let (packed, unpacked) = (example(&field(1, &[1, 2, 3])), example(&[8, 4, 8, 5]));
    let examples = [packed.clone(), Vec::new(), [packed, unpacked].concat()];
    let output = parse_dense(&examples, "[?]", scalar(9_i64)).unwrap();
    assert_eq!(output.shape()[..], [3, 3]);
    assert_eq!(values::<i64>(&output), [1, 2, 3, 9, 9, 9, 4, 5, 9]);
}

#[test]
fn examples_that_do_not_fit_are_refused() {
    let whole = example(&field(1, &[1, 2]));
    let parse = |bytes: &[u8], shape, dtype| {
        parse_dense(&[bytes.into()], shape, Tensor::zeros(dtype, &[0]).unwrap())
    };
    assert_eq!(values::<i64>(&parse(&whole, "[2]", DType::I64).unwrap()), [1, 2]);
    assert_eq!(code(parse(&whole, "[3]", DType::I64)), Code::InvalidArgument);
    assert_eq!(code(parse(&whole, "[2]", DType::F32)), Code::InvalidArgument);
    for len in 0..whole.len() {
        assert_eq!(code(parse(&whole[..len], "[2]", DType::I64)), Code::InvalidArgument);
    }
}
