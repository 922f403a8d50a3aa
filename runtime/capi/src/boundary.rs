//! What stands between C and safe Rust: null checks, and the guard that stops panics.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::{slice, thread};

use runnel::internal::core::{ensure, error, invalid};
use runnel::{Error, Result};

use crate::TF_Status;

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Runs the body of an exported function and sets `status`, on success too. An error or a panic
/// gives `fallback`.
pub(crate) fn guard<T>(
    status: Option<&mut TF_Status>,
    fallback: T,
    body: impl FnOnce() -> Result<T>,
) -> T {
    silence_caught_panics();
    let was_guarded = IS_GUARDED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|payload| Err(panic_error(&*payload)));
    IS_GUARDED.set(was_guarded);
    if let Some(status) = status {
        status.report(result.as_ref().err());
    }
    result.unwrap_or(fallback)
}

/// Rust's default hook would write to the host program's stderr; the status has the message.
fn silence_caught_panics() {
    static INSTALL: Once = Once::new();
    if INSTALL.is_completed() || thread::panicking() {
        return;
    }
    INSTALL.call_once(|| {
        let default_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            // The pool hands a worker's panic on to the guarded thread that gave it the work.
            let is_worker = thread::current().name().is_some_and(|name| name.starts_with("runnel"));
            if !IS_GUARDED.get() && !is_worker {
                default_hook(info);
            }
        }));
    });
}

fn panic_error(payload: &(dyn Any + Send)) -> Error {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    let message = owned.or_else(|| payload.downcast_ref::<&str>().copied());
    error!(Internal, "a bug in Runnel stopped this call: {}", message.unwrap_or("no message"))
}

/// A caught panic must not make every later call fail.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Refuses a null pointer, naming the argument.
pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| invalid!("`{name}` is null"))
}

/// Hands `value` to the C caller, who gives it back to [`delete`].
pub(crate) fn new_handle<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

/// # Safety
/// `handle` is null, or came from [`new_handle`] and is not used again.
pub(crate) unsafe fn delete<T>(handle: *mut T) {
    // SAFETY: the handle is a leaked box that the caller gives up.
    let value = (!handle.is_null()).then(|| unsafe { Box::from_raw(handle) });
    guard(None, (), || {
        drop(value);
        Ok(())
    });
}

/// Another share of a handle that is an `Arc`.
///
/// # Safety
/// `handle` is null, or came from [`Arc::into_raw`] and is live.
#[inline]
pub(crate) unsafe fn shared<T>(handle: *const T) -> Option<Arc<T>> {
    // SAFETY: the caller's own share keeps it alive, and stays the caller's.
    (!handle.is_null()).then(|| unsafe {
        Arc::increment_strong_count(handle);
        Arc::from_raw(handle)
    })
}

/// # Safety
/// `handle` is null, or came from [`Arc::into_raw`] and its share is not used again.
#[inline]
pub(crate) unsafe fn release<T>(handle: *const T) {
    // SAFETY: the caller gives up the share.
    let share = (!handle.is_null()).then(|| unsafe { Arc::from_raw(handle) });
    guard(None, (), || {
        drop(share);
        Ok(())
    });
}

/// # Safety
/// `text` is null or ends with a NUL, and lives for `'a`.
pub(crate) unsafe fn c_str<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller vouches for a non-null pointer.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

pub(crate) fn utf8<'a>(text: Option<&'a CStr>, name: &str) -> Result<&'a str> {
    required(text, name)?.to_str().map_err(|_| invalid!("`{name}` is not UTF-8"))
}

/// A string argument.
///
/// # Safety
/// As for [`c_str`].
pub(crate) unsafe fn text_argument<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the contract is the same.
    utf8(unsafe { c_str(text) }, name)
}

/// A string argument that comes with its length.
///
/// # Safety
/// `text` is null or points to `len` bytes that live for `'a`.
pub(crate) unsafe fn sized_text<'a>(
    text: *const c_char,
    len: usize,
    name: &str,
) -> Result<&'a str> {
    // SAFETY: the contract is the same.
    let bytes = unsafe { array(text.cast(), len, name) }?;
    str::from_utf8(bytes).map_err(|_| invalid!("`{name}` is not UTF-8"))
}

/// Text for C, in which a NUL is spelled `\0` so that what follows it is not lost.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// A count for C, saturating.
pub(crate) fn c_count(count: usize) -> c_int {
    count.try_into().unwrap_or(c_int::MAX)
}

/// An array argument, which may be null if it is empty.
///
/// # Safety
/// `items` is null or points to `count` items that live for `'a`.
pub(crate) unsafe fn array<'a, T>(
    items: *const T,
    count: impl TryInto<usize> + Display + Copy,
    name: &str,
) -> Result<&'a [T]> {
    Ok(match checked_count(items, count, name)? {
        0 => &[],
        // SAFETY: the pointer is not null, and the caller vouches for its length.
        count => unsafe { slice::from_raw_parts(items, count) },
    })
}

/// An array argument for results, with every item set to `blank`.
///
/// # Safety
/// `items` is null or has room for `count` items, which nothing else uses during `'a`.
pub(crate) unsafe fn blank_array<'a, T: Copy>(
    items: *mut T,
    count: c_int,
    blank: T,
    name: &str,
) -> Result<&'a mut [T]> {
    let count = checked_count(items, count, name)?;
    if count == 0 {
        return Ok(&mut []);
    }
    // SAFETY: the caller vouches for the room, and each item is written before it is borrowed.
    unsafe {
        (0..count).for_each(|index| items.add(index).write(blank));
        Ok(slice::from_raw_parts_mut(items, count))
    }
}

/// Writes up to `room` of `values` to `items`, and returns how many values there are.
///
/// # Safety
/// `items` is null or has room for `room` items.
pub(crate) unsafe fn write_some<T>(items: *mut T, room: c_int, values: Vec<T>) -> c_int {
    let (room, count) = (checked_count(items, room, "").unwrap_or(0), values.len());
    for (index, value) in values.into_iter().take(room).enumerate() {
        // SAFETY: the index is below `room`.
        unsafe { items.add(index).write(value) };
    }
    c_count(count)
}

/// Writes all of `values` to an array argument, which may be null if there are none.
///
/// # Safety
/// `items` is null or has room for the values.
pub(crate) unsafe fn write_results<T>(items: *mut T, values: Vec<T>, name: &str) -> Result<()> {
    ensure!(values.is_empty() || !items.is_null(), "`{name}` is null");
    for (index, value) in values.into_iter().enumerate() {
        // SAFETY: the caller vouches for the room.
        unsafe { items.add(index).write(value) };
    }
    Ok(())
}

/// Sets a result argument, unless it is null.
///
/// # Safety
/// `place` is null or may be written.
pub(crate) unsafe fn write_one<T>(place: *mut T, value: T) {
    if !place.is_null() {
        // SAFETY: the caller vouches for a non-null pointer.
        unsafe { place.write(value) };
    }
}

fn checked_count<T>(
    items: *const T,
    count: impl TryInto<usize> + Display + Copy,
    name: &str,
) -> Result<usize> {
    let fits = |count: &usize| *count <= isize::MAX as usize / size_of::<T>();
    let checked = count.try_into().ok().filter(fits);
    let checked = checked.ok_or_else(|| invalid!("`{name}` cannot have length {count}"))?;
    ensure!(checked == 0 || !items.is_null(), "`{name}` is null, but its length is {count}");
    Ok(checked)
}

#[cfg(test)]
mod tests {
    use runnel::Code;

    use super::*;

    #[track_caller]
    fn check(body: fn() -> Result<i32>, value: i32, code: c_int, message: &str) {
        let mut status = TF_Status::default();
        status.report(Some(&invalid!("left from an earlier call")));
        assert_eq!(guard(Some(&mut status), -1, body), value);
        assert_eq!((status.code, status.message.to_str()), (code, Ok(message)));
        assert_eq!(guard(None, -1, body), value);
        assert!(!IS_GUARDED.get());
    }

    #[test]
    fn results_and_errors_reach_the_status() {
        check(|| Ok(7), 7, 0, "");
        check(|| required(None, "graph"), -1, Code::InvalidArgument as c_int, "`graph` is null");
        check(|| Err(error!(NotFound, "no 'a\0b'")), -1, Code::NotFound as c_int, "no 'a\\0b'");
    }

    #[test]
    fn a_panic_becomes_an_internal_error_with_its_message() {
        let code = Code::Internal as c_int;
        check(|| panic!("plain"), -1, code, "a bug in Runnel stopped this call: plain");
        let owned = || panic::panic_any(String::from("owned"));
        check(owned, -1, code, "a bug in Runnel stopped this call: owned");
        check(|| panic::panic_any(1), -1, code, "a bug in Runnel stopped this call: no message");
    }
}
