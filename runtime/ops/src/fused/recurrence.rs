//! A recurrent loop whose every step is one product and then an elementwise [`Program`].

use runnel_core::program::Program;
use runnel_core::{DType, Kernel, KernelContext, KernelSetup, Op, Result, Tensor, ensure};
use runnel_cpu::{CellInput, Cpu, Recurrence, RecurrentWeights, Routine};
use smallvec::SmallVec;

use super::routine::{Read, compile};
use crate::support::{CpuContext, broadcast_strides, exhausted};

/// Each state is `[rows, units]`, and the weights `[units, gates * units]`. The program's inputs are
/// numbered as the op's are, but in place of the weights it reads the first state times the weights,
/// and of a `given` input, which is broadcast to `[steps, rows, _]`, the current step. Its outputs
/// are the next states, and then the current step of each sequence.
pub(super) const RECURRENCE: Op = Op::new("_RunnelRecurrence")
    .inputs(&["weights: float", "first_states: num_states * float", "given: num_given * float"])
    .outputs(&["last_states: num_states * float", "sequences: num_sequences * float"])
    .attrs(&[
        "steps: int >= 0",
        "program: string",
        "num_states: int >= 1",
        "num_given: int >= 0",
        "num_sequences: int >= 0",
    ])
    .shape(|cx| {
        let (state, states) = (cx.input(1).with_rank(2)?, cx.attr::<usize>("num_states")?);
        let sequence = [Some(cx.attr("steps")?), state.dim(0), state.dim(1)];
        (0..states).try_for_each(|output| cx.set_output(output, &state))?;
        (states..cx.output_count()).try_for_each(|output| cx.set_output(output, sequence))
    })
    .cpu_with(Recur::build);

struct Recur {
    steps: usize,
    states: usize,
    cell: Routine,
    reads: Vec<Read>,
}

impl Kernel for Recur {
    fn run(&self, cx: &mut KernelContext) -> Result<()> {
        let [rows, units] = cx.input(1).dims("a state")?;
        let mut outputs = SmallVec::<[Tensor; Routine::MAX_OUTPUTS]>::new();
        for index in 1..=self.states {
            let state = cx.take_input(index);
            let shape = state.shape();
            ensure!(
                shape[..] == [rows, units],
                "the states' shapes [{rows},{units}] and {shape} differ"
            );
            outputs.push(state);
        }
        for _ in self.states..cx.output_count() {
            outputs.push(Tensor::for_overwrite(DType::F32, &[self.steps, rows, units])?);
        }
        self.fill(cx, [rows, units], &mut outputs)?;
        outputs.into_iter().enumerate().try_for_each(|(index, output)| cx.set_output(index, output))
    }
}

impl Recur {
    fn build(setup: &KernelSetup) -> Result<Box<dyn Kernel>> {
        let (inputs, outputs) = (setup.op.input_types().len(), setup.op.output_types().len());
        let (cell, reads) = compile(&Program::for_op(setup.attr("program")?, inputs, outputs)?)?;
        Ok(Box::new(Self {
            steps: setup.attr("steps")?,
            states: setup.attr("num_states")?,
            cell,
            reads,
        }))
    }

    fn fill(
        &self,
        cx: &KernelContext,
        [rows, units]: [usize; 2],
        outputs: &mut [Tensor],
    ) -> Result<()> {
        let (cpu, [depth, width]) = (Cpu::new(cx.pool()), cx.input(0).dims("the weights")?);
        ensure!(
            depth == units && width > 0 && width.is_multiple_of(units),
            "weights of shape [{depth},{width}] do not fit {units} units"
        );
        let pack = |values: &[f32]| {
            RecurrentWeights::new(cpu.pool, values, units, width / units).map_err(exhausted)
        };
        let weights = cx.input(0).repacked(&[], pack, RecurrentWeights::unpack)?;
        let inputs = self.reads.iter().map(|&read| self.cell_input(cx, read, [rows, units, width]));
        let inputs = inputs.collect::<Result<SmallVec<[_; 32]>>>()?;

        let outputs = outputs.iter_mut().map(Tensor::as_mut_slice);
        let mut outputs = outputs.collect::<Result<SmallVec<[_; Routine::MAX_OUTPUTS]>>>()?;
        let (states, sequences) = outputs.split_at_mut(self.states);
        let recurrence = Recurrence {
            steps: self.steps,
            rows,
            weights: &weights,
            cell: &self.cell,
            inputs: &inputs,
        };
        cpu.recur(recurrence, states, sequences).map_err(exhausted)
    }

    fn cell_input<'a>(
        &self,
        cx: &'a KernelContext,
        Read { input, columns }: Read,
        [rows, units, product_width]: [usize; 3],
    ) -> Result<CellInput<'a>> {
        let given = (input > self.states).then(|| cx.input(input));
        let width = match given {
            Some(given) => given.shape().last().copied().unwrap_or(1),
            None if input == 0 => product_width,
            None => units,
        };
        let (start, len) = columns.unwrap_or((0, width));
        let is_gate = len == units && start.is_multiple_of(units);
        ensure!(
            start.saturating_add(len) <= width
                && (is_gate || given.is_some() && [1, units].contains(&len)),
            "a cell of {units} units cannot read {len} of {width} columns from column {start} on"
        );
        let Some(given) = given else {
            return Ok(if input == 0 {
                CellInput::Gate(start / units)
            } else {
                CellInput::State(input - 1)
            });
        };
        let (shape, sizes) = (given.shape(), [self.steps, rows, width]);
        let mut pairs = shape.iter().rev().zip(sizes.iter().rev());
        let fits = shape.rank() <= 3 && pairs.all(|(size, wanted)| [1, *wanted].contains(size));
        ensure!(fits, "cannot broadcast {shape} to {sizes:?}");
        let strides = broadcast_strides(shape, 3);
        let strides = [strides[0].unsigned_abs(), strides[1].unsigned_abs(), usize::from(len > 1)];
        Ok(CellInput::Given { data: given.as_slice()?.get(start..).unwrap_or_default(), strides })
    }
}
