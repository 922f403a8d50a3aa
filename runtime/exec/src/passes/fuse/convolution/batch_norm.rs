//! Batch normalization by constant statistics, as the product and the sum that it comes to.
//! A convolution before it can take those in, and so can the elementwise ops around it.

use runnel_core::{DType, NodeId, Result, Tensor};

use super::is_float_nhwc;
use crate::passes::fuse::Rewriter;

const BATCH_NORMS: &[&str] = &["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"];

pub(in crate::passes::fuse) fn lower(graph: &mut Rewriter) -> Result<()> {
    graph.walk(|graph, node| {
        let Some([scale, bias]) = scale_and_bias(graph, node) else { return Ok(()) };
        let bind = |op| graph.fused_op(node, op, [("T", DType::F32.into())]);
        let (Some(multiply), Some(add)) = (bind("Mul"), bind("AddV2")) else { return Ok(()) };
        let scale = graph.add_constant(node, "scale", Tensor::vector(&scale)?)?;
        let bias = graph.add_constant(node, "bias", Tensor::vector(&bias)?)?;
        let scaled = graph.add(node, "scaled", multiply, vec![graph.input(node, 0), scale]);
        graph.replace(node, add, vec![scaled.output(0), bias]);
        Ok(())
    })
}

fn scale_and_bias(graph: &Rewriter, node: NodeId) -> Option<[Vec<f32>; 2]> {
    (BATCH_NORMS.contains(&graph.op_name(node)) && is_float_nhwc(graph, node)).then_some(())?;
    let op = &graph.node(node).op;
    let is_used = |port| graph.is_fetched(port) || graph.consumers(port).next().is_some();
    let needs_statistics = (1..op.output_types().len()).any(|index| is_used(node.output(index)));
    (op.attrs().get("is_training") == Ok(false) && !needs_statistics).then_some(())?;

    let &[_, _, _, Some(channels)] = graph.shape(graph.input(node, 0)).dims()? else { return None };
    let vector = |slot| {
        let constant = graph.constant(graph.input(node, slot))?;
        constant.as_slice::<f32>().ok().filter(|_| constant.shape()[..] == [channels])
    };
    let (gamma, beta, mean, variance) = (vector(1)?, vector(2)?, vector(3)?, vector(4)?);
    let epsilon: f32 = op.attrs().get("epsilon").ok()?;
    let scale = Vec::from_iter((0..channels).map(|at| gamma[at] / (variance[at] + epsilon).sqrt()));
    let bias = Vec::from_iter((0..channels).map(|at| beta[at] - mean[at] * scale[at]));
    scale.iter().chain(&bias).all(|value| value.is_finite()).then_some([scale, bias])
}
