//! Scaled dot-product attention, a few queries at a time, so that the scores never leave the cache.

use std::f32::consts::LOG2_E;
use std::ops::Range;
use std::slice;
use std::sync::OnceLock;

use crate::gemm::product_cost;
use crate::maths::quick_exp2;
use crate::pool::SharedMut;
use crate::scratch::Scratch;
use crate::simd::{Kernel, LANES, Vector};
use crate::{Cpu, Epilogue, Matrix, OutOfMemory, PackedMatrix};

/// The queries whose scores exist at one time: a whole number of tiles for every instruction set.
const BAND: usize = 24;

/// A matrix for each example and head, wherever its elements lie.
#[derive(Clone, Copy, Debug)]
pub struct Heads<'a, T = f32> {
    pub data: &'a [T],
    /// From one example, head, row and column to the next. Zero repeats.
    pub strides: [usize; 4],
}

impl<'a, T: Copy> Heads<'a, T> {
    fn offset(&self, [example, head]: [usize; 2], row: usize) -> usize {
        example * self.strides[0] + head * self.strides[1] + row * self.strides[2]
    }

    fn matrix(&self, head: [usize; 2], rows: Range<usize>, cols: usize) -> Matrix<'a, T> {
        let data = &self.data[self.offset(head, rows.start)..];
        Matrix::strided(data, [rows.len(), cols], [self.strides[2], self.strides[3]])
    }
}

/// `softmax(if keep { query · key * scale + bias } else { fill }) · value`. No size is zero.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    pub examples: usize,
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
    /// The length of a query and of a key.
    pub depth: usize,
    pub value_depth: usize,
    pub query: Heads<'a>,
    pub key: Heads<'a>,
    pub value: Heads<'a>,
    pub scale: f32,
    /// This and `keep` have a row for each query and a column for each key.
    pub bias: Option<Heads<'a>>,
    pub keep: Option<Heads<'a, bool>>,
    pub fill: f32,
    /// Whether the softmax is then made zero where `keep` is false.
    pub clears_masked: bool,
    /// The output's rows go by example, head and query; or, with this, by example, query and head.
    pub interleaves_heads: bool,
}

impl Cpu<'_> {
    pub fn attend(self, attention: &Attention, out: &mut [f32]) -> Result<(), OutOfMemory> {
        let Attention { examples, heads, queries, keys, depth, value_depth, .. } = *attention;
        assert_eq!(out.len(), examples * heads * queries * value_depth, "wrong output length");
        let (matrices, out) = (examples * heads, SharedMut::new(out));
        let cost = product_cost(queries, depth + value_depth, keys).saturating_mul(matrices);
        // Each share of a head packs its keys and values anew, so heads are cut only to even out
        // the threads' work.
        let threads = self.pool.task_count(cost).min(self.pool.threads());
        let is_even = matrices.is_multiple_of(threads) || matrices >= 4 * threads;
        let share_len = if is_even { queries } else { queries.div_ceil(threads) };
        let shares = queries.div_ceil(share_len);

        let failure = OnceLock::new();
        let pool = if threads > 1 { self.pool } else { self.alone().pool };
        pool.run(matrices * shares, &|task| {
            let (matrix, first) = (task / shares, task % shares * share_len);
            let (head, rows) =
                ([matrix / heads, matrix % heads], first..queries.min(first + share_len));
            // SAFETY: `out` has the whole result's length, and no other task has these rows.
            if let Err(error) = unsafe { attention.compute(self.alone(), head, rows, &out) } {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }
}

impl Attention<'_> {
    /// # Safety
    /// `out` has room for the whole result, and the caller owns these rows of this head in it.
    unsafe fn compute(
        &self,
        cpu: Cpu,
        head: [usize; 2],
        rows: Range<usize>,
        out: &SharedMut<f32>,
    ) -> Result<(), OutOfMemory> {
        let Self { keys, depth, value_depth, .. } = *self;
        let key =
            PackedMatrix::temporary(cpu.pool, self.key.matrix(head, 0..keys, depth).transposed())?;
        let value =
            PackedMatrix::temporary(cpu.pool, self.value.matrix(head, 0..keys, value_depth))?;
        let (mut scores, mut sums) =
            (Scratch::new(BAND * keys)?, Scratch::new(BAND * value_depth)?);
        let (mut bias, mut keep) = (MaskRow::new(self.bias, keys)?, MaskRow::new(self.keep, keys)?);

        for first in rows.clone().step_by(BAND) {
            let band = first..rows.end.min(first + BAND);
            let (scores, sums) =
                (&mut scores[..band.len() * keys], &mut sums[..band.len() * value_depth]);
            cpu.gemm(
                self.query.matrix(head, band.clone(), depth),
                &key,
                Epilogue::default(),
                scores,
            )?;
            let mut totals = [0.0; BAND];
            for ((row, scores), total) in
                band.clone().zip(scores.chunks_exact_mut(keys)).zip(&mut totals)
            {
                let (bias, keep) = (bias.get(head, row), keep.get(head, row));
                cpu.isa.run(Weights {
                    scores,
                    scale: self.scale,
                    bias,
                    keep,
                    fill: self.fill,
                    total,
                });
                if let Some(keep) = keep.filter(|_| self.clears_masked) {
                    let pairs = scores.iter_mut().zip(keep);
                    pairs.for_each(|(score, &keep)| *score = if keep > 0.0 { *score } else { 0.0 });
                    // A fill of minus infinity leaves no total for a row that is cleared in full.
                    if total.is_nan() && keep.iter().all(|&keep| keep == 0.0) {
                        *total = 1.0;
                    }
                }
            }
            cpu.gemm(Matrix::new(scores, band.len(), keys), &value, Epilogue::default(), sums)?;
            for ((row, sums), total) in band.zip(sums.chunks_exact(value_depth)).zip(totals) {
                let start = out.get().wrapping_add(self.output_row(head, row) * value_depth);
                // SAFETY: the caller vouches for this row.
                let out = unsafe { slice::from_raw_parts_mut(start, value_depth) };
                let share = total.recip();
                out.iter_mut().zip(sums).for_each(|(out, sum)| *out = sum * share);
            }
        }
        Ok(())
    }

    fn output_row(&self, [example, head]: [usize; 2], query: usize) -> usize {
        if self.interleaves_heads {
            (example * self.queries + query) * self.heads + head
        } else {
            (example * self.heads + head) * self.queries + query
        }
    }
}

/// One row of a mask as floats. It is kept, since a padding mask is the same for every query.
struct MaskRow<'a, T> {
    mask: Option<Heads<'a, T>>,
    values: Scratch,
    offset: Option<usize>,
}

impl<'a, T: Copy + Into<f32>> MaskRow<'a, T> {
    fn new(mask: Option<Heads<'a, T>>, len: usize) -> Result<Self, OutOfMemory> {
        Ok(Self { mask, values: Scratch::new(len)?, offset: None })
    }

    fn get(&mut self, head: [usize; 2], row: usize) -> Option<&[f32]> {
        let mask = self.mask?;
        let offset = mask.offset(head, row);
        if self.offset.replace(offset) != Some(offset) {
            let (source, values) = (&mask.data[offset..], self.values.iter_mut());
            match mask.strides[3] {
                1 => values.zip(source).for_each(|(value, &it)| *value = it.into()),
                stride => {
                    values.zip(0..).for_each(|(value, col)| *value = source[col * stride].into())
                }
            }
        }
        Some(&self.values)
    }
}

/// Turns one query's scores into the numerators of their softmax, and gives the denominator.
struct Weights<'a> {
    scores: &'a mut [f32],
    scale: f32,
    bias: Option<&'a [f32]>,
    keep: Option<&'a [f32]>,
    fill: f32,
    total: &'a mut f32,
}

impl Kernel for Weights<'_> {
    #[inline(always)]
    fn run<V: Vector>(mut self) {
        let (len, nothing) = (self.scores.len(), V::splat(f32::NEG_INFINITY));
        let whole = len - len % LANES;
        let mut greatest = nothing;
        for start in (0..whole).step_by(LANES) {
            let logits = self.logits::<V>(start, LANES);
            logits.store(&mut self.scores[start..][..LANES]);
            greatest = greatest.at_least(logits);
        }
        let mut tail = nothing;
        if whole < len {
            let lanes = V::load(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
            tail = lanes.if_less(
                V::splat((len - whole) as f32),
                self.logits(whole, len - whole),
                nothing,
            );
        }
        let [a, b, c, d, e, f, g, h] = greatest.at_least(tail).to_array();
        let greater = |x: f32, y: f32| if x < y { y } else { x };
        let shift =
            greater(greater(greater(a, e), greater(c, g)), greater(greater(b, f), greater(d, h)));

        let (shift, mut total) = (V::splat(shift), V::splat(0.0));
        let (vectors, rest) = self.scores.as_chunks_mut::<LANES>();
        for vector in vectors {
            total = total + numerators(V::load(vector) - shift, vector);
        }
        if !rest.is_empty() {
            total = total + numerators(tail - shift, rest);
        }
        *self.total = total.sum();
    }
}

impl Weights<'_> {
    #[inline(always)]
    fn logits<V: Vector>(&mut self, start: usize, lanes: usize) -> V {
        let mut logits = V::load(&self.scores[start..][..lanes]) * V::splat(self.scale);
        if let Some(bias) = self.bias {
            logits = logits + V::load(&bias[start..][..lanes]);
        }
        if let Some(keep) = self.keep {
            logits = V::splat(0.0).if_less(
                V::load(&keep[start..][..lanes]),
                logits,
                V::splat(self.fill),
            );
        }
        logits
    }
}

#[inline(always)]
fn numerators<V: Vector>(shifted: V, target: &mut [f32]) -> V {
    let powers = quick_exp2(shifted * V::splat(LOG2_E));
    powers.store(target);
    powers
}
