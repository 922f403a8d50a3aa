//! Layer normalization and RMS normalization.

use crate::Cpu;
use crate::maths::load_or;
use crate::simd::{Kernel, LANES, Vector};

/// Turns a row into `(row - mean) / sqrt(variance + epsilon) * scale + offset`.
#[derive(Clone, Copy, Debug)]
pub struct Normalization<'a> {
    /// Without this, the mean counts as zero.
    pub is_centered: bool,
    pub epsilon: f32,
    /// One value for each column.
    pub scale: Option<&'a [f32]>,
    pub offset: Option<&'a [f32]>,
}

impl Cpu<'_> {
    /// Normalizes each row of `row_len` values.
    pub fn normalize(self, how: Normalization, values: &mut [f32], row_len: usize) {
        assert!(values.len().is_multiple_of(row_len), "the last row is incomplete");
        let mut columns = how.scale.iter().chain(&how.offset);
        assert!(columns.all(|values| values.len() == row_len), "wrong scale or offset length");
        self.pool.for_each_rows(values, row_len, row_len / 3 + 30, &|_, rows| {
            self.isa.run(Rows { how, rows, row_len });
        });
    }
}

struct Rows<'a> {
    how: Normalization<'a>,
    rows: &'a mut [f32],
    row_len: usize,
}

impl Kernel for Rows<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { how, rows, row_len } = self;
        for row in rows.chunks_exact_mut(row_len) {
            // Measured from a rough mean, the moments keep their precision when the mean is large.
            let rough = if how.is_centered { moments::<V>(row, 0.0)[0] } else { 0.0 };
            let [rest, square] = moments::<V>(row, rough);
            let rest = if how.is_centered { rest } else { 0.0 };
            let variance = square - rest * rest;
            let variance = if variance < 0.0 { 0.0 } else { variance };
            let (mean, factor) =
                (V::splat(rough + rest), V::splat((variance + how.epsilon).sqrt().recip()));

            let (vectors, tail) = row.as_chunks_mut::<LANES>();
            for (index, vector) in vectors.iter_mut().enumerate() {
                how.write(vector, index * LANES, mean, factor);
            }
            if !tail.is_empty() {
                how.write(tail, row_len - tail.len(), mean, factor);
            }
        }
    }
}

impl Normalization<'_> {
    /// Normalizes the values from column `start` on, which are one vector at most.
    #[inline(always)]
    fn write<V: Vector>(&self, values: &mut [f32], start: usize, mean: V, factor: V) {
        let mut result = (V::load(values) - mean) * factor;
        if let Some(scale) = self.scale {
            result = result * V::load(&scale[start..][..values.len()]);
        }
        if let Some(offset) = self.offset {
            result = result + V::load(&offset[start..][..values.len()]);
        }
        result.store(values);
    }
}

/// The means of `row - origin` and of its square.
#[inline(always)]
fn moments<V: Vector>(row: &[f32], origin: f32) -> [f32; 2] {
    const CHAINS: usize = 4;
    // Summing in blocks keeps the rounding error independent of the row's length.
    const BLOCK: usize = 64 * CHAINS * LANES;

    let mut totals = [0.0; 2];
    for block in row.chunks(BLOCK) {
        let (groups, tail) = block.as_chunks::<{ CHAINS * LANES }>();
        let mut sums = [[V::splat(0.0); CHAINS]; 2];
        for group in groups {
            for chain in 0..CHAINS {
                accumulate(&mut sums, chain, V::load(&group[chain * LANES..]) - V::splat(origin));
            }
        }
        for chunk in tail.chunks(LANES) {
            accumulate(&mut sums, 0, load_or::<V>(chunk, origin) - V::splat(origin));
        }
        for (total, [a, b, c, d]) in totals.iter_mut().zip(sums) {
            *total += f64::from(((a + b) + (c + d)).sum());
        }
    }
    let share = (row.len() as f64).recip();
    [(totals[0] * share) as f32, (totals[1] * share) as f32]
}

#[inline(always)]
fn accumulate<V: Vector, const N: usize>([sums, squares]: &mut [[V; N]; 2], chain: usize, x: V) {
    sums[chain] = sums[chain] + x;
    squares[chain] = x.mul_add(x, squares[chain]);
}
