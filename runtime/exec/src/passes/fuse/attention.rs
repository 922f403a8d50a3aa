//! Scaled dot-product attention, with its masks and the transposes around it.

use runnel_core::{AttrValue, CPU, NodeId, Port, Result};

use super::Rewriter;
use super::contraction::{Contraction, PRODUCTS};
use super::tensors::{dims, either_way, ints, is_filled_with, reshaped, scalar, sole_reader};

/// A GPU keeps a head's tiles in shared memory, which has room for this many features.
const MAX_DEVICE_FEATURES: usize = 128;

/// A tensor, and where it has its examples, heads (if any), positions and features.
#[derive(Clone)]
struct Operand {
    port: Port,
    axes: Vec<usize>,
}

/// What comes between the scores and their softmax.
#[derive(Clone, Copy)]
struct Logits {
    scores: Port,
    scale: f32,
    bias: Option<Port>,
    /// The mask, and the logit where it is false.
    keep: Option<(Port, f32)>,
}

struct Attention {
    operands: [Operand; 3],
    logits: Logits,
    /// Whether the mask is applied to the softmax too, so that a query with no keys gives zeros.
    clears_masked: bool,
    output: Operand,
}

pub(super) fn fuse(graph: &mut Rewriter) -> Result<()> {
    graph.walk(|graph, node| {
        Attention::ending_in(graph, node).map_or(Ok(()), |it| it.replace(graph))
    })
}

impl Attention {
    fn ending_in(graph: &Rewriter, node: NodeId) -> Option<Self> {
        let Contraction { operands: [first, second], output } = Contraction::of(graph, node)?;
        let softmax_of = |(port, _): &(Port, _)| softmax_before(graph, *port);
        let (weights, value) =
            if softmax_of(&first).is_some() { (first, second) } else { (second, first) };
        let shape = dims(graph, weights.0).filter(|shape| [3, 4].contains(&shape.rank()))?;
        let (softmax, cleared) = softmax_of(&weights)?;
        let mut logits = Logits::of(graph, graph.input(softmax, 0))?;
        if cleared.is_some() && cleared != logits.keep.map(|(mask, _)| mask) {
            return None;
        }

        let [lead @ .., query_label, key_label] = &weights.1[..] else { return None };
        let feature = *value.1.iter().find(|label| !weights.1.contains(label))?;
        let value = Operand::new(value, lead, [*key_label, feature])?;
        let output = Operand::new((node.output(0), output), lead, [*query_label, feature])?;

        let (product, scores) = product_before(graph, logits.scores)?;
        let [first, second] = product.operands;
        let [lead @ .., query_label, key_label] = &scores[..] else { return None };
        let (query, key) =
            if first.1.contains(query_label) { (first, second) } else { (second, first) };
        let feature = *query.1.iter().find(|label| !scores.contains(label))?;
        let query = Operand::new(query, lead, [*query_label, feature])?
            .traced(graph, Some(&mut logits.scale));
        let key =
            Operand::new(key, lead, [*key_label, feature])?.traced(graph, Some(&mut logits.scale));
        let (value, output) = (value.traced(graph, None), output.followed(graph));

        // Only keys and values may be broadcast, and only over examples and heads.
        let [q, k, v, out] = [&query, &key, &value, &output].map(|operand| operand.sizes(graph));
        let (q, k, v, out, keys) = (q?, k?, v?, out?, shape.rank() - 1);
        let fits = dims(graph, logits.scores)? == shape
            && shape.element_count() > 0
            && (&q[..keys], &out[..keys]) == (&shape[..keys], &shape[..keys])
            && (k[keys - 1], v[keys - 1], k[keys]) == (shape[keys], shape[keys], q[keys])
            && q[keys] > 0
            && matches!(output.axes[..], [0, 1, 2] | [0, 1, 2, 3] | [0, 2, 1, 3]);
        let suits_any_device = cleared.is_none() && q[keys].max(v[keys]) <= MAX_DEVICE_FEATURES;
        let can_run = suits_any_device || graph.device_type(node) == Some(CPU);
        (fits && can_run).then_some(Self {
            operands: [query, key, value],
            logits,
            clears_masked: cleared.is_some(),
            output,
        })
    }

    fn replace(&self, graph: &mut Rewriter) -> Result<()> {
        let Self { operands, logits: Logits { scale, bias, keep, .. }, clears_masked, output } =
            self;
        let (last, lacks_heads) = (output.port.node, output.axes.len() == 3);
        // The op's examples are then one, and its heads the examples.
        let axes = |operand: &Operand| {
            let axes = operand.axes.iter().map(|&axis| axis as i64 + i64::from(lacks_heads));
            AttrValue::Ints(lacks_heads.then_some(0).into_iter().chain(axes).collect())
        };
        let attrs = [
            ("query_axes", axes(&operands[0])),
            ("key_axes", axes(&operands[1])),
            ("value_axes", axes(&operands[2])),
            ("output_axes", axes(output)),
            ("scale", (*scale).into()),
            ("fill", keep.map_or(0.0, |(_, fill)| fill).into()),
            ("clears_masked", (*clears_masked).into()),
            ("num_bias", i64::from(bias.is_some()).into()),
            ("num_keep", i64::from(keep.is_some()).into()),
        ];
        let Some(op) = graph.fused_op(last, "_RunnelAttention", attrs) else { return Ok(()) };
        let ports = operands.iter().map(|operand| operand.port);
        let mut inputs: Vec<_> = ports.chain(*bias).chain(keep.map(|(mask, _)| mask)).collect();
        let Some(shape) = dims(graph, output.port).filter(|_| lacks_heads) else {
            graph.replace(last, op, inputs);
            return Ok(());
        };
        for input in &mut inputs[..3] {
            let sizes = dims(graph, *input).unwrap_or_default();
            *input = reshaped(graph, last, *input, &[&[1], &sizes[..]].concat())?;
        }
        let attention = graph.add(last, "attention", op, inputs);
        let result = reshaped(graph, last, attention.output(0), &shape)?;
        graph.forward(last, result)
    }
}

impl Operand {
    fn new((port, labels): (Port, Vec<char>), lead: &[char], last: [char; 2]) -> Option<Self> {
        let place = |role: &char| labels.iter().position(|label| label == role);
        let axes: Vec<_> = lead.iter().chain(&last).map(place).collect::<Option<_>>()?;
        (axes.len() == labels.len()).then_some(Self { port, axes })
    }

    fn sizes(&self, graph: &Rewriter) -> Option<Vec<usize>> {
        let shape = dims(graph, self.port)?;
        self.axes.iter().map(|&axis| shape.get(axis).copied()).collect()
    }

    /// The same before any transposes and, if there is a `scale` to take them in, scalar factors.
    fn traced(mut self, graph: &Rewriter, mut scale: Option<&mut f32>) -> Self {
        loop {
            if let Some((port, factor)) = unscaled(graph, self.port)
                && let Some(scale) = &mut scale
            {
                (self.port, **scale) = (port, **scale * factor);
            } else if let Some(node) = graph.sole_producer(self.port, &["Transpose"])
                && let Some(order) = permutation(graph, node)
            {
                self.port = graph.input(node, 0);
                self.axes.iter_mut().for_each(|axis| *axis = order[*axis]);
            } else {
                return self;
            }
        }
    }

    /// The same after a transpose that puts the heads of each position side by side.
    fn followed(self, graph: &Rewriter) -> Self {
        match sole_reader(graph, self.port.node) {
            Some((next, 0))
                if graph.op_name(next) == "Transpose"
                    && permutation(graph, next).is_some_and(|order| order == [0, 2, 1, 3]) =>
            {
                Self {
                    port: next.output(0),
                    axes: self.axes.iter().map(|&axis| [0, 2, 1, 3][axis]).collect(),
                }
            }
            _ => self,
        }
    }
}

/// The softmax that `port` is, and the mask outside which it is made zero, if there is one.
fn softmax_before(graph: &Rewriter, port: Port) -> Option<(NodeId, Option<Port>)> {
    let Some(select) = graph.sole_producer(port, &["SelectV2"]) else {
        return Some((graph.sole_producer(port, &["Softmax"])?, None));
    };
    let softmax = graph.sole_producer(graph.input(select, 1), &["Softmax"])?;
    (scalar(graph, graph.input(select, 2))? == 0.0).then(|| (softmax, Some(graph.input(select, 0))))
}

/// The product that `port` is, perhaps transposed, and the labels of `port`'s axes.
fn product_before(graph: &Rewriter, port: Port) -> Option<(Contraction, Vec<char>)> {
    let transpose = graph.sole_producer(port, &["Transpose"]);
    let port = transpose.map_or(port, |transpose| graph.input(transpose, 0));
    let product = Contraction::of(graph, graph.sole_producer(port, PRODUCTS)?)?;
    let labels = match transpose {
        None => product.output.clone(),
        Some(transpose) => {
            let order = permutation(graph, transpose)?.into_iter();
            order.map(|axis| product.output.get(axis).copied()).collect::<Option<_>>()?
        }
    };
    Some((product, labels))
}

fn permutation(graph: &Rewriter, transpose: NodeId) -> Option<Vec<usize>> {
    let (order, rank) =
        (ints(graph, graph.input(transpose, 1))?, dims(graph, transpose.output(0))?.rank());
    let axes = order.into_iter().map(|axis| usize::try_from(axis).ok().filter(|&axis| axis < rank));
    axes.collect::<Option<Vec<_>>>().filter(|order| order.len() == rank)
}

/// The tensor and the scalar whose product `port` is.
fn unscaled(graph: &Rewriter, port: Port) -> Option<(Port, f32)> {
    let node = graph.sole_producer(port, &["Mul", "RealDiv", "Div"])?;
    if graph.op_name(node) != "Mul" {
        return Some((graph.input(node, 0), scalar(graph, graph.input(node, 1))?.recip()));
    }
    either_way(graph, node).into_iter().find_map(|[x, factor]| Some((x, scalar(graph, factor)?)))
}

impl Logits {
    fn of(graph: &Rewriter, port: Port) -> Option<Self> {
        let Some(select) = graph.sole_producer(port, &["SelectV2"]) else {
            return Self::unmasked(graph, port);
        };
        let (mut mask, fill) = (graph.input(select, 0), scalar(graph, graph.input(select, 2))?);
        // Keras broadcasts a mask by joining it to one that is all true.
        while let Some(both) = graph.producer(mask, &["LogicalAnd"])
            && let Some([rest, _]) =
                either_way(graph, both).into_iter().find(|it| is_filled_with(graph, it[1], 1.0))
        {
            mask = rest;
        }
        Some(Self { keep: Some((mask, fill)), ..Self::unmasked(graph, graph.input(select, 1))? })
    }

    fn unmasked(graph: &Rewriter, port: Port) -> Option<Self> {
        let Some(sum) = graph.sole_producer(port, &["Add", "AddV2"]) else {
            return Self::unbiased(graph, port);
        };
        let with_bias = |[scores, bias]: [Port; 2]| {
            Some(Self { bias: Some(bias), ..Self::unbiased(graph, scores)? })
        };
        either_way(graph, sum).into_iter().find_map(with_bias)
    }

    fn unbiased(graph: &Rewriter, mut port: Port) -> Option<Self> {
        let mut scale = 1.0;
        while let Some((scores, factor)) = unscaled(graph, port) {
            (port, scale) = (scores, scale * factor);
        }
        product_before(graph, port).map(|_| Self { scores: port, scale, bias: None, keep: None })
    }
}
