//! The microkernel: a few rows times a few columns, summed in registers.

use super::pack::{Columns, PANEL_COLS};
use crate::epilogue::{Output, Place};
use crate::simd::{Isa, Kernel, LANES, Vector};

// Six rows by two vectors makes twelve sums. With two vectors of weights and one broadcast that is
// fifteen of AVX2's sixteen registers.
pub(crate) const TILE_ROWS: usize = 6;

/// A stretch of the inner dimension over which each row of a tile is contiguous in memory.
pub(crate) struct Segment {
    pub rows: [*const f32; TILE_ROWS],
    pub len: usize,
}

/// Up to `TILE_ROWS` rows of the left operand times some columns of the right one.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    pub rows: usize,
    pub segments: &'a [Segment],
    /// Starts at the strip's first column and at the first segment's depth.
    pub right: Columns<'a>,
    pub output: &'a Output<'a>,
    pub place: Place,
}

impl Strip<'_> {
    /// Computes the strip, tile by tile.
    ///
    /// # Safety
    /// The first `rows` pointers of each segment have `len` readable values, `right` is as deep as
    /// all the segments and as wide as the place, and the caller owns that part of the output.
    pub(super) unsafe fn compute(mut self, isa: Isa) {
        while self.place.cols > 0 {
            // With few rows, wider tiles give the multipliers enough independent sums.
            let width = match (self.rows, self.place.cols) {
                (1, 64..) => self.tile::<1, 8>(isa),
                (2, 32..) => self.tile::<2, 4>(isa),
                (1, _) => self.narrow_tile::<1>(isa),
                (2, _) => self.narrow_tile::<2>(isa),
                (3, _) => self.narrow_tile::<3>(isa),
                (4, _) => self.narrow_tile::<4>(isa),
                (5, _) => self.narrow_tile::<5>(isa),
                _ => self.narrow_tile::<TILE_ROWS>(isa),
            };
            self.right = self.right.skip(0, width);
            self.place.col += width;
            self.place.cols -= width;
        }
    }

    fn narrow_tile<const ROWS: usize>(&self, isa: Isa) -> usize {
        if self.place.cols > LANES { self.tile::<ROWS, 2>(isa) } else { self.tile::<ROWS, 1>(isa) }
    }

    /// Computes the strip's first tile and returns its width.
    fn tile<const ROWS: usize, const VECTORS: usize>(&self, isa: Isa) -> usize {
        isa.run(Tile::<ROWS, VECTORS>(self));
        self.place.cols.min(VECTORS * LANES)
    }
}

/// Made only below `Strip::compute`, whose contract it relies on.
struct Tile<'a, const ROWS: usize, const VECTORS: usize>(&'a Strip<'a>);

impl<const ROWS: usize, const VECTORS: usize> Kernel for Tile<'_, ROWS, VECTORS> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Strip { segments, right, output, place, .. } = *self.0;
        let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
        let mut line = right.data.as_ptr();
        for segment in segments {
            for step in 0..segment.len {
                let mut weights = [V::splat(0.0); VECTORS];
                for (index, weight) in weights.iter_mut().enumerate() {
                    let col = index * LANES;
                    let offset = col / PANEL_COLS * right.panel_stride + col % PANEL_COLS;
                    // SAFETY: `Columns` holds whole vectors, to the depth that the caller promised.
                    *weight = unsafe { V::read(line.wrapping_add(offset), LANES) };
                }
                for (sums, row) in sums.iter_mut().zip(&segment.rows) {
                    // SAFETY: each row has `segment.len` values.
                    let value = V::splat(unsafe { *row.wrapping_add(step) });
                    for (sum, &weight) in sums.iter_mut().zip(&weights) {
                        *sum = value.mul_add(weight, *sum);
                    }
                }
                line = line.wrapping_add(right.row_stride);
            }
        }
        // SAFETY: the tile is the start of the strip, which the caller owns.
        unsafe { output.write(sums, Place { cols: place.cols.min(VECTORS * LANES), ..place }) };
    }
}
