//! Compiling an elementwise program for the CPU.

use runnel_core::program::{Binary, Instruction, Program, Unary};
use runnel_core::{Result, invalid};
use runnel_cpu::{Function, Operation, Routine};

/// An input, or some of its columns.
#[derive(Clone, Copy)]
pub(super) struct Read {
    pub(super) input: usize,
    /// The first column, and how many there are.
    pub(super) columns: Option<(usize, usize)>,
}

/// The routine, and what each of its sources is.
pub(super) fn compile(program: &Program) -> Result<(Routine, Vec<Read>)> {
    let mut reads = Vec::new();
    let mut load = |input, columns| {
        reads.push(Read { input, columns });
        Operation::Load(reads.len() - 1)
    };
    let translate = |&instruction: &Instruction| {
        let operation = match instruction {
            Instruction::Input(input) => load(input, None),
            Instruction::Columns { input, start, len } => load(input, Some((start, len))),
            Instruction::Constant(value) => Operation::Constant(value),
            Instruction::Unary(operation, _) => unary(operation),
            Instruction::Binary(operation, ..) => binary(operation),
            Instruction::Select(..) => Operation::Select,
        };
        (operation, instruction.operands().collect())
    };
    let operations: Vec<_> = program.instructions.iter().map(translate).collect();
    let routine = Routine::new(&operations, &program.outputs).ok_or_else(|| {
        let (values, outputs) = (Routine::MAX_REGISTERS, Routine::MAX_OUTPUTS);
        invalid!("a program may hold {values} values at one time, and have {outputs} outputs")
    })?;
    Ok((routine, reads))
}

fn unary(operation: Unary) -> Operation {
    match operation {
        Unary::Neg => Operation::Neg,
        Unary::Abs => Operation::Abs,
        Unary::Square => Operation::Square,
        Unary::Sqrt => Operation::Sqrt,
        Unary::Rsqrt => Operation::Rsqrt,
        Unary::Reciprocal => Operation::Reciprocal,
        Unary::Relu => Operation::Relu,
        Unary::Relu6 => Operation::Relu6,
        Unary::Floor => Operation::Scalar(f32::floor),
        Unary::Log => Operation::Scalar(f32::ln),
        Unary::Log1p => Operation::Scalar(f32::ln_1p),
        Unary::Sin => Operation::Scalar(f32::sin),
        Unary::Cos => Operation::Scalar(f32::cos),
        Unary::Exp => Operation::Function(Function::Exp),
        Unary::Tanh => Operation::Function(Function::Tanh),
        Unary::Sigmoid => Operation::Function(Function::Sigmoid),
        Unary::Erf => Operation::Function(Function::Erf),
        Unary::Erfc => Operation::Function(Function::Erfc),
        Unary::Elu => Operation::Function(Function::Elu),
        Unary::Gelu => Operation::Function(Function::Gelu),
        Unary::GeluTanh => Operation::Function(Function::GeluTanh),
    }
}

fn binary(operation: Binary) -> Operation {
    match operation {
        Binary::Add => Operation::Add,
        Binary::Sub => Operation::Sub,
        Binary::Mul => Operation::Mul,
        Binary::Div => Operation::Div,
        Binary::Maximum => Operation::Maximum,
        Binary::Minimum => Operation::Minimum,
        Binary::Pow => Operation::Pow,
        Binary::Less => Operation::Less,
        Binary::LessEqual => Operation::LessEqual,
        Binary::Equal => Operation::Equal,
    }
}
