//! The file functions of env.h, and the host for filesystem plugins. See docs/filesystems.md.

mod plugin;
mod strings;

use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, process, ptr};

pub use plugin::*;
use runnel::Result;
use runnel::internal::core::file_system::{Leftovers, Metadata, WritableFile, WriteMode};
use runnel::internal::core::{FileSystem, ensure};
use runnel::internal::files;
pub use strings::*;

use crate::TF_Status;
use crate::boundary::{array, c_str, guard, new_handle, required, write_one};

pub type TF_FileStatistics = Metadata;

pub struct TF_WritableFileHandle(Box<dyn WritableFile>);

/// The guard of the functions that take a path.
///
/// # Safety
/// Each pointer is null or live.
unsafe fn with_path<T>(
    path: *const c_char,
    status: *mut TF_Status,
    fallback: T,
    body: impl FnOnce(&Path) -> Result<T>,
) -> T {
    // SAFETY: the caller vouches for non-null pointers.
    let (path, status) = unsafe { (c_str(path), status.as_mut()) };
    guard(status, fallback, || body(OsStr::from_bytes(required(path, "path")?.to_bytes()).as_ref()))
}

/// The guard of the functions that take an open file.
///
/// # Safety
/// Each pointer is null or live.
unsafe fn with_file(
    file: *mut TF_WritableFileHandle,
    status: *mut TF_Status,
    body: impl FnOnce(&mut dyn WritableFile) -> Result<()>,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (file, status) = unsafe { (file.as_mut(), status.as_mut()) };
    guard(status, (), || body(&mut *required(file, "file")?.0));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CreateDir(path: *const c_char, status: *mut TF_Status) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_path(path, status, (), |path| files().create_folder(path)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteDir(path: *const c_char, status: *mut TF_Status) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_path(path, status, (), |path| files().remove_folder(path)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteFile(path: *const c_char, status: *mut TF_Status) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_path(path, status, (), |path| files().remove_file(path)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteRecursively(
    path: *const c_char,
    undeleted_file_count: *mut i64,
    undeleted_dir_count: *mut i64,
    status: *mut TF_Status,
) {
    let mut left = (0, 0);
    let remove = |path: &Path| {
        files().remove_tree(path).map_err(|Leftovers { files, folders, cause }| {
            left = (files as i64, folders as i64);
            cause
        })
    };
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_path(path, status, (), remove);
        write_one(undeleted_file_count, left.0);
        write_one(undeleted_dir_count, left.1);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FileStat(
    path: *const c_char,
    stats: *mut TF_FileStatistics,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_path(path, status, (), |path| {
            ensure!(!stats.is_null(), "`stats` is null");
            files().metadata(path).map(|metadata| stats.write(metadata))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetChildren(
    path: *const c_char,
    status: *mut TF_Status,
) -> *mut TF_StringStream {
    let mut names = Vec::new();
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_path(path, status, (), |path| files().list(path).map(|found| names = found)) };
    // As in TensorFlow, a failure gives an empty stream.
    new_handle(TF_StringStream::new(names))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewWritableFile(
    path: *const c_char,
    file: *mut *mut TF_WritableFileHandle,
    status: *mut TF_Status,
) {
    let create = |path: &Path| {
        ensure!(!file.is_null(), "`file` is null");
        Ok(new_handle(TF_WritableFileHandle(files().create(path, WriteMode::Replace)?)))
    };
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { write_one(file, with_path(path, status, ptr::null_mut(), create)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AppendWritableFile(
    file: *mut TF_WritableFileHandle,
    data: *const c_char,
    length: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the length.
    unsafe { with_file(file, status, |file| file.append(array(data.cast(), length, "data")?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FlushWritableFile(
    file: *mut TF_WritableFileHandle,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_file(file, status, |file| file.flush()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SyncWritableFile(
    file: *mut TF_WritableFileHandle,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_file(file, status, |file| file.sync()) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CloseWritableFile(
    file: *mut TF_WritableFileHandle,
    status: *mut TF_Status,
) {
    // SAFETY: the caller gives up the handle, and vouches for a non-null status.
    let (file, status) =
        unsafe { ((!file.is_null()).then(|| Box::from_raw(file)), status.as_mut()) };
    guard(status, (), || required(file, "file")?.0.close());
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GetLocalTempDirectories() -> *mut TF_StringStream {
    new_handle(TF_StringStream::new(Vec::from_iter(temporary_folder().map(Into::into))))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetTempFileName(extension: *const c_char) -> *mut c_char {
    // SAFETY: the caller vouches for a non-null pointer.
    let extension = unsafe { c_str(extension) }.unwrap_or_default().to_bytes();
    let suffix = if extension.is_empty() { Vec::new() } else { [b".", extension].concat() };
    let stem = temporary_folder().map(|it| it.join(format!("tmp_file_{}_XXXXXX", process::id())));
    let template =
        stem.and_then(|it| CString::new([it.as_os_str().as_bytes(), &suffix].concat()).ok());
    let Some(template) = template else { return ptr::null_mut() };
    // SAFETY: the copy is ours to change, and then the caller's to free.
    unsafe {
        let name = libc::strdup(template.as_ptr());
        let descriptor = if name.is_null() { -1 } else { libc::mkstemps(name, suffix.len() as _) };
        if descriptor < 0 {
            libc::free(name.cast());
            return ptr::null_mut();
        }
        libc::close(descriptor);
        name
    }
}

/// With a slash at its end.
fn temporary_folder() -> Option<PathBuf> {
    let named = ["TEST_TMPDIR", "TMPDIR", "TMP"].into_iter().filter_map(env::var_os);
    named.map(PathBuf::from).chain(["/tmp".into()]).find(|it| it.is_dir()).map(|it| it.join(""))
}
