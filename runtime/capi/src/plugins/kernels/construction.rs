//! What a kernel's `create_func` may call.

use std::ffi::{c_char, c_int, c_uchar, c_void};
use std::ptr;

use runnel::internal::core::{
    BoundOp, ByteString, FromAttr, FunctionRef, PartialShape, TensorAttr, ensure, error, invalid,
};
use runnel::internal::proto::NodeDef;
use runnel::internal::proto::attr_value::Value;
use runnel::{DType, Result};

use super::TF_StringView;
use crate::boundary::{guard, required, text_argument, write_one, write_results};
use crate::graph::{first, hand_over, pack, signed_sizes};
use crate::messages::new_buffer;
use crate::{TF_AttrMetadata, TF_Buffer, TF_Status, TF_Tensor};

pub struct TF_OpKernelConstruction<'a> {
    pub(super) op: &'a BoundOp,
    pub(super) node: &'a NodeDef,
    pub(super) outcome: Result<()>,
}

/// An attribute, with TensorFlow's code for one that is absent.
pub(crate) fn attr<'a, T: FromAttr<'a>>(op: &'a BoundOp, name: &str) -> Result<T> {
    match op.attrs().value(name) {
        Some(_) => op.attrs().get(name),
        None => Err(error!(NotFound, "{} has no attribute '{name}'", op.name())),
    }
}

/// The guard of the functions that read an attribute.
///
/// # Safety
/// Each pointer is null or live.
unsafe fn read<T>(
    ctx: *mut TF_OpKernelConstruction,
    name: *const c_char,
    status: *mut TF_Status,
    fallback: T,
    body: impl FnOnce(&TF_OpKernelConstruction, &str) -> Result<T>,
) -> T {
    // SAFETY: the caller vouches for non-null pointers.
    let (ctx, name, status) =
        unsafe { (ctx.as_ref(), text_argument(name, "attr_name"), status.as_mut()) };
    guard(status, fallback, || body(required(ctx, "ctx")?, name?))
}

/// Defines the getters of one value and of a list, given how each value is converted.
macro_rules! getters {
    ($($one:ident, $list:ident: $ours:ty => $theirs:ty, $convert:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $one(
            ctx: *mut TF_OpKernelConstruction,
            name: *const c_char,
            value: *mut $theirs,
            status: *mut TF_Status,
        ) {
            let convert: fn($ours) -> Result<$theirs> = $convert;
            // SAFETY: the caller vouches for non-null pointers.
            unsafe {
                read(ctx, name, status, (), |ctx, name| {
                    write_results(value, vec![convert(attr(ctx.op, name)?)?], "val")
                });
            }
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $list(
            ctx: *mut TF_OpKernelConstruction,
            name: *const c_char,
            values: *mut $theirs,
            room: c_int,
            status: *mut TF_Status,
        ) {
            let convert: fn($ours) -> Result<$theirs> = $convert;
            // SAFETY: the caller vouches for non-null pointers, and for the room.
            unsafe {
                read(ctx, name, status, (), |ctx, name| {
                    let list = first::<$ours>(attr(ctx.op, name)?, room).iter().copied();
                    write_results(values, list.map(convert).collect::<Result<_>>()?, "vals")
                });
            }
        }
    )*};
}

getters! {
    TF_OpKernelConstruction_GetAttrType, TF_OpKernelConstruction_GetAttrTypeList:
        DType => c_int, |dtype| Ok(dtype as c_int);
    TF_OpKernelConstruction_GetAttrInt32, TF_OpKernelConstruction_GetAttrInt32List:
        i64 => i32, |int| int.try_into().map_err(|_| invalid!("{int} does not fit an int32"));
    TF_OpKernelConstruction_GetAttrInt64, TF_OpKernelConstruction_GetAttrInt64List:
        i64 => i64, Ok;
    TF_OpKernelConstruction_GetAttrFloat, TF_OpKernelConstruction_GetAttrFloatList:
        f32 => f32, Ok;
    TF_OpKernelConstruction_GetAttrBool, TF_OpKernelConstruction_GetAttrBoolList:
        bool => c_uchar, |flag| Ok(flag.into());
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrSize(
    ctx: *mut TF_OpKernelConstruction,
    name: *const c_char,
    list_size: *mut i32,
    total_size: *mut i32,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        let sizes = read(ctx, name, status, [-1; 2], |ctx, name| {
            let value = ctx.op.attrs().value(name);
            let value =
                value.ok_or_else(|| invalid!("{} has no attribute '{name}'", ctx.op.name()))?;
            let metadata = TF_AttrMetadata::of(ctx.op, name, value);
            Ok([metadata.list_size, metadata.total_size]
                .map(|it| it.try_into().unwrap_or(i32::MAX)))
        });
        write_one(list_size, sizes[0]);
        write_one(total_size, sizes[1]);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrString(
    ctx: *mut TF_OpKernelConstruction,
    name: *const c_char,
    value: *mut c_char,
    room: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(ctx, name, status, (), |ctx, name| {
            let bytes = attr::<&[u8]>(ctx.op, name)?.iter().copied().take(room);
            write_results(value.cast(), bytes.collect(), "val")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrStringList(
    ctx: *mut TF_OpKernelConstruction,
    name: *const c_char,
    values: *mut *mut c_char,
    lengths: *mut usize,
    room: c_int,
    storage: *mut c_void,
    storage_size: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(ctx, name, status, (), |ctx, name| {
            let strings: &[ByteString] = first(attr(ctx.op, name)?, room);
            write_results(lengths, strings.iter().map(Vec::len).collect(), "lengths")?;
            write_results(values.cast(), pack(strings, storage.cast(), storage_size)?, "values")
        });
    }
}

/// # Safety
/// `handles` is null or has room for the tensors.
unsafe fn give_tensors(handles: *mut *mut TF_Tensor, values: &[TensorAttr]) -> Result<()> {
    let tensors = values.iter().map(|value| TF_Tensor::from_runtime(value.tensor()?.clone()));
    // SAFETY: the contract is the same.
    unsafe { hand_over(handles, tensors.collect::<Result<_>>()?) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrTensor(
    ctx: *mut TF_OpKernelConstruction,
    name: *const c_char,
    value: *mut *mut TF_Tensor,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        read(ctx, name, status, (), |ctx, name| {
            give_tensors(value, std::slice::from_ref(attr(ctx.op, name)?))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrTensorList(
    ctx: *mut TF_OpKernelConstruction,
    name: *const c_char,
    values: *mut *mut TF_Tensor,
    room: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(ctx, name, status, (), |ctx, name| {
            give_tensors(values, first(attr(ctx.op, name)?, room))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrTensorShape(
    ctx: *mut TF_OpKernelConstruction,
    name: *const c_char,
    dims: *mut i64,
    rank: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        read(ctx, name, status, (), |ctx, name| {
            let shape: &PartialShape = attr(ctx.op, name)?;
            ensure!(
                shape.rank() == Some(rank),
                "attribute '{name}' is {shape}, not of rank {rank}"
            );
            write_results(dims, signed_sizes(shape), "dims")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetAttrFunction(
    ctx: *mut TF_OpKernelConstruction,
    name: *const c_char,
    status: *mut TF_Status,
) -> *mut TF_Buffer {
    let serialize = |ctx: &TF_OpKernelConstruction, name: &str| {
        attr::<&FunctionRef>(ctx.op, name)?;
        match ctx.node.attr.get(name).and_then(|attr| attr.value.as_ref()) {
            Some(Value::Func(function)) => new_buffer(&**function),
            _ => Err(error!(Internal, "the node has lost its attribute '{name}'")),
        }
    };
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { read(ctx, name, status, ptr::null_mut(), serialize) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_HasAttr(
    ctx: *mut TF_OpKernelConstruction,
    name: *const c_char,
    status: *mut TF_Status,
) -> bool {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { read(ctx, name, status, false, |ctx, name| Ok(ctx.op.attrs().value(name).is_some())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetName(
    ctx: *mut TF_OpKernelConstruction,
) -> TF_StringView {
    // SAFETY: the caller vouches for a non-null pointer.
    TF_StringView::of(unsafe { ctx.as_ref() }.map_or("", |ctx| &ctx.node.name))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_GetNodeDef(
    ctx: *mut TF_OpKernelConstruction,
    status: *mut TF_Status,
) -> *mut TF_Buffer {
    // SAFETY: the caller vouches for non-null pointers.
    let (ctx, status) = unsafe { (ctx.as_ref(), status.as_mut()) };
    guard(status, ptr::null_mut(), || new_buffer(required(ctx, "ctx")?.node))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelConstruction_Failure(
    ctx: *mut TF_OpKernelConstruction,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (ctx, status) = unsafe { (ctx.as_mut(), status.as_ref()) };
    if let Some(ctx) = ctx.filter(|ctx| ctx.outcome.is_ok()) {
        ctx.outcome = required(status, "status").and_then(TF_Status::to_result);
    }
}
