//! Contexts and their options.

use std::ffi::{c_char, c_int, c_uchar, c_void};
use std::ptr;
use std::sync::Arc;

use runnel::internal::core::{error, invalid};
use runnel::internal::exec::eager::{Context, ContextOptions, Place, PlacementPolicy};
use runnel::{Result, internal};

use super::custom_device::CustomDevices;
use crate::boundary::{c_str, delete, guard, new_handle, release, required, shared};
use crate::messages::{decode_bytes, fill_bytes};
use crate::{TF_Buffer, TF_DeviceList, TF_Status};

#[derive(Default)]
pub struct TFE_ContextOptions(ContextOptions);

/// The handle is an `Arc`, shared with the context's ops, so they may be deleted in any order.
pub struct TFE_Context {
    pub(crate) inner: Context,
    pub(super) custom_devices: CustomDevices,
}

/// The guard of a function of a context.
///
/// # Safety
/// Each pointer is null or live.
pub(crate) unsafe fn with_context<T>(
    ctx: *const TFE_Context,
    status: *mut TF_Status,
    fallback: T,
    body: impl FnOnce(&Context) -> Result<T>,
) -> T {
    // SAFETY: the caller vouches for non-null pointers.
    let (ctx, status) = unsafe { (ctx.as_ref(), status.as_mut()) };
    guard(status, fallback, || body(&required(ctx, "ctx")?.inner))
}

/// The same, for a function with no status and no result.
///
/// # Safety
/// `ctx` is null or live.
pub(super) unsafe fn act_on(ctx: *const TFE_Context, body: impl FnOnce(&Context)) {
    // SAFETY: the contract is the same.
    unsafe {
        with_context(ctx, ptr::null_mut(), (), |context| {
            body(context);
            Ok(())
        });
    }
}

fn policy(number: c_int) -> Option<PlacementPolicy> {
    use PlacementPolicy::{Explicit, Silent, SilentForInt32, Warn};
    [Explicit, Warn, Silent, SilentForInt32].into_iter().find(|&it| it as c_int == number)
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_NewContextOptions() -> *mut TFE_ContextOptions {
    new_handle(TFE_ContextOptions::default())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_DeleteContextOptions(options: *mut TFE_ContextOptions) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(options) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextOptionsSetConfig(
    options: *mut TFE_ContextOptions,
    proto: *const c_void,
    proto_len: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), (), || {
            required(options.as_mut(), "options")?.0.config =
                decode_bytes(proto, proto_len, "proto")?;
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_ContextOptionsSetAsync(
    options: Option<&mut TFE_ContextOptions>,
    enable: c_uchar,
) {
    if let Some(options) = options {
        options.0.is_async = enable != 0;
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_ContextOptionsSetDevicePlacementPolicy(
    options: Option<&mut TFE_ContextOptions>,
    number: c_int,
) {
    if let Some((options, policy)) = options.zip(policy(number)) {
        options.0.policy = policy;
    }
}

/// There is one backend, whichever is asked for.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_ContextOptionsSetTfrt(_: *mut TFE_ContextOptions, _: bool) {}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_NewContext(
    options: *const TFE_ContextOptions,
    status: *mut TF_Status,
) -> *mut TFE_Context {
    // SAFETY: the caller vouches for non-null pointers.
    let (options, status) = unsafe { (options.as_ref(), status.as_mut()) };
    guard(status, ptr::null_mut(), || {
        let inner = internal::eager_context_with(required(options, "options")?.0.clone())?;
        let context = TFE_Context { inner, custom_devices: CustomDevices::default() };
        Ok(Arc::into_raw(Arc::new(context)).cast_mut())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_DeleteContext(ctx: *mut TFE_Context) {
    // SAFETY: the caller gives up its share.
    unsafe { release(ctx) }
}

impl TFE_Context {
    /// # Safety
    /// `ctx` is null or live.
    #[inline]
    pub(crate) unsafe fn share(ctx: *const Self) -> Result<Arc<Self>> {
        // SAFETY: every context comes from an `Arc`.
        required(unsafe { shared(ctx) }, "ctx")
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextListDevices(
    ctx: *mut TFE_Context,
    status: *mut TF_Status,
) -> *mut TF_DeviceList {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, ptr::null_mut(), |it| Ok(TF_DeviceList::of(&it.devices()?)))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_SetLogicalCpuDevices(
    ctx: *mut TFE_Context,
    num_cpus: c_int,
    prefix: *const c_char,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, (), |context| {
            match &*c_str(prefix).unwrap_or_default().to_string_lossy() {
                "" | Place::LOCAL_TASK => context.grow_cpus(num_cpus),
                other if other.starts_with("/job:") => {
                    Err(error!(Unimplemented, "'{other}' is not this process: leave it empty"))
                }
                other => Err(invalid!("'{other}' is not a task, like {}", Place::LOCAL_TASK)),
            }
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_HostAddressSpace(ctx: *mut TFE_Context, output: *mut TF_Buffer) {
    let name = Place::LOCAL_TASK.as_bytes();
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_context(ctx, ptr::null_mut(), (), |_| fill_bytes(output, name)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextClearCaches(ctx: *mut TFE_Context) {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { act_on(ctx, Context::clear_caches) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextSetThreadLocalDevicePlacementPolicy(
    ctx: *mut TFE_Context,
    number: c_int,
) {
    if let Some(policy) = policy(number) {
        // SAFETY: the caller vouches for a non-null pointer.
        unsafe { act_on(ctx, |context| context.set_thread_policy(policy)) }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextGetDevicePlacementPolicy(ctx: *mut TFE_Context) -> c_int {
    let fallback = PlacementPolicy::default();
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { with_context(ctx, ptr::null_mut(), fallback, |it| Ok(it.policy())) as c_int }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextStartStep(ctx: *mut TFE_Context) {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { with_context(ctx, ptr::null_mut(), (), Context::start_step) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextEndStep(ctx: *mut TFE_Context) {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { with_context(ctx, ptr::null_mut(), (), Context::end_step) }
}
