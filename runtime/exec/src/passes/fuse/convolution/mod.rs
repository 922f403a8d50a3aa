//! A convolution with the padding before it, and the batch norm, residual and activation after it.

mod activation;
pub(super) mod batch_norm;
pub(super) mod chain;
mod ending;
mod padding;
pub(super) mod pooling;

use ending::Ending;
use runnel_core::{AttrValue, NodeId, Port, Result};

use super::Rewriter;
use super::tensors::{dims, either_way, is_float};

const CONV: &str = "_RunnelConv2D";
const DEPTHWISE: &str = "_RunnelDepthwiseConv2D";
const GATED_CONV: &str = "_RunnelGatedConv2D";

/// A gate is applied to the weights, which for fewer pixels is more work than it saves.
const MIN_GATED_PIXELS: usize = 32;

/// A float convolution of NHWC images.
struct Convolution {
    /// The op to put in its place.
    fused: &'static str,
    input: Port,
    filter: Port,
    outputs: usize,
    attrs: Vec<(&'static str, AttrValue)>,
    /// Whether it has taken in a `Pad`.
    is_padded: bool,
}

pub(super) fn fuse(graph: &mut Rewriter) -> Result<()> {
    graph.walk(|graph, node| {
        let Some(conv) = Convolution::of(graph, node) else { return Ok(()) };
        let ending = Ending::after(graph, node, conv.outputs);
        // With constant weights this is inference, where the fused op's faster methods are welcome.
        if ending.last != node || conv.is_padded || graph.constant(conv.filter).is_some() {
            conv.replace(graph, node, ending)?;
        }
        Ok(())
    })
}

/// The sizes of images that have some elements, if they are known.
fn image_dims(graph: &Rewriter, port: Port) -> Option<[usize; 4]> {
    <[usize; 4]>::try_from(&dims(graph, port)?[..]).ok().filter(|dims| !dims.contains(&0))
}

/// An attribute's values for the height and the width, if it is 1 for the other two axes.
fn spatial(graph: &Rewriter, node: NodeId, name: &str) -> Option<[i64; 2]> {
    match graph.node(node).op.attrs().get::<&[i64]>(name).ok()? {
        &[1, down, across, 1] => Some([down, across]),
        _ => None,
    }
}

fn is_float_nhwc(graph: &Rewriter, node: NodeId) -> bool {
    is_float(graph, node.output(0)) && graph.node(node).op.attrs().get("data_format") == Ok("NHWC")
}

/// Whether each pixel of a convolution's output is a product of the same pixel of its input.
fn is_pointwise(graph: &Rewriter, conv: NodeId) -> bool {
    let ports = [graph.input(conv, 0), graph.input(conv, 1), conv.output(0)];
    let [Some(input), Some(filter), Some(output)] = ports.map(|port| image_dims(graph, port))
    else {
        return false;
    };
    filter == [1, 1, input[3], output[3]]
        && input[..3] == output[..3]
        && spatial(graph, conv, "strides") == Some([1, 1])
}

impl Convolution {
    fn of(graph: &Rewriter, node: NodeId) -> Option<Self> {
        let fused = match graph.op_name(node) {
            "Conv2D" => CONV,
            "DepthwiseConv2dNative" => DEPTHWISE,
            _ => return None,
        };
        let (input, filter) = (graph.input(node, 0), graph.input(node, 1));
        let (images, output) = (graph.shape(input).dims()?, graph.shape(node.output(0)).dims()?);
        let (&[.., Some(1..)], &[_, _, _, Some(outputs @ 1..)]) = (images, output) else {
            return None;
        };
        (graph.is_pure(node) && is_float_nhwc(graph, node)).then_some(())?;
        spatial(graph, node, "strides").and(spatial(graph, node, "dilations"))?;

        let names = ["strides", "dilations", "padding", "explicit_paddings"];
        let given = |name| Some((name, graph.node(node).op.attrs().value(name)?.clone()));
        let mut attrs = Vec::from_iter(names.into_iter().filter_map(given));
        let padded = padding::before(graph, node);
        if let Some(padded) = &padded {
            attrs.truncate(2);
            attrs.extend(padded.attrs());
        }
        let input = padded.as_ref().map_or(input, |padded| padded.input);
        Some(Self { fused, input, filter, outputs, attrs, is_padded: padded.is_some() })
    }

    /// The images and the gate, if the input is their product, as in squeeze-and-excitation.
    fn gated(&self, graph: &Rewriter, node: NodeId) -> Option<[Port; 2]> {
        (self.fused == CONV && !self.is_padded && is_pointwise(graph, node)).then_some(())?;
        let product = graph.sole_producer(self.input, &["Mul"])?;
        let dims @ [batch, height, width, channels] = image_dims(graph, self.input)?;
        either_way(graph, product).into_iter().find(|&[images, gate]| {
            image_dims(graph, images) == Some(dims)
                && image_dims(graph, gate) == Some([batch, 1, 1, channels])
                && height * width >= MIN_GATED_PIXELS
        })
    }

    fn replace(mut self, graph: &mut Rewriter, node: NodeId, ending: Ending) -> Result<()> {
        self.attrs.extend(ending.attrs());
        let (last, attrs) = (ending.last, || self.attrs.iter().cloned());
        let with_gate = self.gated(graph, node).and_then(|[images, gate]| {
            Some((graph.fused_op(last, GATED_CONV, attrs())?, images, Some(gate)))
        });
        let without = || Some((graph.fused_op(last, self.fused, attrs())?, self.input, None));
        let Some((op, input, gate)) = with_gate.or_else(without) else { return Ok(()) };
        let operands = ending.into_operands(graph)?;
        let inputs = [input, self.filter].into_iter().chain(operands).chain(gate);
        graph.replace(last, op, inputs.collect());
        Ok(())
    }
}
