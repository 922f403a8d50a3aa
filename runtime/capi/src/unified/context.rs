//! Execution contexts, and the functions that tracing ones make.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::{Arc, Mutex};

use runnel::Result;
use runnel::internal::core::{DType, PartialShape, ensure, invalid};
use runnel::internal::exec::add_function;
use runnel::internal::exec::building::Trace;
use runnel::internal::proto::FunctionDef;
use runnel::internal::registry;

use super::tensor::{new_traced, traced_port};
use crate::boundary::{array, delete, guard, lock, new_handle, required, text_argument};
use crate::eager::new_tensor_handle;
use crate::{
    TF_AbstractTensor, TF_OutputList, TF_Status, TFE_Context, TFE_ContextOptions, TFE_NewContext,
};

/// Its ops share it, so that they may be deleted in any order.
#[derive(Clone)]
pub enum TF_ExecutionContext {
    Eager(Arc<TFE_Context>),
    Tracing(SharedTrace),
}

pub(super) type SharedTrace = Arc<Mutex<Trace>>;

/// The function comes last, after those that it may call.
pub struct TF_AbstractFunction(Vec<FunctionDef>);

#[repr(C)]
pub struct TF_Shape {
    num_dims: c_int,
    dim_sizes: *const i64,
}

fn tracing(ctx: Option<&TF_ExecutionContext>) -> Result<&SharedTrace> {
    match required(ctx, "ctx")? {
        TF_ExecutionContext::Tracing(trace) => Ok(trace),
        TF_ExecutionContext::Eager(_) => {
            Err(invalid!("`ctx` is eager; make one that traces with TF_CreateFunction"))
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetTracingImplementation(
    name: *const c_char,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        // SAFETY: the caller vouches for a non-null pointer.
        let name = unsafe { text_argument(name, "name") }?;
        ensure!(
            matches!(name, "graphdef" | "mlir"),
            "there is no tracer '{name}'; use graphdef or mlir"
        );
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_CreateFunction(
    name: *const c_char,
    status: Option<&mut TF_Status>,
) -> *mut TF_ExecutionContext {
    guard(status, ptr::null_mut(), || {
        // SAFETY: the caller vouches for a non-null pointer.
        let trace = Trace::new(unsafe { text_argument(name, "fn_name") }?, registry()?)?;
        Ok(new_handle(TF_ExecutionContext::Tracing(Arc::new(trace.into()))))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewEagerExecutionContext(
    options: *const TFE_ContextOptions,
    status: *mut TF_Status,
) -> *mut TF_ExecutionContext {
    // SAFETY: the contract is the same, and a new context is a share of an `Arc`.
    unsafe {
        match TFE_NewContext(options, status) {
            ctx if ctx.is_null() => ptr::null_mut(),
            ctx => new_handle(TF_ExecutionContext::Eager(Arc::from_raw(ctx))),
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteExecutionContext(ctx: *mut TF_ExecutionContext) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(ctx) }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ExecutionContextGetTFEContext(
    ctx: Option<&TF_ExecutionContext>,
    status: Option<&mut TF_Status>,
) -> *mut TFE_Context {
    guard(status, ptr::null_mut(), || match required(ctx, "ctx")? {
        TF_ExecutionContext::Eager(context) => Ok(Arc::as_ptr(context).cast_mut()),
        TF_ExecutionContext::Tracing(_) => {
            Err(invalid!("`ctx` traces, and so has no eager context"))
        }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddFunctionParameter(
    ctx: Option<&TF_ExecutionContext>,
    dtype: c_int,
    shape: TF_Shape,
    status: Option<&mut TF_Status>,
) -> *mut TF_AbstractTensor {
    guard(status, ptr::null_mut(), || {
        let trace = tracing(ctx)?;
        let shape = match shape.num_dims {
            -1 => PartialShape::UNKNOWN,
            // SAFETY: the caller vouches for a non-null pointer, and for the length.
            rank => PartialShape::from_signed(unsafe { array(shape.dim_sizes, rank, "shape") }?)?,
        };
        let port = lock(trace).parameter(DType::try_from(dtype)?, shape)?;
        new_traced(trace, port).map(new_tensor_handle)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FinalizeFunction(
    ctx: *mut TF_ExecutionContext,
    outputs: Option<&TF_OutputList>,
    status: Option<&mut TF_Status>,
) -> *mut TF_AbstractFunction {
    guard(status, ptr::null_mut(), || {
        // SAFETY: the caller vouches for non-null pointers, and gives up a context that traces.
        let (trace, outputs) = unsafe {
            let trace = tracing(ctx.as_ref())?.clone();
            delete(ctx);
            (trace, required(outputs, "outputs")?.handles())
        };
        let port = |(index, it): (usize, &Option<_>)| {
            let port = it.as_ref().map(|it| traced_port(&trace, it)).transpose();
            port.map_err(|error| error.context(format_args!("output {index}")))
        };
        let ports: Vec<_> = outputs.iter().enumerate().map(port).collect::<Result<_>>()?;
        let trace = lock(&trace);
        let called = trace.graph.library.functions().map(|function| function.def.clone());
        Ok(new_handle(TF_AbstractFunction(called.chain([trace.finish(&ports)?]).collect())))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteAbstractFunction(function: *mut TF_AbstractFunction) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(function) }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_ExecutionContextRegisterFunction(
    ctx: Option<&TF_ExecutionContext>,
    function: Option<&TF_AbstractFunction>,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        let (ctx, function) = (required(ctx, "ctx")?, required(function, "function")?);
        function.0.iter().cloned().try_for_each(|def| match ctx {
            TF_ExecutionContext::Eager(context) => context.inner.add_function(def),
            TF_ExecutionContext::Tracing(trace) => {
                add_function(&mut lock(trace).graph, &*registry()?, def)
            }
        })
    });
}
