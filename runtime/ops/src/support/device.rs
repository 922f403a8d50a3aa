//! The CPU as a device.

use runnel_core::{CPU, Device};
use runnel_cpu::Pool;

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
