//! Generated elementwise kernels.

use std::fmt::Write;

use runnel_core::program::{Instruction, Program};
use runnel_core::{DType, Result, Shape, Tensor, ensure, invalid};

use super::formulas::formula;
use super::region::{Region, Walk};
use crate::gpu::Gpu;
use crate::launch::Launch;
use crate::source::{Source, source};

/// A bit mask tells which operands are bools, and a launch has room for about as many.
const MAX_OPERANDS: usize = 64;
/// The elements that a thread takes where it can: sixteen bytes of floats.
const WIDTH: usize = 4;

/// Writes the body of `compute`, one float at a time.
#[derive(Default)]
pub(super) struct Code {
    text: String,
    values: usize,
}

impl Code {
    /// Adds a value, and returns its number.
    fn define(&mut self, expression: &str) -> usize {
        _ = writeln!(self.text, "  const float v{} = {expression};", self.values);
        self.values += 1;
        self.values - 1
    }

    pub fn input(&mut self, input: usize) -> usize {
        self.define(&format!("x[{input}]"))
    }

    pub fn constant(&mut self, value: f32) -> usize {
        self.define(&format!("__uint_as_float({:#x}u)", value.to_bits()))
    }

    /// Applies a formula whose operands are named `a`, `b` and so on.
    pub fn apply(&mut self, formula: &str, operands: &[usize]) -> usize {
        let names = Vec::from_iter(('a'..).zip(operands).map(|(name, _)| format!("float {name}")));
        let values = Vec::from_iter(operands.iter().map(|value| format!("v{value}")));
        self.define(&format!(
            "[]({}) {{ return {formula}; }}({})",
            names.join(", "),
            values.join(", ")
        ))
    }

    /// `outputs` has the number and the type of each result. Types are float or bool.
    pub fn finish(mut self, inputs: &[DType], outputs: &[(usize, DType)]) -> Result<Map> {
        let (inputs, types) = (inputs.to_vec(), Vec::from_iter(outputs.iter().map(|it| it.1)));
        let (count, output_count) = (inputs.len(), outputs.len());
        let allowed = 1..=MAX_OPERANDS;
        ensure!(allowed.contains(&count) && allowed.contains(&output_count), "too many operands");
        for (output, (value, _)) in outputs.iter().enumerate() {
            _ = writeln!(self.text, "  y[{output}] = v{value};");
        }
        let (bool_inputs, bool_outputs, body) = (bools(&inputs)?, bools(&types)?, self.text);
        let variant = |width| {
            let settings = format!(
                "constexpr int INPUTS = {count}, OUTPUTS = {output_count}, WIDTH = {width};\n\
                 constexpr unsigned long long BOOL_INPUTS = {bool_inputs:#x}, BOOL_OUTPUTS = {bool_outputs:#x};\n\
                 FUNCTION void compute(const float* x, float* y) {{\n{body}}}"
            );
            source!("map", settings)
        };
        Ok(Map { narrow: variant(1), wide: variant(WIDTH), inputs, outputs: types })
    }
}

fn bools(types: &[DType]) -> Result<u64> {
    ensure!(types.iter().all(|it| matches!(it, DType::F32 | DType::Bool)), "not float or bool");
    Ok(types.iter().enumerate().map(|(bit, &dtype)| u64::from(dtype == DType::Bool) << bit).sum())
}

/// What a program reads: one of its op's inputs, or a range of that input's columns.
#[derive(Clone, Copy)]
pub(super) struct Read {
    pub input: usize,
    columns: Option<[usize; 2]>,
}

impl Read {
    pub fn of(self, region: Region) -> Result<Region> {
        let last = region.dims().len().saturating_sub(1);
        match self.columns {
            Some([start, len]) => region.narrowed(last, start, len),
            None => Ok(region),
        }
    }
}

pub(super) struct Map {
    pub narrow: Source,
    pub wide: Source,
    inputs: Vec<DType>,
    outputs: Vec<DType>,
}

impl Map {
    /// One formula of all the inputs, and then of the constants.
    pub fn of_formula(
        formula: &str,
        inputs: &[DType],
        constants: &[f32],
        output: DType,
    ) -> Result<Self> {
        let mut code = Code::default();
        let mut operands = Vec::from_iter((0..inputs.len()).map(|input| code.input(input)));
        operands.extend(constants.iter().map(|&value| code.constant(value)));
        let result = code.apply(formula, &operands);
        code.finish(inputs, &[(result, output)])
    }

    /// The kernel of a program whose op has inputs of these types, and what it takes as its own.
    pub fn of_program(program: &Program, types: &[DType]) -> Result<(Self, Vec<Read>)> {
        let (mut code, mut reads) = (Code::default(), Vec::new());
        let named = |name: String| formula(&name).ok_or_else(|| invalid!("{name} has no formula"));
        // Each instruction makes one value, so the two are numbered alike.
        for &instruction in &program.instructions {
            let operands = Vec::from_iter(instruction.operands());
            let mut read = |input, columns| {
                reads.push(Read { input, columns });
                reads.len() - 1
            };
            match instruction {
                Instruction::Input(input) => code.input(read(input, None)),
                Instruction::Columns { input, start, len } => {
                    code.input(read(input, Some([start, len])))
                }
                Instruction::Constant(value) => code.constant(value),
                Instruction::Unary(name, _) => code.apply(named(format!("{name:?}"))?, &operands),
                Instruction::Binary(name, ..) => code.apply(named(format!("{name:?}"))?, &operands),
                Instruction::Select(..) => code.apply(named("SelectV2".into())?, &operands),
            };
        }
        let inputs = Vec::from_iter(reads.iter().map(|read| types[read.input]));
        let outputs = Vec::from_iter(program.outputs.iter().map(|&value| (value, DType::F32)));
        Ok((code.finish(&inputs, &outputs)?, reads))
    }

    /// New tensors of the shape that the inputs broadcast to.
    pub fn run(&self, gpu: &Gpu, inputs: Vec<Region>) -> Result<Vec<Tensor>> {
        let mut shapes = inputs.iter().map(|input| Shape::new(input.dims()));
        let shape = shapes.try_fold(Shape::default(), |shape, other| shape.broadcast(&other?))?;
        let outputs = self.outputs.iter().map(|&dtype| gpu.allocate(dtype, &shape));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        self.fill(gpu, inputs, &outputs)?;
        Ok(outputs)
    }

    /// Writes tensors of one shape, which are being made.
    pub fn fill(&self, gpu: &Gpu, inputs: Vec<Region>, outputs: &[Tensor]) -> Result<()> {
        let fits = inputs.iter().map(|input| input.tensor.dtype()).eq(self.inputs.iter().copied())
            && outputs.iter().map(Tensor::dtype).eq(self.outputs.iter().copied())
            && outputs.iter().all(|output| output.shape() == outputs[0].shape());
        ensure!(fits, "the operands do not fit the kernel");
        let inputs = inputs.into_iter().map(|input| input.broadcast(outputs[0].shape()));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;

        let mut walk = Walk::new(gpu, &inputs)?;
        let is_aligned = |output| gpu.address(output).is_ok_and(|it| it.is_multiple_of(16));
        let is_wide = walk.can_group(WIDTH) && outputs.iter().all(is_aligned);
        walk.take_groups_of(if is_wide { WIDTH } else { 1 });

        let mut launch = Launch::new(gpu);
        walk.push_operands(&mut launch)?;
        outputs.iter().try_for_each(|output| launch.tensor(output).map(drop))?;
        let count = walk.push(&mut launch)?;
        // SAFETY: the arguments are map.cu's, the operands have the types that it was generated for,
        // and the walk visits each element of the outputs.
        unsafe { launch.run(if is_wide { &self.wide } else { &self.narrow }, count) }
    }
}
