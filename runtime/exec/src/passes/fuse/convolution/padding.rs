//! Zeros around images, which a window can supply itself.

use runnel_core::{AttrValue, NodeId, Port};

use crate::passes::fuse::Rewriter;
use crate::passes::fuse::tensors::{ints, scalar};

pub(super) struct Padded {
    /// The images without the zeros.
    pub input: Port,
    /// Before and after each axis.
    pub amounts: [i64; 8],
}

impl Padded {
    pub(super) fn attrs(&self) -> [(&'static str, AttrValue); 2] {
        [("padding", "EXPLICIT".into()), ("explicit_paddings", self.amounts[..].into())]
    }
}

/// The `Pad` that makes the NHWC input of a convolution or a pool that has no padding of its own.
pub(super) fn before(graph: &Rewriter, node: NodeId) -> Option<Padded> {
    let pad = graph.producer(graph.input(node, 0), &["Pad", "PadV2"])?;
    let (input, paddings) = (graph.input(pad, 0), graph.input(pad, 1));
    let amounts: [i64; 8] = ints(graph, paddings)?.try_into().ok()?;
    let fits = graph.node(node).op.attrs().get("padding") == Ok("VALID")
        && graph.shape(pad.output(0)).rank() == Some(4)
        && graph.node(pad).inputs.get(2).is_none_or(|&fill| scalar(graph, fill) == Some(0.0))
        && matches!(amounts, [0, 0, .., 0, 0])
        && amounts.iter().all(|amount| (0..=i32::MAX.into()).contains(amount));
    fits.then_some(Padded { input, amounts })
}
