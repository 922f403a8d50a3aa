//! A plugin's kernel as the runtime sees it: made once for a node, run, and deleted.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

use runnel::Result;
use runnel::internal::core::{
    Arg, BoundOp, Graph, Kernel, KernelContext, KernelSetup, Library, Node, ensure, error,
};
use runnel::internal::exec::export;
use runnel::internal::proto::{ConfigProto, NodeDef};

use super::{Compute, Delete, Functions, TF_OpKernelConstruction, TF_OpKernelContext};
use crate::boundary::lock;
use crate::plugins::plugin_device;

pub(super) struct PluginKernel {
    functions: Functions,
    /// For each input, and for each output, whether it is in host memory.
    pub(super) on_host: [Vec<bool>; 2],
    pub(super) device_name: String,
    instance: OnceLock<Result<Instance>>,
}

/// What the plugin's `create_func` made, and the node that it was made for.
pub(super) struct Instance {
    state: *mut c_void,
    delete: Option<Delete>,
    pub(super) origin: Origin,
}

// SAFETY: TensorFlow, too, runs and deletes a kernel on any thread.
unsafe impl Send for Instance {}
// SAFETY: and it runs one kernel on several threads at once.
unsafe impl Sync for Instance {}

#[derive(Default)]
pub(super) struct Origin {
    pub(super) node: NodeDef,
    pub(super) library: Library,
    pub(super) config: ConfigProto,
    pub(super) graph_version: i32,
}

impl PluginKernel {
    pub(super) fn new(
        functions: Functions,
        host_memory: &[String],
        setup: &KernelSetup,
    ) -> Result<Self> {
        let (schema, device) = (setup.op.schema(), setup.device);
        if device.stream().is_some() && plugin_device(device).is_none() {
            let name = device.name();
            return Err(error!(
                Unimplemented,
                "a plugin's kernel cannot run on the built-in {name}"
            ));
        }
        for name in host_memory {
            let exists = schema.inputs.iter().chain(&schema.outputs).any(|arg| arg.name == *name);
            ensure!(
                exists,
                "the kernel keeps '{name}' in host memory, but the op has no such argument"
            );
        }
        let on_host = |args: &[Arg]| {
            args.iter().try_fold(vec![], |mut flags, arg| -> Result<_> {
                let is_on_host = device.stream().is_none() || host_memory.contains(&arg.name);
                flags.resize(flags.len() + arg.len(setup.attrs())?, is_on_host);
                Ok(flags)
            })
        };
        let on_host = [on_host(&schema.inputs)?, on_host(&schema.outputs)?];
        Ok(Self { functions, on_host, device_name: device.name(), instance: OnceLock::new() })
    }

    fn instance(&self, op: &BoundOp, origin: impl FnOnce() -> Result<Origin>) -> Result<&Instance> {
        let create = || {
            let Functions { create, delete, .. } = self.functions;
            let mut origin = origin()?;
            origin.node.device.clone_from(&self.device_name);
            let mut construction =
                TF_OpKernelConstruction { op, node: &origin.node, outcome: Ok(()) };
            // SAFETY: the plugin vouched for its function, and the context outlives the call.
            let state = create.map_or(ptr::null_mut(), |it| unsafe { it(&raw mut construction) });
            let outcome = construction.outcome;
            let instance = Instance { state, delete, origin };
            outcome.map(|()| instance)
        };
        self.instance.get_or_init(create).as_ref().map_err(Clone::clone)
    }
}

impl Kernel for PluginKernel {
    fn introduce(&self, graph: &Graph, node: &Node, config: &ConfigProto) -> Result<()> {
        let origin = || {
            Ok(Origin {
                node: export::node_def(graph, node)?,
                library: graph.library.clone(),
                config: config.clone(),
                graph_version: export::versions(graph).producer,
            })
        };
        self.instance(&node.op, origin).map(drop)
    }

    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        let KernelSetup { node_name, op, .. } = cx.setup();
        let instance = self.instance(op, || {
            let mut node =
                NodeDef { name: node_name.into(), op: op.name().into(), ..NodeDef::default() };
            for (name, value) in op.attrs().iter() {
                node.attr.insert(name.into(), value.to_proto()?);
            }
            let graph_version = export::versions(&Graph::default()).producer;
            Ok(Origin { node, graph_version, ..Origin::default() })
        })?;
        let context = TF_OpKernelContext::new(self, instance, cx);
        // SAFETY: the plugin vouched for its function, and the context lasts until it is done.
        unsafe {
            match self.functions.compute {
                Compute::Now(compute) => compute(instance.state, context.as_ptr()),
                Compute::Later(compute) => {
                    context.pending.begin();
                    let done = Arc::into_raw(context.pending.clone()).cast_mut();
                    compute(instance.state, context.as_ptr(), done);
                }
            }
        }
        context.pending.wait();
        context.finish(cx)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some(delete) = self.delete {
            // SAFETY: the plugin vouched for its function, and this is the state's last use.
            unsafe { delete(self.state) }
        }
    }
}

/// Counts the work that a kernel has yet to finish after its function has returned.
#[derive(Default)]
pub struct TF_AsyncOpKernelDoneCallback {
    count: Mutex<usize>,
    changed: Condvar,
}

impl TF_AsyncOpKernelDoneCallback {
    fn begin(&self) {
        *lock(&self.count) += 1;
    }

    /// Takes its own reference, since the waiting thread may free the context at once.
    fn end(self: Arc<Self>) {
        let mut count = lock(&self.count);
        *count = count.saturating_sub(1);
        self.changed.notify_all();
    }

    fn wait(&self) {
        let idle = self.changed.wait_while(lock(&self.count), |count| *count > 0);
        drop(idle.unwrap_or_else(PoisonError::into_inner));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RunAsyncOpKernelDoneCallback(done: *mut TF_AsyncOpKernelDoneCallback) {
    if !done.is_null() {
        // SAFETY: the pointer came from `Arc::into_raw`, and the plugin calls this once.
        unsafe { Arc::from_raw(done) }.end();
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_IncNumDeferredOps(ctx: *mut TF_OpKernelContext) {
    // SAFETY: the caller vouches for a non-null pointer.
    if let Some(ctx) = unsafe { ctx.as_ref() } {
        ctx.pending.begin();
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DecNumDeferredOps(ctx: *mut TF_OpKernelContext) {
    // SAFETY: the caller vouches for a non-null pointer.
    if let Some(pending) = unsafe { ctx.as_ref() }.map(|ctx| ctx.pending.clone()) {
        pending.end();
    }
}
