//! Pooling that needs no padded copy, and the mean over whole images.

use runnel_core::{NodeId, Result};

use super::{CONV, DEPTHWISE, GATED_CONV, image_dims, is_float_nhwc, padding, spatial};
use crate::passes::fuse::Rewriter;
use crate::passes::fuse::tensors::{ints, is_float};

pub(in crate::passes::fuse) fn fuse(graph: &mut Rewriter) -> Result<()> {
    graph.walk(|graph, node| {
        match graph.op_name(node) {
            "MaxPool" => take_in_padding(graph, node),
            "Mean" => average_globally(graph, node),
            _ => None,
        };
        Ok(())
    })
}

/// A pool passes over its own padding. That is the same as zeros where no value is below zero, and
/// every window has some of the image in it.
fn take_in_padding(graph: &mut Rewriter, node: NodeId) -> Option<()> {
    let padded = padding::before(graph, node).filter(|_| is_float_nhwc(graph, node))?;
    let source = graph.producer(padded.input, &["Relu", "Relu6", CONV, DEPTHWISE, GATED_CONV])?;
    let last_step =
        graph.node(source).op.attrs().get("activation").unwrap_or(graph.op_name(source));
    let ([height, width], [_, _, top, bottom, left, right, ..]) =
        (spatial(graph, node, "ksize")?, padded.amounts);
    let fits = ["Relu", "Relu6"].contains(&last_step)
        && top.max(bottom) < height
        && left.max(right) < width
        && image_dims(graph, padded.input).is_some();
    let mut attrs = graph.node(node).op.attrs().clone();
    padded.attrs().into_iter().for_each(|(name, value)| attrs.set(name, value));
    let attrs = attrs.iter().map(|(name, value)| (name, value.clone()));
    let op = graph.fused_op(node, "MaxPool", attrs).filter(|_| fits)?;
    graph.replace(node, op, vec![padded.input]);
    Some(())
}

fn average_globally(graph: &mut Rewriter, node: NodeId) -> Option<()> {
    let images = graph.input(node, 0);
    image_dims(graph, images).filter(|_| is_float(graph, images))?;
    let axes = ints(graph, graph.input(node, 1))?;
    matches!(axes[..], [1 | -3, 2 | -2] | [2 | -2, 1 | -3]).then_some(())?;
    let keep_dims = graph.node(node).op.attrs().value("keep_dims")?.clone();
    let op = graph.fused_op(node, "_RunnelGlobalAveragePool", [("keep_dims", keep_dims)])?;
    graph.replace(node, op, vec![images]);
    Some(())
}
