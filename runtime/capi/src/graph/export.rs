//! A graph and its parts, serialized.

use runnel::internal::exec::export;

use super::with_graph;
use crate::boundary::{guard, required};
use crate::messages::fill_buffer;
use crate::{TF_Buffer, TF_Graph, TF_Operation, TF_Status};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphToGraphDef(
    graph: *mut TF_Graph,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_graph(graph, status, (), |it| fill_buffer(output, &export::graph_def(&it.read())?));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphVersions(
    graph: *mut TF_Graph,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_graph(graph, status, (), |it| fill_buffer(output, &export::versions(&it.read())))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_OperationToNodeDef(
    oper: *mut TF_Operation,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), (), || {
            let oper = required(oper.as_ref(), "oper")?;
            fill_buffer(output, &oper.view(|view| export::node_def(view.nodes, view.node))?)
        });
    }
}
