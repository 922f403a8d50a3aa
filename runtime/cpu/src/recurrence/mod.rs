//! A whole recurrent loop: at each step, one product with the weights and then an elementwise cell.

mod lockstep;
mod weights;

use std::ops::Range;
use std::sync::OnceLock;
use std::{ptr, slice};

use weights::BLOCK_UNITS;
pub use weights::RecurrentWeights;

use crate::elementwise::Outputs;
use crate::gemm::product_cost;
use crate::pool::SharedMut;
use crate::scratch::Scratch;
use crate::{Cpu, Epilogue, Matrix, OutOfMemory, Routine, Sources, memory};

/// A part of a step must take longer than this to repay the wait for the other threads.
const MIN_PART_NANOSECONDS: usize = 1500;

/// What a cell reads for each row and unit.
#[derive(Clone, Copy, Debug)]
pub enum CellInput<'a> {
    /// This gate of the product of the first state and the weights.
    Gate(usize),
    State(usize),
    /// Values that are known beforehand. The strides go from one step, row and unit to the next,
    /// and the last is 0 or 1.
    Given {
        data: &'a [f32],
        strides: [usize; 3],
    },
}

/// A loop over states that each have `rows` rows of one value for each unit.
#[derive(Clone, Copy)]
pub struct Recurrence<'a> {
    pub steps: usize,
    pub rows: usize,
    pub weights: &'a RecurrentWeights,
    /// Its outputs are the next states, and then the step's share of each sequence.
    pub cell: &'a Routine,
    /// The cell's sources.
    pub inputs: &'a [CellInput<'a>],
}

impl Cpu<'_> {
    /// Takes `states` from their first values to their last, and fills `sequences` step by step.
    pub fn recur(
        self,
        recurrence: Recurrence,
        states: &mut [&mut [f32]],
        sequences: &mut [&mut [f32]],
    ) -> Result<(), OutOfMemory> {
        let Recurrence { steps, rows, weights, cell, .. } = recurrence;
        let len = memory::volume(&[rows, weights.units]);
        assert!(!states.is_empty() && states.iter().all(|it| it.len() == len), "wrong states");
        assert!(
            sequences.iter().all(|it| it.len() == steps.saturating_mul(len)),
            "wrong sequences"
        );
        assert_eq!(cell.outputs(), states.len() + sequences.len(), "wrong number of outputs");
        if len == 0 {
            return Ok(());
        }
        // Even steps read the first half and write the second, and odd steps the reverse.
        let mut halves = Scratch::new(2 * states.len() * len)?;
        states
            .iter()
            .zip(halves.chunks_exact_mut(len))
            .for_each(|(from, to)| to.copy_from_slice(from));

        let cost =
            product_cost(rows, weights.units, weights.gates * weights.units) + cell.cost(len);
        let most_parts = self.pool.threads().min(weights.blocks.len()).min(lockstep::MAX_PARTS);
        let shared = Loop {
            recurrence,
            parts: (cost / MIN_PART_NANOSECONDS).clamp(1, most_parts),
            state_count: states.len(),
            states: SharedMut::new(&mut halves),
            sequences: Outputs::new(sequences.iter_mut().map(|sequence| &mut **sequence)),
        };
        let failure = OnceLock::new();
        lockstep::run(self.pool, steps, shared.parts, &|step, part| {
            // SAFETY: the lengths were checked, and `lockstep` gives each part of a step to one
            // thread, while no other step runs.
            if let Err(error) = unsafe { shared.advance(self.alone(), step, part) } {
                failure.get_or_init(|| error);
            }
        });
        let last = halves.chunks_exact(len).skip(steps % 2 * states.len());
        states.iter_mut().zip(last).for_each(|(to, from)| to.copy_from_slice(from));
        failure.into_inner().map_or(Ok(()), Err)
    }
}

struct Loop<'a> {
    recurrence: Recurrence<'a>,
    parts: usize,
    state_count: usize,
    states: SharedMut<f32>,
    sequences: Outputs,
}

impl Loop<'_> {
    /// Takes one part of the units through one step.
    ///
    /// # Safety
    /// `states` holds two of each state, and `sequences` every step. Other threads are at most at
    /// other parts of the same step.
    unsafe fn advance(&self, cpu: Cpu, step: usize, part: usize) -> Result<(), OutOfMemory> {
        let Recurrence { rows, weights, cell, .. } = self.recurrence;
        let [first, end] = [part, part + 1].map(|part| part * weights.blocks.len() / self.parts);
        let units = weights.units_of(first..end);
        let (state_len, part_len) = (rows * weights.units, rows * units.len());
        let half =
            |step: usize| self.states.get().wrapping_add(step % 2 * self.state_count * state_len);
        // SAFETY: during this step, nothing writes this half.
        let states = unsafe { slice::from_raw_parts(half(step), self.state_count * state_len) };

        let mut scratch =
            Scratch::new(cell.scratch_len() + (weights.gates + cell.outputs()) * part_len)?;
        let (registers, rest) = scratch.split_at_mut(cell.scratch_len());
        let (products, results) = rest.split_at_mut(weights.gates * part_len);
        let state = Matrix::new(states, rows, weights.units);
        let blocks = weights.blocks[first..end].iter();
        let mut blocks = blocks.zip(products.chunks_mut(rows * weights.gates * BLOCK_UNITS));
        let multiply = |(block, out)| cpu.gemm(state, block, Epilogue::default(), out);
        // Going back and forth starts each step with the weights that are surest to be in cache.
        if step.is_multiple_of(2) {
            blocks.try_for_each(multiply)
        } else {
            blocks.rev().try_for_each(multiply)
        }?;

        let sources = StepSources {
            recurrence: &self.recurrence,
            step,
            units: units.clone(),
            states,
            products,
        };
        let outputs = Outputs::new(results.chunks_exact_mut(part_len));
        // SAFETY: the results are this thread's own, and each is `part_len` long.
        unsafe { cell.run(cpu.isa, &sources, 0..part_len, registers, &outputs) };

        for (output, result) in results.chunks_exact(part_len).enumerate() {
            let target = match output.checked_sub(self.state_count) {
                None => half(step + 1).wrapping_add(output * state_len),
                Some(sequence) => self.sequences.at(sequence, step * state_len),
            };
            for (row, values) in result.chunks_exact(units.len()).enumerate() {
                let target = target.wrapping_add(row * weights.units + units.start);
                // SAFETY: these units of this step are the caller's alone.
                unsafe { ptr::copy_nonoverlapping(values.as_ptr(), target, values.len()) };
            }
        }
        Ok(())
    }
}

/// A cell's inputs for one step and some units. Elements are numbered row by row.
struct StepSources<'a> {
    recurrence: &'a Recurrence<'a>,
    step: usize,
    units: Range<usize>,
    states: &'a [f32],
    /// By block, row, gate and unit.
    products: &'a [f32],
}

impl StepSources<'_> {
    /// The values of a source from the `unit`th of these units on, for as long as they lie together,
    /// and how many units that is. A single value may stand for them all.
    fn run(&self, source: usize, row: usize, unit: usize) -> (&[f32], usize) {
        let Recurrence { rows, weights, inputs, .. } = *self.recurrence;
        let (column, len) = (self.units.start + unit, self.units.len() - unit);
        match inputs[source] {
            CellInput::Gate(gate) => {
                let (skipped, within) = (unit - unit % BLOCK_UNITS, unit % BLOCK_UNITS);
                let width = BLOCK_UNITS.min(self.units.len() - skipped);
                let start = skipped * rows * weights.gates + (row * weights.gates + gate) * width;
                (&self.products[start + within..start + width], width - within)
            }
            CellInput::State(state) => {
                (&self.states[(state * rows + row) * weights.units + column..][..len], len)
            }
            CellInput::Given { data, strides: [by_step, by_row, by_unit] } => {
                let start = self.step * by_step + row * by_row + column * by_unit;
                (&data[start..][..if by_unit == 0 { 1 } else { len }], len)
            }
        }
    }
}

impl Sources for StepSources<'_> {
    fn read<'a>(&'a self, source: usize, range: Range<usize>, spare: &'a mut [f32]) -> &'a [f32] {
        let (mut row, mut unit) = (range.start / self.units.len(), range.start % self.units.len());
        let mut done = 0;
        while done < spare.len() {
            let (values, len) = self.run(source, row, unit);
            if len >= spare.len() && done == 0 {
                return &values[..values.len().min(spare.len())];
            }
            let len = len.min(spare.len() - done);
            match *values {
                [value] => spare[done..][..len].fill(value),
                _ => spare[done..][..len].copy_from_slice(&values[..len]),
            }
            done += len;
            (row, unit) =
                if unit + len < self.units.len() { (row, unit + len) } else { (row + 1, 0) };
        }
        spare
    }
}
