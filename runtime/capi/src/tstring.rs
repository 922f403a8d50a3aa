//! tf_tstring.h
//!
//! The inline functions of ctstring.h, ours or TensorFlow's, work on the same bytes from inside
//! the client, and either side may free what the other allocated.

use std::ffi::{c_char, c_int, c_void};
use std::{ptr, slice};

use runnel::Result;
use runnel::internal::core::error;

use crate::boundary::{array, guard, required, write_one};

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("TF_TString is laid out for 64-bit little-endian targets only");

const SMALL: usize = 0;
const LARGE: usize = 1;
const OFFSET: usize = 2;
const VIEW: usize = 3;

/// All but the size byte and the final NUL.
const SMALL_CAPACITY: usize = size_of::<TF_TString>() - 2;

/// Three words. The two lowest bits give the kind, and the size stands above them.
///
/// | Kind | Layout |
/// |---|---|
/// | small | size in one byte, the bytes, NUL |
/// | large | size, capacity, pointer from `malloc` |
/// | offset | size and distance from this struct to the bytes, as two `u32` |
/// | view | size, pointer, owner or null |
#[repr(C)]
#[derive(Default)]
pub struct TF_TString([usize; 3]);

/// Counts the views of some memory.
#[repr(C)]
struct ViewOwner {
    acquire: unsafe extern "C" fn(*mut ViewOwner),
    release: unsafe extern "C" fn(*mut ViewOwner) -> bool,
    object: *mut c_void,
}

impl TF_TString {
    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Self> {
        let size = bytes.len();
        if size <= SMALL_CAPACITY {
            let mut raw = [0; size_of::<Self>()];
            raw[0] = (size << 2) as u8;
            raw[1..=size].copy_from_slice(bytes);
            let (words, _) = raw.as_chunks();
            return Ok(Self([0, 1, 2].map(|word| usize::from_le_bytes(words[word]))));
        }
        let room = (size + 1).next_multiple_of(16);
        // SAFETY: `malloc` takes any size.
        let data = unsafe { libc::malloc(room) }.cast::<u8>();
        if data.is_null() {
            return Err(error!(ResourceExhausted, "out of memory for a string of {size} bytes"));
        }
        // SAFETY: the new block has room for the bytes and a NUL.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), data, size);
            data.add(size).write(0);
        }
        Ok(Self([size << 2 | LARGE, room - 1, data.expose_provenance()]))
    }

    fn kind(&self) -> usize {
        self.0[0] & 3
    }

    fn size(&self) -> usize {
        let field = match self.kind() {
            SMALL => self.0[0] & 0xff,
            OFFSET => self.0[0] & 0xffff_ffff,
            _ => self.0[0],
        };
        field >> 2
    }

    fn data(&self) -> *const u8 {
        let own_address = ptr::from_ref(self).expose_provenance();
        ptr::with_exposed_provenance(match self.kind() {
            SMALL => own_address + 1,
            LARGE => self.0[2],
            OFFSET => own_address + (self.0[0] >> 32),
            _ => self.0[1],
        })
    }

    /// # Safety
    /// The string is initialized, and what it points to is alive.
    pub(crate) unsafe fn bytes(&self) -> &[u8] {
        match self.size() {
            0 => &[],
            // SAFETY: the caller vouches for the string.
            size => unsafe { slice::from_raw_parts(self.data(), size) },
        }
    }

    /// Releases what the string holds, and makes it `new`.
    ///
    /// # Safety
    /// The string is initialized.
    pub(crate) unsafe fn replace(&mut self, new: Self) {
        let held = ptr::with_exposed_provenance_mut::<c_void>(self.0[2]);
        let owner = held.cast::<ViewOwner>();
        match self.kind() {
            // SAFETY: a large string owns a block from `malloc`.
            LARGE => unsafe { libc::free(held) },
            // SAFETY: a view holds one reference to its owner.
            VIEW if !owner.is_null() => _ = unsafe { ((*owner).release)(owner) },
            _ => {}
        }
        *self = new;
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringInit(string: *mut TF_TString) {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { write_one(string, TF_TString::default()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringCopy(string: *mut TF_TString, data: *const c_char, size: usize) {
    // SAFETY: the caller vouches for non-null pointers. The bytes may be the string's own, so
    // they are copied before it is borrowed.
    guard(None, (), || unsafe {
        required(string.as_ref(), "string")?;
        let copy = TF_TString::copy_of(array(data.cast(), size, "data")?)?;
        (*string).replace(copy);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringAssignView(
    string: *mut TF_TString,
    data: *const c_char,
    size: usize,
) {
    let size = if data.is_null() { 0 } else { size };
    // SAFETY: the caller vouches for a non-null string.
    unsafe {
        if let Some(string) = string.as_mut() {
            string.replace(TF_TString([size << 2 | VIEW, data.expose_provenance(), 0]));
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringDealloc(string: *mut TF_TString) {
    // SAFETY: the caller vouches for a non-null string.
    unsafe {
        if let Some(string) = string.as_mut() {
            string.replace(TF_TString::default());
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringGetDataPointer(string: *const TF_TString) -> *const c_char {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { string.as_ref() }.map_or(ptr::null(), TF_TString::data).cast()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringGetType(string: *const TF_TString) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { string.as_ref() }.map_or(SMALL, TF_TString::kind) as c_int
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringGetSize(string: *const TF_TString) -> usize {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { string.as_ref() }.map_or(0, TF_TString::size)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringGetCapacity(string: *const TF_TString) -> usize {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { string.as_ref() }.map_or(0, |string| match string.kind() {
        SMALL => SMALL_CAPACITY,
        LARGE => string.0[1],
        _ => 0,
    })
}
