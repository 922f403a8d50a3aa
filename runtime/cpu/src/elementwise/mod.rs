//! Any chain of elementwise operations in one pass over memory.
//!
//! A routine runs one operation at a time over a block of elements. Its intermediate values live
//! in registers of one block each, which all stay in L1.

mod block;

use std::ops::Range;
use std::sync::OnceLock;

use block::BLOCK_LEN;

use crate::pool::SharedMut;
use crate::scratch::Scratch;
use crate::{Cpu, Function, OutOfMemory};

/// Makes one value for each element. Comparisons give 1 or 0, and everything else keeps NaN.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    /// Reads the source of this number.
    Load(usize),
    Constant(f32),
    Copy,
    Neg,
    Abs,
    Square,
    Sqrt,
    Rsqrt,
    Reciprocal,
    Relu,
    Relu6,
    Function(Function),
    /// A function that has no vector form.
    Scalar(fn(f32) -> f32),
    Add,
    Sub,
    Mul,
    Div,
    Maximum,
    Minimum,
    Pow,
    Less,
    LessEqual,
    Equal,
    /// The second operand where the first is not zero, and else the third.
    Select,
}

impl Operation {
    /// About how many picoseconds one element takes.
    fn cost(self) -> usize {
        match self {
            Self::Constant(_) => 0,
            Self::Scalar(_) | Self::Pow => 8000,
            Self::Function(_) => 500,
            Self::Div | Self::Reciprocal | Self::Sqrt | Self::Rsqrt => 200,
            _ => 80,
        }
    }
}

/// What a routine's `Load` operations read.
pub trait Sources: Sync {
    /// The values of `source` for the elements numbered `range`, or one value that stands for them
    /// all. They may be put in `spare`, which is as long as the range.
    fn read<'a>(&'a self, source: usize, range: Range<usize>, spare: &'a mut [f32]) -> &'a [f32];
}

/// Operations with their registers assigned.
#[derive(Debug)]
pub struct Routine {
    steps: Vec<Step>,
    registers: usize,
    outputs: usize,
    /// Picoseconds for one element.
    cost: usize,
}

#[derive(Debug)]
struct Step {
    operation: Operation,
    /// Registers. The first is repeated in the places of operands that the operation lacks.
    operands: [usize; 3],
    /// Never one of the operands.
    target: usize,
    output: Option<usize>,
}

impl Routine {
    /// The most values that may be needed at one time.
    pub const MAX_REGISTERS: usize = 64;
    pub const MAX_OUTPUTS: usize = 8;

    /// Each operation comes with its operands. They and the `outputs` are the positions of earlier
    /// operations. `None` if that takes too many registers or outputs.
    pub fn new(operations: &[(Operation, Vec<usize>)], outputs: &[usize]) -> Option<Self> {
        let mut operations = operations.to_vec();
        let mut output_of = vec![None; operations.len()];
        for (output, &value) in outputs.iter().enumerate() {
            let is_computed =
                !matches!(operations[value].0, Operation::Load(_) | Operation::Constant(_));
            if is_computed && output_of[value].is_none() {
                output_of[value] = Some(output);
            } else {
                operations.push((Operation::Copy, vec![value]));
                output_of.push(Some(output));
            }
        }
        let mut last_use = Vec::from_iter(0..operations.len());
        for (position, (_, operands)) in operations.iter().enumerate() {
            operands.iter().for_each(|&value| last_use[value] = position);
        }

        // For each register, the position from which it is free.
        let mut free_from = Vec::new();
        let mut steps = Vec::<Step>::new();
        for (position, (operation, operands)) in operations.into_iter().enumerate() {
            let free = free_from.iter().position(|&from| from <= position);
            let target = free.unwrap_or(free_from.len());
            free_from.resize(free_from.len().max(target + 1), 0);
            free_from[target] = last_use[position] + 1;
            let operand = |slot| operands.get(slot).or(operands.first());
            let operands = [0, 1, 2].map(|slot| operand(slot).map_or(0, |&it| steps[it].target));
            steps.push(Step { operation, operands, target, output: output_of[position] });
        }
        let cost = steps.iter().map(|step| step.operation.cost()).sum();
        let routine = Self { steps, registers: free_from.len(), outputs: outputs.len(), cost };
        (routine.registers <= Self::MAX_REGISTERS && routine.outputs <= Self::MAX_OUTPUTS)
            .then_some(routine)
    }

    pub(crate) fn scratch_len(&self) -> usize {
        self.registers * BLOCK_LEN
    }

    pub(crate) fn outputs(&self) -> usize {
        self.outputs
    }

    /// About how many nanoseconds so many elements take.
    pub(crate) fn cost(&self, elements: usize) -> usize {
        elements.saturating_mul(self.cost) / 1000
    }
}

impl Cpu<'_> {
    /// Fills `outputs`, which are equally long, with the results of `routine`.
    pub fn evaluate(
        self,
        routine: &Routine,
        sources: &dyn Sources,
        outputs: &mut [&mut [f32]],
    ) -> Result<(), OutOfMemory> {
        let len = outputs.first().map_or(0, |output| output.len());
        assert_eq!(outputs.len(), routine.outputs, "wrong number of outputs");
        assert!(outputs.iter().all(|output| output.len() == len), "the outputs' lengths differ");
        let outputs = Outputs::new(outputs.iter_mut().map(|output| &mut **output));
        let tasks = self.pool.task_count(routine.cost(len));
        let task_len = len.div_ceil(tasks).next_multiple_of(BLOCK_LEN);
        let failure = OnceLock::new();
        self.pool.run(tasks, &|task| {
            let range = task * task_len..len.min((task + 1) * task_len);
            match Scratch::new(routine.scratch_len()) {
                // SAFETY: the tasks' ranges are disjoint, and lie inside each output.
                Ok(mut scratch) => unsafe {
                    routine.run(self.isa, sources, range, &mut scratch, &outputs);
                },
                Err(error) => _ = failure.set(error),
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// The starts of the slices that a routine fills, in parts that several tasks write.
pub(crate) struct Outputs([SharedMut<f32>; Routine::MAX_OUTPUTS]);

impl Outputs {
    pub(crate) fn new<'a>(mut slices: impl Iterator<Item = &'a mut [f32]>) -> Self {
        Self(std::array::from_fn(|_| SharedMut::new(slices.next().unwrap_or_default())))
    }

    pub(crate) fn at(&self, output: usize, element: usize) -> *mut f32 {
        self.0[output].get().wrapping_add(element)
    }
}
