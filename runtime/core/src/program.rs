//! Elementwise programs: what one fused op computes for each element of its outputs.
//!
//! A pass writes a program into a node as text, and each device compiles it in its own way.

use std::fmt;
use std::str::FromStr;

use crate::{Error, PartialShape, Result, ensure, invalid};

/// Declares an enum whose variants are written, in a program's text, as they are spelled.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident: $($variant:ident),+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $($variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $(stringify!($variant) => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}

named! {
    /// Each computes what the op of its name does, and keeps NaN. `Gelu` is `x Φ(x)`, and
    /// `GeluTanh` is `x (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2`.
    Unary: Neg, Abs, Square, Sqrt, Rsqrt, Reciprocal, Floor, Exp, Log, Log1p, Sin, Cos, Tanh,
    Sigmoid, Erf, Erfc, Elu, Relu, Relu6, Gelu, GeluTanh
}

named! {
    /// Each computes what the op of its name does. `Maximum` and `Minimum` give NaN if either
    /// operand is NaN, and comparisons give 1 or 0.
    Binary: Add, Sub, Mul, Div, Maximum, Minimum, Pow, Less, LessEqual, Equal
}

/// Makes one `f32`. An operand is the position of an earlier instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    /// An element of the op's input of this number. A bool is read as 1 or 0.
    Input(usize),
    /// The same, as if the input's last axis had been cut down to `start..start + len`.
    Columns {
        input: usize,
        start: usize,
        len: usize,
    },
    Constant(f32),
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
    /// The second operand where the first is not zero, and else the third.
    Select(usize, usize, usize),
}

impl Instruction {
    pub fn operands(self) -> impl Iterator<Item = usize> {
        let (operands, count) = match self {
            Self::Input(_) | Self::Columns { .. } | Self::Constant(_) => ([0; 3], 0),
            Self::Unary(_, x) => ([x; 3], 1),
            Self::Binary(_, x, y) => ([x, y, y], 2),
            Self::Select(condition, x, y) => ([condition, x, y], 3),
        };
        operands.into_iter().take(count)
    }

    /// The input that this reads, if any.
    pub fn input(self) -> Option<usize> {
        match self {
            Self::Input(input) | Self::Columns { input, .. } => Some(input),
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let number = |word: &str| word.parse::<usize>().ok();
        Some(match Vec::from_iter(text.split_whitespace())[..] {
            ["Input", input] => Self::Input(number(input)?),
            ["Columns", input, start, len] => {
                Self::Columns { input: number(input)?, start: number(start)?, len: number(len)? }
            }
            ["Constant", value] => Self::Constant(value.parse().ok()?),
            ["Select", condition, x, y] => Self::Select(number(condition)?, number(x)?, number(y)?),
            [name, x] => Self::Unary(Unary::named(name)?, number(x)?),
            [name, x, y] => Self::Binary(Binary::named(name)?, number(x)?, number(y)?),
            _ => return None,
        })
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(input) => write!(f, "Input {input}"),
            Self::Columns { input, start, len } => write!(f, "Columns {input} {start} {len}"),
            Self::Constant(value) => write!(f, "Constant {value:?}"),
            Self::Unary(operation, x) => write!(f, "{operation:?} {x}"),
            Self::Binary(operation, x, y) => write!(f, "{operation:?} {x} {y}"),
            Self::Select(condition, x, y) => write!(f, "Select {condition} {x} {y}"),
        }
    }
}

/// Instructions, and which of them are the outputs. As text: `Input 0; Sigmoid 0; Mul 0 1 -> 2`.
///
/// All that the instructions read is broadcast to one shape, which every output has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub instructions: Vec<Instruction>,
    pub outputs: Vec<usize>,
}

impl Program {
    /// Appends an instruction and returns its position.
    pub fn push(&mut self, instruction: Instruction) -> usize {
        self.instructions.push(instruction);
        self.instructions.len() - 1
    }

    /// Parses the program of an op with so many inputs and outputs.
    pub fn for_op(text: &str, inputs: usize, outputs: usize) -> Result<Self> {
        let program: Self = text.parse()?;
        let last_read = program.instructions.iter().filter_map(|it| it.input()).max();
        ensure!(last_read < Some(inputs), "the program reads more than the op's {inputs} inputs");
        let written = program.outputs.len();
        ensure!(written == outputs, "the program has {written} outputs, but the op has {outputs}");
        Ok(program)
    }

    /// The shape of the outputs, given that of each input.
    pub fn shape(&self, input_shape: impl Fn(usize) -> PartialShape) -> Result<PartialShape> {
        self.instructions.iter().try_fold(PartialShape::scalar(), |shape, it| match *it {
            Instruction::Input(input) => shape.broadcast(&input_shape(input)),
            Instruction::Columns { input, start, len } => {
                let whole = input_shape(input).with_rank_at_least(1)?;
                let Some([rows @ .., width]) = whole.dims() else { return Ok(whole) };
                let fits = width.is_none_or(|width| start.saturating_add(len) <= width);
                ensure!(fits, "shape {whole} has no {len} columns from column {start} on");
                shape.broadcast(&[rows, &[Some(len)]].concat().into())
            }
            _ => Ok(shape),
        })
    }
}

/// Refuses operands and outputs that name no earlier instruction.
impl FromStr for Program {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (instructions, outputs) =
            text.split_once("->").ok_or_else(|| invalid!("the program has no '->'"))?;
        let mut program = Self::default();
        for (position, text) in instructions.split(';').enumerate() {
            let parsed = Instruction::parse(text).filter(|it| it.operands().all(|x| x < position));
            program.push(parsed.ok_or_else(|| invalid!("bad instruction '{}'", text.trim()))?);
        }
        for word in outputs.split_whitespace() {
            let parsed = word.parse().ok().filter(|&output| output < program.instructions.len());
            program.outputs.push(parsed.ok_or_else(|| invalid!("bad program output '{word}'"))?);
        }
        Ok(program)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let instructions = Vec::from_iter(self.instructions.iter().map(ToString::to_string));
        write!(f, "{} ->", instructions.join("; "))?;
        self.outputs.iter().try_for_each(|output| write!(f, " {output}"))
    }
}
