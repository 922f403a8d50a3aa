//! runnel/tape.h

mod custom;

use std::ffi::{c_int, c_uchar};
use std::ptr;

use runnel::Result;
use runnel::internal::core::{Gradient, Rows};
use runnel::internal::exec::eager::TensorHandle;
use runnel::internal::exec::gradient::{Tape, to_dense};

pub use self::custom::*;
use crate::boundary::{array, blank_array, delete, guard, new_handle, required, shared};
use crate::eager::{handle_argument, handle_arguments, new_tensor_handle, with_context};
use crate::{TF_Status, TFE_Context, TFE_TensorHandle};

pub struct RNL_Tape(Tape);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_NewTape(
    ctx: *mut TFE_Context,
    persistent: c_uchar,
    status: *mut TF_Status,
) -> *mut RNL_Tape {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, ptr::null_mut(), |context| {
            Ok(new_handle(RNL_Tape(Tape::new(context, persistent != 0))))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_DeleteTape(tape: *mut RNL_Tape) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(tape) }
}

#[unsafe(no_mangle)]
pub extern "C" fn RNL_TapeSetRecording(tape: Option<&RNL_Tape>, recording: c_uchar) {
    guard(None, (), || required(tape, "tape").map(|tape| tape.0.set_recording(recording != 0)));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_TapeWatch(
    tape: Option<&RNL_Tape>,
    handle: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        // SAFETY: the caller vouches for a non-null pointer.
        let handle = unsafe { handle_argument(handle, "handle") }?;
        required(tape, "tape")?.0.watch(&handle)
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_TapeGradient(
    tape: Option<&RNL_Tape>,
    targets: *const *mut TFE_TensorHandle,
    seeds: *const *mut TFE_TensorHandle,
    num_targets: c_int,
    sources: *const *mut TFE_TensorHandle,
    num_sources: c_int,
    gradients: *mut *mut TFE_TensorHandle,
    indices: *mut *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller vouches for non-null pointers, and for the arrays' lengths. The results
    // are borrowed only after the other arrays have been read.
    guard(status, (), || unsafe {
        let targets = seeded_targets(targets, seeds, num_targets);
        let sources = handle_arguments(sources, num_sources, "sources");
        let gradients = blank_array(gradients, num_sources, ptr::null_mut(), "gradients")?;
        let sparse_count = if indices.is_null() { 0 } else { num_sources };
        let indices = blank_array(indices, sparse_count, ptr::null_mut(), "indices")?;

        let tape = &required(tape, "tape")?.0;
        let parts = |gradient| match gradient {
            Gradient::Rows(Rows { indices, values, .. }) if sparse_count > 0 => {
                Ok((values, Some(indices)))
            }
            gradient => to_dense(tape.context(), gradient).map(|dense| (dense, None)),
        };
        let found = tape.gradients(&targets?, &sources?)?.into_iter();
        let found: Vec<_> = found.map(|it| it.map(parts).transpose()).collect::<Result<_>>()?;
        for (at, (values, rows)) in
            found.into_iter().enumerate().filter_map(|(at, it)| Some((at, it?)))
        {
            gradients[at] = new_tensor_handle(values);
            if let Some(rows) = rows {
                indices[at] = new_tensor_handle(rows);
            }
        }
        Ok(())
    });
}

/// # Safety
/// Each array is null or has `count` items, each null or live.
unsafe fn seeded_targets(
    targets: *const *mut TFE_TensorHandle,
    seeds: *const *mut TFE_TensorHandle,
    count: c_int,
) -> Result<Vec<(TensorHandle, Option<TensorHandle>)>> {
    // SAFETY: the contract is the same.
    unsafe {
        let targets = handle_arguments(targets, count, "targets")?;
        let seeds = array(seeds, if seeds.is_null() { 0 } else { count }, "seeds")?;
        let seed = |index: usize| shared(*seeds.get(index)?).map(TensorHandle::from);
        Ok(targets.into_iter().enumerate().map(|(index, target)| (target, seed(index))).collect())
    }
}
