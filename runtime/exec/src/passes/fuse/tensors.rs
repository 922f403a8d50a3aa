//! What the fusions of sequence models ask about tensors.

use runnel_core::{DType, NodeId, Port, Result, Shape, Tensor};

use super::Rewriter;

/// The ops that change a shape and nothing else.
pub(super) const RESHAPES: &[&str] = &["Reshape", "Squeeze", "ExpandDims"];

/// The tensor behind any nodes that only hand it on.
pub(super) fn origin(graph: &Rewriter, mut port: Port) -> Port {
    while let Some(node) = graph.producer(port, &["StopGradient"]) {
        port = graph.input(node, 0);
    }
    graph.source(port)
}

/// The shape, if all of it is known.
pub(super) fn dims(graph: &Rewriter, port: Port) -> Option<Shape> {
    graph.shape(port).to_shape()
}

/// The size of the last axis, if it is known.
pub(super) fn width(graph: &Rewriter, port: Port) -> Option<usize> {
    *graph.shape(port).dims()?.last()?
}

pub(super) fn is_float(graph: &Rewriter, port: Port) -> bool {
    graph.dtype(port) == Some(DType::F32)
}

/// The value of a float constant of rank zero, which leaves any shape as it is.
pub(super) fn scalar(graph: &Rewriter, port: Port) -> Option<f32> {
    graph.constant(port).filter(|value| value.rank() == 0)?.to_scalar().ok()
}

pub(super) fn ints(graph: &Rewriter, port: Port) -> Option<Vec<i64>> {
    graph.facts(port).value.as_ref()?.to_ints().ok()
}

/// A node's two inputs, in both orders.
pub(super) fn either_way(graph: &Rewriter, node: NodeId) -> [[Port; 2]; 2] {
    let [x, y] = [0, 1].map(|slot| graph.input(node, slot));
    [[x, y], [y, x]]
}

/// The one node that needs `node`, and the slot at which it reads the first output.
pub(super) fn sole_reader(graph: &Rewriter, node: NodeId) -> Option<(NodeId, usize)> {
    let mut readers = graph.consumers(node.output(0));
    let reader = readers.next().filter(|_| readers.next().is_none())?;
    (is_internal(graph, node) && graph.is_pure(reader.0)).then_some(reader)
}

/// Whether only its outputs tie a node to the graph, so that its readers may do its work instead.
pub(super) fn is_internal(graph: &Rewriter, node: NodeId) -> bool {
    graph.is_pure(node)
        && !graph.is_preserved(node)
        && graph.node(node).controls.is_empty()
        && graph.followers(node).next().is_none()
}

pub(super) fn add_ints(graph: &mut Rewriter, beside: NodeId, values: &[usize]) -> Result<Port> {
    let values = Vec::from_iter(values.iter().map(|&value| value as i64));
    graph.add_constant(beside, "sizes", Tensor::vector(&values)?)
}

/// The elements of `port` in the shape `wanted`, by way of one `Reshape` at most.
pub(super) fn reshaped(
    graph: &mut Rewriter,
    beside: NodeId,
    mut port: Port,
    wanted: &[usize],
) -> Result<Port> {
    while dims(graph, port).is_none_or(|shape| shape[..] != *wanted) {
        if let Some(node) = graph.producer(port, RESHAPES).filter(|_| dims(graph, port).is_some()) {
            port = graph.input(node, 0);
            continue;
        }
        let dtype = graph.dtype(port).unwrap_or(DType::F32);
        let op = graph.bind("Reshape", [("T", dtype.into()), ("Tshape", DType::I64.into())])?;
        let sizes = add_ints(graph, beside, wanted)?;
        return Ok(graph.add(beside, "reshaped", op, vec![port, sizes]).output(0));
    }
    Ok(port)
}

/// Whether every element is `value`, where a bool counts as 1 or 0.
pub(super) fn is_filled_with(graph: &Rewriter, port: Port, value: f32) -> bool {
    let port = graph.producer(port, &["Fill"]).map_or(port, |fill| graph.input(fill, 1));
    graph.constant(port).is_some_and(|constant| match constant.as_slice::<bool>() {
        Ok(flags) => flags.iter().all(|&flag| f32::from(flag) == value),
        Err(_) => {
            constant.peek_floats(|floats| Ok(floats.iter().all(|&it| it == value))) == Ok(true)
        }
    })
}
