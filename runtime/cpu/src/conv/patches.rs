//! Convolution as a matrix product whose rows are read through pointers into the image.

use std::ops::Range;

use crate::Window;
use crate::gemm::{BLOCK_DEPTH, Repeat, Rows, Segment, Segments, TILE_ROWS};
use crate::memory::volume;
use crate::window::Pixel;

/// What a tap reads when it lies outside the image.
pub(super) static PADDING: [f32; BLOCK_DEPTH] = [0.0; BLOCK_DEPTH];

/// The matrix with one row for each output pixel, holding what the window covers there.
pub(super) struct Patches<'a> {
    window: &'a Window,
    /// Starts at the group's first channel.
    input: &'a [f32],
    /// The channels in one group.
    channels: usize,
    /// The output's lines and columns at which the window covers no padding.
    inside: [Range<usize>; 2],
}

impl<'a> Patches<'a> {
    pub(super) fn new(window: &'a Window, input: &'a [f32], channels: usize) -> Self {
        Self { window, input, channels, inside: [window.rows.inside(), window.cols.inside()] }
    }

    /// Strips repeat along a line for as long as they touch no padding.
    fn repeat(&self, first: Pixel, height: usize) -> Repeat {
        let [lines, cols] = &self.inside;
        let is_inside = lines.contains(&first.y) && cols.contains(&first.x);
        let count = if is_inside { (cols.end - first.x) / height } else { 0 };
        if count < 2 {
            return Repeat { count: 1, pitch: 0 };
        }
        Repeat { count, pitch: height * self.window.cols.stride * self.window.channels }
    }
}

// SAFETY: every pointer comes from a slice that is as long as the segment. A repeat has the
// same taps of later pixels on the line, all of which lie inside the image.
unsafe impl Rows for Patches<'_> {
    fn shape(&self) -> [usize; 2] {
        [self.window.output_pixels(), volume(&[self.window.area(), self.channels])]
    }

    fn locate(&self, rows: Range<usize>, depth: Range<usize>, segments: &mut Segments) -> Repeat {
        let window = self.window;
        let mut pixels = [window.pixel(rows.start); TILE_ROWS];
        let repeat = self.repeat(pixels[0], rows.len());
        if depth.is_empty() {
            return repeat;
        }
        for row in 1..rows.len() {
            pixels[row] = window.next(pixels[row - 1]);
        }
        // Where a whole line of the window is contiguous, it makes one segment. That matters most
        // for a first layer, whose taps are only three values long.
        let by_lines = window.cols.dilation == 1
            && self.channels == window.channels
            && pixels.iter().all(|pixel| self.inside[1].contains(&pixel.x));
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
                assert!(values.len() >= len, "a tap overruns the image");
                values.as_ptr()
            };
            segments.push(Segment { rows: pixels.map(locate), len });
            (remaining, skipped) = (remaining - len, 0);
            across += taps_per_run;
            if across == window.cols.size {
                (down, across) = (down + 1, 0);
            }
        }
        repeat
    }
}
