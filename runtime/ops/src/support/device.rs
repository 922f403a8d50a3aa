//! The CPU as a device.

use std::sync::Arc;

use runnel_core::{CPU, Device, Error, error};
use runnel_cpu::{OutOfMemory, Pool};

pub struct CpuDevice {
    pub(super) pool: Arc<Pool>,
    ordinal: usize,
}

impl CpuDevice {
    /// `threads` counts the caller's, so with one no thread is ever started.
    pub fn new(threads: usize) -> Self {
        Self { pool: Arc::new(Pool::new(threads)), ordinal: 0 }
    }

    /// The same processors and threads under another number.
    #[must_use]
    pub fn numbered(&self, ordinal: usize) -> Self {
        Self { pool: self.pool.clone(), ordinal }
    }
}

impl Device for CpuDevice {
    fn device_type(&self) -> &str {
        CPU
    }

    fn ordinal(&self) -> usize {
        self.ordinal
    }
}

/// The error for a tuned routine that could not get its working memory.
pub fn exhausted(cause: OutOfMemory) -> Error {
    error!(ResourceExhausted, "{cause}")
}
