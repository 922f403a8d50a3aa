//! A device of a PJRT client, whose tensors are that client's buffers.

use std::any::Any;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Weak};

use runnel::internal::core::{Device, DeviceMemory, Shape, Stream, Tensor, ensure, error};
use runnel::{DType, Result};

use super::api::*;
use crate::boundary::array;
use crate::plugins::device::PluginDevice;

/// `PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes`
const UNTIL_TRANSFER_COMPLETES: c_int = 1;

pub(crate) struct PjRtDevice {
    pub(super) this: Weak<Self>,
    pub(super) api: Api,
    /// Never destroyed.
    pub(super) client: Handle,
    pub(super) handle: Handle,
    pub(super) device_type: String,
    pub(super) ordinal: usize,
    pub(super) priority: i32,
}

// SAFETY: any thread may use a client and its devices.
unsafe impl Send for PjRtDevice {}
// SAFETY: and several at once.
unsafe impl Sync for PjRtDevice {}

/// Null from a kernel's allocating an output until it gives that a buffer.
pub(super) struct Buffer {
    pub(super) device: Arc<PjRtDevice>,
    handle: AtomicPtr<std::ffi::c_void>,
}

impl Buffer {
    pub(super) fn of(tensor: &Tensor) -> Option<&Self> {
        (tensor.device_memory()? as &dyn Any).downcast_ref()
    }

    pub(super) fn handle(&self) -> Result<Handle> {
        let handle = Some(self.handle.load(Ordering::Acquire)).filter(|it| !it.is_null());
        handle.ok_or_else(|| {
            error!(Internal, "no kernel has called TF_CreatePjRtBuffer on the tensor")
        })
    }

    /// # Safety
    /// `handle` is null, or a buffer of the device's client that nothing else owns.
    pub(super) unsafe fn replace(&self, handle: Handle) {
        let buffer = self.handle.swap(handle, Ordering::AcqRel);
        if !buffer.is_null() && buffer != handle {
            // SAFETY: the old buffer was ours. There is nobody to tell if this fails.
            drop(unsafe { self.device.api.call(Buffer_Destroy { buffer }) });
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: null is allowed.
        unsafe { self.replace(ptr::null_mut()) }
    }
}

impl DeviceMemory for Buffer {
    fn stream(&self) -> &dyn Stream {
        &*self.device
    }
}

/// The `PJRT_Buffer_Type`. What PJRT lacks, or would pack into less than a byte, goes as integers.
fn element_type(dtype: DType) -> c_int {
    use DType::*;
    let in_order = [
        Bool,
        I8,
        I16,
        I32,
        I64,
        U8,
        U16,
        U32,
        U64,
        F16,
        F32,
        F64,
        BF16,
        Complex64,
        Complex128,
        F8E5M2,
        F8E4M3Fn,
        F8E4M3B11Fnuz,
        F8E5M2Fnuz,
        F8E4M3Fnuz,
    ];
    match (in_order.iter().zip(1..).find(|(other, _)| **other == dtype), dtype) {
        (Some((_, number)), _) => number,
        (_, QI8) => element_type(I8),
        (_, QI16) => element_type(I16),
        (_, QU16) => element_type(U16),
        (_, QI32) => element_type(I32),
        _ => element_type(U8),
    }
}

impl Api {
    /// # Safety
    /// `buffer` is live.
    unsafe fn dims(self, buffer: Handle) -> Result<Shape> {
        // SAFETY: the sizes last as long as the buffer.
        unsafe {
            let found = self.call(Buffer_Dimensions { buffer, ..Default::default() })?;
            Shape::from_signed(array(found.dims, found.rank, "dims")?)
        }
    }

    /// Whether a buffer has this type and shape.
    ///
    /// # Safety
    /// `buffer` is live.
    pub(super) unsafe fn holds(self, buffer: Handle, dtype: DType, shape: &Shape) -> Result<bool> {
        // SAFETY: the contract is the same.
        unsafe {
            let element = self.call(Buffer_ElementType { buffer, element: 0 })?.element;
            Ok(element == element_type(dtype) && self.dims(buffer)? == *shape)
        }
    }
}

impl PjRtDevice {
    /// # Safety
    /// As for [`Buffer::replace`], and a buffer has this type and shape.
    pub(super) unsafe fn wrap(
        &self,
        handle: Handle,
        dtype: DType,
        shape: &Shape,
    ) -> Result<Tensor> {
        let device = self.this.upgrade().ok_or_else(|| error!(Internal, "the device is gone"))?;
        Ok(Tensor::on_device(
            dtype,
            shape.clone(),
            Box::new(Buffer { device, handle: handle.into() }),
        ))
    }
}

impl Stream for PjRtDevice {
    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        if tensor.is_on(Some(self)) {
            return Ok(tensor.clone());
        }
        let dims = Vec::from_iter(tensor.shape().iter().map(|&size| size as i64));
        // SAFETY: the bytes fill the shape, and outlast the transfer, which is awaited.
        unsafe {
            let made = self.api.call(Client_BufferFromHostBuffer {
                client: self.client,
                data: tensor.as_bytes()?.as_ptr(),
                element: element_type(tensor.dtype()),
                dims: dims.as_ptr(),
                rank: dims.len(),
                semantics: UNTIL_TRANSFER_COMPLETES,
                device: self.handle,
                ..Default::default()
            })?;
            let uploaded = self.wrap(made.buffer, tensor.dtype(), tensor.shape());
            self.api.finish(made.done).and(uploaded)
        }
    }

    fn download(&self, tensor: &Tensor) -> Result<Tensor> {
        let Some(buffer) = Buffer::of(tensor) else {
            ensure!(tensor.is_on(None), "{tensor:?} is on another device");
            return Ok(tensor.clone());
        };
        let buffer = buffer.handle()?;
        let mut copy = Tensor::for_overwrite(tensor.dtype(), tensor.shape())?;
        let bytes = copy.as_mut_bytes()?;
        // SAFETY: the tensor keeps its buffer alive, and the rest outlasts the awaited transfer.
        unsafe {
            // A reshape leaves the buffer with a rank of its own.
            let row_major = Vec::from_iter((0..self.api.dims(buffer)?.rank() as i64).rev());
            let layout = Layout::dense(&row_major);
            let (layout, target, len) =
                ((&raw const layout).cast(), bytes.as_mut_ptr(), bytes.len());
            let done = ptr::null_mut();
            self.api.finish(
                self.api.call(Buffer_ToHostBuffer { buffer, layout, target, len, done })?.done,
            )?;
        }
        Ok(copy)
    }

    /// PJRT orders the work on each buffer itself, and reports errors when one is read.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

impl Device for PjRtDevice {
    fn device_type(&self) -> &str {
        &self.device_type
    }

    fn ordinal(&self) -> usize {
        self.ordinal
    }

    fn priority(&self) -> i32 {
        self.priority
    }

    fn stream(&self) -> Option<&dyn Stream> {
        Some(self)
    }
}

impl PluginDevice for PjRtDevice {
    fn allocate(&self, dtype: DType, shape: &Shape) -> Result<Tensor> {
        // SAFETY: null is allowed.
        unsafe { self.wrap(ptr::null_mut(), dtype, shape) }
    }
}
