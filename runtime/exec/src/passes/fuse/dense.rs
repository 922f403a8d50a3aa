//! A product with weights, and the bias, residual and activation that follow it.

use runnel_core::{AttrValue, NodeId, Port, Result, Shape};

use super::contraction::Contraction;
use super::tensors::{RESHAPES, dims, is_internal, reshaped, sole_reader};
use super::{Rewriter, gelu};

/// Where weights come from, as opposed to operands that are new in every run.
const WEIGHTS: &[&str] = &["Const", "ReadVariableOp"];

/// `input`'s last axes, which hold `depth` values, times weights.
struct Product {
    input: Port,
    weights: Port,
    is_transposed: bool,
    depth: usize,
    cols: usize,
    /// Whether the input has one such axis, and the weights two, so that nothing needs reshaping.
    is_plain: bool,
}

/// What has been found after a product.
struct Ending {
    last: NodeId,
    bias: Option<Port>,
    residual: Option<Port>,
    activation: Option<&'static str>,
}

pub(super) fn fuse(graph: &mut Rewriter) -> Result<()> {
    graph.walk(|graph, node| {
        let Some(product) = Product::of(graph, node) else { return Ok(()) };
        let mut ending = Ending { last: node, bias: None, residual: None, activation: None };
        while ending.activation.is_none() && ending.extend(graph, product.cols).is_some() {}
        product.replace(graph, &ending)
    })
}

impl Product {
    fn of(graph: &Rewriter, node: NodeId) -> Option<Self> {
        let Contraction { operands: [(input, left), (weights, right)], output } =
            Contraction::of(graph, node)?;
        let mut stored = graph.source(weights);
        while let Some(reshape) = graph.producer(stored, RESHAPES) {
            stored = graph.source(graph.input(reshape, 0));
        }
        let shape =
            dims(graph, weights).filter(|_| WEIGHTS.contains(&graph.op_name(stored.node)))?;

        let summed = left.iter().filter(|label| right.contains(label)).count();
        let (rows, inner) = left.split_at(left.len() - summed);
        let is_transposed = !right.starts_with(inner);
        let (first, second) =
            shape.split_at(if is_transposed { right.len() - summed } else { summed });
        let (inner_sizes, col_sizes) =
            if is_transposed { (second, first) } else { (first, second) };
        let cols = if is_transposed { right.strip_suffix(inner)? } else { &right[summed..] };
        let input_sizes = &graph.shape(input).dims()?[rows.len()..];
        let is_plain = summed == 1 && right.len() == 2;
        let fits = output == [rows, cols].concat()
            && input_sizes.iter().copied().eq(inner_sizes.iter().copied().map(Some))
            && (is_plain || dims(graph, node.output(0)).is_some());
        let (depth, cols) = (inner_sizes.iter().product(), col_sizes.iter().product());
        // One column would leave most of a tile idle, and the plain op has a better way.
        (fits && depth > 0 && cols > 1).then_some(Self {
            input,
            weights,
            is_transposed,
            depth,
            cols,
            is_plain,
        })
    }

    fn replace(&self, graph: &mut Rewriter, ending: &Ending) -> Result<()> {
        let &Ending { last, bias, residual, activation } = ending;
        let attrs: [(_, AttrValue); 4] = [
            ("transpose_b", self.is_transposed.into()),
            ("num_bias", i64::from(bias.is_some()).into()),
            ("num_residual", i64::from(residual.is_some()).into()),
            ("activation", activation.unwrap_or("Identity").into()),
        ];
        let Some(op) = graph.fused_op(last, "_RunnelDense", attrs) else { return Ok(()) };
        let inputs =
            |input, weights| [input, weights].into_iter().chain(bias).chain(residual).collect();
        let Some(shape) = dims(graph, last.output(0)) else {
            if self.is_plain {
                graph.replace(last, op, inputs(self.input, self.weights));
            }
            return Ok(());
        };

        let matrix =
            if self.is_transposed { [self.cols, self.depth] } else { [self.depth, self.cols] };
        let weights = reshaped(graph, last, self.weights, &matrix)?;
        let rows = self.rows(&shape);
        let input = reshaped(graph, last, self.input, &[&rows[..], &[self.depth]].concat())?;
        if [&rows[..], &[self.cols]].concat() == shape[..] {
            graph.replace(last, op, inputs(input, weights));
            return Ok(());
        }
        let dense = graph.add(last, "dense", op, inputs(input, weights));
        let result = reshaped(graph, last, dense.output(0), &shape)?;
        graph.forward(last, result)
    }

    /// The leading axes of a result that hold the product's rows, or else one axis for them all.
    fn rows(&self, result: &Shape) -> Vec<usize> {
        let is_rows = |&axes: &usize| result[axes..].iter().product::<usize>() == self.cols;
        let axes = (0..result.rank()).rev().find(is_rows);
        axes.map_or_else(
            || vec![result.element_count() / self.cols],
            |axes| result[..axes].to_vec(),
        )
    }
}

impl Ending {
    /// Takes in one more node, if it can.
    fn extend(&mut self, graph: &Rewriter, cols: usize) -> Option<()> {
        if let Some(product) = swish_after(graph, self.last) {
            (self.last, self.activation) = (product, Some("Swish"));
            return Some(());
        }
        let (next, slot) = sole_reader(graph, self.last)?;
        let (node, sums) = (graph.node(next), self.last.output(0));
        if node.device != graph.node(self.last).device {
            return None;
        }
        match node.op.name() {
            "Identity" => {}
            "Reshape" | "Squeeze" | "ExpandDims" => {
                (dims(graph, sums)?.element_count()
                    == dims(graph, next.output(0))?.element_count())
                .then_some(())?;
            }
            "BiasAdd" if slot != 0 || node.op.attrs().get("data_format") != Ok("NHWC") => {
                return None;
            }
            "Add" | "AddV2" | "BiasAdd" => {
                let addend = node.inputs[1 - slot];
                let (shape, other) = (graph.shape(sums).dims()?, dims(graph, addend)?);
                graph.shape(next.output(0)).rank().filter(|&rank| rank == shape.len())?;
                let sizes = Vec::from_iter(
                    other.iter().skip_while(|&&size| size == 1).map(|&size| Some(size)),
                );
                let is_bias =
                    self.bias.is_none() && other.element_count() == cols && shape.ends_with(&sizes);
                let is_residual = self.residual.is_none() && dims(graph, sums) == Some(other);
                match (is_bias, is_residual) {
                    (true, _) => self.bias = Some(addend),
                    (_, true) => self.residual = Some(addend),
                    _ => return None,
                }
            }
            op => {
                let named =
                    ["Relu", "Relu6", "Sigmoid", "Tanh", "Elu"].into_iter().find(|&it| it == op);
                self.activation = Some(named.or_else(|| gelu::name_of(graph, next))?);
            }
        }
        self.last = next;
        Some(())
    }
}

/// The last node of `x * sigmoid(x)`, if that is all that needs the output `x` of `node`.
fn swish_after(graph: &Rewriter, node: NodeId) -> Option<NodeId> {
    let readers = Vec::from_iter(graph.consumers(node.output(0)).take(3).map(|(reader, _)| reader));
    let &[first, second] = &readers[..] else { return None };
    let is_swish = |&(sigmoid, product): &(NodeId, NodeId)| {
        (graph.op_name(sigmoid), graph.op_name(product)) == ("Sigmoid", "Mul")
            && sole_reader(graph, sigmoid).is_some_and(|(reader, _)| reader == product)
            && graph.node(product).device == graph.node(node).device
    };
    let (_, product) = [(first, second), (second, first)].into_iter().find(is_swish)?;
    is_internal(graph, node).then_some(product)
}
