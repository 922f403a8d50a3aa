//! The definitions of ops, and their kernels.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::ptr;

use runnel::Result;
use runnel::internal::core::{self, ANY_ACCELERATOR, CPU, Graph, Op};
use runnel::internal::proto::{KernelDef, KernelList, OpDef, OpList};
use runnel::internal::{exec, registry};

use crate::boundary::{guard, text_argument};
use crate::graph::with_graph;
use crate::messages::{fill_buffer, new_buffer};
use crate::plugins::{registered_op_def, type_constraint};
use crate::{TF_Buffer, TF_Graph, TF_Status};

fn sorted_ops() -> Result<Vec<&'static Op>> {
    let mut ops: Vec<_> = registry()?.ops().collect();
    ops.sort_unstable_by_key(|op| op.name());
    Ok(ops)
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_GetAllOpList() -> *mut TF_Buffer {
    guard(None, ptr::null_mut(), || {
        let defs = sorted_ops()?.into_iter().map(|op| registered_op_def(op.name()));
        new_buffer(&OpList { op: defs.collect::<Result<_>>()?, ..Default::default() })
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphGetOpDef(
    graph: *mut TF_Graph,
    name: *const c_char,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_graph(graph, status, (), |graph| {
            fill_buffer(output, &op_def(&graph.read(), text_argument(name, "op_name")?)?)
        });
    }
}

/// The definition of one of the graph's functions, or of an op.
pub(crate) fn op_def(graph: &Graph, name: &str) -> Result<OpDef> {
    match graph.library.get(name) {
        Some(function) => Ok(OpDef::clone(&function.def.signature)),
        None => registered_op_def(name),
    }
}

/// A built-in CPU kernel takes all the types of its op, so it is one entry.
fn kernels(is_chosen: impl Fn(&str) -> bool) -> Result<*mut TF_Buffer> {
    let ops = sorted_ops()?.into_iter().filter(|op| is_chosen(op.name()) && exec::can_run(op));
    let kernel =
        |op: &Op| KernelDef { op: op.name().into(), device_type: CPU.into(), ..Default::default() };
    let mut list = KernelList { kernel: ops.map(kernel).collect(), ..Default::default() };
    for (op, kernel) in registry()?.registered_kernels() {
        if is_chosen(&op) && kernel.device_type != ANY_ACCELERATOR {
            list.kernel.push(kernel_def(op, kernel)?);
        }
    }
    list.kernel.sort_by(|a, b| a.op.cmp(&b.op));
    new_buffer(&list)
}

fn kernel_def(op: String, kernel: &core::KernelDef) -> Result<KernelDef> {
    let mut allowed = BTreeMap::<_, Vec<_>>::new();
    for (name, dtype) in &kernel.constraints {
        allowed.entry(name).or_default().push(*dtype);
    }
    let constraints = allowed.into_iter().map(|(name, types)| type_constraint(name, types));
    Ok(KernelDef {
        op,
        device_type: kernel.device_type.clone(),
        constraint: constraints.collect::<Result<_>>()?,
        host_memory_arg: kernel.host_memory.clone(),
        label: kernel.label.clone(),
        priority: kernel.priority,
        ..Default::default()
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetAllRegisteredKernels(status: *mut TF_Status) -> *mut TF_Buffer {
    // SAFETY: the caller vouches for a non-null pointer.
    guard(unsafe { status.as_mut() }, ptr::null_mut(), || kernels(|_| true))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetRegisteredKernelsForOp(
    name: *const c_char,
    status: *mut TF_Status,
) -> *mut TF_Buffer {
    // SAFETY: the caller vouches for non-null pointers.
    let (name, status) = unsafe { (text_argument(name, "name"), status.as_mut()) };
    guard(status, ptr::null_mut(), || name.and_then(|name| kernels(|op| op == name)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OpIsStateful(name: *const c_char, status: *mut TF_Status) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    let (name, status) = unsafe { (text_argument(name, "name"), status.as_mut()) };
    guard(status, 0, || Ok(registry()?.schema(name?)?.stateful.into()))
}
