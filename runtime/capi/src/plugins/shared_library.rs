//! Opening a shared library, and finding its functions.

use std::ffi::{CStr, c_void};
use std::mem;

use runnel::Result;
use runnel::internal::core::error;

use crate::boundary::c_str;

/// A library that is never unloaded. Two paths to one file give equal values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SharedLibrary(pub(crate) *mut c_void);

// SAFETY: the loader's handles belong to the whole process.
unsafe impl Send for SharedLibrary {}

impl SharedLibrary {
    /// # Safety
    /// The library's constructors run.
    pub(crate) unsafe fn open(path: &CStr) -> Result<Self> {
        // SAFETY: the caller vouches for the constructors.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() {
            // SAFETY: the message lasts until this thread's next call to the loader.
            let cause = unsafe { c_str(libc::dlerror()) }.unwrap_or(path);
            return Err(error!(NotFound, "cannot load a library: {}", cause.to_string_lossy()));
        }
        Ok(Self(handle))
    }

    /// # Safety
    /// `F` is the type of a pointer to the function `name`, if there is one.
    pub(crate) unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
        // SAFETY: the handle is open, and the caller vouches for the type.
        unsafe {
            let address = libc::dlsym(self.0, name.as_ptr());
            (!address.is_null()).then(|| mem::transmute_copy(&address))
        }
    }
}
