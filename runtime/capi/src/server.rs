//! Servers and clusters, which cannot exist in one process. They are exported so that bindings link.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use runnel::internal::core::error;

use crate::boundary::guard;
use crate::{TF_Buffer, TF_Status, TFE_Context};

pub enum TF_Server {}

fn refuse(status: Option<&mut TF_Status>) {
    guard(status, (), || {
        Err(error!(Unimplemented, "there are no servers: sessions run in this process"))
    });
}

/// Exports functions that only set their status. Each lists the types around that parameter.
macro_rules! refusing {
    ($($name:ident($($before:ty),*; status $(, $after:ty)*) $(-> $result:ty = $blank:expr)?;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $name(
            $(_: $before,)* status: Option<&mut TF_Status>, $(_: $after),*
        ) $(-> $result)? {
            refuse(status);
            $($blank)?
        }
    )*};
}

refusing! {
    TF_NewServer(*const c_void, usize; status) -> *mut TF_Server = ptr::null_mut();
    TF_ServerStart(*mut TF_Server; status);
    TF_ServerStop(*mut TF_Server; status);
    TF_ServerJoin(*mut TF_Server; status);
    TFE_AbortCollectiveOps(*mut TFE_Context; status);
    TFE_CollectiveOpsCheckPeerHealth(*mut TFE_Context, *const c_char, i64; status);
    TFE_EnableCollectiveOps(*mut TFE_Context, *const c_void, usize; status);
    TFE_GetServerDef(*const c_char; status) -> *mut TF_Buffer = ptr::null_mut();
    TFE_ContextSetServerDef(*mut TFE_Context, c_int, *const c_void, usize; status);
    TFE_ContextCheckAlive(*mut TFE_Context, *const c_char; status) -> bool = false;
    TFE_ContextSetServerDefWithTimeout(
        *mut TFE_Context, c_int, *const c_void, usize, i64; status, bool
    );
    TFE_ContextSetServerDefWithTimeoutAndRetries(
        *mut TFE_Context, c_int, *const c_void, usize, i64, c_int; status, bool
    );
    TFE_ContextUpdateServerDef(*mut TFE_Context, c_int, *const c_void, usize; status);
    TFE_ContextUpdateServerDefWithTimeout(
        *mut TFE_Context, c_int, *const c_void, usize, i64; status
    );
    TFE_InitializeLocalOnlyContext(*mut TFE_Context, c_int, *const c_void, usize; status);
    TFE_InsertConfigKeyValue(*mut TFE_Context, *const c_char, *const c_char; status);
    TFE_GetConfigKeyValue(*mut TFE_Context, *const c_char, i64, *mut TF_Buffer; status);
    TFE_DeleteConfigKeyValue(*mut TFE_Context, *const c_char; status);
    TFE_GetTaskStates(*mut TFE_Context, *const TF_Buffer, *mut c_void; status);
    TFE_ReportErrorToCluster(*mut TFE_Context, c_int, *const c_char; status);
    TFE_WaitAtBarrier(*mut TFE_Context, *const c_char, i64; status);
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ServerTarget(_: *mut TF_Server) -> *const c_char {
    c"".as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteServer(_: *mut TF_Server) {}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_GetContextId(_: *mut TFE_Context) -> u64 {
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_PickUnusedPortOrDie() -> c_int {
    -1
}
