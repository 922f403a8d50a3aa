//! Graphs: their lifetime, finding operations, and shapes.

mod consumers;
mod import;
mod operation;

use std::collections::HashMap;
use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError, RwLockReadGuard};

use runnel::Result;
use runnel::internal::core::{Graph, Node, NodeId, PartialShape, Port, ensure, invalid};

use self::consumers::Consumers;
pub use self::import::*;
pub use self::operation::*;
use crate::TF_Status;
use crate::boundary::{blank_array, c_count, c_str, guard, required, utf8};

/// The handle is an `Arc`, shared with the graph's sessions: a caller may delete the graph and
/// go on running its operations.
///
/// Lock the nodes before either mutex.
#[derive(Default)]
pub struct TF_Graph {
    pub(crate) inner: runnel::Graph,
    /// Made when first asked for, since a client of a large model names only a few.
    operations: Mutex<HashMap<NodeId, Arc<TF_Operation>>>,
    consumers: Mutex<Consumers>,
}

impl TF_Graph {
    /// Another reference to the graph behind `handle`.
    ///
    /// # Safety
    /// `handle` is null or a live graph.
    pub(crate) unsafe fn share(handle: *const Self) -> Option<Arc<Self>> {
        // SAFETY: a live handle came from `Arc::into_raw`, and still holds its count.
        (!handle.is_null()).then(|| unsafe {
            Arc::increment_strong_count(handle);
            Arc::from_raw(handle)
        })
    }

    fn read(&self) -> RwLockReadGuard<'_, Graph> {
        runnel::internal::read(&self.inner)
    }

    /// The one handle of `node`, which lives as long as the graph.
    fn operation(&self, node: &Node) -> *mut TF_Operation {
        let mut operations = self.operations.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || Arc::new(TF_Operation::new(self, node));
        Arc::as_ptr(operations.entry(node.id()).or_insert_with(new)).cast_mut()
    }

    fn output(&self, nodes: &Graph, port: Port) -> TF_Output {
        TF_Output { oper: self.operation(&nodes[port.node]), index: c_count(port.index) }
    }

    /// The node that `operation` stands for. As in TensorFlow, one from another graph counts by
    /// its name.
    pub(crate) fn node_id(&self, operation: &TF_Operation) -> Result<NodeId> {
        operation.id_in(self).map_or_else(|| self.read().find_node(&operation.name()), Ok)
    }

    /// The index is not checked against the node's outputs.
    pub(crate) fn port(&self, operation: Option<&TF_Operation>, index: c_int) -> Result<Port> {
        let operation = operation.ok_or_else(|| {
            invalid!("the operation is null: check that TF_GraphOperationByName found it")
        })?;
        let negative = |_| invalid!("'{}' has no output {index}", operation.name());
        Ok(self.node_id(operation)?.output(index.try_into().map_err(negative)?))
    }

    fn shape(&self, port: Port) -> Result<PartialShape> {
        let nodes = self.read();
        Ok(nodes.facts(nodes[port.node].port(port.index)?).shape.clone())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn TF_NewGraph() -> *mut TF_Graph {
    Arc::into_raw(Arc::<TF_Graph>::default()).cast_mut()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteGraph(graph: *mut TF_Graph) {
    // SAFETY: the handle came from `Arc::into_raw`, and the caller gives up its count.
    let graph = (!graph.is_null()).then(|| unsafe { Arc::from_raw(graph) });
    guard(None, (), || {
        drop(graph);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphOperationByName(
    graph: *mut TF_Graph,
    name: *const c_char,
) -> *mut TF_Operation {
    // SAFETY: the caller vouches for non-null pointers.
    let (graph, name) = unsafe { (graph.as_ref(), c_str(name)) };
    guard(None, ptr::null_mut(), || {
        let (graph, name) = (required(graph, "graph")?, utf8(name, "name")?);
        Ok(graph.read().find(name).map_or(ptr::null_mut(), |node| graph.operation(node)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_GraphNextOperation(
    graph: *mut TF_Graph,
    position: *mut usize,
) -> *mut TF_Operation {
    // SAFETY: the caller vouches for non-null pointers.
    let (graph, position) = unsafe { (graph.as_ref(), position.as_mut()) };
    guard(None, ptr::null_mut(), || {
        let (graph, position) = (required(graph, "graph")?, required(position, "position")?);
        let next = graph.read().nodes().get(*position).map(|node| graph.operation(node));
        *position += usize::from(next.is_some());
        Ok(next.unwrap_or(ptr::null_mut()))
    })
}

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
        let dims = unsafe { blank_array(dims, rank.max(0), -1, "dims") }?;
        for (axis, size) in dims.iter_mut().enumerate() {
            *size = shape.dim(axis).map_or(-1, |size| size as i64);
        }
        Ok(())
    });
}
