//! The one place that joins ops, devices and passes to the executor.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::thread;

use runnel_core::{LocalFileSystem, Registry, Result};
use runnel_exec::{Inline, Prune, Runtime};
use runnel_ops::CpuDevice;

use crate::SessionOptions;

pub(crate) fn registry() -> Result<Arc<Registry>> {
    static REGISTRY: LazyLock<Result<Arc<Registry>>> = LazyLock::new(|| {
        let mut registry = Registry::default();
        for ops in runnel_ops::FAMILIES.iter().chain([&runnel_exec::OPS]) {
            registry.add_ops(ops)?;
        }
        Ok(Arc::new(registry))
    });
    REGISTRY.clone()
}

pub(crate) fn runtime(options: &SessionOptions) -> Result<Runtime> {
    let threads = match usize::try_from(options.config.intra_op_parallelism_threads) {
        Ok(threads @ 1..) => threads,
        _ => thread::available_parallelism().map_or(1, NonZero::get),
    };
    let registry = registry()?;
    Ok(Runtime {
        devices: vec![Arc::new(CpuDevice::new(threads))],
        passes: vec![Box::new(Inline::new(registry.clone())), Box::new(Prune(registry.clone()))],
        files: Arc::new(LocalFileSystem),
        registry,
    })
}
