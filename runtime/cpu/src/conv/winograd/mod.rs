//! 3x3 convolution by Winograd's method, with 36 products for each 4x4 tile in place of 144.
//!
//! Transformed weights are four times as large as the filter. Keeping them would multiply a model's
//! memory and the time to its first result, and fetching them costs about as much as working them
//! out. So they are made afresh in each run, a few at a time, in L2.

mod kernels;
mod transforms;

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use kernels::{Finish, Multiply, TransformFilter, TransformInput};
use transforms::{SIDE, SPAN};

use crate::epilogue::Output;
use crate::gemm::{Columns, PANEL_COLS, TILE_ROWS, strip_heights};
use crate::memory::volume;
use crate::pool::SharedMut;
use crate::scratch::Scratch;
use crate::simd::{Isa, LANES};
use crate::split::Split;
use crate::window::Pixel;
use crate::{Axis, Cpu, OutOfMemory, Window};

const POINTS: usize = SPAN * SPAN;

/// A line for each point, and a spare one: an odd number spreads a column over the cache's sets.
const POINT_LINES: usize = (POINTS + 1) * PANEL_COLS;

/// The input channels whose weights are transformed together.
const CHUNK: usize = 64;

/// The most tiles that share one transformation of the weights.
const BLOCK_TILES: usize = 100;

/// The most transformed inputs in one block, if that leaves it a few strips: 4 MB.
const BLOCK_VALUES: usize = 1 << 20;

pub(super) struct Winograd<'a> {
    window: &'a Window,
    input: &'a [f32],
    filter: Columns<'a>,
    outputs: usize,
    /// The tiles down and across one image.
    grid: [usize; 2],
}

/// Some tiles, and where their transformed inputs lie: by chunk, point, tile and channel.
struct Block {
    tiles: Range<usize>,
    /// The number of tiles, rounded up to one that strips of four to six can share.
    slots: usize,
}

impl Block {
    fn new(tiles: Range<usize>) -> Self {
        let slots = match tiles.len() {
            ..4 => 4,
            7 => 8,
            count => count,
        };
        Self { tiles, slots }
    }

    fn point_stride(&self) -> usize {
        self.slots * CHUNK + PANEL_COLS
    }

    fn chunk_stride(&self) -> usize {
        POINTS * self.point_stride()
    }
}

impl<'a> Winograd<'a> {
    /// `None` where the method does not apply or does not pay. `filter` has a row for each tap of
    /// each of the input's channels.
    pub(super) fn new(
        window: &'a Window,
        input: &'a [f32],
        filter: Columns<'a>,
        outputs: usize,
    ) -> Option<Self> {
        let Window { rows, cols, channels, .. } = *window;
        let fits = |axis: Axis| (axis.size, axis.stride, axis.dilation) == (3, 1, 1);
        let is_wide = channels.is_multiple_of(LANES) && channels.min(outputs) >= PANEL_COLS;
        let grid = [rows.output.div_ceil(SIDE), cols.output.div_ceil(SIDE)];
        let method = Self { window, input, filter, outputs, grid };
        // In products for one pair of channels; transforming the weights is worth about four tiles.
        let (cost, direct) = ((method.tiles() + 4) * (POINTS + 8), window.output_pixels() * 9);
        (fits(rows) && fits(cols) && is_wide && cost < direct).then_some(method)
    }

    fn tiles(&self) -> usize {
        volume(&[self.window.batch, self.grid[0], self.grid[1]])
    }

    /// The first output pixel of a tile.
    #[inline]
    fn corner(&self, tile: usize) -> Pixel {
        let (line, x) = (tile / self.grid[1], tile % self.grid[1]);
        Pixel { image: line / self.grid[0], y: line % self.grid[0] * SIDE, x: x * SIDE }
    }

    /// Writes the output, with no activation that does not fit in a tile. Returns whether all sums
    /// were finite. If not, NaN has spread to pixels that should not have it.
    ///
    /// # Safety
    /// The output has a row of `outputs` for each pixel, and no other thread accesses it.
    pub(super) unsafe fn convolve(&self, cpu: Cpu, output: &Output) -> Result<bool, OutOfMemory> {
        let (tiles, threads) = (self.tiles(), cpu.pool.threads());
        let most = (BLOCK_VALUES / POINTS / self.window.channels).clamp(4 * TILE_ROWS, BLOCK_TILES);
        let is_finite = AtomicBool::new(true);
        let convolve = |cpu: Cpu, tiles| {
            // SAFETY: the blocks are disjoint parts of the caller's output.
            unsafe { self.convolve_block(cpu, &Block::new(tiles), output, &is_finite) }
        };
        // Threads that have blocks of their own share nothing, but each transforms all the weights.
        if tiles >= threads * most / 2 {
            let blocks = Split::new(tiles, 1, tiles.div_ceil(most).next_multiple_of(threads));
            cpu.pool.try_run(blocks.parts, &|block| convolve(cpu.alone(), blocks.part(block)))?;
        } else {
            Split::at_most(tiles, 1, most)
                .starting_at(0)
                .try_for_each(|tiles| convolve(cpu, tiles))?;
        }
        Ok(is_finite.into_inner())
    }

    /// # Safety
    /// The caller owns the block's tiles of the output.
    unsafe fn convolve_block(
        &self,
        cpu: Cpu,
        block: &Block,
        output: &Output,
        is_finite: &AtomicBool,
    ) -> Result<(), OutOfMemory> {
        let channels = self.window.channels;
        let mut values = Scratch::new(volume(&[channels.div_ceil(CHUNK), block.chunk_stride()]))?;
        let target = SharedMut::new(&mut values);
        let slots = Split::new(block.slots, 1, cpu.pool.task_count(block.slots * channels * 5));
        cpu.pool.run(slots.parts, &|task| {
            cpu.isa.run(TransformInput {
                method: self,
                block,
                slots: slots.part(task),
                target: &target,
            });
        });

        cpu.pool.try_run(self.outputs.div_ceil(PANEL_COLS), &|panel| {
            let mut working = Scratch::new((CHUNK + block.slots) * POINT_LINES)?;
            let (weights, sums) = working.split_at_mut(CHUNK * POINT_LINES);
            self.multiply(cpu.isa, block, panel, &values, weights, sums);
            cpu.isa.run(Finish {
                method: self,
                tiles: block.tiles.clone(),
                panel,
                sums,
                output,
                is_finite,
            });
            Ok(())
        })
    }

    /// Fills `sums`, by tile and point, for one panel of the output's channels.
    fn multiply(
        &self,
        isa: Isa,
        block: &Block,
        panel: usize,
        values: &[f32],
        weights: &mut [f32],
        sums: &mut [f32],
    ) {
        let (channels, taps) = (self.window.channels, self.filter.panel(panel));
        for (first, values) in (0..channels).step_by(CHUNK).zip(values.chunks(block.chunk_stride()))
        {
            let depth = CHUNK.min(channels - first);
            let weights = &mut weights[..depth * POINT_LINES];
            isa.run(TransformFilter { taps: &taps[first..], tap_stride: channels, weights });

            // The next panel follows this one in memory.
            let next = if first + depth < channels { first + depth } else { taps.len() };
            let (mut slot, mut strips) = (0, block.slots.div_ceil(TILE_ROWS));
            while strips > 0 {
                let (height, count) = strip_heights(block.slots - slot, strips);
                let step = Multiply {
                    values: &values[slot * CHUNK..],
                    point_stride: block.point_stride(),
                    weights,
                    sums: &mut sums[slot * POINT_LINES..][..count * height * POINT_LINES],
                    is_first: first == 0,
                    ahead: taps.as_ptr().wrapping_add(next).cast(),
                    tap_stride: channels * PANEL_COLS,
                };
                step.run(isa, height);
                (slot, strips) = (slot + count * height, strips - count);
            }
        }
    }
}
