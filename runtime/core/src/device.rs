//! Devices: the places where kernels run and tensors live.

use std::any::Any;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use runnel_proto::ConfigProto;

use crate::{ItemKind, Result, Tensor};

/// The type of the device that every session has.
pub const CPU: &str = "CPU";

/// A kernel for this type runs on every device with memory of its own that has no better one.
pub const ANY_ACCELERATOR: &str = "DEFAULT";

/// Gives the devices of one type that a session with this configuration may use.
pub type DeviceFactory = dyn Fn(&ConfigProto) -> Result<Vec<Arc<dyn Device>>> + Send + Sync;

/// A kernel reaches what is particular to its device, such as the CPU's thread pool, by
/// downcasting through [`Any`].
pub trait Device: Any + Send + Sync {
    /// What kernels are registered under, such as `CPU`.
    fn device_type(&self) -> &str;

    /// The `n` of `/device:TYPE:n`.
    fn ordinal(&self) -> usize {
        0
    }

    /// The full name, as in TensorFlow.
    fn name(&self) -> String {
        format!("/job:localhost/replica:0/task:0/device:{}:{}", self.device_type(), self.ordinal())
    }

    /// A node that names no device goes to the one with the highest priority that can run it.
    fn priority(&self) -> i32 {
        i32::from(self.device_type() != CPU)
    }

    /// The size of the device's own memory in bytes, if it is known.
    fn memory_limit(&self) -> Option<u64> {
        None
    }

    /// The queue of a device that has memory of its own. Without one, kernels work on host
    /// memory and have finished when they return.
    fn stream(&self) -> Option<&dyn Stream> {
        None
    }
}

/// An ordered queue of kernels and copies, which may lag behind the host.
pub trait Stream: Send + Sync {
    /// Queues a copy of a host tensor into device memory.
    fn upload(&self, tensor: &Tensor) -> Result<Tensor>;

    /// Copies a device tensor to the host, after the work queued so far.
    fn download(&self, tensor: &Tensor) -> Result<Tensor>;

    /// Waits for the work queued so far, and reports its first error.
    fn synchronize(&self) -> Result<()>;

    /// The elements of a device tensor from `start` on, as a tensor of shape `dims`, if the device
    /// can do that without the host.
    fn cut(&self, _tensor: &Tensor, _start: usize, _dims: &[usize]) -> Option<Result<Tensor>> {
        None
    }

    /// The elements of device tensors one after another, as a tensor of shape `dims`, likewise.
    fn join(&self, _parts: &[&Tensor], _dims: &[usize]) -> Option<Result<Tensor>> {
        None
    }

    /// Wraps device memory that someone else allocated, if the device can. `owner` is dropped when
    /// the memory is no longer in use.
    ///
    /// # Safety
    /// `address` is valid on this device for `len` bytes until then.
    unsafe fn adopt(
        &self,
        _address: *mut c_void,
        _len: usize,
        _owner: Box<dyn Send + Sync>,
    ) -> Option<Box<dyn DeviceMemory>> {
        None
    }
}

/// An allocation on a device, released on drop. The device's kernels downcast it.
pub trait DeviceMemory: Any + Send + Sync {
    /// The same object as its device's [`Device::stream`].
    fn stream(&self) -> &dyn Stream;

    /// What the device's own API calls the memory, if that is an address.
    fn address(&self) -> Option<*mut c_void> {
        None
    }
}

impl Tensor {
    /// Whether [`Self::moved_to`] has nothing to do. Only numbers ever leave the host.
    #[inline]
    pub fn is_on(&self, target: Option<&dyn Stream>) -> bool {
        match (self.device_memory(), target) {
            (None, None) => true,
            (None, Some(_)) => {
                self.is_empty() || !matches!(ItemKind::of(self.dtype()), ItemKind::Bytes(_))
            }
            (Some(memory), Some(target)) => ptr::addr_eq(memory.stream(), target),
            (Some(_), None) => false,
        }
    }

    /// The tensor in the memory that `target` reaches, or else in the host's, wherever it is now.
    pub fn moved_to(self, target: Option<&dyn Stream>) -> Result<Self> {
        if self.is_on(target) {
            return Ok(self);
        }
        let on_host = match self.device_memory() {
            Some(memory) => memory.stream().download(&self)?,
            None => self,
        };
        match target {
            Some(target) => target.upload(&on_host),
            None => Ok(on_host),
        }
    }
}
