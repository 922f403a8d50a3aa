//! The checkpoint reader of c_api_experimental.h.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::Mutex;

use runnel::Result;
use runnel::internal::core::ensure;
use runnel::internal::exec::CheckpointReader;

use crate::boundary::{c_count, c_str, delete, guard, lock, new_handle, required, write_results};
use crate::tensor::NO_DTYPE;
use crate::{TF_Status, TF_Tensor};

pub struct TF_CheckpointReader {
    inner: Mutex<CheckpointReader<'static>>,
    names: Vec<CString>,
}

/// The guard of the functions that take a tensor's name.
///
/// # Safety
/// Each pointer is null or live.
unsafe fn with_name<T>(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
    status: *mut TF_Status,
    fallback: T,
    body: impl FnOnce(&mut CheckpointReader, &[u8]) -> Result<T>,
) -> T {
    // SAFETY: the caller vouches for non-null pointers.
    let (reader, name, status) = unsafe { (reader.as_ref(), c_str(name), status.as_mut()) };
    guard(status, fallback, || {
        body(&mut lock(&required(reader, "reader")?.inner), required(name, "name")?.to_bytes())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewCheckpointReader(
    prefix: *const c_char,
    status: *mut TF_Status,
) -> *mut TF_CheckpointReader {
    // SAFETY: the caller vouches for non-null pointers.
    let (prefix, status) = unsafe { (c_str(prefix), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        let prefix = Path::new(OsStr::from_bytes(required(prefix, "prefix")?.to_bytes()));
        let reader = CheckpointReader::open(runnel::internal::files(), prefix)?;
        let names = reader.names().filter_map(|name| CString::new(name).ok()).collect();
        Ok(new_handle(TF_CheckpointReader { inner: Mutex::new(reader), names }))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteCheckpointReader(reader: *mut TF_CheckpointReader) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(reader) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderSize(reader: *mut TF_CheckpointReader) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { reader.as_ref() }.map_or(0, |reader| c_count(reader.names.len()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetVariable(
    reader: *mut TF_CheckpointReader,
    index: c_int,
) -> *const c_char {
    // SAFETY: the caller vouches for a non-null pointer.
    let name = unsafe { reader.as_ref() }.and_then(|it| it.names.get(usize::try_from(index).ok()?));
    name.map(CString::as_c_str).map_or(ptr::null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderHasTensor(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_name(reader, name, ptr::null_mut(), 0, |it, name| it.describe(name).map(|_| 1)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetVariableDataType(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_name(reader, name, ptr::null_mut(), NO_DTYPE, |it, name| {
            Ok(it.describe(name)?.0 as c_int)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetVariableNumDims(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_name(reader, name, ptr::null_mut(), -1, |it, name| {
            Ok(c_count(it.describe(name)?.1.rank()))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetVariableShape(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
    dims: *mut i64,
    num_dims: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for room for `num_dims` sizes.
    unsafe {
        with_name(reader, name, status, (), |reader, name| {
            let (_, shape) = reader.describe(name)?;
            ensure!(
                c_count(shape.rank()) == num_dims,
                "`num_dims` is {num_dims}, but the shape is {shape}"
            );
            write_results(dims, shape.iter().map(|&size| size as i64).collect(), "dims")
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CheckpointReaderGetTensor(
    reader: *mut TF_CheckpointReader,
    name: *const c_char,
    status: *mut TF_Status,
) -> *mut TF_Tensor {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_name(reader, name, status, ptr::null_mut(), |reader, name| {
            TF_Tensor::from_runtime(reader.read(name)?).map(new_handle)
        })
    }
}
