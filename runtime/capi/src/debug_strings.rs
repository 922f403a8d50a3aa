//! Graphs and functions as text.

use std::ffi::c_char;
use std::ptr;

use runnel::Result;
use runnel::internal::core::error;
use runnel::internal::exec::export;
use runnel::internal::proto::{Message, text};

use crate::boundary::{guard, required, write_one};
use crate::graph::with_graph;
use crate::messages::encode;
use crate::{TF_Buffer, TF_Function, TF_Graph};

/// Text from `malloc` that ends with a NUL, and its length.
fn describe(message: &impl Message, kind: &str) -> Result<(*mut c_char, usize)> {
    let text = text::from_binary(&encode(message)?, kind);
    let text = text.ok_or_else(|| error!(Internal, "the {kind} cannot be shown as text"))?;
    let len = text.len();
    Ok((TF_Buffer::copy_of((text + "\0").as_bytes())?.data.cast_mut().cast(), len))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphDebugString(
    graph: *mut TF_Graph,
    len: *mut usize,
) -> *const c_char {
    let body = |graph: &TF_Graph| describe(&export::graph_def(&graph.read())?, "GraphDef");
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        let (text, length) = with_graph(graph, ptr::null_mut(), (ptr::null_mut(), 0), body);
        write_one(len, length);
        text
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_FunctionDebugString(
    function: *mut TF_Function,
    len: *mut usize,
) -> *mut c_char {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        let body = || describe(&required(function.as_ref(), "function")?.def, "FunctionDef");
        let (text, length) = guard(None, (ptr::null_mut(), 0), body);
        write_one(len, length);
        text
    }
}
