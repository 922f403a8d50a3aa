//! Functions, and a graph's library of them.

use std::ffi::{CString, c_char, c_int, c_uchar, c_void};
use std::ptr;

use runnel::Result;
use runnel::internal::core::{NodeId, ensure, invalid};
use runnel::internal::exec::add_function;
use runnel::internal::exec::building::FunctionParts;
use runnel::internal::proto::FunctionDef;
use runnel::internal::registry;

use super::with_graph;
use crate::boundary::{
    array, c_count, c_string, delete, guard, new_handle, required, text_argument, write_results,
};
use crate::messages::{decode_bytes, fill_buffer};
use crate::{TF_Buffer, TF_Graph, TF_Operation, TF_Output, TF_Status};

pub struct TF_Function {
    pub(crate) def: FunctionDef,
    name: CString,
}

/// TensorFlow has defined no options.
pub enum TF_FunctionOptions {}

impl TF_Function {
    pub(crate) fn new_handle(def: FunctionDef) -> *mut Self {
        new_handle(Self { name: c_string(&def.signature.name), def })
    }
}

/// # Safety
/// As for [`array`], and each operation is null or live.
unsafe fn own_nodes(
    graph: &TF_Graph,
    opers: *const *const TF_Operation,
    count: c_int,
    name: &str,
) -> Result<Vec<NodeId>> {
    // SAFETY: the contract is the same.
    unsafe { array(opers, count, name)?.iter().map(|&oper| graph.own_node(oper)).collect() }
}

/// Pairs each item with its name, if there are names.
///
/// # Safety
/// `names` is null or has a string for each item.
unsafe fn named<'a, T>(
    items: Vec<T>,
    names: *const *const c_char,
) -> Result<Vec<(T, Option<&'a str>)>> {
    // SAFETY: the index is that of an item.
    let name = |index| unsafe { text_argument(names.add(index).read(), "names[i]") };
    let pair = |(index, item)| Ok((item, (!names.is_null()).then(|| name(index)).transpose()?));
    items.into_iter().enumerate().map(pair).collect()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphToFunctionWithControlOutputs(
    graph: *const TF_Graph,
    name: *const c_char,
    append_hash: c_uchar,
    num_opers: c_int,
    opers: *const *const TF_Operation,
    num_inputs: c_int,
    inputs: *const TF_Output,
    num_outputs: c_int,
    outputs: *const TF_Output,
    output_names: *const *const c_char,
    num_controls: c_int,
    controls: *const *const TF_Operation,
    control_names: *const *const c_char,
    _: *const TF_FunctionOptions,
    description: *const c_char,
    status: *mut TF_Status,
) -> *mut TF_Function {
    // SAFETY: the caller vouches for non-null pointers, and for the arrays' lengths.
    unsafe {
        with_graph(graph, status, ptr::null_mut(), |graph| {
            let body = (num_opers != -1).then(|| own_nodes(graph, opers, num_opers, "opers"));
            let controls = own_nodes(graph, controls, num_controls, "control_outputs")?;
            let description = if description.is_null() { c"".as_ptr() } else { description };
            let parts = FunctionParts {
                name: text_argument(name, "name")?,
                description: text_argument(description, "description")?,
                append_hash: append_hash != 0,
                body: body.transpose()?,
                inputs: graph.own_ports(inputs, num_inputs, "inputs")?,
                outputs: named(graph.own_ports(outputs, num_outputs, "outputs")?, output_names)?,
                control_outputs: named(controls, control_names)?,
            };
            parts.to_function_def(&graph.read()).map(TF_Function::new_handle)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphToFunction(
    graph: *const TF_Graph,
    name: *const c_char,
    append_hash: c_uchar,
    num_opers: c_int,
    opers: *const *const TF_Operation,
    num_inputs: c_int,
    inputs: *const TF_Output,
    num_outputs: c_int,
    outputs: *const TF_Output,
    output_names: *const *const c_char,
    options: *const TF_FunctionOptions,
    description: *const c_char,
    status: *mut TF_Status,
) -> *mut TF_Function {
    // SAFETY: the contract is the same.
    unsafe {
        TF_GraphToFunctionWithControlOutputs(
            graph,
            name,
            append_hash,
            num_opers,
            opers,
            num_inputs,
            inputs,
            num_outputs,
            outputs,
            output_names,
            0,
            ptr::null(),
            ptr::null(),
            options,
            description,
            status,
        )
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionImportFunctionDef(
    proto: *const c_void,
    proto_len: usize,
    status: *mut TF_Status,
) -> *mut TF_Function {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), ptr::null_mut(), || {
            decode_bytes(proto, proto_len, "proto").map(TF_Function::new_handle)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteFunction(function: *mut TF_Function) {
    // SAFETY: the caller gives up the handle.
    unsafe { delete(function) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionName(function: *mut TF_Function) -> *const c_char {
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { function.as_ref() }.map_or(c"", |function| &function.name).as_ptr()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionToFunctionDef(
    function: *mut TF_Function,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), (), || {
            fill_buffer(output, &required(function.as_ref(), "function")?.def)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionSetAttrValueProto(
    function: *mut TF_Function,
    name: *const c_char,
    proto: *const c_void,
    proto_len: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), (), || {
            let name = text_argument(name, "attr_name")?;
            let value = decode_bytes(proto, proto_len, "proto")?;
            required(function.as_mut(), "function")?.def.attr.insert(name.into(), value);
            Ok(())
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionGetAttrValueProto(
    function: *mut TF_Function,
    name: *const c_char,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        guard(status.as_mut(), (), || {
            let def = &required(function.as_ref(), "function")?.def;
            let name = text_argument(name, "attr_name")?;
            let absent = || invalid!("function '{}' has no attribute '{name}'", def.signature.name);
            fill_buffer(output, def.attr.get(name).ok_or_else(absent)?)
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphCopyFunction(
    graph: *mut TF_Graph,
    function: *const TF_Function,
    gradient: *const TF_Function,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_graph(graph, status, (), |graph| {
            let (function, registry) = (&required(function.as_ref(), "function")?.def, registry()?);
            graph.write().atomically(|graph| {
                add_function(graph, &registry, function.clone())?;
                let Some(TF_Function { def: gradient, .. }) = gradient.as_ref() else {
                    return Ok(());
                };
                add_function(graph, &registry, gradient.clone())?;
                graph.library.set_gradient(&function.signature.name, &gradient.signature.name)
            })
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphNumFunctions(graph: *mut TF_Graph) -> c_int {
    let count = |graph: &TF_Graph| Ok(c_count(graph.read().library.functions().len()));
    // SAFETY: the caller vouches for a non-null pointer.
    unsafe { with_graph(graph, ptr::null_mut(), 0, count) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphGetFunctions(
    graph: *mut TF_Graph,
    functions: *mut *mut TF_Function,
    max_functions: c_int,
    status: *mut TF_Status,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers, and for the room.
    unsafe {
        with_graph(graph, status, 0, |graph| {
            let (nodes, room) = (graph.read(), max_functions.try_into().unwrap_or(0));
            let chosen = nodes.library.functions().take(room);
            let count = chosen.len();
            ensure!(count == 0 || !functions.is_null(), "`functions` is null");
            let copies = chosen.map(|function| TF_Function::new_handle(function.def.clone()));
            write_results(functions, copies.collect(), "functions").map(|()| c_count(count))
        })
    }
}
