//! DLPack: tensors that other libraries share without a copy.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, OnceLock};

use runnel::internal::core::{CPU, Shape, ensure, error, invalid};
use runnel::internal::exec::eager::TensorHandle;
use runnel::{DType, Result};

use super::context::with_context;
use super::handle::{new_tensor_handle, with_handle};
use super::memory::{address, adopt};
use crate::boundary::{array, c_count, delete, new_handle, required};
use crate::{TF_Status, TFE_Context, TFE_TensorHandle};

/// DLPack's number for each type of device.
const DEVICE_TYPES: [(i32, &str); 2] = [(1, CPU), (2, "GPU")];
/// Host memory that CUDA has pinned.
const CUDA_HOST: i32 = 3;

/// DLPack's code for each kind of number.
const TYPE_CODES: [(u8, &[DType]); 6] = [
    (0, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (1, &[DType::U8, DType::U16, DType::U32, DType::U64]),
    (2, &[DType::F16, DType::F32, DType::F64]),
    (4, &[DType::BF16]),
    (5, &[DType::Complex64, DType::Complex128]),
    (6, &[DType::Bool]),
];

#[repr(C)]
#[derive(Clone, Copy)]
struct DLDevice {
    device_type: i32,
    ordinal: i32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
struct DLDataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

#[repr(C)]
struct DLManagedTensor {
    data: *mut c_void,
    device: DLDevice,
    rank: i32,
    dtype: DLDataType,
    shape: *const i64,
    /// In elements. Null means row-major.
    strides: *const i64,
    byte_offset: u64,
    owner: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// All that an exported tensor points to. The caller's pointer is to the first field.
#[repr(C)]
struct Exported {
    managed: DLManagedTensor,
    _shape: Vec<i64>,
    _strides: Vec<i64>,
    _handle: TensorHandle,
}

/// Gives an imported tensor back to its maker.
struct Imported(*mut DLManagedTensor);

// SAFETY: DLPack lets any thread call a deleter.
unsafe impl Send for Imported {}
// SAFETY: a shared one can do nothing.
unsafe impl Sync for Imported {}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: the importer was given the tensor, and this is its one release.
        unsafe { TFE_CallDLManagedTensorDeleter(self.0.cast()) }
    }
}

fn data_types() -> impl Iterator<Item = (DType, DLDataType)> {
    TYPE_CODES.into_iter().flat_map(|(code, dtypes)| {
        dtypes.iter().map(move |&dtype| {
            (dtype, DLDataType { code, bits: 8 * dtype.size().unwrap_or(0) as u8, lanes: 1 })
        })
    })
}

fn device_of(handle: &TensorHandle) -> Result<DLDevice> {
    let place = handle.backing_device();
    let known = DEVICE_TYPES.iter().find(|(_, it)| it.as_bytes() == place.device_type().to_bytes());
    let &(device_type, _) = known.ok_or_else(|| invalid!("DLPack has no name for {place}"))?;
    Ok(DLDevice { device_type, ordinal: c_count(place.ordinal()) })
}

fn row_major_strides(shape: &Shape) -> Vec<i64> {
    let mut strides = vec![1_i64; shape.rank()];
    for axis in (1..shape.rank()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis] as i64);
    }
    strides
}

fn export(handle: TensorHandle) -> Result<*mut c_void> {
    unsafe extern "C" fn deleter(managed: *mut DLManagedTensor) {
        // SAFETY: it is the first field of the box made below.
        unsafe { delete(managed.cast::<Exported>()) }
    }
    let dtype = data_types().find(|(dtype, _)| *dtype == handle.dtype());
    let (_, dtype) = dtype.ok_or_else(|| invalid!("DLPack has no {} type", handle.dtype()))?;
    let shape = handle.shape()?;
    let (sizes, strides) =
        (Vec::from_iter(shape.iter().map(|&it| it as i64)), row_major_strides(&shape));
    let managed = DLManagedTensor {
        device: device_of(&handle)?,
        data: address(&handle)?,
        rank: c_count(shape.rank()),
        dtype,
        shape: sizes.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
        owner: ptr::null_mut(),
        deleter: Some(deleter),
    };
    Ok(new_handle(Exported { managed, _shape: sizes, _strides: strides, _handle: handle }).cast())
}

impl DLManagedTensor {
    /// The name of its device, its type and its shape.
    ///
    /// # Safety
    /// Its arrays are null or as long as its rank.
    unsafe fn describe(&self) -> Result<(String, DType, Shape)> {
        let DLDevice { device_type, ordinal } = self.device;
        let device = match DEVICE_TYPES.iter().find(|(number, _)| *number == device_type) {
            Some((_, name)) => format!("{name}:{ordinal}"),
            None if device_type == CUDA_HOST => format!("{CPU}:0"),
            None => return Err(invalid!("DLPack device type {device_type} is not supported")),
        };
        let dtype = data_types().find(|(_, it)| *it == self.dtype);
        let (dtype, _) = dtype.ok_or_else(|| invalid!("{:?} is not supported", self.dtype))?;
        // SAFETY: the contract is the same.
        let shape = Shape::from_signed(unsafe { array(self.shape, self.rank, "shape") }?)?;
        if !self.strides.is_null() && shape.element_count() > 0 {
            // SAFETY: the contract is the same.
            let strides = unsafe { array(self.strides, self.rank, "strides") }?;
            let mut axes = strides.iter().zip(row_major_strides(&shape)).zip(shape.iter());
            ensure!(
                axes.all(|((&actual, compact), &size)| size == 1 || actual == compact),
                "strides {strides:?} of shape {shape} are not row-major: make it contiguous first"
            );
        }
        Ok((device, dtype, shape))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_HandleToDLPack(
    handle: *mut TFE_TensorHandle,
    status: *mut TF_Status,
) -> *mut c_void {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_handle(handle, status, ptr::null_mut(), export) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_HandleFromDLPack(
    managed: *mut c_void,
    status: *mut TF_Status,
    ctx: *mut TFE_Context,
) -> *mut TFE_TensorHandle {
    let pointer = managed.cast::<DLManagedTensor>();
    // SAFETY: the caller vouches for non-null pointers, and gives up a tensor that is accepted.
    unsafe {
        with_context(ctx, status, ptr::null_mut(), |context| {
            let managed = required(pointer.as_ref(), "managed")?;
            let (device, dtype, shape) = managed.describe()?;
            let device = context.find_device(&device)?;
            let len = shape.element_count().saturating_mul(dtype.size().unwrap_or(0));
            ensure!(len == 0 || !managed.data.is_null(), "the DLPack tensor's data is null");
            let data = managed.data.wrapping_byte_add(managed.byte_offset as usize);
            // On failure the tensor stays the caller's, so the deleter is armed only afterwards.
            let owner = Arc::new(OnceLock::new());
            let handle = adopt(&*device, (dtype, shape), (data, len), Box::new(owner.clone()))?;
            owner.get_or_init(|| Imported(pointer));
            Ok(new_tensor_handle(handle))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CallDLManagedTensorDeleter(managed: *mut c_void) {
    let managed = managed.cast::<DLManagedTensor>();
    // SAFETY: the caller gives up the tensor, and vouches for its deleter.
    unsafe {
        if let Some(deleter) = managed.as_ref().and_then(|it| it.deleter) {
            deleter(managed);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_GetDLDevice(
    handle: *mut TFE_TensorHandle,
    status: *mut TF_Status,
) -> *mut c_void {
    // SAFETY: the caller vouches for non-null pointers, and the block has room for a device.
    unsafe {
        with_handle(handle, status, ptr::null_mut(), |handle| {
            let device = device_of(&handle)?;
            let block = ptr::NonNull::new(libc::malloc(size_of::<DLDevice>()));
            let block = block.ok_or_else(|| error!(ResourceExhausted, "out of memory"))?;
            block.cast().write(device);
            Ok(block.as_ptr())
        })
    }
}

/// TensorFlow has these functions only in its C++ namespace, so its clients ask for these names.
macro_rules! cpp_names {
    ($($mangled:literal = $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        const _: () = {
            #[unsafe(export_name = $mangled)]
            unsafe extern "C" fn alias($($argument: $type),*) $(-> $result)? {
                // SAFETY: the contract is the same.
                unsafe { $name($($argument),*) }
            }
        };
    )*};
}

cpp_names! {
    "_ZN10tensorflow15TFE_GetDLDeviceEP16TFE_TensorHandleP10TSL_Status" =
        TFE_GetDLDevice(handle: *mut TFE_TensorHandle, status: *mut TF_Status) -> *mut c_void;
    "_ZN10tensorflow18TFE_HandleToDLPackEP16TFE_TensorHandleP10TSL_Status" =
        TFE_HandleToDLPack(handle: *mut TFE_TensorHandle, status: *mut TF_Status) -> *mut c_void;
    "_ZN10tensorflow20TFE_HandleFromDLPackEPvP10TSL_StatusP11TFE_Context" =
        TFE_HandleFromDLPack(managed: *mut c_void, status: *mut TF_Status, ctx: *mut TFE_Context)
            -> *mut TFE_TensorHandle;
    "_ZN10tensorflow30TFE_CallDLManagedTensorDeleterEPv" =
        TFE_CallDLManagedTensorDeleter(managed: *mut c_void);
}
