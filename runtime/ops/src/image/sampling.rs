//! Which input pixels make an output pixel, along one axis. The arithmetic is in `f32` and in
//! TensorFlow's order, because its rounding decides which pixels those are.

use runnel_core::{Attrs, Result, ensure, error};

/// A position between two pixels.
#[derive(Clone, Copy)]
pub(super) struct Between {
    pub lower: usize,
    pub upper: usize,
    /// How far it is toward `upper`.
    pub share: f32,
}

impl Between {
    pub(super) fn new(position: f32, size: usize) -> Self {
        let pixel = |position: f32| (position as usize).min(size - 1);
        Self {
            lower: pixel(position),
            upper: pixel(position.ceil()),
            share: position - position.floor(),
        }
    }
}

/// Sets the channels of one pixel from the four around it, in an image `width` pixels wide.
#[inline]
pub(super) fn interpolate(image: &[f32], width: usize, [y, x]: [Between; 2], out: &mut [f32]) {
    let channels = out.len();
    let pixel = |y: usize, x: usize| &image[(y * width + x) * channels..][..channels];
    let top = pixel(y.lower, x.lower).iter().zip(pixel(y.lower, x.upper));
    let bottom = pixel(y.upper, x.lower).iter().zip(pixel(y.upper, x.upper));
    for (out, (top, bottom)) in out.iter_mut().zip(top.zip(bottom)) {
        let across = |(left, right): (&f32, &f32)| left + (right - left) * x.share;
        *out = across(top) + (across(bottom) - across(top)) * y.share;
    }
}

/// Up to four pixels, each with its weight.
pub(super) type Taps = [(usize, f32); 4];

/// How one axis is stretched.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    input: usize,
    output: usize,
    scale: f32,
    aligns_corners: bool,
    centres_pixels: bool,
}

impl Stretch {
    pub(super) fn new(attrs: &Attrs, input: usize, output: usize) -> Result<Self> {
        let (aligns_corners, centres_pixels): (bool, bool) =
            (attrs.get("align_corners")?, attrs.get("half_pixel_centers")?);
        ensure!(
            !(aligns_corners && centres_pixels),
            "set at most one of align_corners and half_pixel_centers"
        );
        ensure!(input > 0, "the image must have at least one row and one column");
        let ends = usize::from(aligns_corners && output > 1);
        let scale = (input - ends) as f32 / (output - ends) as f32;
        Ok(Self { input, output, scale, aligns_corners, centres_pixels })
    }

    /// `sample` of each output position.
    pub(super) fn table<T>(self, sample: fn(Self, usize) -> T) -> Result<Vec<T>> {
        let mut table = Vec::new();
        table.try_reserve_exact(self.output).map_err(|_| {
            error!(ResourceExhausted, "out of memory for an image of size {}", self.output)
        })?;
        table.extend((0..self.output).map(|at| sample(self, at)));
        Ok(table)
    }

    fn position(self, at: usize) -> f32 {
        if self.centres_pixels {
            (at as f32 + 0.5) * self.scale - 0.5
        } else {
            at as f32 * self.scale
        }
    }

    pub(super) fn nearest(self, at: usize) -> usize {
        let position = (at as f32 + if self.centres_pixels { 0.5 } else { 0.0 }) * self.scale;
        let pixel = if self.aligns_corners { position.round() } else { position };
        (pixel as usize).min(self.input - 1)
    }

    pub(super) fn between(self, at: usize) -> Between {
        Between::new(self.position(at), self.input)
    }

    pub(super) fn nearest_taps(self, at: usize) -> Taps {
        [(self.nearest(at), 1.0), (0, 0.0), (0, 0.0), (0, 0.0)]
    }

    pub(super) fn linear_taps(self, at: usize) -> Taps {
        let Between { lower, upper, share } = self.between(at);
        [(lower, 1.0 - share), (upper, share), (0, 0.0), (0, 0.0)]
    }

    /// Keys' cubic convolution. With centred pixels, those outside the image count for nothing;
    /// otherwise the edge is repeated.
    pub(super) fn cubic_taps(self, at: usize) -> Taps {
        // TensorFlow reads the weights from a table with this many steps to a pixel.
        const STEPS: f32 = 1024.0;
        let position = self.position(at);
        let offset = f64::from(((position - position.floor()) * STEPS).round_ties_even() / STEPS);
        let a = if self.centres_pixels { -0.5 } else { -0.75 };
        let taps = [-1, 0, 1, 2].map(|step: i32| {
            let (pixel, x) =
                (position.floor() as i64 + i64::from(step), (f64::from(step) - offset).abs());
            let weight = match step {
                0 | 1 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
                _ => (((x - 5.0) * x + 8.0) * x - 4.0) * a,
            };
            let inside = pixel.clamp(0, self.input as i64 - 1);
            (
                inside as usize,
                if self.centres_pixels && inside != pixel { 0.0 } else { weight as f32 },
            )
        });
        if !self.centres_pixels {
            return taps;
        }
        let total: f32 = taps.iter().map(|(_, weight)| weight).sum();
        taps.map(|(pixel, weight)| (pixel, weight * (1.0 / total)))
    }
}
