//! Attribute values as C passes them, to graphs and to eager ops alike.

use std::ffi::{c_char, c_int, c_uchar, c_void};

use runnel::internal::core::{AttrValue, Attrs, FunctionRef, PartialShape, TensorAttr};
use runnel::internal::proto::{self, attr_value::Value};
use runnel::{DType, Result};

use crate::TF_Tensor;
use crate::boundary::{array, required, sized_text};

/// A rank below zero stands for an unknown one.
///
/// # Safety
/// `dims` is null or has `rank` sizes.
pub(crate) unsafe fn partial_shape(dims: *const i64, rank: c_int) -> Result<PartialShape> {
    if rank < 0 {
        return Ok(PartialShape::UNKNOWN);
    }
    // SAFETY: the contract is the same.
    PartialShape::from_signed(unsafe { array(dims, rank, "dims") }?)
}

/// A copy, since the caller may go on to write to its tensor or free it.
pub(crate) fn tensor_attr(tensor: Option<&TF_Tensor>) -> Result<TensorAttr> {
    Ok(required(tensor, "value")?.to_runtime()?.into_private()?.into())
}

pub(crate) fn attr_value(value: &proto::AttrValue) -> Result<AttrValue> {
    match &value.value {
        Some(Value::Placeholder(name)) => Ok(AttrValue::Placeholder(name.clone())),
        _ => AttrValue::from_proto(value, &Attrs::default()),
    }
}

/// # Safety
/// Each array is null or has `count` items, and each string is null or has its length.
pub(crate) unsafe fn strings(
    values: *const *const c_void,
    lengths: *const usize,
    count: c_int,
) -> Result<AttrValue> {
    // SAFETY: the contract is the same.
    unsafe {
        let pairs = array(values, count, "values")?.iter().zip(array(lengths, count, "lengths")?);
        let strings =
            pairs.map(|(value, &len)| Ok(array(value.cast(), len, "values[i]")?.to_vec()));
        strings.collect::<Result<_>>().map(AttrValue::Strings)
    }
}

/// # Safety
/// `values` is null or has `count` items.
pub(crate) unsafe fn bools(values: *const c_uchar, count: c_int) -> Result<AttrValue> {
    // SAFETY: the contract is the same.
    let values = unsafe { array(values, count, "values") }?;
    Ok(AttrValue::Bools(values.iter().map(|&it| it != 0).collect()))
}

/// # Safety
/// `values` is null or has `count` items.
pub(crate) unsafe fn types(values: *const c_int, count: c_int) -> Result<AttrValue> {
    // SAFETY: the contract is the same.
    let values = unsafe { array(values, count, "values") }?;
    values.iter().map(|&it| DType::try_from(it)).collect::<Result<_>>().map(AttrValue::Types)
}

/// # Safety
/// Each array is null or has `count` items, and each shape is as [`partial_shape`] asks.
pub(crate) unsafe fn shapes(
    dims: *const *const i64,
    num_dims: *const c_int,
    count: c_int,
) -> Result<AttrValue> {
    // SAFETY: the contract is the same.
    unsafe {
        let pairs = array(dims, count, "dims")?.iter().zip(array(num_dims, count, "num_dims")?);
        let shapes = pairs.map(|(&dims, &rank)| partial_shape(dims, rank));
        shapes.collect::<Result<_>>().map(AttrValue::Shapes)
    }
}

/// # Safety
/// `name` is null or has `length` bytes.
pub(crate) unsafe fn function_name(name: *const c_char, length: usize) -> Result<AttrValue> {
    // SAFETY: the contract is the same.
    let name = unsafe { sized_text(name, length, "value") }?.into();
    Ok(AttrValue::Function(FunctionRef { name, attrs: Attrs::default() }))
}
