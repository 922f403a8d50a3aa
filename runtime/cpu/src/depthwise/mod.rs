//! Depthwise convolution, vectorized over channels.

mod sliding;

use std::ops::Range;

use crate::epilogue::{Output, Place};
use crate::memory::volume;
use crate::scratch::Scratch;
use crate::simd::{Kernel, LANES, Vector};
use crate::split::Split;
use crate::window::Pixel;
use crate::{Cpu, Epilogue, OutOfMemory, Window};

/// Neighbouring pixels that share each load of the weights.
const TILE_PIXELS: usize = 4;

/// The most lines of the output that are computed together.
const BAND_LINES: usize = 8;

impl Cpu<'_> {
    /// Convolves each channel of NHWC images with its own `multiplier` filters. The filter's shape
    /// is `[height, width, channels, multiplier]`.
    pub fn depthwise_conv2d(
        self,
        window: &Window,
        input: &[f32],
        filter: &[f32],
        multiplier: usize,
        epilogue: Epilogue,
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        window.check(input);
        if multiplier != 1 {
            // With each channel repeated, the input lines up with the filter and the output.
            let mut repeated = Scratch::new(volume(&[input.len(), multiplier]))?;
            for (copies, &value) in repeated.chunks_mut(multiplier.max(1)).zip(input) {
                copies.fill(value);
            }
            let window = Window { channels: volume(&[window.channels, multiplier]), ..*window };
            return self.depthwise_conv2d(&window, &repeated, filter, 1, epilogue, out);
        }
        assert_eq!(filter.len(), volume(&[window.area(), window.channels]), "wrong filter length");
        let (is_empty, cost) =
            (out.is_empty(), volume(&[out.len(), window.area().saturating_add(4)]) / 30);
        let output = Output::new(out, window.output_pixels(), window.channels, epilogue);
        if is_empty {
            return Ok(());
        }
        let convolution = &Convolution { window, input, filter, output: &output };
        let (lines, width) = (window.batch * window.rows.output, window.cols.output);
        // A small window shares too little between lines to repay reading the image out of order.
        let most_lines = if window.rows.size > 3 { BAND_LINES } else { 1 };
        let tasks = Split::new(lines, 1, self.pool.task_count(cost));
        self.pool.run(tasks.parts, &|task| {
            let mut lines = tasks.part(task);
            while !lines.is_empty() {
                let (row, pixel) = (lines.start * width, window.pixel(lines.start * width));
                let left = lines.len().min(window.rows.output - pixel.y);
                let height = left.div_ceil(left.div_ceil(most_lines));
                let band = Band { convolution, row, pixel, height };
                if !sliding::try_band(self.isa, band) {
                    self.isa.run(band);
                }
                // SAFETY: the band is inside the output and belongs to this task.
                unsafe {
                    output.activate(self.isa, height * width, Place::whole(row, 0, window.channels))
                };
                lines.start += height;
            }
        });
        Ok(())
    }
}

/// Operands whose lengths have been checked against the window.
#[derive(Clone, Copy)]
struct Convolution<'a> {
    window: &'a Window,
    input: &'a [f32],
    filter: &'a [f32],
    output: &'a Output<'a>,
}

/// Whole lines of one output image, which no other thread accesses. As a kernel, it suits any
/// window.
#[derive(Clone, Copy)]
struct Band<'a> {
    convolution: &'a Convolution<'a>,
    /// The number of its first pixel.
    row: usize,
    pixel: Pixel,
    height: usize,
}

impl Kernel for Band<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { convolution, row, pixel: first, height } = self;
        let Window { rows, cols, .. } = convolution.window;
        let mut place = Place::whole(row, 0, 0);
        for y in first.y..first.y + height {
            let mut pixel = Pixel { y, ..first };
            while pixel.x < cols.output {
                let (taps, last) = ([rows.taps(y), cols.taps(pixel.x)], pixel.x + TILE_PIXELS - 1);
                // SAFETY: the pixels are on this line. Where the first and the last have the same
                // taps inside the image, so do those between.
                let done = unsafe {
                    if last < cols.output && cols.taps(last) == taps[1] {
                        convolution.pixels::<V, TILE_PIXELS>(pixel, &taps, place)
                    } else {
                        convolution.pixels::<V, 1>(pixel, &taps, place)
                    }
                };
                pixel.x += done;
                place.row += done;
            }
        }
    }
}

impl Convolution<'_> {
    /// Computes all channels of `PIXELS` pixels from `first` on, and returns `PIXELS`.
    ///
    /// # Safety
    /// For each pixel the `taps` lie inside the image, and the caller owns its output at `place`.
    #[inline(always)]
    unsafe fn pixels<V: Vector, const PIXELS: usize>(
        &self,
        first: Pixel,
        taps: &[Range<usize>; 2],
        place: Place,
    ) -> usize {
        let (channels, mut col) = (self.window.channels, 0);
        // SAFETY: the caller vouches for the pixels, and the tiles stay within their channels.
        unsafe {
            while col + 2 * LANES <= channels {
                self.tile::<V, PIXELS, 2>(first, taps, Place { col, cols: 2 * LANES, ..place });
                col += 2 * LANES;
            }
            while col < channels {
                let cols = LANES.min(channels - col);
                self.tile::<V, PIXELS, 1>(first, taps, Place { col, cols, ..place });
                col += LANES;
            }
        }
        PIXELS
    }

    /// # Safety
    /// As for `pixels`, and the columns of `place` are channels of the image.
    #[inline(always)]
    unsafe fn tile<V: Vector, const PIXELS: usize, const VECTORS: usize>(
        &self,
        first: Pixel,
        taps: &[Range<usize>; 2],
        place: Place,
    ) {
        let Window { rows, cols, channels, .. } = *self.window;
        let pixel_step = cols.stride.wrapping_mul(channels);
        let mut sums = [[V::splat(0.0); VECTORS]; PIXELS];
        for down in taps[0].clone() {
            for across in taps[1].clone() {
                let (y, x) = (rows.source(first.y, down), cols.source(first.x, across));
                let values =
                    self.input.as_ptr().wrapping_add(self.window.offset(Pixel { y, x, ..first }));
                let weights =
                    self.filter.as_ptr().wrapping_add((down * cols.size + across) * channels);
                for index in 0..VECTORS {
                    let (col, lanes) = (place.col + index * LANES, place.lanes::<VECTORS>(index));
                    // SAFETY: the tap and the channels are inside the filter.
                    let weight = unsafe { V::read(weights.wrapping_add(col), lanes) };
                    for (pixel, sums) in sums.iter_mut().enumerate() {
                        // SAFETY: the tap is inside the image for each of the pixels.
                        let value = unsafe {
                            V::read(values.wrapping_add(pixel * pixel_step + col), lanes)
                        };
                        sums[index] = value.mul_add(weight, sums[index]);
                    }
                }
            }
        }
        // SAFETY: the caller owns these pixels of the output.
        unsafe { self.output.write(sums, place) };
    }
}
