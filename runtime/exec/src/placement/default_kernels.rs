//! The kernels that every accelerator has, since they never touch its memory.

use std::sync::{Arc, OnceLock, Weak};

use runnel_core::{
    ANY_ACCELERATOR, CPU, DType, Kernel, KernelContext, KernelDef, KernelFn, KernelSetup, Registry,
    Result, Tensor, Variable, error,
};

/// Each op, the attribute that is its data's type, and the arguments that stay on the host.
const OPS: &[(&str, &str, &[&str])] = &[
    ("AssignVariableOp", "dtype", &["resource"]),
    ("CollectiveReduce", "", REDUCTION_ARGUMENTS),
    ("CollectiveReduceV2", "", REDUCTION_ARGUMENTS),
    ("Const", "dtype", &[]),
    ("DestroyResourceOp", "", &["resource"]),
    ("DisableCopyOnRead", "", &["resource"]),
    ("EnsureShape", "T", &[]),
    ("ExpandDims", "T", &["dim"]),
    ("Identity", "T", &[]),
    ("IdentityN", "T", &[]),
    ("NoOp", "", &[]),
    ("Placeholder", "", &[]),
    ("PlaceholderWithDefault", "dtype", &[]),
    ("PreventGradient", "T", &[]),
    ("Rank", "T", &["output"]),
    ("ReadVariableOp", "dtype", &["resource"]),
    ("Reshape", "T", &["shape"]),
    ("Shape", "T", &["output"]),
    ("ShapeN", "T", &["output"]),
    ("Size", "T", &["output"]),
    ("Snapshot", "T", &[]),
    ("Squeeze", "T", &[]),
    ("StopGradient", "T", &[]),
    ("VarHandleOp", "", &["resource"]),
    ("VarIsInitializedOp", "", &["resource", "is_initialized"]),
    ("VariableShape", "", &["input", "output"]),
    ("_RunnelFinishReduce", "", REDUCTION_ARGUMENTS),
    ("_RunnelPack", "", REDUCTION_ARGUMENTS),
    ("_RunnelStartReduce", "", REDUCTION_ARGUMENTS),
    ("_RunnelStartReduceV2", "", REDUCTION_ARGUMENTS),
    ("_RunnelUnpack", "", REDUCTION_ARGUMENTS),
];

/// An accelerator takes part in a reduction through the host.
const REDUCTION_ARGUMENTS: &[&str] =
    &["input", "group_size", "group_key", "instance_key", "data", "parts", "buffer", "results"];

/// Only the host can hold most of these. An int32 is nearly always a size, which the host reads.
const HOST_TYPES: [DType; 4] = [DType::I32, DType::String, DType::Resource, DType::Variant];
const DATA_ARGUMENTS: [&str; 4] = ["input", "tensor", "value", "output"];

pub fn add_default_kernels(registry: &Arc<Registry>) {
    for &(op, type_attr, host_arguments) in OPS {
        let cpu = CpuKernels(Arc::downgrade(registry));
        let on_device = {
            let cpu = cpu.clone();
            KernelDef::new(ANY_ACCELERATOR, move |setup| match op {
                "Const" => {
                    Ok(Box::new(Resident { host: cpu.build(setup)?, value: OnceLock::new() }))
                }
                "ReadVariableOp" => Ok(Box::new(read_variable as KernelFn)),
                _ => cpu.build(setup),
            })
        };
        let host_memory = Vec::from_iter(host_arguments.iter().map(|&name| name.into()));
        registry.register_kernel(op, KernelDef { host_memory: host_memory.clone(), ..on_device });
        if !type_attr.is_empty() {
            let on_host = KernelDef {
                constraints: HOST_TYPES.map(|dtype| (type_attr.into(), dtype)).into(),
                host_memory: [host_memory, DATA_ARGUMENTS.map(String::from).into()].concat(),
                ..KernelDef::new(ANY_ACCELERATOR, move |setup| cpu.build(setup))
            };
            registry.register_kernel(op, on_host);
        }
    }
}

#[derive(Clone)]
struct CpuKernels(Weak<Registry>);

impl CpuKernels {
    fn build(&self, setup: &KernelSetup) -> Result<Box<dyn Kernel>> {
        let registry = self.0.upgrade();
        let kernel = registry.as_ref().and_then(|registry| registry.kernel(setup.op, CPU));
        (kernel.ok_or_else(|| error!(Internal, "the op has no CPU kernel"))?.build)(setup)
    }
}

/// A constant that is copied to the device once.
struct Resident {
    host: Box<dyn Kernel>,
    value: OnceLock<Tensor>,
}

impl Kernel for Resident {
    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        if let Some(value) = self.value.get() {
            return cx.set_output(0, value.clone());
        }
        self.host.run(cx)?;
        let value = cx.take_output(0).unwrap_or_default().moved_to(cx.device().stream())?;
        cx.set_output(0, self.value.get_or_init(|| value).clone())
    }
}

fn read_variable(cx: &mut KernelContext) -> Result<()> {
    let variable = cx.input(0).to_resource::<Variable>()?;
    cx.set_output(0, variable.read_on(cx.output_dtype(0), cx.device().stream())?)
}
