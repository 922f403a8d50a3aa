//! One run of a plugin's kernel.

use std::ffi::c_int;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{mem, ptr};

use runnel::internal::core::{
    ItemKind, KernelContext, KernelSetup, Shape, Stream, Tensor, ensure, error,
};
use runnel::internal::exec::current_run;
use runnel::{DType, Error, Result};

use super::variable_access::Access;
use super::{Instance, PluginKernel, TF_AsyncOpKernelDoneCallback};
use crate::boundary::{guard, lock, required};
use crate::plugins::plugin_device;
use crate::{TF_Status, TF_Tensor};

/// The plugin may use it from any thread, and from inside callbacks, so it is only ever shared.
pub struct TF_OpKernelContext<'a> {
    pub(super) setup: KernelSetup<'a>,
    pub(super) kernel: &'a PluginKernel,
    pub(super) instance: &'a Instance,
    pub(super) step_id: i64,
    pub(super) pending: Arc<TF_AsyncOpKernelDoneCallback>,
    state: Mutex<State>,
}

/// Never locked while the plugin's code runs.
pub(super) struct State {
    pub(super) inputs: Vec<Tensor>,
    pub(super) outputs: Vec<Option<TF_Tensor>>,
    pub(super) variables: Vec<Arc<Access>>,
    failure: Option<Error>,
}

impl<'a> TF_OpKernelContext<'a> {
    pub(super) fn new<'k: 'a>(
        kernel: &'a PluginKernel,
        instance: &'a Instance,
        cx: &mut KernelContext<'k>,
    ) -> Self {
        let state = State {
            inputs: cx.inputs_mut().iter_mut().map(mem::take).collect(),
            outputs: vec![None; cx.output_count()],
            variables: vec![],
            failure: None,
        };
        let (setup, step_id) = (cx.setup(), current_run::step_id());
        Self { setup, kernel, instance, step_id, pending: Arc::default(), state: state.into() }
    }

    pub(super) fn finish(&self, cx: &mut KernelContext) -> Result<()> {
        let mut state = self.state();
        state.variables.iter().for_each(|variable| variable.unlock());
        state.failure.take().map_or(Ok(()), Err)?;
        for (index, output) in state.outputs.iter().enumerate() {
            if let Some(output) = output {
                let stream = self.stream_unless(self.kernel.on_host[1][index]);
                cx.set_output(index, output.to_kernel_tensor()?.moved_to(stream)?)?;
            }
        }
        Ok(())
    }

    pub(super) fn as_ptr(&self) -> *mut Self {
        ptr::from_ref(self).cast_mut()
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn fail(&self, error: Error) {
        self.state().failure.get_or_insert(error);
    }

    pub(super) fn input_index(&self, index: c_int) -> Result<usize> {
        position(index, self.setup.op.input_types().len(), "input")
    }

    pub(super) fn output_index(&self, index: c_int) -> Result<usize> {
        position(index, self.setup.op.output_types().len(), "output")
    }

    /// An input as it came: for a variable, its handle.
    pub(super) fn input(&self, index: c_int) -> Result<Tensor> {
        Ok(self.state().inputs[self.input_index(index)?].clone())
    }

    pub(super) fn set_output(&self, index: c_int, tensor: TF_Tensor) -> Result<()> {
        let position = self.output_index(index)?;
        let declared = self.setup.op.output_types()[position];
        let (expected, given) =
            (if declared.is_ref { DType::Resource } else { declared.dtype }, tensor.dtype());
        ensure!(given == expected, "output {index} must be {declared}, not {given}");
        // Dropping a tensor may run the plugin's deallocator.
        let _replaced = self.state().outputs[position].replace(tensor);
        Ok(())
    }

    /// What reaches the memory of a tensor that is `on_host`, or else on the kernel's device.
    pub(super) fn stream_unless(&self, on_host: bool) -> Option<&'a dyn Stream> {
        self.setup.device.stream().filter(|_| !on_host)
    }

    /// A tensor whose elements are not yet set.
    pub(super) fn allocate(&self, dtype: DType, shape: &Shape, on_host: bool) -> Result<Tensor> {
        let has_bytes = matches!(ItemKind::of(dtype), ItemKind::Bytes(_)) && !shape.contains(&0);
        match plugin_device(self.setup.device).filter(|_| has_bytes && !on_host) {
            Some(device) => device.allocate(dtype, shape),
            None => Tensor::for_overwrite(dtype, shape),
        }
    }
}

fn position(index: c_int, count: usize, what: &str) -> Result<usize> {
    let position = usize::try_from(index).ok().filter(|&index| index < count);
    position.ok_or_else(|| {
        error!(OutOfRange, "{what} index {index} is out of range: the op has {count}")
    })
}

/// The guard of the functions that take a context.
///
/// # Safety
/// Each pointer is null or live.
pub(crate) unsafe fn with_kernel_context<T>(
    ctx: *mut TF_OpKernelContext,
    status: *mut TF_Status,
    fallback: T,
    body: impl FnOnce(&TF_OpKernelContext) -> Result<T>,
) -> T {
    // The plugin's callbacks may use its status too, so it is borrowed only at the end.
    let mut outcome = TF_Status::default();
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        let value = guard(Some(&mut outcome), fallback, || body(required(ctx.as_ref(), "ctx")?));
        if let Some(status) = status.as_mut() {
            *status = outcome;
        }
        value
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpKernelContext_Failure(
    ctx: *mut TF_OpKernelContext,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (ctx, status) = unsafe { (ctx.as_ref(), status.as_ref()) };
    if let (Some(ctx), Err(error)) =
        (ctx, required(status, "status").and_then(TF_Status::to_result))
    {
        ctx.fail(error);
    }
}
