//! Convolution, as matrix products.

mod patches;
mod winograd;

use patches::Patches;
use winograd::Winograd;

use crate::epilogue::Output;
use crate::gemm::{DenseRows, Product, Rows, product_cost};
use crate::memory::{self, volume};
use crate::{Cpu, Epilogue, Matrix, OutOfMemory, PackedMatrix, Pool, Window};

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

    pub(crate) fn outputs(&self) -> usize {
        self.shape[3]
    }

    fn check(&self, window: &Window, input: &[f32]) {
        window.check(input);
        let [height, width, channels, _] = self.shape;
        let actual = [height, width, volume(&[channels, self.groups.len()])];
        assert_eq!(
            actual,
            [window.rows.size, window.cols.size, window.channels],
            "wrong filter shape"
        );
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
    ) -> Result<(), OutOfMemory> {
        filter.check(window, input);
        let ([.., channels, outputs], groups) = (filter.shape, filter.groups.len());
        let pixels = window.output_pixels();
        let output = Output::new(out, pixels, outputs, epilogue);
        let convolve_group = |cpu: Cpu, group: usize| {
            let input = input.get(group * channels..).unwrap_or_default();
            let left: &dyn Rows = if window.is_pointwise() {
                &DenseRows::new(Matrix::strided(input, [pixels, channels], [window.channels, 1]))
            } else {
                &Patches::new(window, input, channels)
            };
            let (right, first_col) = (filter.groups[group].columns(), group * (outputs / groups));
            // SAFETY: the output has a row for each pixel, and each group has its own columns.
            unsafe { Product { left, gate: None, right, output: &output, first_col }.compute(cpu) }
        };
        let tasks = self.pool.task_count(product_cost(pixels, volume(&filter.shape[..3]), outputs));
        if tasks > 1 && groups >= tasks {
            self.pool.try_run(groups, &|group| convolve_group(self.alone(), group))
        } else {
            (0..groups).try_for_each(|group| convolve_group(self, group))
        }
    }

    /// Like [`Self::conv2d`], but by Winograd's method where that is faster. Its rounding error is
    /// a few times larger, and grows with the neighbouring pixels as well as with those in the sum.
    pub fn fast_conv2d(
        self,
        window: &Window,
        input: &[f32],
        filter: &PackedFilter,
        epilogue: Epilogue,
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        filter.check(window, input);
        let (outputs, activation) = (filter.outputs(), epilogue.activation);
        if let [weights] = &filter.groups[..]
            && let Some(method) = Winograd::new(window, input, weights.columns(), outputs)
        {
            let output = Output::new(out, window.output_pixels(), outputs, epilogue);
            // SAFETY: the output has a row for each pixel, and `out` is borrowed exclusively.
            if unsafe { method.convolve(self, &output) }? {
                if !activation.fits_in_tile() {
                    self.pool.for_each_rows(out, outputs, outputs / 2, &|_, run| {
                        activation.apply(self.isa, run)
                    });
                }
                return Ok(());
            }
        }
        self.conv2d(window, input, filter, epilogue, out)
    }

    /// A 1x1 convolution of images whose channels are first multiplied by `gates`, which has one
    /// value for each channel of each image. It scales the weights in their place, being fewer.
    pub fn gated_pointwise_conv2d(
        self,
        [batch, pixels]: [usize; 2],
        [input, gates]: [&[f32]; 2],
        filter: &PackedFilter,
        epilogue: Epilogue,
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        let ([1, 1, channels, outputs], [weights]) = (filter.shape, &filter.groups[..]) else {
            panic!("the filter is not pointwise");
        };
        assert_eq!(input.len(), volume(&[batch, pixels, channels]), "wrong input length");
        assert_eq!(gates.len(), volume(&[batch, channels]), "wrong number of gates");
        assert_eq!(out.len(), volume(&[batch, pixels, outputs]), "wrong output length");
        self.batch([pixels, channels, outputs], out, &|image, out| {
            let left =
                &DenseRows::new(Matrix::new(&input[image * pixels * channels..], pixels, channels));
            let epilogue = epilogue.part(image * out.len()..(image + 1) * out.len());
            let output = &Output::new(out, pixels, outputs, epilogue);
            let gate = Some(&gates[image * channels..][..channels]);
            // SAFETY: the output has the product's shape, and `out` is borrowed exclusively.
            unsafe {
                Product { left, gate, right: weights.columns(), output, first_col: 0 }.compute(self)
            }
        })
    }
}
