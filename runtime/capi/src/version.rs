//! The version of the ABI that the library follows, and its own.

use std::ffi::c_char;

#[unsafe(no_mangle)]
pub extern "C" fn TF_Version() -> *const c_char {
    // Clients parse the leading numbers, so ours go in the build metadata.
    concat!("2.22.0+runnel.", env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
pub extern "C" fn RNL_Version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
