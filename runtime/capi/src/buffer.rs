//! tf_buffer.h

use std::ffi::c_void;
use std::ptr;

use runnel::Result;
use runnel::internal::core::{ensure, error};

use crate::boundary::{array, delete, guard, new_handle};

/// Callers read and set the fields themselves.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct TF_Buffer {
    pub data: *const c_void,
    pub length: usize,
    pub data_deallocator: Option<unsafe extern "C" fn(*mut c_void, usize)>,
}

impl TF_Buffer {
    pub(crate) const EMPTY: Self = Self { data: ptr::null(), length: 0, data_deallocator: None };

    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Self> {
        unsafe extern "C" fn release(data: *mut c_void, _: usize) {
            // SAFETY: `data` came from the `malloc` below.
            unsafe { libc::free(data) }
        }
        let length = bytes.len();
        if length == 0 {
            // Clients make slices of it, which may not be null.
            return Ok(Self { data: c"".as_ptr().cast(), ..Self::EMPTY });
        }
        // SAFETY: `malloc` takes any size.
        let data = unsafe { libc::malloc(length) };
        if data.is_null() {
            return Err(error!(ResourceExhausted, "out of memory for a buffer of {length} bytes"));
        }
        // SAFETY: the new block has room for the bytes.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), data.cast(), length) };
        Ok(Self { data, length, data_deallocator: Some(release) })
    }

    /// The contents of the argument called `name`, or `None` if it is null.
    ///
    /// # Safety
    /// `buffer` is null, or its fields describe memory that lives for `'a`.
    pub(crate) unsafe fn contents<'a>(buffer: *const Self, name: &str) -> Result<Option<&'a [u8]>> {
        // SAFETY: the caller vouches for the buffer and its data.
        unsafe { buffer.as_ref().map(|it| array(it.data.cast(), it.length, name)).transpose() }
    }

    /// A buffer that is to receive a result must hold nothing that would be lost.
    pub(crate) fn expect_empty(&self, name: &str) -> Result<()> {
        let holds_nothing = self.length == 0 && self.data_deallocator.is_none();
        ensure!(
            self.data.is_null() || holds_nothing,
            "`{name}` must be empty: pass a new TF_NewBuffer()"
        );
        Ok(())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewBuffer() -> *mut TF_Buffer {
    new_handle(TF_Buffer::EMPTY)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewBufferFromString(data: *const c_void, len: usize) -> *mut TF_Buffer {
    // SAFETY: the caller vouches for `len` bytes.
    let bytes = unsafe { array(data.cast(), len, "data") };
    guard(None, ptr::null_mut(), || TF_Buffer::copy_of(bytes?).map(new_handle))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteBuffer(buffer: *mut TF_Buffer) {
    // SAFETY: the caller gives up the handle, and vouches for a deallocator that it has set.
    unsafe {
        let TF_Buffer { data, length, data_deallocator } = TF_GetBuffer(buffer);
        if let Some(deallocator) = data_deallocator {
            deallocator(data.cast_mut(), length);
        }
        delete(buffer);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetBuffer(buffer: *mut TF_Buffer) -> TF_Buffer {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { buffer.as_ref() }.map_or(TF_Buffer::EMPTY, |buffer| *buffer)
}
