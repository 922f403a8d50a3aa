//! Recurrent weights, cut so that one thread can compute every gate of some units.

use std::ops::Range;

use crate::memory::{self, OutOfMemory};
use crate::{Matrix, PackedMatrix, Pool};

/// The units in a block. Their states fill whole cache lines, so threads never write the same one.
pub(super) const BLOCK_UNITS: usize = 32;

/// A matrix with a row for each unit, and a column for each gate and unit.
pub struct RecurrentWeights {
    /// Each has the columns of some units, gate by gate.
    pub(super) blocks: Vec<PackedMatrix>,
    pub(super) units: usize,
    pub(super) gates: usize,
}

impl RecurrentWeights {
    /// Packs a row-major matrix of `units` by `gates * units` values.
    pub fn new(
        pool: &Pool,
        values: &[f32],
        units: usize,
        gates: usize,
    ) -> Result<Self, OutOfMemory> {
        assert_eq!(values.len(), memory::volume(&[units, gates, units]), "wrong number of weights");
        let mut weights = Self { blocks: Vec::new(), units, gates };
        let mut columns = memory::with_capacity(units * gates * BLOCK_UNITS.min(units))?;
        for block in 0..units.div_ceil(BLOCK_UNITS) {
            let own = weights.units_of(block..block + 1);
            columns.clear();
            values
                .chunks_exact(units)
                .for_each(|gate| columns.extend_from_slice(&gate[own.clone()]));
            weights
                .blocks
                .push(PackedMatrix::new(pool, Matrix::new(&columns, units, gates * own.len()))?);
        }
        Ok(weights)
    }

    /// Writes back the values that [`Self::new`] was given.
    pub fn unpack(&self, values: &mut [f32]) {
        for (block, packed) in self.blocks.iter().enumerate() {
            let own = self.units_of(block..block + 1);
            let mut columns = vec![0.0; self.units * self.gates * own.len()];
            packed.unpack(&mut columns, [self.gates * own.len(), 1]);
            for (gate, columns) in
                values.chunks_exact_mut(self.units).zip(columns.chunks_exact(own.len()))
            {
                gate[own.clone()].copy_from_slice(columns);
            }
        }
    }

    pub(super) fn units_of(&self, blocks: Range<usize>) -> Range<usize> {
        blocks.start * BLOCK_UNITS..self.units.min(blocks.end * BLOCK_UNITS)
    }
}
