//! Depthwise tiles for the common windows, which load each input once for all the taps of a line.

use std::ops::Range;

use super::{BAND_LINES, Band, Convolution};
use crate::epilogue::Place;
use crate::simd::{Isa, Kernel, LANES, Vector};
use crate::window::Pixel;
use crate::{Axis, Window};

// Seven sums, a line of up to seven weights and one input fit in sixteen registers.
const WIDE: usize = 7;
const NARROW: usize = 4;

/// Computes a band, if its window is one of the common ones. Returns whether it was.
pub(super) fn try_band(isa: Isa, band: Band) -> bool {
    let window = band.convolution.window;
    let Axis { input, output, size, stride, dilation, pad_before } = window.cols;
    if dilation != 1 || window.channels < LANES || output < NARROW || size > 7 || stride > 2 {
        return false;
    }
    let pad_after = ((output - 1) * stride + size).saturating_sub(pad_before + input);
    if pad_before.max(pad_after) > size / 2 {
        return false;
    }
    match (size, stride) {
        (3, 1) => tiles::<3, 1>(isa, band),
        (3, 2) => tiles::<3, 2>(isa, band),
        (5, 1) => tiles::<5, 1>(isa, band),
        (5, 2) => tiles::<5, 2>(isa, band),
        (7, 1) => tiles::<7, 1>(isa, band),
        _ => return false,
    }
    true
}

/// A tile that would overrun the line moves back, and computes some pixels a second time.
fn tiles<const SIZE: usize, const STRIDE: usize>(isa: Isa, band: Band) {
    let width = band.convolution.window.cols.output;
    let mut x = 0;
    while x < width {
        let left = width - x;
        if width < WIDE || left <= NARROW || left == 2 * NARROW {
            isa.run(Tile::<SIZE, STRIDE, NARROW> { band, x: x.min(width - NARROW) });
            x += NARROW;
        } else {
            isa.run(Tile::<SIZE, STRIDE, WIDE> { band, x: x.min(width - WIDE) });
            x += WIDE;
        }
    }
}

/// All channels of `PIXELS` pixels from `x` on, in each line of a band that `try_band` accepts.
///
/// It goes down the band with one cache line of channels at a time. That way the weights, and the
/// inputs that neighbouring lines share, stay in L1 however many channels there are.
struct Tile<'a, const SIZE: usize, const STRIDE: usize, const PIXELS: usize> {
    band: Band<'a>,
    x: usize,
}

/// What one line of a tile reads, at the first channel.
#[derive(Clone, Copy)]
struct Sources {
    /// The lines of the window that are inside the image.
    lines: usize,
    /// Where the first of those starts, which may be in the padding.
    values: *const f32,
    weights: *const f32,
}

impl<const SIZE: usize, const STRIDE: usize, const PIXELS: usize> Kernel
    for Tile<'_, SIZE, STRIDE, PIXELS>
{
    #[inline(always)]
    fn run<V: Vector>(self) {
        let (Band { convolution, row, pixel, height }, x) = (self.band, self.x);
        let Convolution { window, output, .. } = *convolution;
        let Window { rows, cols, channels, .. } = *window;
        let line_stride = rows.dilation.wrapping_mul(cols.input * channels);
        let start = x * STRIDE;
        let inside = cols.pad_before.saturating_sub(start)
            ..(cols.pad_before + cols.input).saturating_sub(start);
        let mut sources = [convolution.sources(Pixel { x, ..pixel }); BAND_LINES];
        for (y, sources) in (pixel.y..pixel.y + height).zip(&mut sources).skip(1) {
            *sources = convolution.sources(Pixel { x, y, ..pixel });
        }

        for group in (0..channels).step_by(2 * LANES) {
            for (index, &Sources { lines, values, weights }) in sources[..height].iter().enumerate()
            {
                let mut next = group;
                while next < channels.min(group + 2 * LANES) {
                    let col = next.min(channels - LANES);
                    let (mut values, mut weights) =
                        (values.wrapping_add(col), weights.wrapping_add(col));
                    let mut sums = [[V::splat(0.0)]; PIXELS];
                    for _ in 0..lines {
                        // SAFETY: this line of the window is inside the image.
                        unsafe {
                            add_line::<V, SIZE, STRIDE, PIXELS>(
                                &mut sums,
                                [values, weights],
                                channels,
                                &inside,
                            )
                        };
                        values = values.wrapping_add(line_stride);
                        weights = weights.wrapping_add(SIZE * channels);
                    }
                    // SAFETY: the pixels are in the band, which no other thread accesses.
                    unsafe {
                        output.write(sums, Place::whole(row + index * cols.output + x, col, LANES))
                    };
                    next += LANES;
                }
            }
        }
    }
}

impl Convolution<'_> {
    #[inline]
    fn sources(&self, pixel: Pixel) -> Sources {
        let Window { rows, cols, channels, .. } = *self.window;
        let down = rows.taps(pixel.y);
        let y = if down.is_empty() { 0 } else { rows.source(pixel.y, down.start) };
        let line = self.input.as_ptr().wrapping_add(self.window.offset(Pixel { y, x: 0, ..pixel }));
        Sources {
            lines: down.len(),
            values: line.wrapping_add(cols.source(pixel.x, 0).wrapping_mul(channels)),
            weights: self.filter.as_ptr().wrapping_add(down.start * cols.size * channels),
        }
    }
}

/// Adds one line of the window to each pixel of a tile.
///
/// # Safety
/// There is a vector at `weights` for each tap, and at `values` for each column that is `inside`,
/// `channels` apart. At most `SIZE / 2` columns at either end are not.
#[inline(always)]
unsafe fn add_line<V: Vector, const SIZE: usize, const STRIDE: usize, const PIXELS: usize>(
    sums: &mut [[V; 1]; PIXELS],
    [values, weights]: [*const f32; 2],
    channels: usize,
    inside: &Range<usize>,
) {
    let mut taps = [V::splat(0.0); SIZE];
    for (index, tap) in taps.iter_mut().enumerate() {
        // SAFETY: the caller vouches for the weights.
        *tap = unsafe { V::read(weights.add(index * channels), LANES) };
    }
    const { assert!((PIXELS - 1) * STRIDE + SIZE <= 17) };
    let span = (PIXELS - 1) * STRIDE + SIZE;
    // Spelled out, so that each column's taps are constants and stay in registers.
    macro_rules! columns {
        ($($at:literal)*) => {$(
            let at: usize = $at;
            let is_padding = (at < SIZE / 2 && at < inside.start) || (at + SIZE / 2 >= span && at >= inside.end);
            if at < span && !is_padding {
                // SAFETY: and for the columns that are not padding.
                let value = unsafe { V::read(values.wrapping_add(at * channels), LANES) };
                add_column::<V, SIZE, STRIDE, PIXELS>(sums, &taps, at, value);
            }
        )*};
    }
    columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
}

/// Adds the input at column `at` of a tile to each pixel whose window covers it.
#[inline(always)]
fn add_column<V: Vector, const SIZE: usize, const STRIDE: usize, const PIXELS: usize>(
    sums: &mut [[V; 1]; PIXELS],
    weights: &[V; SIZE],
    at: usize,
    value: V,
) {
    for (pixel, [sum]) in sums.iter_mut().enumerate() {
        if let Some(&weight) = weights.get(at.wrapping_sub(pixel * STRIDE)) {
            *sum = value.mul_add(weight, *sum);
        }
    }
}
