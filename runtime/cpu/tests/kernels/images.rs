use fastrand::Rng;
use runnel_cpu::{Axis, PackedFilter, Pooling, Window};

use crate::{RandomEpilogue, assert_sums_close, for_each_case, pick, random_values};

fn random_axis(rng: &mut Rng, is_pointwise: bool) -> Axis {
    let input = rng.usize(1..15);
    if is_pointwise {
        return Axis { input, output: input, size: 1, stride: 1, dilation: 1, pad_before: 0 };
    }
    let (size, stride, dilation) =
        (rng.usize(1..5), pick(rng, &[1, 1, 2, 3]), pick(rng, &[1, 1, 2]));
    let (pad_before, pad_after) = (rng.usize(0..4), rng.usize(0..4));
    let starts = (pad_before + input + pad_after).saturating_sub((size - 1) * dilation);
    Axis { input, output: starts.div_ceil(stride), size, stride, dilation, pad_before }
}

struct Images {
    window: Window,
    data: Vec<f32>,
}

impl Images {
    fn new(rng: &mut Rng, channels: usize) -> Self {
        let (batch, is_pointwise) = (pick(rng, &[0, 1, 1, 1, 2, 3]), rng.usize(..6) == 0);
        let [rows, cols] = [(); 2].map(|()| random_axis(rng, is_pointwise));
        let data = random_values(rng, batch * rows.input * cols.input * channels);
        Self { window: Window { batch, rows, cols, channels }, data }
    }

    /// For each output pixel, the taps inside the image, each with the channels under it.
    fn patches(&self) -> Vec<Vec<(usize, &[f32])>> {
        let Window { batch, rows, cols, channels } = self.window;
        let position = |axis: Axis, at: usize, tap: usize| {
            let padded = at * axis.stride + tap * axis.dilation;
            padded.checked_sub(axis.pad_before).filter(|&position| position < axis.input)
        };
        let patch = |pixel: usize| {
            let (image, y) = (pixel / cols.output / rows.output, pixel / cols.output % rows.output);
            let under = move |tap: usize| {
                let y = position(rows, y, tap / cols.size)?;
                let x = position(cols, pixel % cols.output, tap % cols.size)?;
                let start = ((image * rows.input + y) * cols.input + x) * channels;
                Some((tap, &self.data[start..start + channels]))
            };
            (0..rows.size * cols.size).filter_map(under).collect()
        };
        (0..batch * rows.output * cols.output).map(patch).collect()
    }

    /// Convolves with a filter of shape `[taps, channels / groups, outputs]`, then applies a random
    /// epilogue, and compares what `run` makes of the same.
    fn check_convolution(
        &self,
        rng: &mut Rng,
        groups: usize,
        outputs: usize,
        run: impl Fn(&[f32], &RandomEpilogue, &mut [f32]),
    ) {
        let (inputs, patches) = (self.window.channels / groups, self.patches());
        let filter = random_values(rng, self.window.area() * inputs * outputs);
        let mut expected = vec![0.0; patches.len() * outputs];
        for (index, sum) in expected.iter_mut().enumerate() {
            let output = index % outputs;
            let first_channel = output / (outputs / groups) * inputs;
            for &(tap, values) in &patches[index / outputs] {
                for input in 0..inputs {
                    let weight = filter[(tap * inputs + input) * outputs + output];
                    *sum += f64::from(values[first_channel + input]) * f64::from(weight);
                }
            }
        }
        let epilogue = RandomEpilogue::new(rng, patches.len(), outputs);
        epilogue.apply(&mut expected);
        let mut out = vec![f32::NAN; expected.len()];
        run(&filter, &epilogue, &mut out);
        assert_sums_close(&out, &expected, self.window.area() * inputs);
    }
}

#[test]
fn convolution() {
    for_each_case(100, |cpu, rng| {
        let (groups, inputs) = (pick(rng, &[1, 1, 1, 2, 5]), pick(rng, &[0, 1, 3, 3, 17, 70, 150]));
        let outputs = groups * pick(rng, &[0, 1, 7, 16, 19, 41]);
        let images = Images::new(rng, groups * inputs);
        let shape = [images.window.rows.size, images.window.cols.size, inputs, outputs];
        images.check_convolution(rng, groups, outputs, |filter, epilogue, out| {
            let filter = PackedFilter::new(cpu.pool, filter, shape, groups).unwrap();
            cpu.conv2d(&images.window, &images.data, &filter, epilogue.borrow(), out);
        });
    });
}

#[test]
fn depthwise_convolution() {
    for_each_case(80, |cpu, rng| {
        let (channels, multiplier) =
            (pick(rng, &[1, 3, 8, 16, 27, 130]), pick(rng, &[0, 1, 1, 1, 2, 3]));
        let images = Images::new(rng, channels);
        images.check_convolution(rng, channels, channels * multiplier, |filter, epilogue, out| {
            let Images { window, data } = &images;
            cpu.depthwise_conv2d(window, data, filter, multiplier, epilogue.borrow(), out).unwrap();
        });
    });
}

#[test]
fn pooling() {
    for_each_case(60, |cpu, rng| {
        let channels = pick(rng, &[0, 1, 3, 8, 27, 130]);
        let (images, pooling) =
            (Images::new(rng, channels), pick(rng, &[Pooling::Max, Pooling::Average]));
        let mut expected = Vec::new();
        for patch in images.patches() {
            expected.extend((0..channels).map(|channel| {
                let values = patch.iter().map(|(_, values)| f64::from(values[channel]));
                match pooling {
                    Pooling::Max => values.fold(f32::MIN.into(), f64::max),
                    Pooling::Average => values.sum::<f64>() / patch.len() as f64,
                }
            }));
        }
        let mut out = vec![7.0; expected.len()];
        cpu.pool2d(pooling, &images.window, &images.data, &mut out);
        assert_sums_close(&out, &expected, 0);
    });
}
