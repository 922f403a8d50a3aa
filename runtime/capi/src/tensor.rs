//! tf_tensor.h and tf_datatype.h

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;

use runnel::internal::core::{Shape, Tensor, TensorAttr, ensure, invalid};
use runnel::{DType, Result};

use crate::boundary::{array, c_count, delete, guard, new_handle, required};
use crate::messages::decode_buffer;
use crate::tensor_memory::{ALIGNMENT, Deallocator, Memory};
use crate::{TF_Buffer, TF_Status};

/// What stands for the type of something that has none, or none that is known.
pub(crate) const NO_DTYPE: c_int = 0;

#[derive(Clone)]
pub struct TF_Tensor {
    dtype: DType,
    shape: Shape,
    /// It may be longer than the shape needs.
    memory: Arc<Memory>,
}

impl TF_Tensor {
    fn new(dtype: DType, shape: Shape, memory: Memory) -> Result<Self> {
        // Strings are checked when they are read, where a status can explain the mistake.
        if dtype != DType::String {
            memory.expect_room(dtype, &shape)?;
        }
        Ok(Self { dtype, shape, memory: Arc::new(memory) })
    }

    pub(crate) fn from_runtime(tensor: Tensor) -> Result<Self> {
        Self::new(tensor.dtype(), tensor.shape().clone(), Memory::of_result(tensor)?)
    }

    /// Shows the runtime's numbers without a copy, even on a device. Only a kernel may write them.
    pub(crate) fn view_of(tensor: Tensor) -> Result<Self> {
        Self::new(tensor.dtype(), tensor.shape().clone(), Memory::view_of(tensor)?)
    }

    pub(crate) fn zeros(dtype: DType, shape: &Shape) -> Result<Self> {
        Self::from_runtime(Tensor::zeros(dtype, shape)?)
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    /// The tensor in host memory.
    pub(crate) fn to_runtime(&self) -> Result<Tensor> {
        self.to_kernel_tensor()?.moved_to(None)
    }

    /// The tensor wherever it is.
    pub(crate) fn to_kernel_tensor(&self) -> Result<Tensor> {
        self.memory.to_tensor(self.dtype, &self.shape)
    }

    fn bitcast(&self, dtype: DType, shape: Shape) -> Result<Self> {
        let bytes = |dtype: DType, shape: &Shape| {
            let size = dtype.size().ok_or_else(|| invalid!("{dtype} cannot be bitcast"));
            size.map(|size| size.saturating_mul(shape.element_count()))
        };
        let (from, to) = (bytes(self.dtype, &self.shape)?, bytes(dtype, &shape)?);
        ensure!(
            from == to,
            "cannot bitcast {}{} ({from} bytes) to {dtype}{shape} ({to} bytes)",
            self.dtype,
            self.shape
        );
        Ok(Self { dtype, shape, memory: self.memory.clone() })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DataTypeSize(dtype: c_int) -> usize {
    DType::from_number(dtype).and_then(DType::size).unwrap_or(0)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_TensorDefaultAlignment() -> usize {
    ALIGNMENT
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewTensor(
    dtype: c_int,
    dims: *const i64,
    num_dims: c_int,
    data: *mut c_void,
    len: usize,
    deallocator: Option<Deallocator>,
    deallocator_arg: *mut c_void,
) -> *mut TF_Tensor {
    // SAFETY: the caller vouches for the array, and lends the data until the deallocator runs.
    let (dims, memory) = unsafe {
        (array(dims, num_dims, "dims"), Memory::borrowed(data, len, deallocator, deallocator_arg))
    };
    guard(None, ptr::null_mut(), || {
        let (dtype, shape) = (DType::try_from(dtype)?, Shape::from_signed(dims?)?);
        // Strings stay where they are: the deallocator may free what they point to.
        let memory = if dtype.size().is_some() { memory.into_aligned()? } else { memory };
        TF_Tensor::new(dtype, shape, memory).map(new_handle)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AllocateTensor(
    dtype: c_int,
    dims: *const i64,
    num_dims: c_int,
    len: usize,
) -> *mut TF_Tensor {
    // SAFETY: the caller vouches for the array.
    let dims = unsafe { array(dims, num_dims, "dims") };
    guard(None, ptr::null_mut(), || {
        let (dtype, shape) = (DType::try_from(dtype)?, Shape::from_signed(dims?)?);
        TF_Tensor::new(dtype, shape, Memory::zeroed(len)?).map(new_handle)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteTensor(tensor: *mut TF_Tensor) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(tensor) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TensorMaybeMove(tensor: *mut TF_Tensor) -> *mut TF_Tensor {
    // SAFETY: the caller vouches for a non-null pointer.
    let memory = unsafe { tensor.as_ref() }.map(|tensor| &tensor.memory);
    let is_sole_owner = memory.is_some_and(|it| Arc::strong_count(it) == 1 && !it.is_borrowed());
    if is_sole_owner { tensor } else { ptr::null_mut() }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TensorType(tensor: *const TF_Tensor) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { tensor.as_ref() }.map_or(NO_DTYPE, |tensor| tensor.dtype as c_int)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NumDims(tensor: *const TF_Tensor) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { tensor.as_ref() }.map_or(-1, |tensor| c_count(tensor.shape.rank()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_Dim(tensor: *const TF_Tensor, axis: c_int) -> i64 {
    // SAFETY: the caller vouches for a non-null pointer.
    let tensor = unsafe { tensor.as_ref() };
    let size = tensor.and_then(|tensor| tensor.shape.get(usize::try_from(axis).ok()?));
    size.map_or(-1, |&size| size as i64)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TensorElementCount(tensor: *const TF_Tensor) -> i64 {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { tensor.as_ref() }.map_or(0, |tensor| tensor.shape.element_count() as i64)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TensorByteSize(tensor: *const TF_Tensor) -> usize {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { tensor.as_ref() }.map_or(0, |tensor| tensor.memory.len())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TensorData(tensor: *const TF_Tensor) -> *mut c_void {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { tensor.as_ref() }.map_or(ptr::null_mut(), |tensor| tensor.memory.data().cast())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TensorIsAligned(tensor: *const TF_Tensor) -> bool {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { tensor.as_ref() }.is_some_and(|tensor| {
        tensor.dtype == DType::String || tensor.memory.len() == 0 || tensor.memory.is_aligned()
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetShape(tensor: *mut TF_Tensor, dims: *const i64, num_dims: c_int) {
    // SAFETY: the caller vouches for non-null pointers.
    let (tensor, dims) = unsafe { (tensor.as_mut(), array(dims, num_dims, "dims")) };
    guard(None, (), || {
        let (tensor, shape) = (required(tensor, "tensor")?, Shape::from_signed(dims?)?);
        tensor.memory.expect_room(tensor.dtype, &shape)?;
        tensor.shape = shape;
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TensorBitcastFrom(
    from: *const TF_Tensor,
    dtype: c_int,
    to: *mut TF_Tensor,
    dims: *const i64,
    num_dims: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (dims, status) = unsafe { (array(dims, num_dims, "dims"), status.as_mut()) };
    guard(status, (), || {
        let (dtype, shape) = (DType::try_from(dtype)?, Shape::from_signed(dims?)?);
        // SAFETY: as above. The two may be one tensor, so they are borrowed in turn.
        unsafe {
            let cast = required(from.as_ref(), "from")?.bitcast(dtype, shape)?;
            *required(to.as_mut(), "to")? = cast;
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TensorFromProto(
    from: *const TF_Buffer,
    to: *mut TF_Tensor,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), (), || {
            let value = TensorAttr::from_proto(&decode_buffer(from, "from")?)?;
            *required(to.as_mut(), "to")? = TF_Tensor::from_runtime(value.tensor()?.clone())?;
            Ok(())
        });
    }
}
