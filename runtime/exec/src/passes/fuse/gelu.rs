//! GELU, which has no op of its own, in its exact and its approximate form.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use runnel_core::program::{Instruction, Program, Unary};
use runnel_core::{NodeId, Port, Result};

use super::Rewriter;
use super::algebra::{ARITHMETIC, Expander, MAX_DEPTH, Polynomial, results_after};
use super::lowering::{elementwise_op, program_of};
use super::tensors::{is_float, origin};

/// `x (offset + function(linear x + cubic x³)) / 2`.
struct Formula {
    function: &'static str,
    linear: f64,
    cubic: f64,
    offset: f64,
    result: Unary,
}

const TANH_SLOPE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;

#[rustfmt::skip]
const FORMULAS: [Formula; 3] = [
    Formula { function: "Erf", linear: FRAC_1_SQRT_2, cubic: 0.0, offset: 1.0, result: Unary::Gelu },
    Formula { function: "Erfc", linear: -FRAC_1_SQRT_2, cubic: 0.0, offset: 0.0, result: Unary::Gelu },
    Formula { function: "Tanh", linear: TANH_SLOPE, cubic: TANH_SLOPE * 0.044715, offset: 1.0, result: Unary::GeluTanh },
];

/// Makes each GELU a program of one operation, which the fusions after this one can take in.
pub(super) fn fuse(graph: &mut Rewriter) -> Result<()> {
    graph.walk(|graph, node| {
        let formula = FORMULAS.iter().find(|formula| formula.function == graph.op_name(node));
        if let Some(formula) = formula.filter(|_| is_float(graph, node.output(0)))
            && let Some((x, last)) = formula.find(graph, node)
        {
            let instructions = vec![Instruction::Input(0), Instruction::Unary(formula.result, 0)];
            if let Some(op) =
                elementwise_op(graph, last, &Program { instructions, outputs: vec![1] }, &[x])
            {
                graph.replace(last, op, vec![x]);
            }
        }
        Ok(())
    })
}

/// The name of the GELU that [`fuse`] has made of a node.
pub(super) fn name_of(graph: &Rewriter, node: NodeId) -> Option<&'static str> {
    let program = program_of(graph, node).filter(|program| program.outputs == [1])?;
    match program.instructions[..] {
        [Instruction::Input(0), Instruction::Unary(Unary::Gelu, 0)] => Some("Gelu"),
        [Instruction::Input(0), Instruction::Unary(Unary::GeluTanh, 0)] => Some("GeluTanh"),
        _ => None,
    }
}

impl Formula {
    /// The formula's `x` and its last node, if `function` is part of it.
    fn find(&self, graph: &Rewriter, function: NodeId) -> Option<(Port, NodeId)> {
        let (argument, f) = (graph.input(function, 0), function.output(0));
        graph.producer(f, &[self.function])?;
        let expands_to = |port, x: Port, terms: &[(f64, &[Port])]| {
            let variable = |port| [x, f].contains(&port).then_some(port);
            let expected = Polynomial::new(terms.iter().copied().filter(|term| term.0 != 0.0));
            Expander { graph, variable: &variable, reciprocal: None }
                .expand(port)
                .is_close(&expected)
        };
        let is_x =
            |&x: &Port| expands_to(argument, x, &[(self.linear, &[x]), (self.cubic, &[x; 3])]);
        let x = operands_before(graph, argument).into_iter().find(is_x)?;
        let terms = [(self.offset / 2.0, &[x][..]), (0.5, &[x, f])];
        let last =
            results_after(graph, f).into_iter().find(|id| expands_to(id.output(0), x, &terms));
        Some((x, last?))
    }
}

/// What the arithmetic that ends in `port` reads, the nearest first.
fn operands_before(graph: &Rewriter, port: Port) -> Vec<Port> {
    let (mut found, mut frontier) = (Vec::new(), vec![port]);
    for _ in 0..MAX_DEPTH {
        let nodes = frontier.iter().filter_map(|&port| graph.producer(port, ARITHMETIC));
        let inputs = nodes.flat_map(|node| &graph.node(node).inputs);
        frontier = inputs.map(|&port| origin(graph, port)).collect();
        found.extend(&frontier);
    }
    found
}
