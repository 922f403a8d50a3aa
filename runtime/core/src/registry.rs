//! The ops that exist, and the kernels that run them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use crate::op::CpuKernel;
use crate::{
    Attrs, BoundOp, CPU, DType, Definition, Kernel, KernelSetup, Op, Result, Schema, error,
};

type Builder = dyn Fn(&KernelSetup) -> Result<Box<dyn Kernel>> + Send + Sync;

/// A kernel for one op on one type of device.
#[derive(Clone)]
pub struct KernelDef {
    pub device_type: String,
    /// The kernel applies only where each of these type attributes has the given value.
    pub constraints: Vec<(String, DType)>,
    /// The inputs and outputs, by name, that stay in host memory whatever the device.
    pub host_memory: Vec<String>,
    pub build: Arc<Builder>,
}

struct Entry {
    op: &'static Op,
    parsed: OnceLock<Result<Parsed>>,
    registered: Vec<KernelDef>,
}

/// The parts of an entry that would cost allocations at start-up.
struct Parsed {
    schema: Arc<Schema>,
    cpu: Option<KernelDef>,
}

impl Entry {
    fn parsed(&self) -> Result<&Parsed> {
        let parse = || {
            let schema = self.op.parse().map_err(|error| {
                error!(Internal, "op {} is declared wrongly: {}", self.op.name(), error.message())
            })?;
            Ok(Parsed { schema: Arc::new(schema), cpu: self.op.cpu.map(cpu_kernel) })
        };
        self.parsed.get_or_init(parse).as_ref().map_err(Clone::clone)
    }
}

fn cpu_kernel(kernel: CpuKernel) -> KernelDef {
    let build: Arc<Builder> = match kernel {
        CpuKernel::Plain(run) => Arc::new(move |_| Ok(Box::new(run))),
        CpuKernel::Built(build) => Arc::new(build),
    };
    KernelDef { device_type: CPU.into(), constraints: vec![], host_memory: vec![], build }
}

#[derive(Default)]
pub struct Registry {
    entries: HashMap<&'static str, Entry>,
}

impl Registry {
    pub fn add_ops(&mut self, ops: &'static [Op]) -> Result<()> {
        for op in ops {
            if self.contains(op.name()) {
                return Err(error!(AlreadyExists, "op {} is declared twice", op.name()));
            }
            self.entries
                .insert(op.name(), Entry { op, parsed: OnceLock::new(), registered: vec![] });
        }
        Ok(())
    }

    /// Adds a kernel that takes precedence over earlier ones, the op's own included.
    pub fn add_kernel(&mut self, op: &str, kernel: KernelDef) -> Result<()> {
        self.entries.get_mut(op).ok_or_else(|| unknown_op(op))?.registered.push(kernel);
        Ok(())
    }

    pub fn contains(&self, op: &str) -> bool {
        self.entries.contains_key(op)
    }

    /// Every op, in no particular order.
    pub fn ops(&self) -> impl Iterator<Item = &'static Op> {
        self.entries.values().map(|entry| entry.op)
    }

    pub fn schema(&self, op: &str) -> Result<&Schema> {
        Ok(&self.entry(op)?.parsed()?.schema)
    }

    /// Checks `attrs` against the op's schema and fills in its defaults.
    pub fn bind(&self, op: &str, attrs: Attrs) -> Result<BoundOp> {
        let entry = self.entry(op)?;
        BoundOp::new(Definition::Op(entry.op), entry.parsed()?.schema.clone(), attrs)
    }

    pub fn kernel(&self, op: &BoundOp, device_type: &str) -> Option<&KernelDef> {
        let entry = self.entries.get(op.name())?;
        entry.registered.iter().rev().chain(&entry.parsed().ok()?.cpu).find(|kernel| {
            kernel.device_type == device_type
                && kernel.constraints.iter().all(|(name, dtype)| op.attrs().get(name) == Ok(*dtype))
        })
    }

    fn entry(&self, op: &str) -> Result<&Entry> {
        self.entries.get(op).ok_or_else(|| unknown_op(op))
    }
}

fn unknown_op(op: &str) -> crate::Error {
    error!(NotFound, "there is no op named '{op}'")
}
