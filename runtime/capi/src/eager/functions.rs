//! A context's functions.

use std::ffi::{c_char, c_uchar};
use std::ptr;

use super::context::with_context;
use crate::boundary::{required, text_argument};
use crate::messages::{decode_bytes, fill_buffer, fill_bytes};
use crate::{TF_Buffer, TF_Function, TF_Status, TFE_Context};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextAddFunctionDef(
    ctx: *mut TFE_Context,
    proto: *const c_char,
    proto_len: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, (), |context| {
            context.add_function(decode_bytes(proto.cast(), proto_len, "proto")?)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextAddFunction(
    ctx: *mut TFE_Context,
    function: *mut TF_Function,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, (), |context| {
            context.add_function(required(function.as_ref(), "function")?.def.clone())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextRemoveFunction(
    ctx: *mut TFE_Context,
    name: *const c_char,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_context(ctx, status, (), |it| it.remove_function(text_argument(name, "name")?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextHasFunction(
    ctx: *mut TFE_Context,
    name: *const c_char,
) -> c_uchar {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, ptr::null_mut(), 0, |context| {
            context.function(text_argument(name, "name")?).map(|_| 1)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextGetFunction(
    ctx: *mut TFE_Context,
    name: *const c_char,
    status: *mut TF_Status,
) -> *mut TF_Function {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, ptr::null_mut(), |context| {
            Ok(TF_Function::new_handle(context.function(text_argument(name, "name")?)?.def.clone()))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextGetFunctionDef(
    ctx: *mut TFE_Context,
    name: *const c_char,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, (), |context| {
            fill_buffer(output, &context.function(text_argument(name, "name")?)?.def)
        });
    }
}

/// Only Python gives a function stack traces, so the message is always empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_ContextGetGraphDebugInfo(
    ctx: *mut TFE_Context,
    name: *const c_char,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_context(ctx, status, (), |context| {
            context.function(text_argument(name, "name")?)?;
            fill_bytes(output, &[])
        });
    }
}
