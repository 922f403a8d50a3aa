//! The host program's own code: shared libraries, and listeners.

use std::ffi::{CString, c_char};
use std::ptr;
use std::sync::Mutex;

use runnel::Result;
use runnel::internal::core::log_listeners;
use runnel::internal::proto::{OpDef, OpList};

use crate::boundary::{c_str, delete, guard, lock, new_handle, required};
use crate::messages::encode;
use crate::plugins::{SharedLibrary, collecting_ops};
use crate::{TF_Buffer, TF_Status};

pub struct TF_Library {
    /// The serialized `OpList` of what it registered.
    ops: Vec<u8>,
}

impl TF_Library {
    /// A library registers its ops only when it is first loaded, so they are remembered.
    pub(crate) fn load(open: impl FnOnce() -> Result<SharedLibrary>) -> Result<*mut Self> {
        static OPS: Mutex<Vec<(SharedLibrary, OpDef)>> = Mutex::new(vec![]);
        let (library, added) = collecting_ops(open);
        let (library, mut all) = (library?, lock(&OPS));
        all.extend(added.into_iter().map(|op| (library, op)));
        let own = all.iter().filter(|(owner, _)| *owner == library).map(|(_, op)| op.clone());
        Ok(new_handle(Self { ops: encode(&OpList { op: own.collect(), ..Default::default() })? }))
    }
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
        TF_Library::load(|| unsafe { SharedLibrary::open(required(path, "path")?) })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetOpList(library: *mut TF_Library) -> TF_Buffer {
    // SAFETY: the caller vouches for a non-null pointer.
    let ops = unsafe { library.as_ref() }.map(|it| &it.ops).filter(|ops| !ops.is_empty());
    ops.map_or(TF_Buffer::EMPTY, |ops| TF_Buffer {
        data: ops.as_ptr().cast(),
        length: ops.len(),
        ..TF_Buffer::EMPTY
    })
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
