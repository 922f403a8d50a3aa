//! Devices: the places where kernels run and tensors live.

use std::any::Any;

use crate::{Result, Tensor};

/// The type of the device that every session has.
pub const CPU: &str = "CPU";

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
}

/// An allocation on a device, released on drop. The device's kernels downcast it.
pub trait DeviceMemory: Any + Send + Sync {}
