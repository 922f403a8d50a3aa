//! Turning elementwise nodes into a [`Program`].

use std::collections::HashMap;
use std::sync::Arc;

use runnel_core::program::{Binary, Instruction, Program, Unary};
use runnel_core::{BoundOp, DType, NodeId, Port};

use super::Rewriter;
use super::cuts::Cut;
use super::tensors::{dims, scalar, width};

const ELEMENTWISE: &str = "_RunnelElementwise";

/// Every device can run a program of this length.
pub(super) const MAX_INSTRUCTIONS: usize = 64;

/// The op that runs `program` in place of `node`, if that node's device has one.
pub(super) fn elementwise_op(
    graph: &Rewriter,
    node: NodeId,
    program: &Program,
    inputs: &[Port],
) -> Option<Arc<BoundOp>> {
    let types = inputs.iter().map(|&port| graph.dtype(port)).collect::<Option<Vec<_>>>()?;
    graph.fused_op(
        node,
        ELEMENTWISE,
        [("Tin", types.into()), ("program", (&*program.to_string()).into())],
    )
}

/// The program of a node that is fused already, if it has one output and reads whole inputs.
pub(super) fn program_of(graph: &Rewriter, node: NodeId) -> Option<Program> {
    let op = Some(&graph.node(node).op).filter(|op| op.name() == ELEMENTWISE)?;
    let program =
        Program::for_op(op.attrs().get("program").ok()?, op.input_types().len(), 1).ok()?;
    let has_columns =
        program.instructions.iter().any(|it| matches!(it, Instruction::Columns { .. }));
    (!has_columns).then_some(program)
}

/// What a node computes from its inputs, if it works on floats and bools element by element.
pub(super) fn formula(graph: &Rewriter, id: NodeId) -> Option<Program> {
    let (node, op) = (graph.node(id), graph.op_name(id));
    let mut types = node.op.input_types().iter().chain(node.op.output_types());
    if !types.all(|it| matches!(it.dtype, DType::F32 | DType::Bool)) || !graph.is_pure(id) {
        return None;
    }
    // Its shape function has refused it. Left alone, it fails under its own name.
    let has_rank = |port: Port| graph.shape(port).rank().is_some();
    if node.inputs.iter().copied().all(has_rank) && !has_rank(id.output(0)) {
        return None;
    }
    let (attrs, is_known) = (node.op.attrs(), |slot: usize| dims(graph, node.inputs[slot]));
    let text;
    let operations = match op {
        ELEMENTWISE => return program_of(graph, id),
        // Only a plugin could define these, and with any meaning.
        "Gelu" | "GeluTanh" => return None,
        "AddV2" => "Add 0 1",
        // These two have rules for their shapes, beyond those of broadcasting.
        "BiasAdd" if attrs.get("data_format") == Ok("NHWC") => {
            let (value, bias) = (is_known(0)?, is_known(1)?);
            (value.rank() > 1 && value.last().map(std::slice::from_ref) == Some(&bias[..]))
                .then_some("Add 0 1")?
        }
        "Select" => (is_known(0)? == is_known(1)? && is_known(1)? == is_known(2)?)
            .then_some("Select 0 1 2")?,
        "SelectV2" => "Select 0 1 2",
        "RealDiv" => "Div 0 1",
        "SquaredDifference" => "Sub 0 1; Square 2",
        "Pow" => match scalar(graph, node.inputs[1]) {
            Some(2.0) => "Square 0",
            Some(3.0) => "Square 0; Mul 0 2",
            _ => "Pow 0 1",
        },
        "Softsign" => "Abs 0; Constant 1; Add 1 2; Div 0 3",
        "LeakyRelu" => {
            text = format!(
                "Constant {:?}; Mul 0 1; Constant 0; Less 3 0; Select 4 0 2",
                attrs.get::<f32>("alpha").ok()?
            );
            &text
        }
        // A bool is 1 or 0 already.
        "Cast" if node.op.input_types()[0].dtype == DType::Bool => "Abs 0",
        "Greater" => "Less 1 0",
        "GreaterEqual" => "LessEqual 1 0",
        "Equal" | "NotEqual" if attrs.get("incompatible_shape_error") == Ok(false) => return None,
        "NotEqual" => "Equal 0 1; Constant 1; Sub 3 2",
        "LogicalNot" => "Constant 1; Sub 1 0",
        "LogicalAnd" => "Mul 0 1",
        "LogicalOr" => "Maximum 0 1",
        _ => {
            let unary = Unary::named(op).map(|_| "0");
            text = format!("{op} {}", unary.or(Binary::named(op).map(|_| "0 1"))?);
            &text
        }
    };
    // In the texts above, the node's inputs have the first numbers, and the last step is the result.
    let inputs = String::from_iter((0..node.inputs.len()).map(|slot| format!("Input {slot}; ")));
    let result = node.inputs.len() + operations.matches(';').count();
    format!("{inputs}{operations} -> {result}").parse().ok()
}

/// The first of some columns and their number, or `None` for all.
type Columns = Option<(usize, usize)>;

/// Builds the program that computes some tensors.
pub(super) struct Lowering<'a> {
    graph: &'a Rewriter<'a>,
    /// Whether the program does a node's work, as opposed to reading its output. That of a `Tile`
    /// is left to broadcasting, so it suits only outputs whose shape is fixed in another way.
    is_inside: &'a dyn Fn(NodeId) -> bool,
    program: Program,
    inputs: Vec<Port>,
    lowered: HashMap<(Port, Columns), usize>,
    /// Bounds the recursion as well as the work.
    visits_left: usize,
}

impl<'a> Lowering<'a> {
    /// The program for `outputs`, and its inputs, of which `inputs` are the first.
    pub(super) fn run(
        graph: &'a Rewriter<'a>,
        is_inside: &'a dyn Fn(NodeId) -> bool,
        inputs: Vec<Port>,
        outputs: &[Port],
    ) -> Option<(Program, Vec<Port>)> {
        let (program, lowered) = Default::default();
        let mut this =
            Self { graph, is_inside, program, inputs, lowered, visits_left: 2 * MAX_INSTRUCTIONS };
        this.program.outputs =
            outputs.iter().map(|&port| this.lower(port, None)).collect::<Option<_>>()?;
        (this.program.instructions.len() <= MAX_INSTRUCTIONS).then_some((this.program, this.inputs))
    }

    fn lower(&mut self, port: Port, mut columns: Columns) -> Option<usize> {
        let (graph, port) = (self.graph, self.graph.source(port));
        if columns.is_some() && dims(graph, port)?.last().is_none_or(|&width| width == 1) {
            columns = None;
        }
        if let Some(&value) = self.lowered.get(&(port, columns)) {
            return Some(value);
        }
        self.visits_left = self.visits_left.checked_sub(1)?;
        let value = if let Some(value) = scalar(graph, port) {
            self.program.push(Instruction::Constant(value))
        } else if !(self.is_inside)(port.node) {
            self.read(port, columns)
        } else if let Some(cut) = Cut::of_columns(graph, port) {
            let (start, len) = columns.unwrap_or((0, cut.len));
            self.lower(cut.whole, Some((cut.start + start, len)))?
        } else if graph.op_name(port.node) == "Tile" {
            let tile = graph.input(port.node, 0);
            let (from, to) = (dims(graph, tile)?, dims(graph, port)?);
            let is_broadcast = from.iter().zip(&to[..]).all(|(from, to)| from == to || *from == 1);
            self.lower(is_broadcast.then_some(tile)?, columns)?
        } else {
            self.splice(port.node, columns)?
        };
        self.lowered.insert((port, columns), value);
        Some(value)
    }

    fn read(&mut self, port: Port, columns: Columns) -> usize {
        let input = self.inputs.iter().position(|&input| input == port).unwrap_or_else(|| {
            self.inputs.push(port);
            self.inputs.len() - 1
        });
        self.program.push(match columns.filter(|&(_, len)| Some(len) != width(self.graph, port)) {
            None => Instruction::Input(input),
            Some((start, len)) => Instruction::Columns { input, start, len },
        })
    }

    fn splice(&mut self, node: NodeId, columns: Columns) -> Option<usize> {
        let formula = formula(self.graph, node)?;
        let mut values = Vec::<usize>::new();
        for instruction in formula.instructions {
            let value = match instruction {
                Instruction::Input(slot) => self.lower(self.graph.input(node, slot), columns)?,
                Instruction::Unary(op, x) => self.program.push(Instruction::Unary(op, values[x])),
                Instruction::Binary(op, x, y) => {
                    self.program.push(Instruction::Binary(op, values[x], values[y]))
                }
                Instruction::Select(test, x, y) => {
                    self.program.push(Instruction::Select(values[test], values[x], values[y]))
                }
                Instruction::Constant(_) | Instruction::Columns { .. } => {
                    self.program.push(instruction)
                }
            };
            values.push(value);
        }
        Some(values[formula.outputs[0]])
    }
}
