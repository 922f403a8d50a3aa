//! Distributed servers, which cannot be made. They are exported so that bindings link.

use std::ffi::{c_char, c_void};
use std::ptr;

use runnel::internal::core::error;

use crate::TF_Status;
use crate::boundary::guard;

pub enum TF_Server {}

/// # Safety
/// `status` is null or live.
unsafe fn refuse(status: *mut TF_Status) {
    // SAFETY: the caller vouches for a non-null pointer.
    guard(unsafe { status.as_mut() }, (), || {
        Err(error!(Unimplemented, "there are no servers: sessions run in this process"))
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewServer(
    _: *const c_void,
    _: usize,
    status: *mut TF_Status,
) -> *mut TF_Server {
    // SAFETY: the contract is the same.
    unsafe { refuse(status) };
    ptr::null_mut()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ServerStart(_: *mut TF_Server, status: *mut TF_Status) {
    // SAFETY: the contract is the same.
    unsafe { refuse(status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ServerStop(_: *mut TF_Server, status: *mut TF_Status) {
    // SAFETY: the contract is the same.
    unsafe { refuse(status) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ServerJoin(_: *mut TF_Server, status: *mut TF_Status) {
    // SAFETY: the contract is the same.
    unsafe { refuse(status) }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ServerTarget(_: *mut TF_Server) -> *const c_char {
    c"".as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteServer(_: *mut TF_Server) {}
