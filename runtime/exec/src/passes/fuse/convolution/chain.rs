//! A depthwise convolution or a pool, joined with the convolutions beside it.
//!
//! Such layers do little with each value, so what they cost is the trip through memory. A chain
//! runs a few lines at a time, and saves that.

use runnel_core::{AttrValue, FunctionRef, NodeId, Port, Result};

use super::{CONV, DEPTHWISE, image_dims, is_float_nhwc, is_pointwise, spatial};
use crate::passes::fuse::Rewriter;
use crate::passes::fuse::tensors::sole_reader;

/// Images with fewer values than this stay in the cache anyway.
const MIN_VALUES: usize = 64 * 1024;

pub(in crate::passes::fuse) fn fuse(graph: &mut Rewriter) -> Result<()> {
    graph.walk(|graph, middle| {
        if !is_middle(graph, middle) {
            return Ok(());
        }
        let layers = [before(graph, middle), Some(middle), after(graph, middle)];
        if let layers @ [_, _, ..] = &Vec::from_iter(layers.into_iter().flatten())[..] {
            join(graph, layers);
        }
        Ok(())
    })
}

fn is_middle(graph: &Rewriter, node: NodeId) -> bool {
    let is_plain = match graph.op_name(node) {
        DEPTHWISE => image_dims(graph, graph.input(node, 1)).is_some_and(|filter| filter[3] == 1),
        "MaxPool" | "AvgPool" => {
            spatial(graph, node, "ksize").and(spatial(graph, node, "strides")).is_some()
        }
        _ => false,
    };
    is_plain && is_float_nhwc(graph, node) && graph.is_pure(node)
}

fn is_large(graph: &Rewriter, images: Port) -> bool {
    image_dims(graph, images).is_some_and(|dims| dims.iter().product::<usize>() >= MIN_VALUES)
}

/// A 1x1 convolution or a first layer. Others do too much with each value to gain from a chain.
fn before(graph: &Rewriter, middle: NodeId) -> Option<NodeId> {
    const MAX_FIRST_CHANNELS: usize = 4;
    let conv = graph.sole_producer(graph.input(middle, 0), &[CONV])?;
    let [.., channels] = image_dims(graph, graph.input(conv, 0))?;
    let is_first =
        channels <= MAX_FIRST_CHANNELS && image_dims(graph, graph.input(conv, 1))?[2] == channels;
    ((is_first || is_pointwise(graph, conv)) && is_large(graph, conv.output(0))).then_some(conv)
}

fn after(graph: &Rewriter, middle: NodeId) -> Option<NodeId> {
    let (conv, slot) = sole_reader(graph, middle)?;
    let fits = (graph.op_name(conv), slot) == (CONV, 0) && is_pointwise(graph, conv);
    (fits && is_large(graph, middle.output(0))).then_some(conv)
}

fn join(graph: &mut Rewriter, layers: &[NodeId]) {
    let (first, last) = (layers[0], layers[layers.len() - 1]);
    let nodes = || layers.iter().map(|&layer| graph.node(layer));
    let operands = nodes().flat_map(|node| &node.inputs[1..]).copied();
    let inputs = Vec::from_iter([graph.input(first, 0)].into_iter().chain(operands));
    let ops = nodes()
        .map(|node| FunctionRef { name: node.op.name().into(), attrs: node.op.attrs().clone() });
    let attrs =
        [("N", (inputs.len() as i64 - 1).into()), ("layers", AttrValue::Functions(ops.collect()))];
    let are_together =
        layers.iter().all(|&layer| graph.device_type(layer) == graph.device_type(last));
    if let Some(op) = graph.fused_op(last, "_RunnelConvChain", attrs).filter(|_| are_together) {
        graph.replace(last, op, inputs);
    }
}
