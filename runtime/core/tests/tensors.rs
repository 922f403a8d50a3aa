use std::cell::Cell;
use std::sync::Arc;

use runnel_core::{
    ByteString, Code, Complex32, DType, PartialShape, Result, Shape, Tensor, TensorAttr, Variable,
    f16,
};
use runnel_proto::TensorProto;

fn code<T>(result: Result<T>) -> Option<Code> {
    result.err().map(|error| error.code())
}

#[test]
fn impossible_sizes_are_errors() {
    assert_eq!(code(Tensor::zeros(DType::F32, &[1 << 40, 1 << 40])), Some(Code::InvalidArgument));
    assert_eq!(
        code(Tensor::zeros(DType::F32, &[0, 1 << 40, 1 << 40])),
        Some(Code::InvalidArgument)
    );
    assert_eq!(code(Tensor::zeros(DType::F32, &[1; 255])), Some(Code::InvalidArgument));
    assert_eq!(code(Shape::from_signed(&[2, -1])), Some(Code::InvalidArgument));
    for dtype in [DType::U8, DType::Complex128, DType::String] {
        assert_eq!(code(Tensor::zeros(dtype, &[1 << 62])), Some(Code::ResourceExhausted));
    }
}

#[test]
fn elements_are_aligned_for_vector_loads() {
    let tensors: Vec<_> = (1..40).map(|len| Tensor::zeros(DType::U8, &[len]).unwrap()).collect();
    assert!(tensors.iter().all(|tensor| tensor.as_bytes().unwrap().as_ptr().addr() % 64 == 0));
}

#[test]
fn a_write_does_not_show_in_a_clone() {
    let original = Tensor::vector(&[b"a".to_vec()]).unwrap();
    let mut clone = original.clone();
    assert!(!clone.is_unique());
    clone.as_mut_slice::<ByteString>().unwrap()[0].push(b'b');
    assert_eq!(original.as_slice::<ByteString>().unwrap(), [b"a"]);
}

#[test]
fn elements_cannot_be_seen_as_another_type() {
    let mut tensor = Tensor::vector(&[true, false]).unwrap();
    assert!(tensor.as_slice::<u8>().is_err() && tensor.items::<u16>().is_err());
    tensor.items_mut::<u8>().unwrap()[0] = 2;
    assert!(tensor.as_slice::<bool>().is_err());
}

#[test]
fn derived_data_lasts_until_a_write() {
    let builds = Cell::new(0);
    let sum = |tensor: &Tensor, key: usize| {
        let build = || {
            builds.set(builds.get() + 1);
            Ok(tensor.as_slice::<i32>()?.iter().sum::<i32>())
        };
        (*tensor.derived(&[key], build).unwrap(), builds.get())
    };
    let mut tensor = Tensor::vector(&[1, 2]).unwrap();
    assert_eq!(sum(&tensor, 0), (3, 1));
    assert_eq!(sum(&tensor.clone(), 0), (3, 1));
    assert_eq!(sum(&tensor, 1), (3, 2));
    assert_eq!(sum(&tensor.clone().reshape(&[2, 1]).unwrap(), 0), (3, 3));
    tensor.as_mut_slice().unwrap()[0] = 10;
    assert_eq!(sum(&tensor, 0), (12, 4));
    tensor.expose().unwrap();
    assert_eq!([sum(&tensor, 0), sum(&tensor, 0)], [(12, 5), (12, 6)]);
}

#[test]
fn foreign_code_cannot_change_a_constant_or_a_variable() {
    let constant = Tensor::scalar(1_u8).unwrap();
    let mut exposed = constant.clone();
    let address = exposed.expose().unwrap();
    let variable = Variable::new("v", DType::U8, PartialShape::UNKNOWN);
    variable.assign(exposed.clone()).unwrap();
    // SAFETY: `exposed` is alive and has one byte, to which no reference exists.
    unsafe { address.write(9) };
    let values = [&constant, &variable.read(DType::U8).unwrap(), &exposed];
    assert_eq!(values.map(|tensor| tensor.to_scalar::<u8>().unwrap()), [1, 1, 9]);
}

#[test]
fn foreign_memory_is_borrowed_if_aligned_and_otherwise_copied() {
    #[repr(align(64))]
    struct Aligned([u8; 3]);
    let (mut memory, guard) = (Aligned([1, 2, 3]), Arc::new(()));
    for (offset, holders) in [(0, 2), (1, 1)] {
        let data = memory.0[offset..].as_mut_ptr();
        // SAFETY: `memory` has two bytes from `offset` on, and outlives the tensor.
        let tensor =
            unsafe { Tensor::from_foreign(DType::U8, &[2], data, 2, Box::new(guard.clone())) }
                .unwrap();
        assert_eq!(tensor.as_bytes().unwrap(), &[1, 2, 3][offset..offset + 2]);
        assert_eq!(Arc::strong_count(&guard), holders);
    }
    assert_eq!(Arc::strong_count(&guard), 1);
}

fn decode(dtype: DType, fill: impl FnOnce(&mut TensorProto)) -> Result<Tensor> {
    let tensor_shape = PartialShape::from([Some(3)]).to_proto().into();
    let mut proto = TensorProto { dtype: dtype as i32, tensor_shape, ..Default::default() };
    fill(&mut proto);
    TensorAttr::from_proto(&proto)?.tensor().cloned()
}

#[test]
fn protos_repeat_their_last_value() {
    assert_eq!(decode(DType::F32, |_| {}), Tensor::vector(&[0_f32; 3]));
    assert_eq!(decode(DType::I8, |p| p.int_val = vec![1, -2]), Tensor::vector(&[1_i8, -2, -2]));
    assert_eq!(decode(DType::F16, |p| p.half_val = vec![0x3c00]), Tensor::vector(&[f16::ONE; 3]));
    let complex = decode(DType::Complex64, |p| p.scomplex_val = vec![1.0, 2.0]);
    assert_eq!(complex, Tensor::vector(&[Complex32::new(1.0, 2.0); 3]));
}

#[test]
fn packed_protos_must_have_the_right_length() {
    let packed = |dtype, bytes: &'static [u8]| decode(dtype, |p| p.tensor_content = bytes.into());
    assert_eq!(packed(DType::U16, &[1, 0, 2, 0, 0, 1]), Tensor::vector(&[1_u16, 2, 256]));
    assert_eq!(
        packed(DType::String, b"\x02\x00\x01abc"),
        Tensor::vector(&["ab", "", "c"].map(Vec::from))
    );
    assert_eq!(code(packed(DType::U16, &[1, 0])), Some(Code::InvalidArgument));
    assert_eq!(code(packed(DType::String, b"\x02\x00\x09abc")), Some(Code::InvalidArgument));
}

#[test]
fn partial_shapes_keep_what_is_known() {
    #[track_caller]
    fn check(a: &str, b: &str, merged: &str, broadcast: &str) {
        let (a, b): (PartialShape, PartialShape) = (a.parse().unwrap(), b.parse().unwrap());
        let show =
            |result: Result<PartialShape>| result.map_or("error".into(), |shape| shape.to_string());
        assert_eq!([show(a.merge(&b)), show(a.broadcast(&b))], [merged, broadcast]);
    }
    check("?", "[2]", "[2]", "?");
    check("[2,?]", "[?,1]", "[2,1]", "[2,?]");
    check("[3,1]", "[4]", "error", "[3,4]");
    check("[]", "[0]", "error", "[0]");
    check("[2]", "[3]", "error", "error");
}
