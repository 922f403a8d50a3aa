//! The hosts for C plugins, and the loader that calls their entry points.

pub(crate) mod abi;
mod device;
mod grappler;
mod kernels;
mod ops;
mod pjrt;
mod shared_library;
mod stream_executor;

use std::ffi::c_char;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock};

use device::plugin_device;
pub use kernels::*;
pub use ops::*;
pub use pjrt::*;
use runnel::Result;
pub(crate) use shared_library::SharedLibrary;

use crate::boundary::{c_str, delete, guard, lock, required};
use crate::{TF_Library, TF_Status};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LoadPluggableDeviceLibrary(
    path: *const c_char,
    status: *mut TF_Status,
) -> *mut TF_Library {
    // SAFETY: the caller vouches for non-null pointers.
    let (path, status) = unsafe { (c_str(path), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        // SAFETY: the caller vouches for the library's constructors and entry points.
        TF_Library::load(|| unsafe {
            let library = SharedLibrary::open(required(path, "path")?)?;
            outcome_of(library).get_or_init(|| initialize(library)).clone().map(|()| library)
        })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeletePluggableDeviceLibraryHandle(library: *mut TF_Library) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(library) }
}

type Outcome = Arc<OnceLock<Result<()>>>;

/// How a library's initialization ended. No lock is held while it runs, as it may load another.
fn outcome_of(library: SharedLibrary) -> Outcome {
    static OUTCOMES: Mutex<Vec<(SharedLibrary, Outcome)>> = Mutex::new(vec![]);
    let mut outcomes = lock(&OUTCOMES);
    if let Some((_, outcome)) = outcomes.iter().find(|(known, _)| *known == library) {
        return outcome.clone();
    }
    let outcome = Outcome::default();
    outcomes.push((library, outcome.clone()));
    outcome
}

/// Calls the entry points that the library has, in TensorFlow's order.
///
/// # Safety
/// Each has the signature that TensorFlow's headers give it.
unsafe fn initialize(library: SharedLibrary) -> Result<()> {
    // SAFETY: the caller vouches for the signatures.
    unsafe {
        stream_executor::initialize(library)?;
        pjrt::initialize(library)?;
        if let Some(init) = library.function::<unsafe extern "C" fn()>(c"TF_InitKernel") {
            init();
        }
        grappler::initialize(library)?;
    }
    Ok(())
}
