//! Changing an operation that is in a graph already.

use std::ffi::c_char;
use std::ptr;
use std::sync::Arc;

use runnel::Result;
use runnel::internal::core::{Attrs, Graph, NodeId, NodeSpec, ensure, error};
use runnel::internal::{exec, proto, registry};

use super::consumers::Consumers;
use super::with_graph;
use crate::attr_values::attr_value;
use crate::boundary::{lock, required, text_argument};
use crate::messages::decode_buffer;
use crate::{TF_Buffer, TF_Graph, TF_Input, TF_Operation, TF_Output, TF_Status};

/// `NodeDef.experimental_type`, which the runtime keeps but never reads.
const FULL_TYPE_FIELD: u32 = 7;

impl TF_Graph {
    fn change<T>(&self, change: impl FnOnce(&mut Graph) -> T) -> T {
        let mut nodes = self.write();
        *lock(&self.consumers) = Consumers::default();
        change(&mut nodes)
    }

    fn edit(&self, id: NodeId, change: impl FnOnce(&mut NodeSpec)) -> Result<()> {
        self.change(|nodes| nodes.edit(id, change));
        Ok(())
    }

    fn edit_attrs(&self, id: NodeId, change: impl FnOnce(&mut Attrs)) -> Result<()> {
        let mut nodes = self.write();
        let mut attrs = nodes[id].op.attrs().clone();
        change(&mut attrs);
        let op = exec::bind(&*registry()?, &nodes.library, nodes[id].op.name(), attrs);
        let op = op.map_err(|error| error.context(&*nodes[id]))?;
        nodes.edit(id, |node| node.op = Arc::new(op));
        Ok(())
    }
}

/// The guard of the edits.
///
/// # Safety
/// Each pointer is null or live.
unsafe fn with_node(
    graph: *mut TF_Graph,
    oper: *mut TF_Operation,
    status: *mut TF_Status,
    body: impl FnOnce(&TF_Graph, NodeId) -> Result<()>,
) {
    // SAFETY: the contract is the same.
    unsafe { with_graph(graph, status, (), |graph| body(graph, graph.own_node(oper)?)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_UpdateEdge(
    graph: *mut TF_Graph,
    new_src: TF_Output,
    dst: TF_Input,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_node(graph, dst.oper, status, |graph, id| {
            let source = graph.own_port(new_src)?;
            let negative = |_| error!(OutOfRange, "there is no input {}", dst.index);
            let input = dst.index.try_into().map_err(negative)?;
            graph.change(|nodes| nodes.rewire(id, input, source))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddWhileInputHack(
    graph: *mut TF_Graph,
    new_src: TF_Output,
    dst: *mut TF_Operation,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_node(graph, dst, status, |graph, id| {
            let source = graph.own_port(new_src)?;
            let is_loop = matches!(graph.read()[id].op.name(), "While" | "StatelessWhile");
            if !is_loop {
                return Err(error!(Internal, "{} is not a While", *graph.read()[id]));
            }
            graph.edit(id, |node| node.inputs.push(source))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_AddOperationControlInput(
    graph: *mut TF_Graph,
    oper: *mut TF_Operation,
    input: *mut TF_Operation,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_node(graph, oper, ptr::null_mut(), |graph, id| {
            let input = graph.own_node(input)?;
            graph.edit(id, |node| {
                node.controls.retain(|&other| other != input);
                node.controls.push(input);
            })
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RemoveAllControlInputs(graph: *mut TF_Graph, oper: *mut TF_Operation) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_node(graph, oper, ptr::null_mut(), |graph, id| {
            graph.edit(id, |it| it.controls.clear())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetRequestedDevice(
    graph: *mut TF_Graph,
    oper: *mut TF_Operation,
    device: *const c_char,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_node(graph, oper, ptr::null_mut(), |graph, id| {
            let device = text_argument(device, "device")?;
            graph.edit(id, |node| node.device = device.into())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetAttr(
    graph: *mut TF_Graph,
    oper: *mut TF_Operation,
    name: *const c_char,
    value: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_node(graph, oper, status, |graph, id| {
            let name = text_argument(name, "attr_name")?;
            let value = attr_value(&decode_buffer(value, "value")?)?;
            graph.edit_attrs(id, |attrs| attrs.set(name, value))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ClearAttr(
    graph: *mut TF_Graph,
    oper: *mut TF_Operation,
    name: *const c_char,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_node(graph, oper, status, |graph, id| {
            let name = text_argument(name, "attr_name")?;
            graph.edit_attrs(id, |attrs| attrs.remove(name))
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetFullType(
    graph: *mut TF_Graph,
    oper: *mut TF_Operation,
    full_type: *const TF_Buffer,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_node(graph, oper, ptr::null_mut(), |graph, id| {
            let bytes = required(TF_Buffer::contents(full_type, "full_type")?, "full_type")?;
            ensure!(proto::UnknownFields::decode_from_slice(bytes).is_ok(), "not a FullTypeDef");
            graph
                .edit(id, |node| proto::set_field(&mut node.unknown_fields, FULL_TYPE_FIELD, bytes))
        });
    }
}
