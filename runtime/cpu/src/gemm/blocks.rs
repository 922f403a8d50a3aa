//! Cuts a product into tasks for the threads, and each task into blocks for the caches.

use std::ops::Range;

use super::pack::{Columns, PANEL_COLS};
use super::tile::{Segment, Strip, TILE_ROWS};
use crate::Cpu;
use crate::epilogue::{Output, Place};

/// Six rows of this depth take 12 KB and stay in L1 while the weights stream past.
pub(crate) const BLOCK_DEPTH: usize = 512;

/// The weights that stay in L2 while the rows stream past: 192 KB.
const BLOCK_WEIGHTS: usize = 48 * 1024;

/// The left operand of a product, which is never copied.
///
/// # Safety
/// For rows and depths inside `shape`, `segments` pushes segments whose lengths add up to
/// `depth.len()` and whose first `rows.len()` pointers are readable for as long as `self` lives.
pub(crate) unsafe trait Rows: Sync {
    /// The number of rows and their depth.
    fn shape(&self) -> [usize; 2];

    /// Locates at most `TILE_ROWS` rows over at most `BLOCK_DEPTH` steps of the inner dimension.
    fn segments(&self, rows: Range<usize>, depth: Range<usize>, segments: &mut Vec<Segment>);
}

pub(crate) struct Product<'a> {
    pub left: &'a dyn Rows,
    pub right: Columns<'a>,
    pub output: &'a Output<'a>,
    /// The column of the output that takes the product's first one.
    pub first_col: usize,
}

/// About how many nanoseconds one thread takes for a product of `f32`.
pub(crate) fn product_cost(rows: usize, depth: usize, cols: usize) -> usize {
    // Loading the weights costs as much as a few rows do.
    rows.saturating_add(4).saturating_mul(depth.saturating_add(8)).saturating_mul(cols) / 40
}

impl Product<'_> {
    /// # Safety
    /// The output has the left operand's rows and, from `first_col` on, the right operand's
    /// columns. No other thread accesses those columns.
    pub(crate) unsafe fn compute(&self, cpu: Cpu) {
        let ([rows, depth], cols) = (self.left.shape(), self.right.cols);
        assert_eq!(depth, self.right.rows, "the inner dimensions differ");
        if rows == 0 || cols == 0 {
            return;
        }
        // Each task reads all of one operand, so the larger operand is the one to cut first.
        let tasks = cpu.pool.task_count(product_cost(rows, depth, cols));
        let col_unit = if rows <= 2 { 4 * PANEL_COLS } else { PANEL_COLS };
        let (down, across) = if rows >= cols {
            let down = Split::new(rows, TILE_ROWS, tasks);
            (down, Split::new(cols, col_unit, tasks / down.parts))
        } else {
            let across = Split::new(cols, col_unit, tasks);
            (Split::new(rows, TILE_ROWS, tasks / across.parts), across)
        };
        cpu.pool.run(down.parts * across.parts, &|task| {
            let (rows, cols) = (down.part(task / across.parts), across.part(task % across.parts));
            // SAFETY: the parts are disjoint and lie inside what the caller vouches for.
            unsafe { self.compute_part(cpu, rows, cols) };
        });
    }

    /// # Safety
    /// The ranges lie inside the product, `cols` starts a panel, and the caller owns that part of
    /// the output.
    unsafe fn compute_part(&self, cpu: Cpu, rows: Range<usize>, cols: Range<usize>) {
        let depth = self.right.rows;
        // A product with no depth still has zeros and an epilogue to write.
        let depths = Split::new(depth, 1, depth.div_ceil(BLOCK_DEPTH));
        let block_cols = (BLOCK_WEIGHTS / depths.part(0).len().max(1)).next_multiple_of(64);
        let mut segments = Vec::new();
        for col in cols.clone().step_by(block_cols) {
            for block in 0..depths.parts {
                let steps = depths.part(block);
                let right = self.right.skip(steps.start, col);
                for row in rows.clone().step_by(TILE_ROWS) {
                    let rows = TILE_ROWS.min(rows.end - row);
                    segments.clear();
                    self.left.segments(row..row + rows, steps.clone(), &mut segments);
                    let place = Place {
                        row,
                        col: self.first_col + col,
                        cols: block_cols.min(cols.end - col),
                        is_first: block == 0,
                        is_last: block + 1 == depths.parts,
                    };
                    let strip =
                        Strip { rows, segments: &segments, right, output: self.output, place };
                    // SAFETY: `Rows` vouches for the segments, and the caller for the place.
                    unsafe {
                        strip.compute(cpu.isa);
                        if place.is_last {
                            self.output.activate(cpu.isa, rows, place);
                        }
                    }
                }
            }
        }
    }
}

/// `0..len` cut at multiples of `unit` into at least one part, as evenly as can be.
#[derive(Clone, Copy)]
struct Split {
    len: usize,
    unit: usize,
    parts: usize,
}

impl Split {
    fn new(len: usize, unit: usize, most_parts: usize) -> Self {
        Self { len, unit, parts: most_parts.min(len.div_ceil(unit)).max(1) }
    }

    fn part(self, index: usize) -> Range<usize> {
        let units = self.len.div_ceil(self.unit);
        let (each, extra) = (units / self.parts, units % self.parts);
        let start = |index: usize| self.len.min((index * each + index.min(extra)) * self.unit);
        start(index)..start(index + 1)
    }
}
