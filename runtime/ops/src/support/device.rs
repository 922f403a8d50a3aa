//! The CPU as a device.

use runnel_core::{CPU, Device, Error, error};
use runnel_cpu::{OutOfMemory, Pool};

pub struct CpuDevice {
    pub(super) pool: Pool,
}

impl CpuDevice {
    /// `threads` counts the caller's, so with one no thread is ever started.
    pub fn new(threads: usize) -> Self {
        Self { pool: Pool::new(threads) }
    }
}

impl Device for CpuDevice {
    fn device_type(&self) -> &str {
        CPU
    }
}

/// The error for a tuned routine that could not get its working memory.
pub fn exhausted(cause: OutOfMemory) -> Error {
    error!(ResourceExhausted, "{cause}")
}
