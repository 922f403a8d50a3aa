//! Looking up the ops and functions that a graph names.

use std::ffi::c_char;
use std::ptr;

use runnel::internal::core::Graph;
use runnel::internal::proto::GraphDef;
use runnel::internal::{exec, registry};

use crate::boundary::{delete, guard, new_handle, required, text_argument};
use crate::messages::{decode_buffer, fill_buffer};
use crate::registry::op_def;
use crate::{TF_Buffer, TF_Status};

/// A graph with functions but no nodes.
pub struct TF_FunctionLibraryDefinition(Graph);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewFunctionLibraryDefinition(
    graph_def: *const TF_Buffer,
    status: *mut TF_Status,
) -> *mut TF_FunctionLibraryDefinition {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), ptr::null_mut(), || {
            let mut def: GraphDef = decode_buffer(graph_def, "graph_def")?;
            let (mut graph, registry) = (Graph::default(), registry()?);
            for function in def.library.take().unwrap_or_default().function {
                exec::add_function(&mut graph, &registry, function)?;
            }
            Ok(new_handle(TF_FunctionLibraryDefinition(graph)))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteFunctionLibraryDefinition(
    library: *mut TF_FunctionLibraryDefinition,
) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(library) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_LookUpOpDef(
    library: *mut TF_FunctionLibraryDefinition,
    name: *const c_char,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), (), || {
            let graph = &required(library.as_ref(), "library")?.0;
            fill_buffer(output, &op_def(graph, text_argument(name, "name")?)?)
        });
    }
}
