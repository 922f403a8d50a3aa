//! What is known of an output before any run: its shape, and perhaps its value.

use std::ffi::{c_int, c_uchar, c_void};
use std::ptr;

use runnel::internal::core::{Graph, PartialShape, Port, ensure};
use runnel::internal::exec::building::constant_sources;
use runnel::internal::proto::{HandleData, handle_data::ShapeAndType};
use runnel::{DType, Result, Session, SessionOptions, internal};

use super::attributes::signed_sizes;
use super::with_graph;
use crate::attr_values::partial_shape;
use crate::boundary::{c_count, guard, lock, new_handle, required, write_one, write_results};
use crate::messages::{decode_bytes, new_buffer};
use crate::{TF_Buffer, TF_Graph, TF_Output, TF_Status, TF_Tensor};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphGetTensorNumDims(
    graph: *mut TF_Graph,
    output: TF_Output,
    status: *mut TF_Status,
) -> c_int {
    // SAFETY: the caller vouches for non-null pointers.
    let (graph, oper, status) = unsafe { (graph.as_ref(), output.oper.as_ref(), status.as_mut()) };
    guard(status, -1, || {
        let graph = required(graph, "graph")?;
        Ok(graph.shape(graph.port(oper, output.index)?)?.rank().map_or(-1, c_count))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphGetTensorShape(
    graph: *mut TF_Graph,
    output: TF_Output,
    dims: *mut i64,
    num_dims: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    let (graph, oper, status) = unsafe { (graph.as_ref(), output.oper.as_ref(), status.as_mut()) };
    guard(status, (), || {
        let graph = required(graph, "graph")?;
        let shape = graph.shape(graph.port(oper, output.index)?)?;
        let rank = shape.rank().map_or(-1, c_count);
        ensure!(rank == num_dims, "`num_dims` is {num_dims}, but shape {shape} has rank {rank}");
        // SAFETY: the caller vouches for room for `num_dims` sizes.
        unsafe { write_results(dims, signed_sizes(&shape), "dims") }
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphSetTensorShape(
    graph: *mut TF_Graph,
    output: TF_Output,
    dims: *const i64,
    num_dims: c_int,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_graph(graph, status, (), |graph| {
            let (port, shape) = (graph.own_port(output)?, partial_shape(dims, num_dims)?);
            let mut nodes = graph.write();
            let merged = nodes.facts(port).shape.merge(&shape);
            let merged = merged.map_err(|error| error.context(nodes.port_name(port)))?;
            nodes.edit_facts(port, |facts| facts.shape = merged)
        });
    }
}

fn constant_value(graph: &TF_Graph, port: Port) -> Result<Option<TF_Tensor>> {
    let Some(feeds) = constant_sources(&graph.read(), port) else { return Ok(None) };
    let session = Session::new(&graph.inner, &SessionOptions::new().threads(1))?;
    // As in TensorFlow, a kernel's failure is left for a real run to report.
    let value = internal::run(&session, feeds, &[port], &[]).ok().and_then(|mut it| it.pop());
    value.map(TF_Tensor::from_runtime).transpose()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_TryEvaluateConstant(
    graph: *mut TF_Graph,
    output: TF_Output,
    result: *mut *mut TF_Tensor,
    status: *mut TF_Status,
) -> c_uchar {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        write_one(result, ptr::null_mut());
        with_graph(graph, status, 0, |graph| {
            let result = required(result.as_mut(), "result")?;
            let value = constant_value(graph, graph.own_port(output)?)?;
            *result = value.map_or(ptr::null_mut(), new_handle);
            Ok((!result.is_null()).into())
        })
    }
}

/// What a caller has said of the handle, or else what the variable behind it declares.
fn handle_data(graph: &TF_Graph, nodes: &Graph, mut port: Port) -> Option<HandleData> {
    let said = lock(&graph.handle_data);
    // Edits can make a cycle, so the walk is bounded.
    for _ in nodes.nodes() {
        if let Some(data) = said.get(&port) {
            return Some(data.clone());
        }
        let node = &nodes[port.node];
        match node.op.name() {
            "Identity" | "Enter" | "Switch" => port = *node.inputs.first()?,
            "VarHandleOp" => {
                let shape = node.op.attrs().get::<&PartialShape>("shape").ok()?.to_proto().into();
                let dtype = node.op.attrs().get::<DType>("dtype").ok()? as i32;
                let shape_and_type = vec![ShapeAndType { shape, dtype, ..Default::default() }];
                return Some(HandleData { is_set: true, shape_and_type, ..Default::default() });
            }
            _ => break,
        }
    }
    None
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GetHandleShapeAndType(
    graph: *mut TF_Graph,
    output: TF_Output,
) -> *mut TF_Buffer {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_graph(graph, ptr::null_mut(), ptr::null_mut(), |graph| {
            let port = graph.own_port(output)?;
            let data = handle_data(graph, &graph.read(), port);
            data.map_or(Ok(ptr::null_mut()), |data| new_buffer(&data))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SetHandleShapeAndType(
    graph: *mut TF_Graph,
    output: TF_Output,
    proto: *const c_void,
    proto_len: usize,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_graph(graph, status, (), |graph| {
            let port = graph.own_port(output)?;
            let data = HandleData { is_set: true, ..decode_bytes(proto, proto_len, "proto")? };
            let shape = data.shape_and_type.first().map(|it| PartialShape::from_proto(&it.shape));
            let shape = shape.transpose()?.unwrap_or_default();
            graph.write().edit_facts(port, |facts| facts.handle_shape = shape)?;
            lock(&graph.handle_data).insert(port, data);
            Ok(())
        });
    }
}

/// An op without a shape function is always accepted, so there is nothing to relax.
#[unsafe(no_mangle)]
pub extern "C" fn TF_SetRequireShapeInferenceFns(_: *mut TF_Graph, _: bool) {}
