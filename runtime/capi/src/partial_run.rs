//! Partial runs, which C callers know by name.

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use runnel::internal::core::invalid;
use runnel::internal::{self, PartialRun};

use crate::boundary::{blank_array, c_str, c_string, guard, lock, required, write_one};
use crate::session::hand_over;
use crate::{TF_Operation, TF_Output, TF_Session, TF_Status, TF_Tensor};

/// A session's unfinished partial runs, by handle.
pub(crate) type PartialRuns = Mutex<HashMap<CString, Arc<Mutex<PartialRun>>>>;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionPRunSetup(
    session: *mut TF_Session,
    inputs: *const TF_Output,
    num_inputs: c_int,
    outputs: *const TF_Output,
    num_outputs: c_int,
    targets: *const *const TF_Operation,
    num_targets: c_int,
    handle: *mut *const c_char,
    status: *mut TF_Status,
) {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the caller vouches for non-null pointers.
    let (session, status) = unsafe { (session.as_ref(), status.as_mut()) };
    let name = guard(status, ptr::null(), || {
        let session = required(session, "session")?;
        required(ptr::NonNull::new(handle), "handle")?;
        // SAFETY: the caller vouches for the arrays, and for the handles in them.
        let (feeds, fetches, targets) = unsafe {
            (
                session.ports(inputs, num_inputs, "inputs")?,
                session.ports(outputs, num_outputs, "outputs")?,
                session.targets(targets, num_targets)?,
            )
        };
        let run = internal::partial_run(&session.inner, &feeds, &fetches, &targets)?;
        let name = c_string(&format!("partial run {}", SERIAL.fetch_add(1, Ordering::Relaxed)));
        lock(&session.partial_runs).insert(name.clone(), Arc::new(Mutex::new(run)));
        Ok(name.into_raw().cast_const())
    });
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { write_one(handle, name) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionPRun(
    session: *mut TF_Session,
    handle: *const c_char,
    inputs: *const TF_Output,
    input_values: *const *mut TF_Tensor,
    num_inputs: c_int,
    outputs: *const TF_Output,
    output_values: *mut *mut TF_Tensor,
    num_outputs: c_int,
    targets: *const *const TF_Operation,
    num_targets: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (session, handle, status) = unsafe { (session.as_ref(), c_str(handle), status.as_mut()) };
    guard(status, (), || {
        // SAFETY: the caller vouches for the room. It comes first, to be blank on any failure.
        let results =
            unsafe { blank_array(output_values, num_outputs, ptr::null_mut(), "output_values") }?;
        let (session, handle) = (required(session, "session")?, required(handle, "handle")?);
        let run = lock(&session.partial_runs).get(handle).cloned().ok_or_else(|| {
            invalid!("{handle:?} is over or not of this session; call TF_SessionPRunSetup first")
        })?;
        // SAFETY: the caller vouches for the arrays, and for the handles in them.
        let (feeds, fetches, targets) = unsafe {
            (
                session.feeds(inputs, input_values, num_inputs)?,
                session.ports(outputs, num_outputs, "outputs")?,
                session.targets(targets, num_targets)?,
            )
        };
        let mut run = lock(&run);
        let values = internal::advance(&session.inner, &mut run, feeds, &fetches, &targets);
        if run.is_over() {
            lock(&session.partial_runs).remove(handle);
        }
        hand_over(values?, results)
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeletePRunHandle(handle: *const c_char) {
    if !handle.is_null() {
        // SAFETY: the caller gives up a string that `TF_SessionPRunSetup` made with `into_raw`.
        drop(unsafe { CString::from_raw(handle.cast_mut()) });
    }
}
