//! Convolution as a matrix product whose rows are read through pointers into the image.

use std::ops::Range;

use crate::epilogue::Output;
use crate::gemm::{BLOCK_DEPTH, DenseRows, Product, Rows, Segment, TILE_ROWS, product_cost};
use crate::memory::{self, volume};
use crate::window::Pixel;
use crate::{Cpu, Epilogue, Matrix, OutOfMemory, PackedMatrix, Pool, Window};

/// What a tap reads when it lies outside the image.
static PADDING: [f32; BLOCK_DEPTH] = [0.0; BLOCK_DEPTH];

/// A convolution's weights, as one packed matrix for each group.
pub struct PackedFilter {
    groups: Vec<PackedMatrix>,
    shape: [usize; 4],
}

impl PackedFilter {
    /// Packs a filter of `shape` `[height, width, input channels per group, output channels]`.
    pub fn new(
        pool: &Pool,
        filter: &[f32],
        shape: [usize; 4],
        group_count: usize,
    ) -> Result<Self, OutOfMemory> {
        assert_eq!(filter.len(), volume(&shape), "wrong filter length");
        let (depth, outputs) = (volume(&shape[..3]), shape[3]);
        assert!(group_count > 0 && outputs.is_multiple_of(group_count), "uneven groups");
        let by_output = Matrix::new(filter, depth, outputs).transposed();
        let width = outputs / group_count;
        let mut groups = memory::with_capacity(group_count)?;
        for group in 0..group_count {
            let weights = by_output.slice_rows(group * width..(group + 1) * width).transposed();
            groups.push(PackedMatrix::new(pool, weights)?);
        }
        Ok(Self { groups, shape })
    }

    /// Writes the filter back into `out` as it was given.
    pub fn unpack(&self, out: &mut [f32]) {
        let outputs = self.shape[3];
        for (index, group) in self.groups.iter().enumerate() {
            let out = out.get_mut(index * (outputs / self.groups.len())..).unwrap_or_default();
            group.unpack(out, [outputs, 1]);
        }
    }
}

impl Cpu<'_> {
    /// Convolves NHWC images into NHWC `out`.
    pub fn conv2d(
        self,
        window: &Window,
        input: &[f32],
        filter: &PackedFilter,
        epilogue: Epilogue,
        out: &mut [f32],
    ) {
        let ([height, width, channels, outputs], groups) = (filter.shape, filter.groups.len());
        window.check(input);
        let expected = [window.rows.size, window.cols.size, window.channels];
        assert_eq!([height, width, volume(&[channels, groups])], expected, "wrong filter shape");
        let pixels = window.output_pixels();
        let output = Output::new(out, pixels, outputs, epilogue);
        let convolve_group = |group: usize| {
            let input = input.get(group * channels..).unwrap_or_default();
            let left: &dyn Rows = if window.rows.is_pointwise() && window.cols.is_pointwise() {
                &DenseRows::new(Matrix::strided(input, [pixels, channels], [window.channels, 1]))
            } else {
                &Patches { window, input, channels }
            };
            let (right, first_col) = (filter.groups[group].columns(), group * (outputs / groups));
            // SAFETY: the output has a row for each pixel, and each group has its own columns.
            unsafe { Product { left, right, output: &output, first_col }.compute(self) };
        };
        let tasks = self.pool.task_count(product_cost(pixels, volume(&filter.shape[..3]), outputs));
        if tasks > 1 && groups >= tasks {
            self.pool.run(groups, &convolve_group);
        } else {
            (0..groups).for_each(convolve_group);
        }
    }
}

/// The matrix with one row for each output pixel, holding what the window covers there.
struct Patches<'a> {
    window: &'a Window,
    /// Starts at the group's first channel.
    input: &'a [f32],
    /// The channels in one group.
    channels: usize,
}

// SAFETY: every pointer comes from a slice that was cut to the segment's length.
unsafe impl Rows for Patches<'_> {
    fn shape(&self) -> [usize; 2] {
        [self.window.output_pixels(), volume(&[self.window.area(), self.channels])]
    }

    fn segments(&self, rows: Range<usize>, depth: Range<usize>, segments: &mut Vec<Segment>) {
        if depth.is_empty() {
            return;
        }
        let window = self.window;
        let mut pixels = [window.pixel(rows.start); TILE_ROWS];
        for row in 1..rows.len() {
            pixels[row] = window.next(pixels[row - 1]);
        }
        // Where a whole line of the window is contiguous, it makes one segment. That matters most
        // for a first layer, whose taps are only three values long.
        let by_lines = window.cols.dilation == 1
            && self.channels == window.channels
            && pixels.iter().all(|pixel| window.cols.is_inside(pixel.x));
        let taps_per_run = if by_lines { window.cols.size } else { 1 };
        let run_len = taps_per_run * self.channels;

        let (tap, mut skipped) = (depth.start / run_len * taps_per_run, depth.start % run_len);
        let (mut down, mut across) = (tap / window.cols.size, tap % window.cols.size);
        let mut remaining = depth.len();
        while remaining > 0 {
            let len = remaining.min(run_len - skipped);
            let locate = |pixel: Pixel| {
                let (y, x) =
                    (window.rows.source(pixel.y, down), window.cols.source(pixel.x, across));
                let values = if y < window.rows.input && x < window.cols.input {
                    &self.input[window.offset(Pixel { y, x, ..pixel }) + skipped..]
                } else {
                    &PADDING
                };
                values[..len].as_ptr()
            };
            segments.push(Segment { rows: pixels.map(locate), len });
            (remaining, skipped) = (remaining - len, 0);
            across += taps_per_run;
            if across == window.cols.size {
                (down, across) = (down + 1, 0);
            }
        }
    }
}
