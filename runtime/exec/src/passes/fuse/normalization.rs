//! Layer normalization and RMS normalization, which have no op of their own.

use runnel_core::{NodeId, Port, Result, resolve_axis};

use super::Rewriter;
use super::algebra::{Expander, Polynomial, results_after};
use super::tensors::{dims, either_way, ints, is_filled_with, is_float, origin, scalar, width};

/// A normalization without its scale and offset.
struct Core {
    input: Port,
    is_centered: bool,
    epsilon: f32,
    /// The node that gives it away.
    anchor: NodeId,
    /// Whether the anchor is the normalized input, as opposed to the deviation or its reciprocal.
    is_complete: bool,
}

pub(super) fn fuse(graph: &mut Rewriter) -> Result<()> {
    graph.walk(|graph, node| {
        let core = match graph.op_name(node) {
            "Rsqrt" | "Sqrt" => from_deviation(graph, node),
            "Reshape" => from_batch_norm(graph, node),
            _ => None,
        };
        let Some(core) = core.filter(|core| is_float(graph, core.input)) else { return Ok(()) };
        let mut candidates = results_after(graph, node.output(0)).into_iter().chain([node]);
        let found = candidates.find_map(|last| Some((last, core.scale_and_offset(graph, last)?)));
        let Some((last, [scale, offset])) = found else { return Ok(()) };
        let attrs = [
            ("epsilon", core.epsilon.into()),
            ("centered", core.is_centered.into()),
            ("num_scale", i64::from(scale.is_some()).into()),
            ("num_offset", i64::from(offset.is_some()).into()),
        ];
        if let Some(op) = graph.fused_op(last, "_RunnelNormalize", attrs) {
            graph.replace(last, op, [core.input].into_iter().chain(scale).chain(offset).collect());
        }
        Ok(())
    })
}

/// `sqrt(variance + epsilon)`, or its reciprocal.
fn from_deviation(graph: &Rewriter, anchor: NodeId) -> Option<Core> {
    graph.producer(anchor.output(0), &["Rsqrt", "Sqrt"])?;
    let sum = graph.producer(graph.input(anchor, 0), &["Add", "AddV2"])?;
    either_way(graph, sum).into_iter().find_map(|[variance, epsilon]| {
        let (epsilon, (input, is_centered)) =
            (scalar(graph, epsilon)?, variance_of(graph, variance)?);
        Some(Core { input, is_centered, epsilon, anchor, is_complete: false })
    })
}

/// The tensor whose rows have this variance (true) or this mean square (false).
fn variance_of(graph: &Rewriter, mut port: Port) -> Option<(Port, bool)> {
    if let Some(floor) = graph.producer(port, &["Maximum"]) {
        let is_floor = |[_, zero]: &[Port; 2]| scalar(graph, *zero) == Some(0.0);
        port = either_way(graph, floor).into_iter().find(is_floor)?[0];
    }
    if let Some(difference) = graph.producer(port, &["Sub"]) {
        let x = squared(graph, mean_of(graph, graph.input(difference, 0))?)?;
        let is_variance = mean_of(graph, squared(graph, graph.input(difference, 1))?)? == x;
        return is_variance.then(|| (centered(graph, x, "Sub").unwrap_or(x), true));
    }
    let squares = mean_of(graph, port)?;
    if let Some(x) = centered(graph, squares, "SquaredDifference") {
        return Some((x, true));
    }
    let x = squared(graph, squares)?;
    Some(centered(graph, x, "Sub").map_or((x, false), |x| (x, true)))
}

/// `x`, if `port` is the mean of each of its rows.
fn mean_of(graph: &Rewriter, port: Port) -> Option<Port> {
    let mean = graph.node(graph.producer(origin(graph, port), &["Mean"])?);
    let (rank, axes) = (graph.shape(mean.inputs[0]).rank()?, ints(graph, mean.inputs[1])?);
    let is_last = axes.len() == 1 && resolve_axis(axes[0], rank).ok()? + 1 == rank;
    (is_last && mean.op.attrs().get("keep_dims") == Ok(true)).then(|| origin(graph, mean.inputs[0]))
}

/// `x`, if `port` is `x²`.
fn squared(graph: &Rewriter, port: Port) -> Option<Port> {
    let node = graph.producer(port, &["Square", "Mul", "Pow"])?;
    let x = origin(graph, graph.input(node, 0));
    match graph.op_name(node) {
        "Mul" => origin(graph, graph.input(node, 1)) == x,
        "Pow" => scalar(graph, graph.input(node, 1)) == Some(2.0),
        _ => true,
    }
    .then_some(x)
}

/// `x`, if `port` is `op(x, mean(x))`.
fn centered(graph: &Rewriter, port: Port, op: &str) -> Option<Port> {
    let node = graph.producer(port, &[op])?;
    let x = origin(graph, graph.input(node, 0));
    (mean_of(graph, graph.input(node, 1))? == x).then_some(x)
}

/// Keras 2 makes each row a channel of one image, and normalizes that as if in training.
fn from_batch_norm(graph: &Rewriter, anchor: NodeId) -> Option<Core> {
    const BATCH_NORMS: &[&str] = &["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"];
    graph.producer(anchor.output(0), &["Reshape"])?;
    let norm = graph.node(graph.producer(graph.input(anchor, 0), BATCH_NORMS)?);
    let input = origin(graph, graph.input(graph.producer(norm.inputs[0], &["Reshape"])?, 0));
    let (shape, attrs) = (dims(graph, input)?, norm.op.attrs());
    let (&len, rows) = shape.split_last().map(|(len, rows)| (len, rows.iter().product()))?;
    let fits = dims(graph, norm.inputs[0])?[..] == [1, rows, len, 1]
        && dims(graph, anchor.output(0))? == shape
        && attrs.get("data_format") == Ok("NCHW")
        && attrs.get("is_training") == Ok(true)
        && is_filled_with(graph, norm.inputs[1], 1.0)
        && is_filled_with(graph, norm.inputs[2], 0.0);
    let epsilon = attrs.get("epsilon").ok()?;
    fits.then_some(Core { input, is_centered: true, epsilon, anchor, is_complete: true })
}

impl Core {
    /// The two parts that may be missing, if `last` is this normalization times one plus the other.
    fn scale_and_offset(&self, graph: &Rewriter, last: NodeId) -> Option<[Option<Port>; 2]> {
        // Every node that computes the mean is the same variable, which no real tensor has for a name.
        let (x, anchor, mean) = (self.input, self.anchor.output(0), self.anchor.output(usize::MAX));
        let is_divisor = graph.op_name(self.anchor) == "Sqrt";
        let variable = |port| match port {
            _ if port == x || (port == anchor && !is_divisor) => Some(port),
            _ => (mean_of(graph, port) == Some(x)).then_some(mean),
        };
        let reciprocal = is_divisor.then_some(anchor);
        let actual = Expander { graph, variable: &variable, reciprocal }.expand(last.output(0));

        let is_parameter = |port: &&Port| ![x, anchor, mean].contains(port);
        let offset = actual.terms().find(|term| !term.contains(&anchor)).and_then(<[_]>::first);
        let scale = actual.terms().find(|term| term.contains(&anchor))?.iter().find(is_parameter);
        let mut expected = match (self.is_complete, self.is_centered) {
            (true, _) => Polynomial::variable(anchor),
            (false, false) => Polynomial::new([(1.0, &[x, anchor][..])]),
            (false, true) => Polynomial::new([(1.0, &[x, anchor][..]), (-1.0, &[mean, anchor])]),
        };
        if let Some(&scale) = scale {
            expected = expected.times(&Polynomial::variable(scale));
        }
        if let Some(&offset) = offset {
            expected = expected.plus(Polynomial::variable(offset));
        }
        let is_row = |port: &Port| {
            let (Some(shape), Some(len)) = (dims(graph, *port), width(graph, x)) else {
                return false;
            };
            let fits = shape.last() == Some(&len) && shape.element_count() == len;
            fits && Some(shape.rank()) <= graph.shape(x).rank() && is_parameter(&port)
        };
        let is_match = actual.is_close(&expected) && scale.into_iter().chain(offset).all(is_row);
        is_match.then_some([scale.copied(), offset.copied()])
    }
}
