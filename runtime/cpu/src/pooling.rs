//! Max and average pooling, vectorized over channels.

use std::ops::Range;

use crate::memory::volume;
use crate::scratch::Scratch;
use crate::simd::{Kernel, LANES, Vector};
use crate::split::Split;
use crate::window::Pixel;
use crate::{Cpu, OutOfMemory, Window};

/// The vectors of channels that share one walk over the pixels.
const GROUP: usize = 4;

/// How the values under a window combine. Padding counts for neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// The greatest value, at least `f32::MIN`. NaN is passed over.
    Max,
    Average,
}

impl Cpu<'_> {
    /// Pools NHWC images into NHWC `out`.
    pub fn pool2d(self, pooling: Pooling, window: &Window, input: &[f32], out: &mut [f32]) {
        window.check(input);
        let channels = window.channels;
        assert_eq!(out.len(), volume(&[window.output_pixels(), channels]), "wrong output length");
        let cost = volume(&[window.area(), channels.div_ceil(LANES)]) / 2 + 5;
        self.pool.for_each_rows(out, channels, cost, &|first, out| {
            self.isa.run(Pixels { pooling, window, input, first, out });
        });
    }

    /// Averages each channel over all the pixels of each image. There is at least one of each.
    pub fn global_average(
        self,
        [batch, pixels, channels]: [usize; 3],
        input: &[f32],
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        // Summing in two levels keeps the rounding error small. It also lets each thread sum the
        // pixels that it has just written, with a result that does not depend on their number.
        const PART_PIXELS: usize = 128;
        assert_eq!(input.len(), volume(&[batch, pixels, channels]), "wrong input length");
        assert_eq!(out.len(), batch * channels, "wrong output length");
        let parts = Split::new(pixels, 1, pixels.div_ceil(PART_PIXELS).next_multiple_of(2));
        let mut partial = Scratch::new(batch * parts.parts * channels)?;
        let cost = pixels / parts.parts * channels / LANES;
        self.pool.for_each_rows(&mut partial, channels, cost, &|first, sums| {
            for (index, out) in (first..).zip(sums.chunks_mut(channels)) {
                let (image, part) = (index / parts.parts, parts.part(index % parts.parts));
                let rows =
                    &input[(image * pixels + part.start) * channels..][..part.len() * channels];
                self.isa.run(SumRows { rows, divisor: 1.0, out });
            }
        });
        for (rows, out) in partial.chunks(parts.parts * channels).zip(out.chunks_mut(channels)) {
            self.isa.run(SumRows { rows, divisor: pixels as f32, out });
        }
        Ok(())
    }
}

/// Pixels that lie in a grid. Each has its channels from its offset in `values` on.
struct Grid<'a> {
    values: &'a [f32],
    /// The number of lines and how far apart they are, and the same for the pixels in a line.
    lines: (usize, usize),
    pixels: (usize, usize),
}

impl Grid<'_> {
    /// Fills `out` with each channel's greatest value, or else its sum over `divisor`.
    #[inline(always)]
    fn combine<V: Vector, const IS_MAX: bool>(&self, divisor: f32, out: &mut [f32]) {
        let (groups, rest) = out.as_chunks_mut::<{ GROUP * LANES }>();
        let mut channel = 0;
        for out in groups {
            self.combine_some::<V, IS_MAX, GROUP>(channel..channel + out.len(), divisor, out);
            channel += out.len();
        }
        for out in rest.chunks_mut(LANES) {
            self.combine_some::<V, IS_MAX, 1>(channel..channel + out.len(), divisor, out);
            channel += out.len();
        }
    }

    #[inline(always)]
    fn combine_some<V: Vector, const IS_MAX: bool, const VECTORS: usize>(
        &self,
        channels: Range<usize>,
        divisor: f32,
        out: &mut [f32],
    ) {
        let mut results = [V::splat(if IS_MAX { f32::MIN } else { 0.0 }); VECTORS];
        for line in 0..self.lines.0 {
            for pixel in 0..self.pixels.0 {
                let start = line * self.lines.1 + pixel * self.pixels.1 + channels.start;
                let values = &self.values[start..start + out.len()];
                for (index, result) in results.iter_mut().enumerate() {
                    let value = V::load(&values[index * LANES..]);
                    *result = if IS_MAX { result.at_least(value) } else { *result + value };
                }
            }
        }
        for (index, &result) in results.iter().enumerate() {
            if IS_MAX { result } else { result / V::splat(divisor) }
                .store(&mut out[index * LANES..]);
        }
    }
}

struct SumRows<'a> {
    rows: &'a [f32],
    divisor: f32,
    out: &'a mut [f32],
}

impl Kernel for SumRows<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { rows, divisor, out } = self;
        let grid =
            Grid { values: rows, lines: (1, 0), pixels: (rows.len() / out.len(), out.len()) };
        grid.combine::<V, false>(divisor, out);
    }
}

/// A run of output pixels from number `first` on.
struct Pixels<'a> {
    pooling: Pooling,
    window: &'a Window,
    input: &'a [f32],
    first: usize,
    out: &'a mut [f32],
}

impl Kernel for Pixels<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { pooling, window, input, first, out } = self;
        let Window { rows, cols, channels, .. } = *window;
        let line_stride = volume(&[rows.dilation, cols.input, channels]);
        let pixel_stride = volume(&[cols.dilation, channels]);
        let mut pixel = window.pixel(first);
        for out in out.chunks_exact_mut(channels) {
            let (down, across) = (rows.taps(pixel.y), cols.taps(pixel.x));
            let (y, x) = (rows.source(pixel.y, down.start), cols.source(pixel.x, across.start));
            let count = down.len() * across.len();
            let values =
                if count > 0 { &input[window.offset(Pixel { y, x, ..pixel })..] } else { &[] };
            let grid = Grid {
                values,
                lines: (down.len(), line_stride),
                pixels: (across.len(), pixel_stride),
            };
            match pooling {
                Pooling::Max => grid.combine::<V, true>(1.0, out),
                Pooling::Average => grid.combine::<V, false>(count as f32, out),
            }
            pixel = window.next(pixel);
        }
    }
}
