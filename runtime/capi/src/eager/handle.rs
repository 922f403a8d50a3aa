//! Tensor handles: making, describing, reading and copying them.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::Arc;

use runnel::Result;
use runnel::internal::core::{Shape, invalid};
use runnel::internal::exec::eager::{HandleState, TensorHandle};

use super::custom_device::{self, CustomTensor};
use crate::boundary::{
    array, c_count, delete, guard, new_handle, release, required, shared, text_argument,
};
use crate::tensor::NO_DTYPE;
use crate::{TF_Status, TF_Tensor, TFE_Context};

/// A pointer to one is a share of a [`TensorHandle`], so making it costs no allocation.
pub type TFE_TensorHandle = HandleState;

/// The argument called `name`.
///
/// # Safety
/// `handle` is null or live.
#[inline]
pub(crate) unsafe fn handle_argument(
    handle: *const TFE_TensorHandle,
    name: &str,
) -> Result<TensorHandle> {
    // SAFETY: every handle comes from an `Arc`.
    required(unsafe { shared(handle) }, name).map(TensorHandle::from)
}

/// The array argument called `name`.
///
/// # Safety
/// `handles` is null or has `count` items, each null or live.
pub(crate) unsafe fn handle_arguments(
    handles: *const *mut TFE_TensorHandle,
    count: c_int,
    name: &str,
) -> Result<Vec<TensorHandle>> {
    // SAFETY: the contract is the same.
    unsafe { array(handles, count, name)?.iter().map(|&it| handle_argument(it, name)).collect() }
}

/// Hands a share to the C caller, who gives it to `TFE_DeleteTensorHandle`.
#[inline]
pub(crate) fn new_tensor_handle(handle: TensorHandle) -> *mut TFE_TensorHandle {
    Arc::<HandleState>::into_raw(handle.into()).cast_mut()
}

/// The guard of a function of a handle.
///
/// # Safety
/// Each pointer is null or live.
pub(super) unsafe fn with_handle<T>(
    handle: *const TFE_TensorHandle,
    status: *mut TF_Status,
    fallback: T,
    body: impl FnOnce(TensorHandle) -> Result<T>,
) -> T {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { guard(status.as_mut(), fallback, || body(handle_argument(handle, "handle")?)) }
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_NewTensorHandle(
    tensor: Option<&TF_Tensor>,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    guard(status, ptr::null_mut(), || {
        Ok(new_tensor_handle(TensorHandle::new(required(tensor, "tensor")?.to_runtime()?)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_NewTensorHandleFromTensor(
    _: *mut TFE_Context,
    tensor: Option<&TF_Tensor>,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    TFE_NewTensorHandle(tensor, status)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_DeleteTensorHandle(handle: *mut TFE_TensorHandle) {
    // SAFETY: the caller gives up its share.
    unsafe { release(handle) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDataType(handle: *mut TFE_TensorHandle) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { with_handle(handle, ptr::null_mut(), NO_DTYPE, |it| Ok(it.dtype() as c_int)) }
}

/// Exports functions that take a handle and a status.
macro_rules! readers {
    ($($name:ident -> $result:ty, or $fallback:expr, $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            handle: *mut TFE_TensorHandle,
            status: *mut TF_Status,
        ) -> $result {
            // SAFETY: the caller vouches for non-null pointers.
            unsafe { with_handle(handle, status, $fallback, $body) }
        }
    )*};
}

readers! {
    TFE_TensorHandleNumDims -> c_int, or -1, |it| Ok(c_count(it.shape()?.rank()));
    TFE_TensorHandleNumElements -> i64, or -1, |it| Ok(it.shape()?.element_count() as i64);
    TFE_TensorHandleDeviceName -> *const c_char, or ptr::null(),
        |it| Ok(it.device().name().as_ptr());
    TFE_TensorHandleBackingDeviceName -> *const c_char, or ptr::null(),
        |it| Ok(it.backing_device().name().as_ptr());
    TFE_TensorHandleDeviceType -> *const c_char, or ptr::null(),
        |it| Ok(it.device().device_type().as_ptr());
    TFE_TensorHandleDeviceID -> c_int, or -1, |it| Ok(c_count(it.device().ordinal()));
    TFE_TensorHandleGetStatus -> (), or (), |it| it.shape().map(drop);
    TFE_TensorHandleCopySharingTensor -> *mut TFE_TensorHandle, or ptr::null_mut(),
        |it| Ok(new_tensor_handle(it));
    TFE_TensorHandleResolve -> *mut TF_Tensor, or ptr::null_mut(), resolve;
    TFE_TensorHandleTensorDebugInfo -> *mut TFE_TensorDebugInfo, or ptr::null_mut(),
        |it| Ok(new_handle(TFE_TensorDebugInfo(it.shape()?)));
}

fn resolve(mut handle: TensorHandle) -> Result<*mut TF_Tensor> {
    if let Some(tensor) = handle.as_foreign::<CustomTensor>() {
        handle = tensor.copy_to_host(&handle)?;
    }
    TF_Tensor::view_of(handle.to_host()?).map(new_handle)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDim(
    handle: *mut TFE_TensorHandle,
    axis: c_int,
    status: *mut TF_Status,
) -> i64 {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_handle(handle, status, -1, |handle| size(&handle.shape()?, axis)) }
}

fn size(shape: &Shape, axis: c_int) -> Result<i64> {
    let size = usize::try_from(axis).ok().and_then(|axis| shape.get(axis));
    size.map(|&size| size as i64).ok_or_else(|| invalid!("shape {shape} has no axis {axis}"))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleCopyToDevice(
    handle: *mut TFE_TensorHandle,
    ctx: *mut TFE_Context,
    device_name: *const c_char,
    status: *mut TF_Status,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_handle(handle, status, ptr::null_mut(), |handle| {
            let context = required(ctx.as_ref(), "ctx")?;
            let name = text_argument(device_name, "device_name")?;
            custom_device::copy(context, &handle, name).map(new_tensor_handle)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CreatePackedTensorHandle(
    ctx: *mut TFE_Context,
    handles: *mut *mut TFE_TensorHandle,
    count: *mut c_int,
    status: *mut TF_Status,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), ptr::null_mut(), || {
            let parts = handle_arguments(handles, *required(count.as_ref(), "count")?, "handles")?;
            custom_device::pack(required(ctx.as_ref(), "ctx")?, parts).map(new_tensor_handle)
        })
    }
}

pub struct TFE_TensorDebugInfo(Shape);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_DeleteTensorDebugInfo(info: *mut TFE_TensorDebugInfo) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(info) }
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_TensorDebugInfoOnDeviceNumDims(info: Option<&TFE_TensorDebugInfo>) -> c_int {
    info.map_or(-1, |info| c_count(info.0.rank()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_TensorDebugInfoOnDeviceDim(
    info: Option<&TFE_TensorDebugInfo>,
    axis: c_int,
) -> i64 {
    info.and_then(|info| size(&info.0, axis).ok()).unwrap_or(-1)
}
