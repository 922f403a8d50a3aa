//! `TF_StringStream`: names, handed over one at a time.

use std::ffi::{CString, OsString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::ptr;

use crate::boundary::{delete, write_one};

pub struct TF_StringStream {
    names: Vec<CString>,
    position: usize,
}

impl TF_StringStream {
    pub(super) fn new(names: Vec<OsString>) -> Self {
        let names = names.into_iter().filter_map(|name| CString::new(name.into_vec()).ok());
        Self { names: names.collect(), position: 0 }
    }

    fn next(&mut self) -> Option<*const c_char> {
        let name = self.names.get(self.position)?;
        self.position += 1;
        Some(name.as_ptr())
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringStreamNext(
    stream: *mut TF_StringStream,
    result: *mut *const c_char,
) -> bool {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        let name = stream.as_mut().and_then(TF_StringStream::next);
        write_one(result, name.unwrap_or(ptr::null()));
        name.is_some()
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringStreamDone(stream: *mut TF_StringStream) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(stream) }
}
