//! A kernel's inputs, outputs and scratch tensors.

use std::ffi::{c_char, c_int, c_uchar, c_void};
use std::ptr;

use runnel::internal::core::{Arg, Shape, ensure, error};
use runnel::{DType, Result};

use super::{TF_OpKernelContext, with_kernel_context};
use crate::boundary::{array, c_count, new_handle, required, text_argument, write_one};
use crate::graph::hand_over;
use crate::tensor::NO_DTYPE;
use crate::{TF_Status, TF_Tensor};

#[repr(C)]
pub struct TF_InputRange_Args {
    struct_size: usize,
    private: *mut c_void,
    start: c_int,
    stop: c_int,
    status: *mut TF_Status,
}

#[repr(C)]
pub struct TF_AllocatorAttributes {
    struct_size: usize,
    on_host: c_uchar,
}

impl TF_OpKernelContext<'_> {
    /// For a reference, the variable's value.
    pub(super) fn input_view(&self, index: c_int) -> Result<TF_Tensor> {
        let position = self.input_index(index)?;
        TF_Tensor::view_of(match self.setup.op.input_types()[position].is_ref {
            true => {
                self.variable(index)?.read(self.stream_unless(self.kernel.on_host[0][position]))?
            }
            false => self.input(index)?,
        })
    }

    fn allocate_output(&self, index: c_int, dtype: DType, shape: &Shape) -> Result<TF_Tensor> {
        let on_host = self.kernel.on_host[1][self.output_index(index)?];
        let tensor = TF_Tensor::view_of(self.allocate(dtype, shape, on_host)?)?;
        self.set_output(index, tensor.clone())?;
        Ok(tensor)
    }

    /// An input's memory, if it suits an output and nothing else sees it.
    fn reuse_input(&self, input: usize, output: usize, shape: &Shape) -> Result<Option<TF_Tensor>> {
        let dtype = self.setup.op.output_types()[output].dtype;
        let mut state = self.state();
        let tensor = &mut state.inputs[input];
        if (tensor.dtype(), tensor.len()) != (dtype, shape.element_count())
            || dtype.size().is_none()
            || self.kernel.on_host[0][input] != self.kernel.on_host[1][output]
            || !tensor.is_unique()
        {
            return Ok(None);
        }
        if tensor.is_on(None) {
            // This drops whatever was computed from the old contents.
            tensor.as_mut_bytes()?;
        }
        let reshaped = tensor.clone().reshape(shape)?;
        drop(state);
        TF_Tensor::view_of(reshaped).map(Some)
    }
}

/// # Safety
/// `dims` is null or has `rank` sizes.
pub(super) unsafe fn shape_argument(dims: *const i64, rank: c_int) -> Result<Shape> {
    // SAFETY: the contract is the same.
    Shape::from_signed(unsafe { array(dims, rank, "dims") }?)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NumInputs(ctx: *mut TF_OpKernelContext) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { ctx.as_ref() }.map_or(0, |ctx| c_count(ctx.setup.op.input_types().len()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NumOutputs(ctx: *mut TF_OpKernelContext) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { ctx.as_ref() }.map_or(0, |ctx| c_count(ctx.setup.op.output_types().len()))
}

/// Defines functions that answer a question about one input or output.
macro_rules! questions {
    ($($function:ident($($status:ident)?) -> $type:ty, $fallback:expr, $answer:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(
            ctx: *mut TF_OpKernelContext,
            index: c_int,
            $($status: *mut TF_Status,)?
        ) -> $type {
            let answer: fn(&TF_OpKernelContext, c_int) -> Result<$type> = $answer;
            let status = [$($status,)? ptr::null_mut()][0];
            // SAFETY: the caller vouches for non-null pointers.
            unsafe { with_kernel_context(ctx, status, $fallback, |ctx| answer(ctx, index)) }
        }
    )*};
}

questions! {
    TF_InputDatatype() -> c_int, NO_DTYPE,
        |ctx, index| Ok(ctx.setup.op.input_types()[ctx.input_index(index)?].dtype as c_int);
    TF_ExpectedOutputDataType() -> c_int, NO_DTYPE,
        |ctx, index| Ok(ctx.setup.op.output_types()[ctx.output_index(index)?].number());
    TF_IsRefInput(status) -> bool, false,
        |ctx, index| Ok(ctx.setup.op.input_types()[ctx.input_index(index)?].is_ref);
    TF_IsHostMemoryInput(status) -> bool, false,
        |ctx, index| Ok(ctx.kernel.on_host[0][ctx.input_index(index)?]);
    TF_IsHostMemoryOutput(status) -> bool, false,
        |ctx, index| Ok(ctx.kernel.on_host[1][ctx.output_index(index)?]);
    TF_GetMutableOutput(status) -> *mut TF_Tensor, ptr::null_mut(), |ctx, index| {
        let output = ctx.state().outputs[ctx.output_index(index)?].clone();
        output.map(new_handle).ok_or_else(|| error!(FailedPrecondition, "output {index} is not set"))
    };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetInput(
    ctx: *mut TF_OpKernelContext,
    index: c_int,
    tensor: *mut *mut TF_Tensor,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| hand_over(tensor, vec![ctx.input_view(index)?]));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetInputByName(
    ctx: *mut TF_OpKernelContext,
    name: *const c_char,
    tensor: *mut *mut TF_Tensor,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            let (op, name) = (ctx.setup.op, text_argument(name, "name")?);
            let range = Arg::range(&op.schema().inputs, name, op.attrs())?;
            ensure!(range.len() == 1, "input '{name}' is a list; use TF_InputRange");
            hand_over(tensor, vec![ctx.input_view(c_count(range.start))?])
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_InputRange(
    ctx: *mut TF_OpKernelContext,
    name: *const c_char,
    args: *mut TF_InputRange_Args,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        let Some(args) = args.as_mut() else { return };
        (args.start, args.stop) = with_kernel_context(ctx, args.status, (-1, -1), |ctx| {
            let op = ctx.setup.op;
            let range = Arg::range(&op.schema().inputs, text_argument(name, "name")?, op.attrs())?;
            Ok((c_count(range.start), c_count(range.end)))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetOutput(
    ctx: *mut TF_OpKernelContext,
    index: c_int,
    tensor: *const TF_Tensor,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, (), |ctx| {
            // Strings are copied now, since the plugin may free its own before it returns.
            let tensor = required(tensor.as_ref(), "tensor")?;
            let copy = || TF_Tensor::view_of(tensor.to_kernel_tensor()?);
            ctx.set_output(
                index,
                if tensor.dtype() == DType::String { copy()? } else { tensor.clone() },
            )
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AllocateOutput(
    ctx: *mut TF_OpKernelContext,
    index: c_int,
    dtype: c_int,
    dims: *const i64,
    rank: c_int,
    _len: usize,
    status: *mut TF_Status,
) -> *mut TF_Tensor {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, ptr::null_mut(), |ctx| {
            let (dtype, shape) = (DType::try_from(dtype)?, shape_argument(dims, rank)?);
            ctx.allocate_output(index, dtype, &shape).map(new_handle)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ForwardInputOrAllocateOutput(
    ctx: *mut TF_OpKernelContext,
    candidates: *const c_int,
    candidate_count: c_int,
    index: c_int,
    dims: *const i64,
    rank: c_int,
    forwarded: *mut c_int,
    status: *mut TF_Status,
) -> *mut TF_Tensor {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        write_one(forwarded, -1);
        with_kernel_context(ctx, status, ptr::null_mut(), |ctx| {
            let (output, shape) = (ctx.output_index(index)?, shape_argument(dims, rank)?);
            for &input in array(candidates, candidate_count, "candidate_input_indices")? {
                if let Some(tensor) = ctx.reuse_input(ctx.input_index(input)?, output, &shape)? {
                    ctx.set_output(index, tensor.clone())?;
                    write_one(forwarded, input);
                    return Ok(new_handle(tensor));
                }
            }
            let dtype = ctx.setup.op.output_types()[output].dtype;
            ctx.allocate_output(index, dtype, &shape).map(new_handle)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AllocateTemp(
    ctx: *mut TF_OpKernelContext,
    dtype: c_int,
    dims: *const i64,
    rank: c_int,
    attributes: *mut TF_AllocatorAttributes,
    status: *mut TF_Status,
) -> *mut TF_Tensor {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_kernel_context(ctx, status, ptr::null_mut(), |ctx| {
            let attributes = attributes.as_ref();
            let is_sized = attributes.is_none_or(|it| it.struct_size > 0);
            ensure!(
                is_sized,
                "set TF_AllocatorAttributes.struct_size to TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE"
            );
            let on_host = attributes.is_some_and(|it| it.on_host != 0);
            let tensor =
                ctx.allocate(DType::try_from(dtype)?, &shape_argument(dims, rank)?, on_host)?;
            // A kernel may keep it and write to it in later runs, which the runtime must know.
            let is_host = tensor.is_on(None);
            if is_host { TF_Tensor::from_runtime(tensor) } else { TF_Tensor::view_of(tensor) }
                .map(new_handle)
        })
    }
}
