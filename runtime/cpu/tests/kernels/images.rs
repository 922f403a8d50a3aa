use fastrand::Rng;
use runnel_cpu::{Axis, Epilogue, Layer, PackedFilter, Pooling, Window, Work};

use crate::{RandomEpilogue, assert_close, assert_sums_close, for_each_case, pick, random_values};

fn axis(
    input: usize,
    [size, stride, dilation]: [usize; 3],
    [pad_before, pad_after]: [usize; 2],
) -> Axis {
    let starts = (pad_before + input + pad_after).saturating_sub((size - 1) * dilation);
    Axis { input, output: starts.div_ceil(stride), size, stride, dilation, pad_before }
}

fn pointwise(input: usize) -> Axis {
    axis(input, [1, 1, 1], [0, 0])
}

fn random_axis(rng: &mut Rng, input: usize) -> Axis {
    let shape = [rng.usize(1..5), pick(rng, &[1, 1, 2, 3]), pick(rng, &[1, 1, 2])];
    axis(input, shape, [rng.usize(0..4), rng.usize(0..4)])
}

/// An odd window with at most half of it over the edge, as networks have.
fn usual_axis(rng: &mut Rng, input: usize, size: usize, stride: usize) -> Axis {
    axis(input, [size, stride, 1], [rng.usize(..=size / 2), rng.usize(..=size / 2)])
}

struct Images {
    window: Window,
    data: Vec<f32>,
}

impl Images {
    fn new(rng: &mut Rng, channels: usize) -> Self {
        let (batch, is_pointwise) = (pick(rng, &[0, 1, 1, 1, 2, 3]), rng.usize(..6) == 0);
        let sizes = [rng.usize(1..9), rng.usize(1..30)];
        let axes =
            sizes.map(|size| if is_pointwise { pointwise(size) } else { random_axis(rng, size) });
        Self::under(rng, batch, axes, channels)
    }

    fn under(rng: &mut Rng, batch: usize, [rows, cols]: [Axis; 2], channels: usize) -> Self {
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

    /// Convolves with a filter of shape `[taps, channels / groups, outputs]`.
    fn convolved(&self, filter: &[f32], groups: usize, outputs: usize) -> Vec<f64> {
        let (inputs, patches) = (self.window.channels / groups, self.patches());
        let mut sums = vec![0.0; patches.len() * outputs];
        for (index, sum) in sums.iter_mut().enumerate() {
            let output = index % outputs;
            let first_channel = output / (outputs / groups) * inputs;
            for &(tap, values) in &patches[index / outputs] {
                for input in 0..inputs {
                    let weight = filter[(tap * inputs + input) * outputs + output];
                    *sum += f64::from(values[first_channel + input]) * f64::from(weight);
                }
            }
        }
        sums
    }

    fn pooled(&self, pooling: Pooling) -> Vec<f64> {
        let mut pooled = Vec::new();
        for patch in self.patches() {
            pooled.extend((0..self.window.channels).map(|channel| {
                let values = patch.iter().map(|(_, values)| f64::from(values[channel]));
                match pooling {
                    Pooling::Max => values.fold(f32::MIN.into(), f64::max),
                    Pooling::Average => values.sum::<f64>() / patch.len() as f64,
                }
            }));
        }
        pooled
    }

    /// Convolves with a random filter and epilogue, and returns what `run` makes of the same,
    /// beside the reference.
    fn convolve_both_ways(
        &self,
        rng: &mut Rng,
        groups: usize,
        outputs: usize,
        run: impl Fn(&[f32], Epilogue, &mut [f32]),
    ) -> (Vec<f32>, Vec<f64>) {
        let filter =
            random_values(rng, self.window.area() * self.window.channels / groups * outputs);
        let mut expected = self.convolved(&filter, groups, outputs);
        let epilogue = RandomEpilogue::new(rng, expected.len() / outputs.max(1), outputs);
        epilogue.apply(&mut expected);
        let mut out = vec![f32::NAN; expected.len()];
        run(&filter, epilogue.borrow(), &mut out);
        (out, expected)
    }
}

#[test]
fn convolution() {
    for_each_case(100, |cpu, rng| {
        let (groups, inputs) = (pick(rng, &[1, 1, 1, 2, 5]), pick(rng, &[0, 1, 3, 3, 17, 70, 150]));
        let outputs = groups * pick(rng, &[0, 1, 7, 16, 19, 41]);
        let images = Images::new(rng, groups * inputs);
        let shape = [images.window.rows.size, images.window.cols.size, inputs, outputs];
        let (out, expected) =
            images.convolve_both_ways(rng, groups, outputs, |filter, epilogue, out| {
                let packed = PackedFilter::new(cpu.pool, filter, shape, groups).unwrap();
                cpu.conv2d(&images.window, &images.data, &packed, epilogue, out).unwrap();
                let mut unpacked = vec![f32::NAN; filter.len()];
                packed.unpack(&mut unpacked);
                assert_eq!(unpacked, filter);
            });
        assert_sums_close(&out, &expected, images.window.area() * inputs);
    });
}

#[test]
fn winograd_convolution() {
    for_each_case(8, |cpu, rng| {
        // Few tiles and many channels, and the reverse, which is cut into blocks.
        let (most, inputs) = pick(rng, &[(12, 136), (12, 64), (20, 24), (40, 16)]);
        let (batch, outputs) = (rng.usize(1..3), pick(rng, &[16, 19, 41]));
        let axes =
            [(); 2].map(|()| rng.usize(most / 2..most)).map(|size| usual_axis(rng, size, 3, 1));
        let mut images = Images::under(rng, batch, axes, inputs);
        if rng.usize(..4) == 0 {
            let at = rng.usize(..images.data.len());
            images.data[at] = f32::NAN;
        }
        let (out, expected) =
            images.convolve_both_ways(rng, 1, outputs, |filter, epilogue, out| {
                let filter =
                    PackedFilter::new(cpu.pool, filter, [3, 3, inputs, outputs], 1).unwrap();
                cpu.fast_conv2d(&images.window, &images.data, &filter, epilogue, out).unwrap();
            });
        // Each of the sums' terms has a root mean square of a third.
        assert_close(&out, &expected, 2e-5 * (9.0 * inputs as f64).sqrt() / 3.0);
    });
}

#[test]
fn gated_convolution() {
    for_each_case(15, |cpu, rng| {
        let (batch, inputs, outputs) =
            (rng.usize(1..4), pick(rng, &[1, 17, 600]), pick(rng, &[1, 24, 70]));
        let axes = [pointwise(rng.usize(1..8)), pointwise(rng.usize(1..8))];
        let (mut images, gates) =
            (Images::under(rng, batch, axes, inputs), random_values(rng, batch * inputs));
        let (plain, pixels) = (images.data.clone(), axes[0].input * axes[1].input);
        for (index, value) in images.data.iter_mut().enumerate() {
            *value *= gates[index / (pixels * inputs) * inputs + index % inputs];
        }
        let (out, expected) =
            images.convolve_both_ways(rng, 1, outputs, |filter, epilogue, out| {
                let filter =
                    PackedFilter::new(cpu.pool, filter, [1, 1, inputs, outputs], 1).unwrap();
                cpu.gated_pointwise_conv2d(
                    [batch, pixels],
                    [&plain, &gates],
                    &filter,
                    epilogue,
                    out,
                )
                .unwrap();
            });
        assert_sums_close(&out, &expected, inputs);
    });
}

#[test]
fn depthwise_convolution() {
    for_each_case(120, |cpu, rng| {
        let (channels, multiplier) =
            (pick(rng, &[1, 3, 8, 16, 27, 70]), pick(rng, &[0, 1, 1, 1, 2, 3]));
        let images = if rng.bool() {
            Images::new(rng, channels)
        } else {
            let (size, stride) = (pick(rng, &[3, 5, 7]), rng.usize(1..3));
            let axes = [rng.usize(1..9), rng.usize(1..40)]
                .map(|input| usual_axis(rng, input, size, stride));
            Images::under(rng, 2, axes, channels)
        };
        let Images { window, data } = &images;
        let (out, expected) = images.convolve_both_ways(
            rng,
            channels,
            channels * multiplier,
            |filter, epilogue, out| {
                cpu.depthwise_conv2d(window, data, filter, multiplier, epilogue, out).unwrap();
            },
        );
        assert_sums_close(&out, &expected, window.area());
    });
}

#[test]
fn pooling() {
    for_each_case(60, |cpu, rng| {
        let channels = pick(rng, &[0, 1, 3, 8, 27, 130]);
        let (images, pooling) =
            (Images::new(rng, channels), pick(rng, &[Pooling::Max, Pooling::Average]));
        let expected = images.pooled(pooling);
        let mut out = vec![7.0; expected.len()];
        cpu.pool2d(pooling, &images.window, &images.data, &mut out);
        assert_sums_close(&out, &expected, 0);
    });
}

#[test]
fn global_average() {
    for_each_case(20, |cpu, rng| {
        let (batch, pixels, channels) =
            (rng.usize(1..4), pick(rng, &[1, 2, 49, 700]), pick(rng, &[1, 8, 27, 130]));
        let images = Images::under(
            rng,
            batch,
            [pointwise(1), axis(pixels, [pixels, 1, 1], [0, 0])],
            channels,
        );
        let mut out = vec![f32::NAN; batch * channels];
        cpu.global_average([batch, pixels, channels], &images.data, &mut out).unwrap();
        assert_sums_close(&out, &images.pooled(Pooling::Average), 0);
    });
}

/// The tests above hold each layer to the reference, and a chain must not change its result.
#[test]
fn a_chain_equals_its_layers() {
    for_each_case(16, |cpu, rng| {
        let (batch, channels) = (rng.usize(1..4), pick(rng, &[9, 400]));
        let sizes = [rng.usize(8..40), rng.usize(8..30)];
        let first_axes = if rng.bool() {
            sizes.map(pointwise)
        } else {
            sizes.map(|size| usual_axis(rng, size, 3, 1))
        };
        let images = Images::under(rng, batch, first_axes, 3);
        let [rows, cols] = first_axes.map(|axis| random_axis(rng, axis.output));
        let middle = Window { batch, rows, cols, channels };
        let last = Window { rows: pointwise(rows.output), cols: pointwise(cols.output), ..middle };

        let mut pack = |shape: [usize; 4]| {
            PackedFilter::new(cpu.pool, &random_values(rng, shape.iter().product()), shape, 1)
                .unwrap()
        };
        let expand = pack([first_axes[0].size, first_axes[1].size, 3, channels]);
        let (project, taps) =
            (pack([1, 1, channels, 5]), random_values(rng, middle.area() * channels));
        let pixels = |window: Window| batch * window.rows.output * window.cols.output;
        let shapes =
            [(pixels(images.window), channels), (pixels(middle), channels), (pixels(last), 5)];
        let epilogues = shapes.map(|(rows, cols)| RandomEpilogue::new(rng, rows, cols));
        let middle_work =
            pick(rng, &[Work::Depthwise(&taps, epilogues[1].borrow()), Work::Pool(Pooling::Max)]);
        let layers = [
            Layer { window: images.window, work: Work::Convolve(&expand, epilogues[0].borrow()) },
            Layer { window: middle, work: middle_work },
            Layer { window: last, work: Work::Convolve(&project, epilogues[2].borrow()) },
        ];
        let layers = &layers[..rng.usize(2..4)];

        let mut expected = images.data.clone();
        for (Layer { window, work }, (rows, cols)) in layers.iter().zip(shapes) {
            let (input, out) =
                (std::mem::replace(&mut expected, vec![0.0; rows * cols]), &mut expected);
            match *work {
                Work::Convolve(filter, epilogue) => {
                    cpu.conv2d(window, &input, filter, epilogue, out).unwrap()
                }
                Work::Depthwise(taps, epilogue) => {
                    cpu.depthwise_conv2d(window, &input, taps, 1, epilogue, out).unwrap()
                }
                Work::Pool(pooling) => cpu.pool2d(pooling, window, &input, out),
            }
        }
        let mut out = vec![7.0; expected.len()];
        cpu.chain(layers, &images.data, &mut out).unwrap();
        assert!(out.iter().zip(&expected).all(|(a, b)| a == b || a.is_nan() && b.is_nan()));
    });
}
