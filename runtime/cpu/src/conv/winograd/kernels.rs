//! The four vector loops of Winograd's method. Only `Winograd` makes them, with checked sizes.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::transforms::{self, SIDE, SPAN};
use super::{Block, CHUNK, POINT_LINES, POINTS, Winograd};
use crate::conv::patches::PADDING;
use crate::epilogue::{Output, Place};
use crate::gemm::{PANEL_COLS, STEPS_PER_PREFETCH, TILE_ROWS, Walk};
use crate::pool::SharedMut;
use crate::simd::{Isa, Kernel, LANES, Vector, prefetch};
use crate::window::Pixel;

/// Fills some slots of a block, which no other thread accesses.
pub(super) struct TransformInput<'a> {
    pub method: &'a Winograd<'a>,
    pub block: &'a Block,
    pub slots: Range<usize>,
    pub target: &'a SharedMut<f32>,
}

impl Kernel for TransformInput<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { method, block, slots, target } = self;
        let (channels, stride) = (method.window.channels, block.point_stride());
        for slot in slots {
            // Spare slots repeat the last tile.
            let corner = method.corner((block.tiles.start + slot).min(block.tiles.end - 1));
            for chunk in 0..channels.div_ceil(CHUNK) {
                let depth = CHUNK.min(channels - chunk * CHUNK);
                let sources = sources(method, corner, chunk * CHUNK..chunk * CHUNK + depth);
                let target = target.get().wrapping_add(chunk * block.chunk_stride() + slot * CHUNK);
                for channel in (0..depth).step_by(LANES) {
                    let mut across = [[V::splat(0.0); SPAN]; SPAN];
                    for (across, sources) in across.iter_mut().zip(&sources) {
                        for (value, source) in across.iter_mut().zip(sources) {
                            // SAFETY: each source has `depth` values, a multiple of `LANES`.
                            *value = unsafe { V::read(source.add(channel), LANES) };
                        }
                        *across = transforms::input(*across);
                    }
                    for x in 0..SPAN {
                        for (y, value) in transforms::input(column(&across, x)).iter().enumerate() {
                            // SAFETY: the block has room for each point of this slot.
                            unsafe {
                                value.write(target.add((y * SPAN + x) * stride + channel), LANES)
                            };
                        }
                    }
                }
            }
        }
    }
}

/// Where some `channels` start, for each input pixel of a tile.
fn sources(method: &Winograd, corner: Pixel, channels: Range<usize>) -> [[*const f32; SPAN]; SPAN] {
    let Winograd { window, input, .. } = *method;
    let mut sources = [[PADDING.as_ptr(); SPAN]; SPAN];
    for (down, sources) in sources.iter_mut().enumerate() {
        for (across, source) in sources.iter_mut().enumerate() {
            let (y, x) = (window.rows.source(corner.y, down), window.cols.source(corner.x, across));
            if y < window.rows.input && x < window.cols.input {
                *source =
                    input[window.offset(Pixel { y, x, ..corner })..][channels.clone()].as_ptr();
            }
        }
    }
    sources
}

#[inline(always)]
fn column<V: Vector, const ROWS: usize, const COLS: usize>(
    rows: &[[V; COLS]; ROWS],
    col: usize,
) -> [V; ROWS] {
    let mut column = [V::splat(0.0); ROWS];
    for (value, row) in column.iter_mut().zip(rows) {
        *value = row[col];
    }
    column
}

/// Fills `weights`, by input channel and point.
pub(super) struct TransformFilter<'a> {
    /// Starts at the first tap of the first channel.
    pub taps: &'a [[f32; PANEL_COLS]],
    pub tap_stride: usize,
    pub weights: &'a mut [f32],
}

impl Kernel for TransformFilter<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { taps, tap_stride, weights } = self;
        let (channels, _) = weights.as_chunks_mut::<POINT_LINES>();
        assert!(8 * tap_stride + channels.len() <= taps.len(), "too few taps");
        for (channel, points) in channels.iter_mut().enumerate() {
            for half in [0, LANES] {
                let mut across = [[V::splat(0.0); SPAN]; 3];
                for (y, across) in across.iter_mut().enumerate() {
                    let mut line = [V::splat(0.0); 3];
                    for (x, tap) in line.iter_mut().enumerate() {
                        // SAFETY: the assertion covers the last tap of the last channel.
                        let taps =
                            unsafe { taps.get_unchecked((y * 3 + x) * tap_stride + channel) };
                        *tap = V::load(&taps[half..][..LANES]);
                    }
                    *across = transforms::filter(line);
                }
                for x in 0..SPAN {
                    for (y, weight) in transforms::filter(column(&across, x)).iter().enumerate() {
                        weight.store(&mut points[(y * SPAN + x) * PANEL_COLS + half..][..LANES]);
                    }
                }
            }
        }
    }
}

/// One product for each point, over one chunk of the channels.
pub(super) struct Multiply<'a> {
    /// Starts at the first point of the first tile.
    pub values: &'a [f32],
    pub point_stride: usize,
    pub weights: &'a [f32],
    /// Whole strips of tiles.
    pub sums: &'a mut [f32],
    /// `sums` does not yet hold those of earlier chunks.
    pub is_first: bool,
    /// The first tap of the filter's next chunk, to prefetch.
    pub ahead: *const f32,
    pub tap_stride: usize,
}

impl Multiply<'_> {
    pub(super) fn run(self, isa: Isa, height: usize) {
        let tiles = self.sums.len() / POINT_LINES;
        assert!((POINTS - 1) * self.point_stride + tiles * CHUNK <= self.values.len());
        assert!(self.weights.len() <= CHUNK * POINT_LINES);
        match height {
            4 => isa.run(Strips::<4>(self)),
            5 => isa.run(Strips::<5>(self)),
            _ => isa.run(Strips::<TILE_ROWS>(self)),
        }
    }
}

struct Strips<'a, const ROWS: usize>(Multiply<'a>);

impl<const ROWS: usize> Kernel for Strips<'_, ROWS> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Multiply { values, point_stride, weights, sums, is_first, ahead, tap_stride } = self.0;
        let (depth, (tiles, _)) =
            (weights.len() / POINT_LINES, sums.as_chunks_mut::<POINT_LINES>());
        let (strips, _) = tiles.as_chunks_mut::<ROWS>();
        for point in 0..POINTS {
            // Four points fetch the lines of one tap between them.
            let (tap, quarter) = (point / STEPS_PER_PREFETCH, point % STEPS_PER_PREFETCH);
            let ahead = ahead
                .wrapping_add(tap * tap_stride + quarter * CHUNK / STEPS_PER_PREFETCH * PANEL_COLS);
            for (strip, tiles) in strips.iter_mut().enumerate() {
                let mut sums = [[V::splat(0.0); 2]; ROWS];
                if !is_first {
                    for (sums, tile) in sums.iter_mut().zip(tiles.iter()) {
                        let line = &tile[point * PANEL_COLS..][..PANEL_COLS];
                        *sums = [V::load(line), V::load(&line[LANES..])];
                    }
                }
                let first =
                    values.as_ptr().wrapping_add(point * point_stride + strip * ROWS * CHUNK);
                for line in 0..ROWS * CHUNK / PANEL_COLS {
                    prefetch(first.wrapping_add(2 * point_stride + line * PANEL_COLS));
                }
                let rows = std::array::from_fn(|row| first.wrapping_add(row * CHUNK));
                let line = weights.as_ptr().wrapping_add(point * PANEL_COLS);
                let mut walk = Walk {
                    line,
                    row_stride: POINT_LINES,
                    panel_stride: 0,
                    ahead,
                    pace: PANEL_COLS,
                };
                // SAFETY: `run` checked that each tile has `CHUNK` values at each point, and that
                // `depth` is no more.
                unsafe { walk.accumulate(&mut sums, &rows, depth) };
                for (sums, tile) in sums.iter().zip(tiles) {
                    let line = &mut tile[point * PANEL_COLS..][..PANEL_COLS];
                    sums[0].store(line);
                    sums[1].store(&mut line[LANES..]);
                }
            }
        }
    }
}

/// Turns the sums for one panel of some tiles into that part of the output, which no other thread
/// accesses.
pub(super) struct Finish<'a> {
    pub method: &'a Winograd<'a>,
    pub tiles: Range<usize>,
    pub panel: usize,
    pub sums: &'a [f32],
    pub output: &'a Output<'a>,
    pub is_finite: &'a AtomicBool,
}

impl Kernel for Finish<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { method, tiles, panel, sums, output, is_finite } = self;
        let (height, width) = (method.window.rows.output, method.window.cols.output);
        let cols = panel * PANEL_COLS..method.outputs.min((panel + 1) * PANEL_COLS);
        // Zero times a finite number is zero, and times anything else NaN.
        let mut zero = V::splat(0.0);
        for (tile, points) in tiles.zip(sums.as_chunks::<POINT_LINES>().0) {
            let Pixel { image, y, x } = method.corner(tile);
            for col in cols.clone().step_by(LANES) {
                let mut down = [[V::splat(0.0); SIDE]; SPAN];
                for (across, down) in down.iter_mut().enumerate() {
                    let mut sums = [V::splat(0.0); SPAN];
                    for (index, sum) in sums.iter_mut().enumerate() {
                        let start = (index * SPAN + across) * PANEL_COLS + col % PANEL_COLS;
                        *sum = V::load(&points[start..][..LANES]);
                    }
                    *down = transforms::output(sums);
                }
                for line in 0..SIDE.min(height - y) {
                    let [a, b, c, d] = transforms::output(column(&down, line));
                    zero = ((a + b) + (c + d)).mul_add(V::splat(0.0), zero);
                    let row = (image * height + y + line) * width + x;
                    let place = Place::whole(row, col, LANES.min(cols.end - col));
                    // SAFETY: only pixels inside the image are written.
                    unsafe {
                        if x + SIDE <= width {
                            output.write([[a], [b], [c], [d]], place);
                        } else {
                            for (row, &sum) in (row..).zip(&[a, b, c][..width - x]) {
                                output.write([[sum]], Place { row, ..place });
                            }
                        }
                    }
                }
            }
        }
        if zero.sum().is_nan() {
            is_finite.store(false, Relaxed);
        }
    }
}
