//! Cuts a product into tasks for the threads, and each task into blocks for the caches.

use std::ops::Range;

use smallvec::SmallVec;

use super::pack::{Columns, PANEL_COLS};
use super::tile::{STEPS_PER_PREFETCH, Segment, Strips, TILE_ROWS};
use crate::epilogue::{Output, Place};
use crate::scratch::Scratch;
use crate::simd::Isa;
use crate::split::Split;
use crate::{Cpu, OutOfMemory};

/// Six rows of this depth take 12 KB and stay in L1 while the weights stream past.
pub(crate) const BLOCK_DEPTH: usize = 512;

/// The weights that stay in L2 while the rows stream past and the next weights arrive: 96 KB.
const BLOCK_WEIGHTS: usize = 24 * 1024;

/// The values of the left operand that stay in L2 from one block of weights to the next: 256 KB.
const BLOCK_VALUES: usize = 64 * 1024;

/// Fewer rows than this do not repay fetching weights that are not in L2.
const MIN_BLOCK_ROWS: usize = 16 * TILE_ROWS;

/// The values that one call of the microkernel reads and writes, so that they stay in L1.
const CALL_VALUES: usize = 4096;

/// Enough for any block of a 7x7 window.
pub(crate) type Segments = SmallVec<[Segment; 64]>;

/// How many strips in a row lie alike in memory, and how far apart.
pub(crate) struct Repeat {
    pub count: usize,
    pub pitch: usize,
}

/// The left operand of a product, which is never copied.
///
/// # Safety
/// For rows and depths inside `shape`, `locate` pushes segments whose lengths add up to
/// `depth.len()` and whose first `rows.len()` pointers are readable for as long as `self` lives.
/// So are those of the repeats, as far as their rows are inside `shape`.
pub(crate) unsafe trait Rows: Sync {
    /// The number of rows and their depth.
    fn shape(&self) -> [usize; 2];

    /// Locates at most `TILE_ROWS` rows over at most `BLOCK_DEPTH` steps of the inner dimension.
    fn locate(&self, rows: Range<usize>, depth: Range<usize>, segments: &mut Segments) -> Repeat;
}

pub(crate) struct Product<'a> {
    pub left: &'a dyn Rows,
    /// A factor for each step of the inner dimension.
    pub gate: Option<&'a [f32]>,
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

/// Some rows of the left operand times weights that fit in L2.
struct Block<'a> {
    rows: Range<usize>,
    steps: Range<usize>,
    cols: Range<usize>,
    weights: Columns<'a>,
    /// The weights of the block that is likely to follow.
    next: Columns<'a>,
}

impl Product<'_> {
    /// # Safety
    /// The output has the left operand's rows and, from `first_col` on, the right operand's
    /// columns. No other thread accesses those columns.
    pub(crate) unsafe fn compute(&self, cpu: Cpu) -> Result<(), OutOfMemory> {
        let ([rows, depth], cols) = (self.left.shape(), self.right.cols);
        assert_eq!(depth, self.right.rows, "the inner dimensions differ");
        if rows == 0 || cols == 0 {
            return Ok(());
        }
        let tasks = cpu.pool.task_count(product_cost(rows, depth, cols));
        if tasks == 1 {
            // SAFETY: the caller vouches for the whole product.
            return unsafe { self.compute_part(cpu.isa, 0..rows, 0..cols) };
        }
        let [down, across] = cut([rows, depth, cols], tasks, cpu.pool.threads());
        cpu.pool.try_run(down.parts * across.parts, &|task| {
            let (rows, cols) = (down.part(task / across.parts), across.part(task % across.parts));
            // SAFETY: the parts are disjoint and lie inside what the caller vouches for.
            unsafe { self.compute_part(cpu.isa, rows, cols) }
        })
    }

    /// # Safety
    /// The ranges lie inside the product, `cols` starts a panel, and the caller owns that part of
    /// the output.
    unsafe fn compute_part(
        &self,
        isa: Isa,
        rows: Range<usize>,
        cols: Range<usize>,
    ) -> Result<(), OutOfMemory> {
        let depth = self.right.rows;
        if rows.len() <= TILE_ROWS && depth <= BLOCK_DEPTH && self.gate.is_none() {
            // One strip reads each weight once, so there is nothing to keep in a cache.
            let weights = self.right.skip(0, cols.start);
            let block = Block { rows, steps: 0..depth, cols, weights, next: weights };
            // SAFETY: the block is the caller's part.
            unsafe { self.compute_block(isa, &block) };
            return Ok(());
        }
        // A product with no depth still has zeros and an epilogue to write.
        let depths = Split::at_most(depth, STEPS_PER_PREFETCH, BLOCK_DEPTH);
        let most_cols = BLOCK_WEIGHTS / depth.clamp(1, BLOCK_DEPTH);
        let widths = Split::at_most(cols.len(), col_unit(rows.len()), most_cols);
        let is_one_block = depths.parts * widths.parts == 1;
        let most_rows =
            if is_one_block { rows.len() } else { MIN_BLOCK_ROWS.max(BLOCK_VALUES / depth.max(1)) };
        for rows in Split::at_most(rows.len(), TILE_ROWS, most_rows).starting_at(rows.start) {
            for cols in widths.starting_at(cols.start) {
                for steps in depths.starting_at(0) {
                    let weights =
                        self.right.skip(steps.start, cols.start).take(steps.len(), cols.len());
                    let next = if steps.end < depth {
                        self.right.skip(steps.end, cols.start)
                    } else if cols.end < self.right.cols {
                        self.right.skip(0, cols.end)
                    } else {
                        self.right
                    };
                    let mut gated;
                    let weights = match self.gate {
                        Some(gate) => {
                            gated = Scratch::new(weights.packed_len())?;
                            weights.scaled(isa, &gate[steps.clone()], &mut gated)
                        }
                        None => weights,
                    };
                    let block =
                        Block { rows: rows.clone(), steps, cols: cols.clone(), weights, next };
                    // SAFETY: the block lies inside the caller's part.
                    unsafe { self.compute_block(isa, &block) };
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for `compute_part`, and earlier steps have been added to the output.
    unsafe fn compute_block(&self, isa: Isa, block: &Block) {
        let Block { rows, steps, cols, weights, next } = block;
        let mut strips_left = rows.len().div_ceil(TILE_ROWS);
        // Between them, the strips fetch each line of the next weights.
        let (pace, most_strips) = match strips_left {
            1 => (0, 1),
            count => (
                (STEPS_PER_PREFETCH * PANEL_COLS).div_ceil(count).min(PANEL_COLS),
                (CALL_VALUES / TILE_ROWS).div_ceil(steps.len() + cols.len()),
            ),
        };
        let mut place = Place {
            row: rows.start,
            col: self.first_col + cols.start,
            cols: cols.len(),
            is_first: steps.start == 0,
            is_last: steps.end == self.right.rows,
        };
        let (mut ahead, mut segments) = (next.data.as_ptr(), Segments::new());
        while strips_left > 0 {
            let (height, alike) = strip_heights(rows.end - place.row, strips_left);
            segments.clear();
            let repeat =
                self.left.locate(place.row..place.row + height, steps.clone(), &mut segments);
            let count = repeat.count.min(alike).min(most_strips);
            let mut strips = Strips {
                height,
                count,
                segments: &segments,
                pitch: repeat.pitch,
                right: *weights,
                ahead,
                ahead_stride: next.panel_stride,
                pace,
                output: self.output,
                place,
            };
            // SAFETY: `Rows` vouches for the segments, and the caller for the place.
            unsafe {
                strips.compute(isa);
                if place.is_last {
                    self.output.activate(isa, count * height, place);
                }
            }
            ahead = ahead.wrapping_add(count * (steps.len() / STEPS_PER_PREFETCH) * pace);
            place.row += count * height;
            strips_left -= count;
        }
    }
}

/// The height of the first of `strips` strips that share `rows` evenly, and how many are that high.
/// Two strips of five rows keep the multipliers busy, where six and four would not.
pub(crate) fn strip_heights(rows: usize, strips: usize) -> (usize, usize) {
    let height = if strips == 1 { rows } else { rows.div_ceil(strips) };
    (height, rows - (height - 1) * strips)
}

/// The width of the widest tile for so many rows.
fn col_unit(rows: usize) -> usize {
    if rows <= 2 { 4 * PANEL_COLS } else { PANEL_COLS }
}

/// Cuts the rows and the columns of a product into about `tasks` parts in all.
fn cut([rows, depth, cols]: [usize; 3], tasks: usize, threads: usize) -> [Split; 2] {
    let (weights, values) = (depth.saturating_mul(cols), rows.saturating_mul(depth + cols));
    // Threads that divide the rows each read all the weights, but they find the rows in the cache
    // where the last op left them.
    if values >= weights {
        let most = if weights > 2 * BLOCK_WEIGHTS { rows / MIN_BLOCK_ROWS } else { tasks };
        let parts = tasks.min(most.max(1).next_multiple_of(threads)).min(rows.div_ceil(TILE_ROWS));
        let unit = if rows / parts >= MIN_BLOCK_ROWS { TILE_ROWS } else { 1 };
        [
            Split::new(rows, unit, parts),
            Split::new(cols, col_unit(rows), tasks.min(threads) / parts),
        ]
    } else {
        let across = Split::new(cols, col_unit(rows), tasks);
        [Split::new(rows, TILE_ROWS, tasks / across.parts), across]
    }
}
