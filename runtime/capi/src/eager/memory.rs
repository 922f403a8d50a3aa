//! The memory behind handles, as addresses.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use runnel::internal::core::{Device, Shape, Tensor, error, invalid};
use runnel::internal::exec::eager::{Place, TensorHandle};
use runnel::{DType, Result};

use super::context::with_context;
use super::custom_device::CustomTensor;
use super::handle::{new_tensor_handle, with_handle};
use crate::boundary::{array, guard, new_handle, text_argument};
use crate::tensor_memory::{Deallocator, Memory};
use crate::{TF_Status, TF_Tensor, TFE_Context, TFE_TensorHandle};

fn element_size(dtype: DType) -> Result<usize> {
    dtype.size().ok_or_else(|| invalid!("a {dtype} tensor is not plain memory"))
}

/// Where the elements are, on whichever device, once all work on them is done. Null if none.
pub(super) fn address(handle: &TensorHandle) -> Result<*mut c_void> {
    if let Some(custom) = handle.as_foreign::<CustomTensor>() {
        return Ok(custom.data);
    }
    let tensor = handle.tensor()?;
    element_size(tensor.dtype())?;
    match tensor.device_memory() {
        _ if tensor.is_empty() => Ok(ptr::null_mut()),
        None => Ok(tensor.as_bytes()?.as_ptr().cast_mut().cast()),
        Some(memory) => {
            memory.stream().synchronize()?;
            let device = handle.backing_device();
            memory.address().ok_or_else(|| error!(Unimplemented, "{device} has no addresses"))
        }
    }
}

/// A handle to the caller's memory on `device`. `owner` is dropped when that is no longer needed.
///
/// # Safety
/// `data` is valid on the device for `len` bytes until then.
pub(super) unsafe fn adopt(
    device: &dyn Device,
    (dtype, shape): (DType, Shape),
    (data, len): (*mut c_void, usize),
    owner: Box<dyn Send + Sync>,
) -> Result<TensorHandle> {
    let (place, needed) =
        (Place::of(device), element_size(dtype)?.saturating_mul(shape.element_count()));
    let tensor = match device.stream().filter(|_| needed > 0) {
        // SAFETY: the contract is the same.
        None => unsafe { Tensor::from_foreign(dtype, &shape, data.cast(), len, owner) }?,
        Some(_) if data.is_null() || len < needed => {
            return Err(invalid!("shape {shape} of {dtype} needs {needed} bytes of memory"));
        }
        Some(stream) => {
            // SAFETY: the contract is the same.
            let memory = unsafe { stream.adopt(data, len, owner) };
            let refusal =
                || error!(Unimplemented, "{place} cannot use memory that it did not allocate");
            Tensor::on_device(dtype, shape, memory.ok_or_else(refusal)?)
        }
    };
    Ok(TensorHandle::placed(tensor, place, place))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDevicePointer(
    handle: *mut TFE_TensorHandle,
    status: *mut TF_Status,
) -> *mut c_void {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_handle(handle, status, ptr::null_mut(), |handle| address(&handle)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_TensorHandleDeviceMemorySize(
    handle: *mut TFE_TensorHandle,
    status: *mut TF_Status,
) -> usize {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_handle(handle, status, 0, |it| Ok(it.tensor()?.len() * element_size(it.dtype())?))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_NewTensorHandleFromDeviceMemory(
    ctx: *mut TFE_Context,
    device_name: *const c_char,
    dtype: c_int,
    dims: *const i64,
    num_dims: c_int,
    data: *mut c_void,
    len: usize,
    deallocator: Option<Deallocator>,
    deallocator_arg: *mut c_void,
    status: *mut TF_Status,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller vouches for non-null pointers, and lends the data until the deallocator
    // runs, which is at once on failure.
    unsafe {
        let owner = Box::new(Memory::borrowed(data, len, deallocator, deallocator_arg));
        with_context(ctx, status, ptr::null_mut(), |context| {
            let device = context.find_device(text_argument(device_name, "device_name")?)?;
            let shape = Shape::from_signed(array(dims, num_dims, "dims")?)?;
            adopt(&*device, (DType::try_from(dtype)?, shape), (data, len), owner)
                .map(new_tensor_handle)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_AllocateHostTensor(
    ctx: *mut TFE_Context,
    dtype: c_int,
    dims: *const i64,
    num_dims: c_int,
    status: *mut TF_Status,
) -> *mut TF_Tensor {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, ptr::null_mut(), |_| {
            let shape = Shape::from_signed(array(dims, num_dims, "dims")?)?;
            TF_Tensor::zeros(DType::try_from(dtype)?, &shape).map(new_handle)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_NewTensorHandleFromScalar(
    dtype: c_int,
    data: *mut c_void,
    len: usize,
    status: Option<&mut TF_Status>,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller vouches for `len` bytes.
    let bytes = unsafe { array(data.cast(), len, "data") };
    guard(status, ptr::null_mut(), || {
        let scalar = Tensor::from_bytes(DType::try_from(dtype)?, &[], bytes?)?;
        Ok(new_tensor_handle(TensorHandle::new(scalar)))
    })
}
