//! The one place that joins ops, devices and passes to the executor.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::{env, thread};

use runnel_core::{CPU, Registry, Result, ensure};
use runnel_exec::eager::Wiring;
use runnel_exec::files::Schemes;
use runnel_exec::{Devices, Pipeline, Runtime};
use runnel_ops::CpuDevice;
use runnel_proto::ConfigProto;

use crate::SessionOptions;

const MAX_CPU_DEVICES: usize = 1024;

pub(crate) fn registry() -> Result<Arc<Registry>> {
    static REGISTRY: LazyLock<Result<Arc<Registry>>> = LazyLock::new(|| {
        let mut registry = Registry::default();
        for ops in
            runnel_ops::FAMILIES.iter().chain(&[runnel_exec::OPS, runnel_exec::CONTROL_FLOW_OPS])
        {
            registry.add_ops(ops)?;
        }
        registry.add_ops(runnel_exec::COLLECTIVE_OPS)?;
        let registry = Arc::new(registry);
        runnel_exec::add_default_kernels(&registry);
        runnel_cuda::install(&registry, || Arc::new(CpuDevice::new(thread_count(0))));
        Ok(registry)
    });
    REGISTRY.clone()
}

pub(crate) const EAGER: Wiring = Wiring { devices, runtime: runtime_on };

pub(crate) fn runtime(options: &SessionOptions) -> Result<Runtime> {
    runtime_on(devices(&options.config)?, &options.config)
}

fn devices(config: &ConfigProto) -> Result<Devices> {
    let cpu_count = config.device_count.get(CPU).map_or(1, |&count| count.max(1)) as usize;
    ensure!(cpu_count <= MAX_CPU_DEVICES, "device_count allows {MAX_CPU_DEVICES} CPUs at most");
    let cpu = CpuDevice::new(thread_count(config.intra_op_parallelism_threads));
    let cpus = (0..cpu_count).map(|ordinal| Arc::new(cpu.numbered(ordinal)) as _);
    Devices::new(cpus.collect(), registry()?, config)
}

fn runtime_on(devices: Devices, config: &ConfigProto) -> Result<Runtime> {
    let registry = registry()?;
    let Pipeline { passes, specializers } = Pipeline::new(&registry, &devices, config);
    Ok(Runtime {
        devices,
        passes,
        specializers,
        files: files().clone(),
        registry,
        soft_placement: config.allow_soft_placement,
        timeout: runnel_exec::timeout(config.operation_timeout_in_ms),
    })
}

/// The filesystems, which all of a process shares.
pub(crate) fn files() -> &'static Arc<Schemes> {
    static FILES: LazyLock<Arc<Schemes>> = LazyLock::new(Arc::default);
    &FILES
}

/// The configured number, or else that of TensorFlow's variable, or else one for each processor.
fn thread_count(configured: i32) -> usize {
    let from_environment = || env::var("TF_NUM_INTRAOP_THREADS").ok()?.parse().ok();
    (usize::try_from(configured).ok().and_then(NonZero::new))
        .or_else(from_environment)
        .or_else(|| thread::available_parallelism().ok())
        .map_or(1, NonZero::get)
}
