//! What a running kernel may ask about its node, its device and its session.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use runnel::internal::core::{Graph, Variable, error};
use runnel::internal::exec::export;
use runnel::internal::proto::ResourceHandleProto;
use runnel::internal::proto::resource_handle_proto::DtypeAndShape;

use super::{TF_OpKernelContext, with_kernel_context};
use crate::boundary::c_count;
use crate::messages::fill_buffer;
use crate::plugins::plugin_device;
use crate::{TF_Buffer, TF_Status};

pub(super) const DEFAULT_CONTAINER: &str = "localhost";

#[repr(C)]
pub struct TF_StringView {
    pub(super) data: *const c_char,
    pub(super) len: usize,
}

impl TF_StringView {
    pub(super) fn of(text: &str) -> Self {
        Self {
            data: if text.is_empty() { c"".as_ptr() } else { text.as_ptr().cast() },
            len: text.len(),
        }
    }
}

/// Defines functions that cannot fail, with what each gives for a null context.
macro_rules! facts {
    ($($function:ident -> $type:ty, $fallback:expr, $fact:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(ctx: *mut TF_OpKernelContext) -> $type {
            let fact: fn(&TF_OpKernelContext) -> $type = $fact;
            // SAFETY: the caller vouches for a non-null pointer.
            unsafe { ctx.as_ref() }.map_or($fallback, fact)
        }
    )*};
}

facts! {
    TF_StepId -> i64, 0, |ctx| ctx.step_id;
    TF_GetStepId -> i64, 0, |ctx| ctx.step_id;
    // These two tell apart iterations that run at once, and here none do.
    TF_GetFrameId -> u64, 0, |_| 0;
    TF_GetIterId -> i64, 0, |_| 0;
    TF_GetDeviceId -> c_int, -1, |ctx| c_count(ctx.setup.device.ordinal());
    TF_GetDevice -> *const c_void, ptr::null(), |ctx| ptr::from_ref(ctx.setup.device).cast();
    TF_GetGraphDefVersion -> c_int, -1,
        |ctx| ctx.instance.origin.graph_version;
    TF_GetDeviceName -> TF_StringView, TF_StringView::of(""),
        |ctx| TF_StringView::of(&ctx.kernel.device_name);
    TF_GetOpKernelName -> TF_StringView, TF_StringView::of(""),
        |ctx| TF_StringView::of(&ctx.instance.origin.node.name);
    TF_GetResourceMgrDefaultContainerName -> TF_StringView, TF_StringView::of(""),
        |_| TF_StringView::of(DEFAULT_CONTAINER);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetOpKernelRequestedInput(
    ctx: *mut TF_OpKernelContext,
    index: usize,
) -> TF_StringView {
    // SAFETY: the caller vouches for a non-null pointer.
    let input = unsafe { ctx.as_ref() }.and_then(|ctx| ctx.instance.origin.node.input.get(index));
    TF_StringView::of(input.map_or("", String::as_str))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetStream(
    ctx: *mut TF_OpKernelContext,
    status: *mut TF_Status,
) -> *mut c_void {
    let stream = |ctx: &TF_OpKernelContext| {
        let stream = plugin_device(ctx.setup.device).and_then(|device| device.stream_handle());
        stream.ok_or_else(|| error!(FailedPrecondition, "{} has no stream", ctx.kernel.device_name))
    };
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_kernel_context(ctx, status, ptr::null_mut(), stream) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetSerializedFunctionDefLibrary(
    ctx: *mut TF_OpKernelContext,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let functions = Graph::with_library(ctx.instance.origin.library.clone());
            fill_buffer(output, &*export::graph_def(&functions)?.library)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetSerializedConfigProto(
    ctx: *mut TF_OpKernelContext,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            fill_buffer(output, &ctx.instance.origin.config)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetSerializedResourceHandleProto(
    ctx: *mut TF_OpKernelContext,
    index: c_int,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    let describe = |ctx: &TF_OpKernelContext| -> runnel::Result<_> {
        let handle = ctx.input(index)?;
        let variable = handle.to_resource::<Variable>()?;
        let shape = ctx.variable(index)?.shape().to_proto().into();
        let contents =
            DtypeAndShape { dtype: variable.dtype() as i32, shape, ..Default::default() };
        Ok(ResourceHandleProto {
            device: ctx.kernel.device_name.clone(),
            container: DEFAULT_CONTAINER.into(),
            name: variable.name().into(),
            dtypes_and_shapes: vec![contents],
            ..Default::default()
        })
    };
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_kernel_context(ctx, status, (), |ctx| fill_buffer(output, &describe(ctx)?)) }
}
