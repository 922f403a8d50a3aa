//! The host program's own code: shared libraries, and listeners.

use std::ffi::{CString, c_char};
use std::ptr;

use runnel::internal::core::log_listeners;

use crate::boundary::{c_str, delete, guard, new_handle, required};
use crate::plugins::SharedLibrary;
use crate::{TF_Buffer, TF_Status};

pub struct TF_Library {
    /// The serialized `OpList` of what it registered. No function registers ops, so it is empty.
    pub(crate) ops: TF_Buffer,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LoadLibrary(
    path: *const c_char,
    status: *mut TF_Status,
) -> *mut TF_Library {
    // SAFETY: the caller vouches for non-null pointers.
    let (path, status) = unsafe { (c_str(path), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        // SAFETY: the caller vouches for the library's constructors.
        unsafe { SharedLibrary::open(required(path, "path")?) }?;
        Ok(new_handle(TF_Library { ops: TF_Buffer::EMPTY }))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetOpList(library: *mut TF_Library) -> TF_Buffer {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { library.as_ref() }.map_or(TF_Buffer::EMPTY, |library| library.ops)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteLibraryHandle(library: *mut TF_Library) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(library) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RegisterLogListener(
    listener: Option<unsafe extern "C" fn(*const c_char)>,
) {
    let Some(listener) = listener else { return };
    log_listeners::add(move |text| {
        let before_nul = text.split(|&byte| byte == 0).next().unwrap_or_default();
        let text = CString::new(before_nul).unwrap_or_default();
        // SAFETY: the caller vouched for its function.
        unsafe { listener(text.as_ptr()) }
    });
}
