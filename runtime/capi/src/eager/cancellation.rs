//! Cancellation managers.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use runnel::internal::exec::eager::Cancellation;

use crate::boundary::{delete, guard, new_handle, required};
use crate::{TF_Status, TFE_Op};

#[derive(Default)]
pub struct TFE_CancellationManager(Arc<Cancellation>);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TFE_CancelCallback {
    pub callback: Option<unsafe extern "C" fn(*mut c_void)>,
    pub context: *mut c_void,
}

// SAFETY: the C API runs a callback on whichever thread cancels.
unsafe impl Send for TFE_CancelCallback {}

impl TFE_CancelCallback {
    fn call(self) {
        if let Some(callback) = self.callback {
            // SAFETY: whoever registered it vouches for the function and its argument.
            unsafe { callback(self.context) }
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_NewCancellationManager() -> *mut TFE_CancellationManager {
    new_handle(TFE_CancellationManager::default())
}

/// As in TensorFlow, callbacks that are still registered run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_DeleteCancellationManager(manager: *mut TFE_CancellationManager) {
    // SAFETY: the caller gives up the handle.
    unsafe {
        if let Some(manager) = manager.as_ref().filter(|it| it.0.has_callbacks()) {
            manager.0.cancel();
        }
        delete(manager);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_CancellationManagerStartCancel(manager: Option<&TFE_CancellationManager>) {
    if let Some(manager) = manager {
        manager.0.cancel();
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_CancellationManagerIsCancelled(
    manager: Option<&TFE_CancellationManager>,
) -> bool {
    manager.is_some_and(|manager| manager.0.is_cancelled())
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_CancellationManagerIsCancelling(
    manager: Option<&TFE_CancellationManager>,
) -> bool {
    manager.is_some_and(|manager| manager.0.is_cancelling())
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_CancellationManagerGetToken(
    manager: Option<&TFE_CancellationManager>,
) -> i64 {
    manager.map_or(-1, |manager| manager.0.new_token())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_CancellationManagerRegisterCallback(
    manager: Option<&TFE_CancellationManager>,
    token: i64,
    callback: Option<&TFE_CancelCallback>,
    _name: *const c_char,
) -> bool {
    let Some((manager, &callback)) = manager.zip(callback) else { return false };
    callback.callback.is_some() && manager.0.register(token, Box::new(move || callback.call()))
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_CancellationManagerDeregisterCallback(
    manager: Option<&TFE_CancellationManager>,
    token: i64,
) -> bool {
    manager.is_some_and(|manager| manager.0.deregister(token))
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_CancellationManagerTryDeregisterCallback(
    manager: Option<&TFE_CancellationManager>,
    token: i64,
) -> bool {
    manager.is_some_and(|manager| manager.0.try_deregister(token))
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_OpSetCancellationManager(
    op: Option<&mut TFE_Op>,
    manager: Option<&TFE_CancellationManager>,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        required(op, "op")?.op.cancellation = Some(required(manager, "manager")?.0.clone());
        Ok(())
    });
}
