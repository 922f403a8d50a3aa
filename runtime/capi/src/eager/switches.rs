//! The settings of a context that may change at any time, and the run metadata.

use std::ffi::c_uchar;

use runnel::internal::exec::eager::Switches;

use super::context::{act_on, with_context};
use crate::messages::{encode, field, fill_bytes};
use crate::{TF_Buffer, TF_Status, TFE_Context};

/// Exports functions that set one switch from their argument.
macro_rules! setters {
    ($($name:ident => $switch:ident;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            ctx: *mut TFE_Context,
            enable: c_uchar,
            status: *mut TF_Status,
        ) {
            // SAFETY: the caller vouches for non-null pointers.
            unsafe {
                with_context(ctx, status, (), |context| {
                    context.switch(|switches| switches.$switch = enable != 0);
                    Ok(())
                });
            }
        }
    )*};
}

setters! {
    TFE_ContextSetSoftDevicePlacement => soft_placement;
    TFE_ContextSetLogDevicePlacement => log_placement;
    TFE_ContextSetRunEagerOpAsFunction => ops_as_functions;
    TFE_ContextSetJitCompileRewrite => jit_rewrite;
}

/// # Safety
/// `ctx` is null or live.
unsafe fn switch(ctx: *mut TFE_Context, change: impl FnOnce(&mut Switches)) {
    // SAFETY: the contract is the same.
    unsafe { act_on(ctx, |context| context.switch(change)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextEnableRunMetadata(ctx: *mut TFE_Context) {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { switch(ctx, |it| (it.collect_steps, it.collect_graphs) = (true, true)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextDisableRunMetadata(ctx: *mut TFE_Context) {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { switch(ctx, |it| (it.collect_steps, it.collect_graphs) = (false, false)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextEnableGraphCollection(ctx: *mut TFE_Context) {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { switch(ctx, |it| it.collect_graphs = true) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextDisableGraphCollection(ctx: *mut TFE_Context) {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { switch(ctx, |it| it.collect_graphs = false) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextExportRunMetadata(
    ctx: *mut TFE_Context,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // The numbers of fields in `RunMetadata`, and in its `FunctionGraphs`.
    const FUNCTION_GRAPHS: u32 = 4;
    const PARTITIONS: u32 = 1;
    const BEFORE: u32 = 2;
    const AFTER: u32 = 3;
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, (), |context| {
            let (metadata, functions) = context.take_metadata()?;
            let mut bytes = encode(&metadata)?;
            for [before, after] in &functions {
                let (before, after) = (encode(before)?, encode(after)?);
                let graphs =
                    [field(PARTITIONS, &after), field(BEFORE, &before), field(AFTER, &after)];
                bytes.extend(field(FUNCTION_GRAPHS, &graphs.concat()));
            }
            fill_bytes(output, &bytes)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_GetExecutedOpNames(
    ctx: *mut TFE_Context,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, (), |context| {
            fill_bytes(output, Vec::from_iter(context.collected_ops()).join(",").as_bytes())
        });
    }
}
