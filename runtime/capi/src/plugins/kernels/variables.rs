//! kernels_experimental.h: reading and writing variables from a plugin's kernel.

use std::ffi::c_int;
use std::ptr;
use std::sync::Arc;

use runnel::internal::core::{Tensor, Variable, ensure};
use runnel::{DType, Result};

use super::tensors::shape_argument;
use super::variable_access::{Access, Copier, lock_in_order};
use super::{TF_OpKernelContext, TF_StringView, with_kernel_context};
use crate::boundary::{array, delete, guard, new_handle, required, sized_text};
use crate::graph::hand_over;
use crate::plugins::abi::with_status;
use crate::{TF_Status, TF_Tensor};

type Updater = unsafe extern "C" fn(*mut TF_OpKernelContext, *mut TF_Tensor, *mut TF_Tensor, c_int);
type Allocator = unsafe extern "C" fn(
    *mut TF_OpKernelContext,
    *mut TF_Tensor,
    c_int,
    *const i64,
    c_int,
    *mut TF_Status,
);

pub struct TF_VariableInputLockHolder(Vec<Arc<Access>>);

impl Drop for TF_VariableInputLockHolder {
    fn drop(&mut self) {
        self.0.iter().for_each(|access| access.unlock());
    }
}

pub struct TF_VariableInfo(TF_VariableInputLockHolder);

impl TF_OpKernelContext<'_> {
    /// Values are copied when they are written, so assigning one needs no copy.
    fn assign(&self, variable: c_int, value: c_int, keeps_shape: bool) -> Result<()> {
        let (variable, value) = (self.variable(variable)?, self.input(value)?);
        let (shape, given) = (variable.shape(), value.shape());
        let fits = !keeps_shape || shape.admits(given);
        ensure!(fits, "cannot assign shape {given} to a variable of shape {shape}");
        variable.assign(value)
    }

    fn forward_reference(&self, input: c_int, output: c_int) -> Result<()> {
        self.set_output(output, TF_Tensor::view_of(self.input(input)?)?)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AssignVariable(
    ctx: *mut TF_OpKernelContext,
    variable: c_int,
    value: c_int,
    validate_shape: bool,
    _copy: Option<Copier>,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| ctx.assign(variable, value, validate_shape))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AssignRefVariable(
    ctx: *mut TF_OpKernelContext,
    variable: c_int,
    output: c_int,
    value: c_int,
    _use_locking: bool,
    validate_shape: bool,
    _copy: Option<Copier>,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            ctx.assign(variable, value, validate_shape)?;
            ctx.forward_reference(variable, output)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AssignUpdateVariable(
    ctx: *mut TF_OpKernelContext,
    variable: c_int,
    operand: c_int,
    operation: c_int,
    _is_variant: c_int,
    copy: Option<Copier>,
    update: Option<Updater>,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for its functions.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let (access, operand) = (ctx.variable(variable)?, ctx.input(operand)?);
            let update = required(update, "updateFunc")?;
            access.with_value(|value| {
                let mut target = ctx.writable(&access, value, copy)?;
                let current = target.to_kernel_tensor()?;
                let fits = (current.dtype(), current.shape()) == (operand.dtype(), operand.shape());
                ensure!(fits, "cannot update a variable that is {current:?} with {operand:?}");
                let mut operand = TF_Tensor::view_of(operand)?;
                update(ctx.as_ptr(), &raw mut target, &raw mut operand, operation);
                // The plugin may have pointed the tensor at other memory.
                *value = Some(target.to_kernel_tensor()?);
                Ok(())
            })
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_MaybeLockVariableInputMutexesInOrder(
    ctx: *mut TF_OpKernelContext,
    _do_lock: bool,
    _sparse: bool,
    inputs: *const c_int,
    len: usize,
    _copy: Option<Copier>,
    holder: *mut *mut TF_VariableInputLockHolder,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let variables = array(inputs, len, "inputs")?.iter().map(|&index| ctx.variable(index));
            let variables: Vec<_> = variables.collect::<Result<_>>()?;
            // Even when not asked to: a reader must never share a value that is being changed.
            lock_in_order(&variables);
            hand_over(holder, vec![TF_VariableInputLockHolder(variables)])
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ReleaseVariableInputLockHolder(
    holder: *mut TF_VariableInputLockHolder,
) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(holder) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetInputTensorFromVariable(
    ctx: *mut TF_OpKernelContext,
    index: c_int,
    _lock_held: bool,
    _is_variant: bool,
    _sparse: bool,
    copy: Option<Copier>,
    tensor: *mut *mut TF_Tensor,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for its function.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let access = ctx.variable(index)?;
            let view = match access.variable().dtype().size() {
                Some(_) => access.with_value(|value| ctx.writable(&access, value, copy)),
                None => TF_Tensor::view_of(access.read(None)?),
            };
            hand_over(tensor, vec![view?])
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelContext_ForwardRefInputToRefOutput(
    ctx: *mut TF_OpKernelContext,
    input: i32,
    output: i32,
) {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe {
        with_kernel_context(ctx, ptr::null_mut(), (), |ctx| {
            ctx.forward_reference(input, output).inspect_err(|error| ctx.fail(error.clone()))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TemporaryVariable(
    ctx: *mut TF_OpKernelContext,
    dtype: c_int,
    dims: *const i64,
    rank: c_int,
    name: *mut TF_StringView,
    allocate: Option<Allocator>,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers, and for its function.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let name = required(name.as_ref(), "var_name")?;
            let name = sized_text(name.data, name.len, "var_name")?;
            let (element, shape) = (DType::try_from(dtype)?, shape_argument(dims, rank)?);
            let mut value = TF_Tensor::view_of(ctx.allocate(element, &shape, false)?)?;
            if let Some(allocate) = allocate {
                with_status(|it| allocate(ctx.as_ptr(), &raw mut value, dtype, dims, rank, it))?;
            }
            let variable = Variable::new(name, element, (&shape).into());
            variable.assign(value.to_kernel_tensor()?)?;
            ctx.set_output(0, TF_Tensor::view_of(Tensor::resource(Arc::new(variable)))?)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DestroyTemporaryVariable(
    ctx: *mut TF_OpKernelContext,
    index: c_int,
    _name: *mut TF_StringView,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            ctx.set_output(0, ctx.input_view(index)?)?;
            ctx.variable(index)?.with_value(|value| *value = None);
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CreateVariableInfoFromContext(
    ctx: *mut TF_OpKernelContext,
    index: c_int,
    status: *mut TF_Status,
) -> *mut TF_VariableInfo {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, ptr::null_mut(), |ctx| {
            let access = ctx.variable(index)?;
            // Later calls do not say where the kernel runs, so the value moves there now.
            if access.with_value(|value| value.is_some()) {
                access.read(ctx.stream_unless(false))?;
            }
            Ok(new_handle(TF_VariableInfo(TF_VariableInputLockHolder(vec![access]))))
        })
    }
}

/// # Safety
/// `info` is null or live.
unsafe fn access_of(info: *const TF_VariableInfo) -> Result<Arc<Access>> {
    // SAFETY: the caller vouches for a non-null pointer.
    Ok(required(unsafe { info.as_ref() }, "var_info")?.0.0[0].clone())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LockVariableInfos(
    infos: *mut *mut TF_VariableInfo,
    count: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), (), || {
            let variables = array(infos, count, "vars")?.iter().map(|&info| access_of(info));
            variables.collect::<Result<Vec<_>>>().map(|variables| lock_in_order(&variables))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AllocateTempForVariableInfo(
    ctx: *mut TF_OpKernelContext,
    info: *mut TF_VariableInfo,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let access = access_of(info)?;
            let shape = access.read(ctx.stream_unless(false))?.shape().clone();
            access.assign(ctx.allocate(access.variable().dtype(), &shape, false)?)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetTensorFromVariableInfo(
    info: *mut TF_VariableInfo,
    status: *mut TF_Status,
) -> *mut TF_Tensor {
    // SAFETY: the caller vouches for non-null pointers.
    let (access, status) = unsafe { (access_of(info), status.as_mut()) };
    guard(status, ptr::null_mut(), || TF_Tensor::view_of(access?.current()?).map(new_handle))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteVariableInfo(info: *mut TF_VariableInfo) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(info) }
}
