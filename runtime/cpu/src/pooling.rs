//! Max and average pooling, vectorized over channels.

use crate::memory::volume;
use crate::simd::{Kernel, LANES, Vector};
use crate::window::Pixel;
use crate::{Cpu, Window};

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
        let cost = volume(&[window.area(), channels.div_ceil(LANES)]);
        self.pool.for_each_rows(out, channels, cost, &|first, out| {
            self.isa.run(Pixels { pooling, window, input, first, out });
        });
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
        let is_max = pooling == Pooling::Max;
        let mut pixel = window.pixel(first);
        for out in out.chunks_exact_mut(window.channels) {
            let (down, across) = (window.rows.taps(pixel.y), window.cols.taps(pixel.x));
            let count = V::splat((down.len() * across.len()) as f32);
            for (index, out) in out.chunks_mut(LANES).enumerate() {
                let mut result = V::splat(if is_max { f32::MIN } else { 0.0 });
                for down in down.clone() {
                    let y = window.rows.source(pixel.y, down);
                    for across in across.clone() {
                        let x = window.cols.source(pixel.x, across);
                        let start = window.offset(Pixel { y, x, ..pixel }) + index * LANES;
                        // Lanes past the last channel hold the next pixel and are never stored.
                        let value = V::load(&input[start..]);
                        result = if is_max { result.at_least(value) } else { result + value };
                    }
                }
                if is_max { result } else { result / count }.store(out);
            }
            pixel = window.next(pixel);
        }
    }
}
