//! The CUDA device and its kernels. See docs/cuda.md.
//!
//! This crate is internal to Runnel: its API may change in any release.

mod api;
mod cache;
mod card;
mod gpu;
mod kernels;
mod launch;
mod memory;
mod platform;
mod pool;
mod queue;
mod report;
mod settings;
mod source;

use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

pub use api::nvrtc::{Compiler, Target};
pub use kernels::every_source;
pub use report::report;
use runnel_core::{Device, Registry, Result};
pub use source::Source;

use crate::gpu::Gpu;
use crate::platform::Platform;
use crate::settings::{Settings, asks_for_gpu};

const GPU: &str = "GPU";

/// Lets sessions of `registry` have GPUs. Until one asks for them, no CUDA library is loaded and no
/// kernel is registered. `new_cpu` makes the device that takes the cases that our kernels decline.
pub fn install(registry: &Arc<Registry>, new_cpu: fn() -> Arc<dyn Device>) {
    let (weak, registered, latest) = (Arc::downgrade(registry), Once::new(), Mutex::default());
    registry.register_devices(move |config| {
        if !asks_for_gpu(config)? || Platform::get().gpus.is_empty() {
            return Ok(vec![]);
        }
        let gpus = shared_gpus(&mut lock(&latest), Settings::of(config)?)?;
        if let Some(registry) = weak.upgrade().filter(|_| !gpus.is_empty()) {
            registered.call_once(|| kernels::register(&registry, new_cpu()));
        }
        Ok(gpus.into_iter().map(|gpu| gpu as _).collect())
    });
}

/// The NVRTC that kernels would be compiled with, if one is found.
pub fn compiler() -> Option<&'static Compiler> {
    Platform::get().compiler.as_ref()
}

/// Sessions with the same settings share their GPUs, and so their memory and their limits.
fn shared_gpus(
    latest: &mut Option<(Settings, Vec<Arc<Gpu>>)>,
    settings: Settings,
) -> Result<Vec<Arc<Gpu>>> {
    if let Some((known, gpus)) = latest
        && *known == settings
        && !gpus.iter().any(|gpu| gpu.queue().has_failed())
    {
        return Ok(gpus.clone());
    }
    // The old ones give their memory back now, unless a session still has them.
    *latest = None;
    let (platform, mut gpus) = (Platform::get(), Vec::new());
    for (number, share) in settings.layout(platform.gpus.len())? {
        if let Some(card) = platform.card(number)? {
            gpus.push(Gpu::new(card, gpus.len(), share, &settings)?);
        }
    }
    *latest = Some((settings, gpus.clone()));
    Ok(gpus)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
