//! The microkernel: a few rows times a few columns, summed in registers.

use super::pack::{Columns, PANEL_COLS};
use crate::epilogue::{Output, Place};
use crate::simd::{Isa, Kernel, LANES, Vector, prefetch};

// Six rows by two vectors makes twelve sums. With two vectors of weights and one broadcast that is
// fifteen of AVX2's sixteen registers.
pub(crate) const TILE_ROWS: usize = 6;

/// The steps of the inner dimension between two prefetches.
pub(crate) const STEPS_PER_PREFETCH: usize = 4;

/// A stretch of the inner dimension over which each row of a tile is contiguous in memory.
pub(crate) struct Segment {
    pub rows: [*const f32; TILE_ROWS],
    pub len: usize,
}

/// A walk down the weights of one tile, which also fetches a share of those that come later.
/// Weights that are used once a run come from main memory, and would stall the first tile.
pub(crate) struct Walk {
    pub line: *const f32,
    pub row_stride: usize,
    pub panel_stride: usize,
    /// Any address: it is only a hint.
    pub ahead: *const f32,
    /// How far `ahead` moves with each prefetch.
    pub pace: usize,
}

impl Walk {
    /// Adds `len` steps of the product with `rows` to `sums`.
    ///
    /// # Safety
    /// Each row has `len` readable values, and the weights `len` more lines of `VECTORS` vectors.
    #[inline(always)]
    pub(crate) unsafe fn accumulate<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        sums: &mut [[V; VECTORS]; ROWS],
        rows: &[*const f32; ROWS],
        len: usize,
    ) {
        let mut step = 0;
        // SAFETY: `step` stays below `len`.
        unsafe {
            while step + STEPS_PER_PREFETCH <= len {
                prefetch(self.ahead);
                self.ahead = self.ahead.wrapping_add(self.pace);
                self.step(sums, rows, step);
                self.step(sums, rows, step + 1);
                self.step(sums, rows, step + 2);
                self.step(sums, rows, step + 3);
                step += STEPS_PER_PREFETCH;
            }
            while step < len {
                self.step(sums, rows, step);
                step += 1;
            }
        }
    }

    /// # Safety
    /// As for `accumulate`, with `step` below its `len`.
    #[inline(always)]
    unsafe fn step<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        sums: &mut [[V; VECTORS]; ROWS],
        rows: &[*const f32; ROWS],
        step: usize,
    ) {
        let mut weights = [V::splat(0.0); VECTORS];
        for (index, weight) in weights.iter_mut().enumerate() {
            let col = index * LANES;
            let offset = col / PANEL_COLS * self.panel_stride + col % PANEL_COLS;
            // SAFETY: the caller vouches for this line.
            *weight = unsafe { V::read(self.line.add(offset), LANES) };
        }
        for row in 0..ROWS {
            // SAFETY: and for this value.
            let value = V::splat(unsafe { *rows[row].add(step) });
            for index in 0..VECTORS {
                sums[row][index] = value.mul_add(weights[index], sums[row][index]);
            }
        }
        self.line = self.line.wrapping_add(self.row_stride);
    }
}

/// Strips of the left operand, one below the other, times some columns of the right one.
#[derive(Clone, Copy)]
pub(super) struct Strips<'a> {
    /// The rows in each strip, at most `TILE_ROWS`.
    pub height: usize,
    pub count: usize,
    /// Those of the first strip.
    pub segments: &'a [Segment],
    /// How far the segments move from one strip to the next.
    pub pitch: usize,
    /// Starts at the strips' first column and at the first segment's depth.
    pub right: Columns<'a>,
    /// Where the first tile starts to prefetch, in panels that are `ahead_stride` apart.
    pub ahead: *const f32,
    pub ahead_stride: usize,
    /// As in [`Walk`].
    pub pace: usize,
    pub output: &'a Output<'a>,
    pub place: Place,
}

impl Strips<'_> {
    /// # Safety
    /// For each strip, the first `height` pointers of each segment have `len` readable values.
    /// `right` is as deep as all the segments and as wide as the place, and the caller owns that
    /// part of the output.
    pub(super) unsafe fn compute(&mut self, isa: Isa) {
        match self.height {
            // With few rows, wider tiles give the multipliers enough independent sums.
            1 => {
                self.whole_tiles::<1, 8>(isa);
                self.whole_tiles::<1, 4>(isa);
                self.narrow_tiles::<1>(isa);
            }
            2 => {
                self.whole_tiles::<2, 4>(isa);
                self.narrow_tiles::<2>(isa);
            }
            3 => self.narrow_tiles::<3>(isa),
            4 => self.narrow_tiles::<4>(isa),
            5 => self.narrow_tiles::<5>(isa),
            _ => self.narrow_tiles::<TILE_ROWS>(isa),
        }
    }

    fn whole_tiles<const ROWS: usize, const VECTORS: usize>(&mut self, isa: Isa) {
        self.tiles::<ROWS, VECTORS>(isa, self.place.cols - self.place.cols % (VECTORS * LANES));
    }

    fn narrow_tiles<const ROWS: usize>(&mut self, isa: Isa) {
        let odd_cols = Some(self.place.cols % PANEL_COLS).filter(|&cols| cols <= LANES);
        self.tiles::<ROWS, 2>(isa, self.place.cols - odd_cols.unwrap_or(0));
        self.tiles::<ROWS, 1>(isa, self.place.cols);
    }

    /// Computes the first `cols` columns, and moves past them.
    fn tiles<const ROWS: usize, const VECTORS: usize>(&mut self, isa: Isa, cols: usize) {
        if cols == 0 {
            return;
        }
        isa.run(Tiles::<ROWS, VECTORS> { strips: self, cols });
        self.right = self.right.skip(0, cols);
        self.ahead = self.ahead.wrapping_add(cols / PANEL_COLS * self.ahead_stride);
        self.place.col += cols;
        self.place.cols -= cols;
    }
}

/// Made only below `Strips::compute`, whose contract it relies on.
struct Tiles<'a, const ROWS: usize, const VECTORS: usize> {
    strips: &'a Strips<'a>,
    cols: usize,
}

impl<const ROWS: usize, const VECTORS: usize> Kernel for Tiles<'_, ROWS, VECTORS> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Strips { count, segments, pitch, right, ahead_stride, pace, output, .. } = *self.strips;
        let Columns { row_stride, panel_stride, .. } = right;
        let (mut ahead, first) = (self.strips.ahead, self.strips.place);
        for strip in 0..count {
            let mut col = 0;
            while col < self.cols {
                let panel = col / PANEL_COLS;
                let mut walk = Walk {
                    line: right.data.as_ptr().wrapping_add(panel * panel_stride),
                    row_stride,
                    panel_stride,
                    ahead: ahead.wrapping_add(panel * ahead_stride),
                    pace,
                };
                let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
                for segment in segments {
                    let rows =
                        std::array::from_fn(|row| segment.rows[row].wrapping_add(strip * pitch));
                    // SAFETY: `Columns` holds whole vectors, and the caller vouches for the rest.
                    unsafe { walk.accumulate(&mut sums, &rows, segment.len) };
                }
                let cols = (self.cols - col).min(VECTORS * LANES);
                let place =
                    Place { row: first.row + strip * ROWS, col: first.col + col, cols, ..first };
                // SAFETY: the tile is part of the strips, which the caller owns.
                unsafe { output.write(sums, place) };
                col += VECTORS * LANES;
            }
            ahead = ahead.wrapping_add(right.rows / STEPS_PER_PREFETCH * pace);
        }
    }
}
