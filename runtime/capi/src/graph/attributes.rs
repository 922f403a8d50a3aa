//! Reading an operation's attributes.

use std::ffi::{c_char, c_int, c_uchar, c_void};
use std::ptr;

use runnel::internal::core::{
    AttrKind, AttrValue, BoundOp, ByteString, FromAttr, Node, PartialShape, TensorAttr, ensure,
    error,
};
use runnel::{Code, DType, Error, Result};

use super::operation::inspect;
use crate::boundary::{
    c_count, guard, new_handle, required, text_argument, write_one, write_results,
};
use crate::messages::{encode, fill_buffer};
use crate::{TF_Buffer, TF_Operation, TF_Status, TF_Tensor};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TF_AttrMetadata {
    pub is_list: c_uchar,
    pub list_size: i64,
    pub r#type: c_int,
    pub total_size: i64,
}

impl TF_AttrMetadata {
    const BLANK: Self = Self { is_list: 0, list_size: -1, r#type: 0, total_size: -1 };

    pub(crate) fn of(op: &BoundOp, name: &str, value: &AttrValue) -> Self {
        let declared = || Some(op.schema().attr(name)?.kind);
        let kind = match value {
            AttrValue::Placeholder(_) => None,
            // Nothing says what an undeclared empty list is a list of.
            value => AttrKind::of(value).or_else(declared).or(Some(AttrKind::String)),
        };
        let total_size = match value {
            AttrValue::String(string) => Some(string.len()),
            AttrValue::Strings(strings) => Some(strings.iter().map(Vec::len).sum()),
            AttrValue::Shape(shape) => shape.rank(),
            AttrValue::Shapes(shapes) => Some(shapes.iter().filter_map(PartialShape::rank).sum()),
            _ => matches!(kind, Some(AttrKind::String | AttrKind::Shape)).then_some(0),
        };
        let signed = |size: Option<usize>| size.map_or(-1, |size| size as i64);
        Self {
            is_list: value.list_len().is_some().into(),
            list_size: signed(value.list_len()),
            r#type: type_number(kind),
            total_size: signed(total_size),
        }
    }
}

/// The `TF_AttrType`, where no kind means a placeholder.
pub(crate) fn type_number(kind: Option<AttrKind>) -> c_int {
    match kind {
        Some(AttrKind::String) => 0,
        Some(AttrKind::Int) => 1,
        Some(AttrKind::Float) => 2,
        Some(AttrKind::Bool) => 3,
        Some(AttrKind::Type) => 4,
        Some(AttrKind::Shape) => 5,
        Some(AttrKind::Tensor) => 6,
        None => 7,
        Some(AttrKind::Function) => 8,
    }
}

struct Attr<'a> {
    node: &'a Node,
    name: &'a str,
    value: &'a AttrValue,
}

impl<'a> Attr<'a> {
    fn get<T: FromAttr<'a>>(&self) -> Result<T> {
        self.node.op.attrs().get(self.name).map_err(|error| error.context(&**self.node))
    }
}

/// The guard of the getters. TensorFlow's differ in their code for an attribute that is `absent`.
///
/// # Safety
/// Each pointer is null or live.
unsafe fn read(
    oper: *mut TF_Operation,
    name: *const c_char,
    status: *mut TF_Status,
    absent: Code,
    body: impl FnOnce(Attr) -> Result<()>,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (oper, name, status) =
        unsafe { (oper.as_ref(), text_argument(name, "attr_name"), status.as_mut()) };
    guard(status, (), || {
        required(oper, "oper")?.view(|view| {
            let (node, name) = (view.node, name?);
            let absent = || Error::new(absent, format!("{} has no attribute '{name}'", **node));
            body(Attr { node, name, value: node.op.attrs().value(name).ok_or_else(absent)? })
        })
    });
}

pub(crate) fn signed_sizes(shape: &PartialShape) -> Vec<i64> {
    let dims = shape.dims().unwrap_or_default().iter();
    dims.map(|size| size.map_or(-1, |size| size as i64)).collect()
}

/// The items that there is room for.
pub(crate) fn first<T>(items: &[T], room: c_int) -> &[T] {
    &items[..items.len().min(room.try_into().unwrap_or(0))]
}

/// Lays `items` end to end in `storage`, and returns where each one begins.
///
/// # Safety
/// `storage` is null or has room for `room` elements.
pub(crate) unsafe fn pack<T: Copy>(
    items: &[Vec<T>],
    storage: *mut T,
    room: usize,
) -> Result<Vec<*mut T>> {
    let all = items.concat();
    ensure!(all.len() <= room, "`storage` has room for {room}, but {} are needed", all.len());
    // SAFETY: the contract is the same.
    unsafe { write_results(storage, all, "storage") }?;
    let mut next = storage;
    let start = |item: &Vec<T>| {
        let after = next.wrapping_add(item.len());
        std::mem::replace(&mut next, after)
    };
    Ok(items.iter().map(start).collect())
}

/// Hands over all of `values`, or none.
///
/// # Safety
/// `handles` is null or has room for them.
pub(crate) unsafe fn hand_over<T>(handles: *mut *mut T, values: Vec<T>) -> Result<()> {
    ensure!(values.is_empty() || !handles.is_null(), "the place for the result is null");
    // SAFETY: the contract is the same.
    unsafe { write_results(handles, values.into_iter().map(new_handle).collect(), "values") }
}

fn tensor(attr: &TensorAttr) -> Result<TF_Tensor> {
    TF_Tensor::from_runtime(attr.tensor()?.clone())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrMetadata(
    oper: *mut TF_Operation,
    name: *const c_char,
    status: *mut TF_Status,
) -> TF_AttrMetadata {
    let mut metadata = TF_AttrMetadata::BLANK;
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        read(oper, name, status, Code::InvalidArgument, |attr| {
            metadata = TF_AttrMetadata::of(&attr.node.op, attr.name, attr.value);
            Ok(())
        });
    }
    metadata
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrString(
    oper: *mut TF_Operation,
    name: *const c_char,
    value: *mut c_void,
    max_length: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::InvalidArgument, |attr| {
            let bytes = attr.get::<&[u8]>()?.iter().copied().take(max_length);
            write_results(value.cast(), bytes.collect(), "value")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrStringList(
    oper: *mut TF_Operation,
    name: *const c_char,
    values: *mut *mut c_void,
    lengths: *mut usize,
    max_values: c_int,
    storage: *mut c_void,
    storage_size: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::InvalidArgument, |attr| {
            let strings: &[ByteString] = first(attr.get()?, max_values);
            write_results(values.cast(), pack(strings, storage.cast(), storage_size)?, "values")?;
            write_results(lengths, strings.iter().map(Vec::len).collect(), "lengths")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrInt(
    oper: *mut TF_Operation,
    name: *const c_char,
    value: *mut i64,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::NotFound, |attr| {
            write_results(value, vec![attr.get()?], "value")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrIntList(
    oper: *mut TF_Operation,
    name: *const c_char,
    values: *mut i64,
    max_values: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::InvalidArgument, |attr| {
            write_results(values, first(attr.get()?, max_values).to_vec(), "values")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrFloat(
    oper: *mut TF_Operation,
    name: *const c_char,
    value: *mut f32,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::NotFound, |attr| {
            write_results(value, vec![attr.get()?], "value")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrFloatList(
    oper: *mut TF_Operation,
    name: *const c_char,
    values: *mut f32,
    max_values: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::InvalidArgument, |attr| {
            write_results(values, first(attr.get()?, max_values).to_vec(), "values")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrBool(
    oper: *mut TF_Operation,
    name: *const c_char,
    value: *mut c_uchar,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::NotFound, |attr| {
            write_results(value, vec![attr.get::<bool>()?.into()], "value")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrBoolList(
    oper: *mut TF_Operation,
    name: *const c_char,
    values: *mut c_uchar,
    max_values: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::InvalidArgument, |attr| {
            let items = first::<bool>(attr.get()?, max_values).iter();
            write_results(values, items.map(|&item| item.into()).collect(), "values")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrType(
    oper: *mut TF_Operation,
    name: *const c_char,
    value: *mut c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::NotFound, |attr| {
            write_results(value, vec![attr.get::<DType>()? as c_int], "value")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTypeList(
    oper: *mut TF_Operation,
    name: *const c_char,
    values: *mut c_int,
    max_values: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::InvalidArgument, |attr| {
            let items = first::<DType>(attr.get()?, max_values).iter();
            write_results(values, items.map(|&item| item as c_int).collect(), "values")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrShape(
    oper: *mut TF_Operation,
    name: *const c_char,
    dims: *mut i64,
    num_dims: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::NotFound, |attr| {
            write_results(dims, first(&signed_sizes(attr.get()?), num_dims).to_vec(), "dims")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrShapeList(
    oper: *mut TF_Operation,
    name: *const c_char,
    dims: *mut *mut i64,
    num_dims: *mut c_int,
    max_shapes: c_int,
    storage: *mut i64,
    storage_size: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::NotFound, |attr| {
            let shapes: &[PartialShape] = first(attr.get()?, max_shapes);
            let sizes: Vec<_> = shapes.iter().map(signed_sizes).collect();
            write_results(
                dims,
                pack(&sizes, storage, storage_size.try_into().unwrap_or(0))?,
                "dims",
            )?;
            let ranks = shapes.iter().map(|shape| shape.rank().map_or(-1, c_count));
            write_results(num_dims, ranks.collect(), "num_dims")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTensorShapeProto(
    oper: *mut TF_Operation,
    name: *const c_char,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::InvalidArgument, |attr| {
            fill_buffer(output, &attr.get::<&PartialShape>()?.to_proto())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTensorShapeProtoList(
    oper: *mut TF_Operation,
    name: *const c_char,
    values: *mut *mut TF_Buffer,
    max_values: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::InvalidArgument, |attr| {
            let shapes = first::<PartialShape>(attr.get()?, max_values).iter();
            let buffers = shapes.map(|shape| TF_Buffer::copy_of(&encode(&shape.to_proto())?));
            hand_over(values, buffers.collect::<Result<_>>()?)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTensor(
    oper: *mut TF_Operation,
    name: *const c_char,
    value: *mut *mut TF_Tensor,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        write_one(value, ptr::null_mut());
        read(oper, name, status, Code::NotFound, |attr| {
            hand_over(value, vec![tensor(attr.get()?)?])
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrTensorList(
    oper: *mut TF_Operation,
    name: *const c_char,
    values: *mut *mut TF_Tensor,
    max_values: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::NotFound, |attr| {
            hand_over(
                values,
                first(attr.get()?, max_values).iter().map(tensor).collect::<Result<_>>()?,
            )
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrValueProto(
    oper: *mut TF_Operation,
    name: *const c_char,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(oper, name, status, Code::InvalidArgument, |attr| {
            fill_buffer(output, &attr.value.to_proto()?)
        });
    }
}

fn attr_name(node: &Node, index: c_int) -> Option<&str> {
    Some(node.op.attrs().iter().nth(index.try_into().ok()?)?.0)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetNumAttrs(oper: *mut TF_Operation) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { inspect(oper, 0, |view| c_count(view.node.op.attrs().iter().count())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrNameLength(
    oper: *mut TF_Operation,
    index: c_int,
) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe {
        inspect(oper, -1, |view| attr_name(view.node, index).map_or(-1, |it| c_count(it.len())))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetAttrName(
    oper: *mut TF_Operation,
    index: c_int,
    output: *mut c_char,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        guard(status.as_mut(), (), || {
            required(oper.as_ref(), "oper")?.view(|view| {
                let absent = || error!(OutOfRange, "{} has no attribute {index}", **view.node);
                let name = attr_name(view.node, index).ok_or_else(absent)?;
                write_results(output.cast(), name.as_bytes().to_vec(), "output")
            })
        });
    }
}
