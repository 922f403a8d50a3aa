//! Eager execution: ops and functions that run as soon as they are asked for. See docs/eager.md.
//!
//! An [`Op`] collects inputs and attributes. The [`Context`] turns it into a [`Prepared`] op, bound
//! and placed, which it keeps for the next op like it, and runs that on the thread's [`Executor`].

mod cache;
mod call;
mod cancellation;
mod context;
mod execute;
mod executor;
mod functions;
mod handle;
mod metadata;
mod op;
mod place;
mod prepare;
mod threads;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use cancellation::Cancellation;
pub use context::{Context, ContextOptions, PlacementPolicy, Switches, Wiring};
pub use executor::Executor;
pub use handle::{ForeignTensor, HandleState, Handles, TensorHandle, WeakHandle};
pub use op::Op;
pub use place::{DeviceRequest, Place};
pub use prepare::Prepared;

/// These are searched for every op, where the standard hasher is too slow.
type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

/// A caught panic must not make every later call fail.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
