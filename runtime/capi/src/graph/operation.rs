//! What an operation says of itself: names, types and edges.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int};
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard};

use runnel::Result;
use runnel::internal::core::{Arg, Graph, Node, NodeId, Port, PortType, Schema, error};

use super::consumers::Consumers;
use crate::boundary::{c_count, c_str, c_string, guard, lock, required, utf8, write_some};
use crate::tensor::NO_DTYPE;
use crate::{TF_Graph, TF_Status};

pub struct TF_Operation {
    /// The graph owns the operation, and so outlives it.
    graph: NonNull<TF_Graph>,
    id: NodeId,
    name: CString,
    op_type: CString,
    /// Every device that the node has named, since callers may still hold the earlier strings.
    devices: Mutex<BTreeSet<CString>>,
}

// SAFETY: the pointer stands for a shared reference to a graph, which any thread may use.
unsafe impl Send for TF_Operation {}
// SAFETY: as above.
unsafe impl Sync for TF_Operation {}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TF_Output {
    pub oper: *mut TF_Operation,
    pub index: c_int,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TF_Input {
    pub oper: *mut TF_Operation,
    pub index: c_int,
}

impl TF_Output {
    pub(super) const NONE: Self = Self { oper: ptr::null_mut(), index: -1 };
}

impl TF_Operation {
    pub(super) fn new(graph: &TF_Graph, node: &Node) -> Self {
        Self {
            graph: graph.into(),
            id: node.id(),
            name: c_string(&node.name),
            op_type: c_string(node.op.name()),
            devices: Mutex::default(),
        }
    }

    pub(super) fn name(&self) -> Cow<'_, str> {
        self.name.to_string_lossy()
    }

    pub(super) fn id_in(&self, graph: &TF_Graph) -> Option<NodeId> {
        (self.graph == graph.into()).then_some(self.id)
    }

    fn device(&self) -> *const c_char {
        let device = self.view(|view| c_string(&view.node.device));
        let mut devices = lock(&self.devices);
        devices.insert(device.clone());
        devices.get(&device).map_or(c"", CString::as_c_str).as_ptr()
    }

    pub(super) fn view<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        // SAFETY: the graph outlives its operations.
        let graph = unsafe { self.graph.as_ref() };
        let nodes = graph.read();
        read(&View { graph, nodes: &nodes, node: &nodes[self.id] })
    }
}

/// An operation's node, while its graph is locked for reading.
pub(super) struct View<'a> {
    graph: &'a TF_Graph,
    pub(super) nodes: &'a Graph,
    pub(super) node: &'a Node,
}

impl View<'_> {
    fn consumers(&self) -> MutexGuard<'_, Consumers> {
        lock(&self.graph.consumers)
    }

    fn source(&self, input: c_int) -> Option<Port> {
        self.node.inputs.get(usize::try_from(input).ok()?).copied()
    }

    fn sources(&self) -> Vec<TF_Output> {
        self.node.inputs.iter().map(|&port| self.graph.output(self.nodes, port)).collect()
    }

    fn readers(&self, output: c_int) -> Vec<TF_Input> {
        let Ok(output) = usize::try_from(output) else { return Vec::new() };
        let input = |&(node, slot): &(NodeId, usize)| TF_Input {
            oper: self.graph.operation(&self.nodes[node]),
            index: c_count(slot),
        };
        let port = self.node.id().output(output);
        self.consumers().of_output(self.nodes, port).iter().map(input).collect()
    }

    fn control_outputs(&self) -> Vec<*mut TF_Operation> {
        self.operations(self.consumers().of_control(self.nodes, self.node.id()))
    }

    fn operations(&self, ids: &[NodeId]) -> Vec<*mut TF_Operation> {
        ids.iter().map(|&id| self.graph.operation(&self.nodes[id])).collect()
    }
}

/// The guard of the functions that have no status.
///
/// # Safety
/// `oper` is null or a live operation.
pub(super) unsafe fn inspect<T>(
    oper: *mut TF_Operation,
    fallback: T,
    read: impl FnOnce(&View) -> T,
) -> T {
    // SAFETY: the caller vouches for a non-null pointer.
    let oper = unsafe { oper.as_ref() };
    guard(None, fallback, || Ok(required(oper, "oper")?.view(read)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationName(oper: *mut TF_Operation) -> *const c_char {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { oper.as_ref() }.map_or(c"", |oper| &oper.name).as_ptr()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOpType(oper: *mut TF_Operation) -> *const c_char {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { oper.as_ref() }.map_or(c"", |oper| &oper.op_type).as_ptr()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationDevice(oper: *mut TF_Operation) -> *const c_char {
    // SAFETY: the caller vouches for a non-null pointer.
    let oper = unsafe { oper.as_ref() };
    guard(None, c"".as_ptr(), || Ok(required(oper, "oper")?.device()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationNumInputs(oper: *mut TF_Operation) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { inspect(oper, 0, |view| c_count(view.node.inputs.len())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationNumOutputs(oper: *mut TF_Operation) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { inspect(oper, 0, |view| c_count(view.node.facts().len())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationInputType(input: TF_Input) -> c_int {
    let port_type = |view: &View| {
        let declared = view.node.op.input_types().get(usize::try_from(input.index).ok()?);
        // A missing op declares nothing, but what is wired to it has a type.
        declared.copied().or_else(|| view.nodes.port_type(view.source(input.index)?))
    };
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { inspect(input.oper, None, port_type) }.map_or(NO_DTYPE, PortType::number)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOutputType(output: TF_Output) -> c_int {
    let port_type = |view: &View| view.node.output_type(output.index.try_into().ok()?);
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { inspect(output.oper, None, port_type) }.map_or(NO_DTYPE, PortType::number)
}

fn list_length(oper: &TF_Operation, args: fn(&Schema) -> &[Arg], name: &str) -> Result<c_int> {
    oper.view(|View { node, .. }| {
        if node.op.is_missing() {
            return Err(error!(Unimplemented, "op {} is not implemented", node.op.name()));
        }
        Ok(c_count(Arg::range(args(node.op.schema()), name, node.op.attrs())?.len()))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationInputListLength(
    oper: *mut TF_Operation,
    arg_name: *const c_char,
    status: *mut TF_Status,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    let (oper, name, status) = unsafe { (oper.as_ref(), c_str(arg_name), status.as_mut()) };
    guard(status, -1, || {
        list_length(required(oper, "oper")?, |schema| &schema.inputs, utf8(name, "arg_name")?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOutputListLength(
    oper: *mut TF_Operation,
    arg_name: *const c_char,
    status: *mut TF_Status,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    let (oper, name, status) = unsafe { (oper.as_ref(), c_str(arg_name), status.as_mut()) };
    guard(status, -1, || {
        list_length(required(oper, "oper")?, |schema| &schema.outputs, utf8(name, "arg_name")?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationInput(input: TF_Input) -> TF_Output {
    let source = |view: &View| Some(view.graph.output(view.nodes, view.source(input.index)?));
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { inspect(input.oper, None, source) }.unwrap_or(TF_Output::NONE)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationAllInputs(
    oper: *mut TF_Operation,
    inputs: *mut TF_Output,
    max_inputs: c_int,
) {
    // SAFETY: the caller vouches for the operation and for the room.
    unsafe { inspect(oper, 0, |view| write_some(inputs, max_inputs, view.sources())) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOutputNumConsumers(output: TF_Output) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { inspect(output.oper, 0, |view| c_count(view.readers(output.index).len())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationOutputConsumers(
    output: TF_Output,
    consumers: *mut TF_Input,
    max_consumers: c_int,
) -> c_int {
    // SAFETY: the caller vouches for the operation and for the room.
    unsafe {
        inspect(output.oper, 0, |view| {
            write_some(consumers, max_consumers, view.readers(output.index))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationNumControlInputs(oper: *mut TF_Operation) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { inspect(oper, 0, |view| c_count(view.node.controls.len())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetControlInputs(
    oper: *mut TF_Operation,
    inputs: *mut *mut TF_Operation,
    max_inputs: c_int,
) -> c_int {
    // SAFETY: the caller vouches for the operation and for the room.
    unsafe {
        inspect(oper, 0, |view| {
            write_some(inputs, max_inputs, view.operations(&view.node.controls))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationNumControlOutputs(oper: *mut TF_Operation) -> c_int {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { inspect(oper, 0, |view| c_count(view.control_outputs().len())) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationGetControlOutputs(
    oper: *mut TF_Operation,
    outputs: *mut *mut TF_Operation,
    max_outputs: c_int,
) -> c_int {
    // SAFETY: the caller vouches for the operation and for the room.
    unsafe { inspect(oper, 0, |view| write_some(outputs, max_outputs, view.control_outputs())) }
}
