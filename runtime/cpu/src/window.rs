//! The geometry of a window that slides over NHWC images.

use std::ops::Range;

use crate::memory::volume;

/// How a window moves along one dimension. Positions outside the input are padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    /// The number of taps in the window.
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad_before: usize,
}

impl Axis {
    /// The taps of the window at output position `at` that fall inside the input.
    #[inline]
    pub fn taps(&self, at: usize) -> Range<usize> {
        let start = at * self.stride;
        let taps_before = |position: usize| {
            let distance = position.saturating_sub(start);
            // Division is slow, and dilation rare.
            self.size.min(if self.dilation > 1 {
                distance.div_ceil(self.dilation)
            } else {
                distance
            })
        };
        taps_before(self.pad_before)..taps_before(self.pad_before + self.input)
    }

    /// The input position under `tap` at output position `at`: `input` or more for padding.
    #[inline]
    pub fn source(&self, at: usize, tap: usize) -> usize {
        (at * self.stride + tap * self.dilation).wrapping_sub(self.pad_before)
    }

    /// The output positions at which the window covers no padding.
    pub(crate) fn inside(&self) -> Range<usize> {
        let starts = (self.pad_before + self.input + 1).saturating_sub(self.span(1));
        self.pad_before.div_ceil(self.stride)..starts.div_ceil(self.stride).min(self.output)
    }

    /// How many positions, of input or of padding, so many neighbouring windows stretch over.
    pub(crate) fn span(&self, outputs: usize) -> usize {
        let last_start = outputs.saturating_sub(1) * self.stride;
        last_start + self.size.saturating_sub(1) * self.dilation + 1
    }

    /// The input positions that the windows at some output positions stretch over.
    pub(crate) fn sources(&self, outputs: Range<usize>) -> Range<usize> {
        let start = outputs.start * self.stride;
        let clamp = |padded: usize| padded.saturating_sub(self.pad_before).min(self.input);
        clamp(start)..clamp(start + self.span(outputs.len()))
    }

    /// Whether there are windows, and none stretches over padding alone.
    pub(crate) fn touches_input(&self) -> bool {
        let touches = |at: usize| !self.sources(at..at + 1).is_empty();
        self.output > 0 && touches(0) && touches(self.output - 1)
    }

    fn is_pointwise(&self) -> bool {
        (self.size, self.stride, self.pad_before, self.output) == (1, 1, 0, self.input)
    }

    /// Rules out overflow in the methods above, which unchecked reads depend on.
    fn check(&self) {
        let last = volume(&[self.output.saturating_sub(1), self.stride])
            .saturating_add(volume(&[self.size.saturating_sub(1), self.dilation]));
        let end = self.pad_before.saturating_add(self.input);
        let moves = self.stride > 0 && self.dilation > 0;
        assert!(moves && last.max(end) <= isize::MAX as usize, "bad window: {self:?}");
    }
}

/// A batch of NHWC images and a window over their rows and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub batch: usize,
    pub rows: Axis,
    pub cols: Axis,
    /// The channels of the input.
    pub channels: usize,
}

impl Window {
    /// The number of taps in the window.
    pub fn area(&self) -> usize {
        volume(&[self.rows.size, self.cols.size])
    }

    /// Whether each pixel of the output has only the same pixel of the input under it.
    pub fn is_pointwise(&self) -> bool {
        self.rows.is_pointwise() && self.cols.is_pointwise()
    }

    /// The offsets in the input of the pixels under the window at the output's pixel `index`, each
    /// with the number of its tap. Padding is left out.
    pub fn sources(&self, index: usize) -> impl Iterator<Item = (usize, usize)> {
        let Pixel { image, y, x } = self.pixel(index);
        self.rows.taps(y).flat_map(move |down| {
            self.cols.taps(x).map(move |across| {
                let (y, x) = (self.rows.source(y, down), self.cols.source(x, across));
                (self.offset(Pixel { image, y, x }), down * self.cols.size + across)
            })
        })
    }

    pub(crate) fn output_pixels(&self) -> usize {
        volume(&[self.batch, self.rows.output, self.cols.output])
    }

    /// The output's pixel number `index`.
    #[inline]
    pub(crate) fn pixel(&self, index: usize) -> Pixel {
        let (line, x) = (index / self.cols.output, index % self.cols.output);
        Pixel { image: line / self.rows.output, y: line % self.rows.output, x }
    }

    /// The output pixel that follows `pixel` in memory.
    #[inline]
    pub(crate) fn next(&self, pixel: Pixel) -> Pixel {
        if pixel.x + 1 < self.cols.output {
            Pixel { x: pixel.x + 1, ..pixel }
        } else if pixel.y + 1 < self.rows.output {
            Pixel { y: pixel.y + 1, x: 0, ..pixel }
        } else {
            Pixel { image: pixel.image + 1, y: 0, x: 0 }
        }
    }

    /// The offset of an input pixel's first channel.
    #[inline]
    pub(crate) fn offset(&self, pixel: Pixel) -> usize {
        ((pixel.image * self.rows.input + pixel.y) * self.cols.input + pixel.x) * self.channels
    }

    pub(crate) fn check(&self, input: &[f32]) {
        self.rows.check();
        self.cols.check();
        let len = volume(&[self.batch, self.rows.input, self.cols.input, self.channels]);
        assert_eq!(input.len(), len, "wrong input length");
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Pixel {
    pub image: usize,
    pub y: usize,
    pub x: usize,
}
