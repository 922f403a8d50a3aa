//! Describing an op, and executing it.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::{Arc, OnceLock};

use runnel::internal::core::{ensure, invalid};
use runnel::internal::exec::eager::{Handles, Op};
use runnel::{Error, Result};

use super::custom_device;
use super::handle::{handle_argument, handle_arguments, new_tensor_handle};
use crate::boundary::{c_count, c_str, delete, guard, new_handle, required, text_argument, utf8};
use crate::{TF_Status, TFE_Context, TFE_OpAttrs, TFE_TensorHandle};

pub struct TFE_Op {
    pub(crate) op: Op,
    pub(crate) context: Arc<TFE_Context>,
    /// Most setters have no status, so executing reports their first bad argument.
    pub(super) mistake: Option<Error>,
    pub(super) attrs_view: OnceLock<Box<TFE_OpAttrs>>,
}

impl TFE_Op {
    #[inline]
    fn new(context: Arc<TFE_Context>, name: &str) -> Result<Self> {
        let op = context.inner.new_op(name)?;
        Ok(Self { op, context, mistake: None, attrs_view: OnceLock::new() })
    }
}

/// The guard of a function that reads an op.
///
/// # Safety
/// Each pointer is null or live.
pub(super) unsafe fn with_op<T>(
    op: *const TFE_Op,
    status: *mut TF_Status,
    fallback: T,
    body: impl FnOnce(&Op) -> Result<T>,
) -> T {
    // SAFETY: the caller vouches for non-null pointers.
    let (op, status) = unsafe { (op.as_ref(), status.as_mut()) };
    guard(status, fallback, || body(&required(op, "op")?.op))
}

/// The guard of a function that changes an op.
///
/// # Safety
/// Each pointer is null or live.
#[inline]
pub(super) unsafe fn change_op(
    op: *mut TFE_Op,
    status: *mut TF_Status,
    change: impl FnOnce(&mut TFE_Op) -> Result<()>,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (op, status) = unsafe { (op.as_mut(), status.as_mut()) };
    guard(status, (), || change(required(op, "op")?));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_NewOp(
    ctx: *mut TFE_Context,
    name: *const c_char,
    status: *mut TF_Status,
) -> *mut TFE_Op {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), ptr::null_mut(), || {
            TFE_Op::new(TFE_Context::share(ctx)?, text_argument(name, "name")?).map(new_handle)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_DeleteOp(op: *mut TFE_Op) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(op) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpReset(
    op: *mut TFE_Op,
    name: *const c_char,
    device_name: *const c_char,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers. The names may be the op's own, so it is
    // replaced last.
    unsafe {
        change_op(op, status, |op| {
            let mut fresh = TFE_Op::new(op.context.clone(), text_argument(name, "name")?)?;
            fresh.op.set_device(utf8(c_str(device_name).or(Some(c"")), "device_name")?)?;
            fresh.attrs_view = std::mem::take(&mut op.attrs_view);
            *op = fresh;
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetName(op: *const TFE_Op, status: *mut TF_Status) -> *const c_char {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_op(op, status, ptr::null(), |op| Ok(op.name().as_ptr())) }
}

#[unsafe(no_mangle)]
pub extern "C" fn TFE_OpGetContext(
    op: Option<&TFE_Op>,
    status: Option<&mut TF_Status>,
) -> *mut TFE_Context {
    guard(status, ptr::null_mut(), || Ok(Arc::as_ptr(&required(op, "op")?.context).cast_mut()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpSetDevice(
    op: *mut TFE_Op,
    device_name: *const c_char,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        let name = utf8(c_str(device_name).or(Some(c"")), "device_name");
        change_op(op, status, |op| op.op.set_device(name?));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetDevice(
    op: *const TFE_Op,
    status: *mut TF_Status,
) -> *const c_char {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_op(op, status, ptr::null(), |op| Ok(op.device_name().as_ptr())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpAddInput(
    op: *mut TFE_Op,
    input: *mut TFE_TensorHandle,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        change_op(op, status, |op| handle_argument(input, "input").map(|it| op.op.add_input(it)))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpAddInputList(
    op: *mut TFE_Op,
    inputs: *mut *mut TFE_TensorHandle,
    count: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        change_op(op, status, |op| {
            handle_arguments(inputs, count, "inputs").map(|it| op.op.add_input_list(it))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetFlatInputCount(
    op: *const TFE_Op,
    status: *mut TF_Status,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_op(op, status, -1, |op| Ok(c_count(op.inputs().len()))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetFlatInput(
    op: *const TFE_Op,
    index: c_int,
    status: *mut TF_Status,
) -> *mut TFE_TensorHandle {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_op(op, status, ptr::null_mut(), |op| {
            let input = usize::try_from(index).ok().and_then(|index| op.inputs().get(index));
            let input = input.map(|input| input.as_ptr().cast_mut());
            input.ok_or_else(|| invalid!("no input {index}: there are {}", op.inputs().len()))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetInputLength(
    op: *mut TFE_Op,
    name: *const c_char,
    status: *mut TF_Status,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe { with_op(op, status, -1, |op| op.input_len(text_argument(name, "name")?).map(c_count)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_OpGetOutputLength(
    op: *mut TFE_Op,
    name: *const c_char,
    status: *mut TF_Status,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_op(op, status, -1, |op| op.output_len(text_argument(name, "name")?).map(c_count))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_Execute(
    op: *mut TFE_Op,
    outputs: *mut *mut TFE_TensorHandle,
    count: *mut c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for room for `count` outputs, which
    // is no fewer than are written.
    unsafe {
        change_op(op, status, |op| {
            let count = required(count.as_mut(), "count")?;
            let room = usize::try_from(*count).map_err(|_| invalid!("`count` is {count}"))?;
            ensure!(room == 0 || !outputs.is_null(), "`outputs` is null");
            let results = execute(op, room)?;
            *count = c_count(results.len());
            for (index, result) in results.into_iter().enumerate() {
                outputs.add(index).write(new_tensor_handle(result));
            }
            Ok(())
        });
    }
}

#[inline]
fn execute(op: &mut TFE_Op, room: usize) -> Result<Handles> {
    if let Some(mistake) = &op.mistake {
        return Err(mistake.clone().context(&op.op.schema().name));
    }
    if op.context.custom_devices.exist()
        && let Some(outputs) = custom_device::intercept(op, room)?
    {
        return Ok(outputs);
    }
    op.context.inner.execute_within(&mut op.op, room)
}
