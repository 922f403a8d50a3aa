//! Ops that are either run or traced.

use std::ffi::{c_char, c_int};
use std::ptr;

use runnel::Result;
use runnel::internal::core::{Attrs, DType, ensure, error};
use runnel::internal::exec::building::with_absent;
use runnel::internal::exec::eager::{Context, TensorHandle};

use super::context::SharedTrace;
use super::tensor::{expect_eager, new_traced, traced_port};
use crate::boundary::{delete, guard, lock, new_handle, required, text_argument};
use crate::eager::handle_arguments;
use crate::{TF_AbstractTensor, TF_ExecutionContext, TF_OutputList, TF_Status};

pub struct TF_AbstractOp {
    context: TF_ExecutionContext,
    op_type: Option<String>,
    /// Only in a trace.
    name: Option<String>,
    attrs: Attrs,
}

type Outputs = Vec<Option<TensorHandle>>;

impl TF_AbstractOp {
    fn op_type(&self) -> Result<&str> {
        let unset =
            || error!(FailedPrecondition, "the op has no type; call TF_AbstractOpSetOpType first");
        self.op_type.as_deref().ok_or_else(unset)
    }

    fn is_traced(&self) -> bool {
        matches!(self.context, TF_ExecutionContext::Tracing(_))
    }

    fn expect_unnamed(&self) -> Result<()> {
        self.name.as_ref().map_or(Ok(()), |name| {
            Err(error!(
                FailedPrecondition,
                "op '{name}' has its type and name already; make a new op"
            ))
        })
    }

    fn each_input<T>(
        &self,
        inputs: &[TensorHandle],
        check: impl Fn(&TensorHandle) -> Result<T>,
    ) -> Result<Vec<T>> {
        let op_type = self.op_type()?;
        let checked = |(index, input)| {
            check(input).map_err(|error| error.context(format_args!("input {index} of {op_type}")))
        };
        inputs.iter().enumerate().map(checked).collect()
    }

    fn run(&self, context: &Context, inputs: Vec<TensorHandle>, room: usize) -> Result<Outputs> {
        self.each_input(&inputs, expect_eager)?;
        let mut op = context.new_op(self.op_type()?)?;
        op.attrs = self.attrs.clone();
        inputs.into_iter().for_each(|input| op.add_input(input));
        let results = context.execute_within(&mut op, room)?;
        Ok(with_absent(&context.library(), self.op_type()?, results))
    }

    fn trace(&self, trace: &SharedTrace, inputs: &[TensorHandle]) -> Result<Outputs> {
        let (op_type, inputs) =
            (self.op_type()?, self.each_input(inputs, |it| traced_port(trace, it))?);
        let name = self.name.as_deref().unwrap_or(op_type);
        let ports = lock(trace).apply(op_type, name, self.attrs.clone(), inputs)?;
        ports.into_iter().map(|port| port.map(|port| new_traced(trace, port)).transpose()).collect()
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewAbstractOp(ctx: Option<&TF_ExecutionContext>) -> *mut TF_AbstractOp {
    ctx.map_or(ptr::null_mut(), |ctx| {
        let (op_type, name, attrs) = Default::default();
        new_handle(TF_AbstractOp { context: ctx.clone(), op_type, name, attrs })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteAbstractOp(op: *mut TF_AbstractOp) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(op) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AbstractOpSetOpType(
    op: Option<&mut TF_AbstractOp>,
    op_type: *const c_char,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        // SAFETY: the caller vouches for a non-null pointer.
        let (op, op_type) = (required(op, "op")?, unsafe { text_argument(op_type, "op_type") }?);
        op.expect_unnamed()?;
        if let TF_ExecutionContext::Eager(context) = &op.context {
            context.inner.new_op(op_type)?;
        }
        (op.op_type, op.attrs) = (Some(op_type.into()), Attrs::default());
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AbstractOpSetOpName(
    op: Option<&mut TF_AbstractOp>,
    name: *const c_char,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        // SAFETY: the caller vouches for a non-null pointer.
        let (op, name) = (required(op, "op")?, unsafe { text_argument(name, "op_name") }?);
        ensure!(op.is_traced(), "only an op in a trace has a name");
        op.op_type().and(op.expect_unnamed())?;
        op.name = Some(name.into());
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AbstractOpSetAttrType(
    op: Option<&mut TF_AbstractOp>,
    name: *const c_char,
    dtype: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        // SAFETY: the caller vouches for a non-null pointer.
        let (op, name) = (required(op, "op")?, unsafe { text_argument(name, "attr_name") }?);
        op.op_type()?;
        if op.is_traced() && op.name.is_none() {
            return Err(error!(
                FailedPrecondition,
                "the op has no name; call TF_AbstractOpSetOpName first"
            ));
        }
        op.attrs.set(name, DType::try_from(dtype)?);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ExecuteOperation(
    op: Option<&TF_AbstractOp>,
    num_inputs: c_int,
    inputs: *const *mut TF_AbstractTensor,
    outputs: Option<&mut TF_OutputList>,
    status: Option<&mut TF_Status>,
) {
    guard(status, (), || {
        let (op, outputs) = (required(op, "op")?, required(outputs, "outputs")?);
        // SAFETY: the caller vouches for non-null pointers, and for the array's length.
        let inputs = unsafe { handle_arguments(inputs, num_inputs, "inputs") }?;
        outputs.fill(match &op.context {
            TF_ExecutionContext::Eager(context) => {
                op.run(&context.inner, inputs, outputs.room.unwrap_or(usize::MAX))?
            }
            TF_ExecutionContext::Tracing(trace) => op.trace(trace, &inputs)?,
        });
        Ok(())
    });
}
