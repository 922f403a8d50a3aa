//! The clocks, threads and shared libraries of env.h.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use runnel::internal::core::error;

use crate::TF_Status;
use crate::boundary::{c_str, guard, new_handle, required, write_one};
use crate::plugins::SharedLibrary;

/// What C code expects of a thread on Linux; Rust's own default is a quarter of it.
const DEFAULT_STACK_SIZE: usize = 8 << 20;

#[repr(C)]
pub struct TF_ThreadOptions {
    stack_size: usize,
    guard_size: usize,
    numa_node: c_int,
}

pub struct TF_Thread(JoinHandle<()>);

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NowNanos() -> u64 {
    since_epoch().as_nanos() as u64
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NowMicros() -> u64 {
    since_epoch().as_micros() as u64
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NowSeconds() -> u64 {
    since_epoch().as_secs()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DefaultThreadOptions(options: *mut TF_ThreadOptions) {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { write_one(options, TF_ThreadOptions { stack_size: 0, guard_size: 0, numa_node: -1 }) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StartThread(
    options: *const TF_ThreadOptions,
    name: *const c_char,
    work: Option<unsafe extern "C" fn(*mut c_void)>,
    argument: *mut c_void,
) -> *mut TF_Thread {
    // SAFETY: the caller vouches for non-null pointers.
    let (options, name) = unsafe { (options.as_ref(), c_str(name).unwrap_or_default()) };
    guard(None, ptr::null_mut(), || {
        let (work, argument) = (required(work, "work")?, argument.expose_provenance());
        let stack_size = options.map(|it| it.stack_size).filter(|&size| size > 0);
        let thread = thread::Builder::new()
            .name(name.to_string_lossy().into())
            .stack_size(stack_size.unwrap_or(DEFAULT_STACK_SIZE))
            // SAFETY: the caller vouches that its function may take the argument on any thread.
            .spawn(move || unsafe { work(ptr::with_exposed_provenance_mut(argument)) })
            .map_err(|cause| error!(ResourceExhausted, "cannot start a thread: {cause}"))?;
        Ok(new_handle(TF_Thread(thread)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_JoinThread(thread: *mut TF_Thread) {
    // SAFETY: the caller gives up the handle.
    let thread = (!thread.is_null()).then(|| unsafe { Box::from_raw(thread) });
    guard(None, (), || {
        _ = required(thread, "thread")?.0.join();
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LoadSharedLibrary(
    path: *const c_char,
    status: *mut TF_Status,
) -> *mut c_void {
    // SAFETY: the caller vouches for non-null pointers, and for the library's constructors.
    unsafe {
        let open = || Ok(SharedLibrary::open(required(c_str(path), "path")?)?.0);
        guard(status.as_mut(), ptr::null_mut(), open)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetSymbolFromLibrary(
    library: *mut c_void,
    name: *const c_char,
    status: *mut TF_Status,
) -> *mut c_void {
    // SAFETY: the caller vouches for non-null pointers.
    let (name, status) = unsafe { (c_str(name), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        let library = SharedLibrary(required(ptr::NonNull::new(library), "library")?.as_ptr());
        let name = required(name, "name")?;
        // SAFETY: the handle is open, and the address is only handed on.
        unsafe { library.function(name) }
            .ok_or_else(|| error!(NotFound, "the library has no {}", name.to_string_lossy()))
    })
}
