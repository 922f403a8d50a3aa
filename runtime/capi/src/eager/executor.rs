//! Executors, and waiting for them.

use std::ffi::c_int;
use std::ptr;

use runnel::internal::exec::eager::{Context, Executor};

use super::context::{act_on, with_context};
use crate::boundary::{delete, guard, new_handle, required};
use crate::{TF_Status, TFE_Context};

pub struct TFE_Executor(Executor);

#[unsafe(no_mangle)]
pub extern "C" fn TFE_NewExecutor(
    is_async: bool,
    _streams_to_remote_workers: bool,
    in_flight_limit: c_int,
) -> *mut TFE_Executor {
    guard(None, ptr::null_mut(), || {
        let limit = in_flight_limit.try_into().unwrap_or(0);
        let executor =
            if is_async { Executor::asynchronous(limit)? } else { Executor::SYNCHRONOUS };
        Ok(new_handle(TFE_Executor(executor)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_DeleteExecutor(executor: *mut TFE_Executor) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(executor) }
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_ExecutorIsAsync(executor: Option<&TFE_Executor>) -> bool {
    executor.is_some_and(|executor| executor.0.is_async())
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_ExecutorWaitForAllPendingNodes(
    executor: Option<&TFE_Executor>,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || required(executor, "executor")?.0.wait());
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_ExecutorClearError(executor: Option<&TFE_Executor>) {
    if let Some(executor) = executor {
        executor.0.clear_error();
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetExecutorForThread(
    ctx: *mut TFE_Context,
    executor: Option<&TFE_Executor>,
) {
    if let Some(executor) = executor {
        // SAFETY: the caller vouches for a non-null pointer.
        unsafe { act_on(ctx, |context| context.set_thread_executor(executor.0.clone())) }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextGetExecutorForThread(
    ctx: *mut TFE_Context,
) -> *mut TFE_Executor {
    let share = |context: &Context| Ok(new_handle(TFE_Executor(context.executor())));
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { with_context(ctx, ptr::null_mut(), ptr::null_mut(), share) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextAsyncWait(ctx: *mut TFE_Context, status: *mut TF_Status) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_context(ctx, status, (), Context::synchronize) }
}
