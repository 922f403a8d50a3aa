//! Layers that run a few lines at a time, so that what passes between them stays in L2.

use std::ops::Range;

use crate::gemm::product_cost;
use crate::memory::volume;
use crate::scratch::Scratch;
use crate::{Axis, Cpu, Epilogue, OutOfMemory, PackedFilter, Pooling, Window};

/// The most layers in a chain.
pub const MAX_CHAIN: usize = 3;

/// The values that a thread holds between layers: 256 KB.
const BAND_VALUES: usize = 64 * 1024;

/// A band with fewer pixels would not repay fetching the weights.
const MIN_BAND_PIXELS: usize = 48;

/// Two tasks that meet inside an image both compute the lines that their windows share. That pays
/// if between them they have this many lines for each shared one.
const LINES_PER_SHARED_LINE: usize = 7;

/// One step from NHWC images to NHWC images.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub window: Window,
    pub work: Work<'a>,
}

#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// As [`Cpu::conv2d`].
    Convolve(&'a PackedFilter, Epilogue<'a>),
    /// As [`Cpu::depthwise_conv2d`], with a multiplier of one.
    Depthwise(&'a [f32], Epilogue<'a>),
    /// As [`Cpu::pool2d`].
    Pool(Pooling),
}

impl Layer<'_> {
    /// The values in one line of the output.
    fn line_len(&self) -> usize {
        let channels = match self.work {
            Work::Convolve(filter, _) => filter.outputs(),
            Work::Depthwise(..) | Work::Pool(_) => self.window.channels,
        };
        volume(&[self.window.cols.output, channels])
    }

    fn lines(&self) -> usize {
        volume(&[self.window.batch, self.window.rows.output])
    }

    /// The lines of the input that two neighbouring lines of the output both read.
    fn shared_lines(&self) -> usize {
        self.window.rows.span(1).saturating_sub(self.window.rows.stride)
    }

    fn cost(&self) -> usize {
        let depth = match self.work {
            Work::Convolve(..) => volume(&[self.window.area(), self.window.channels]),
            Work::Depthwise(..) | Work::Pool(_) => self.window.area(),
        };
        product_cost(self.lines(), depth, self.line_len())
    }

    /// Slides `window` over `input`. `out` starts at element `start` of the whole output.
    fn run(
        &self,
        cpu: Cpu,
        window: &Window,
        input: &[f32],
        start: usize,
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        let part = start..start + out.len();
        match self.work {
            Work::Convolve(filter, epilogue) => {
                cpu.conv2d(window, input, filter, epilogue.part(part), out)
            }
            Work::Depthwise(filter, epilogue) => {
                cpu.depthwise_conv2d(window, input, filter, 1, epilogue.part(part), out)
            }
            Work::Pool(pooling) => {
                cpu.pool2d(pooling, window, input, out);
                Ok(())
            }
        }
    }

    /// Computes some `lines` of one image from `input`, which starts at line `first` of its own.
    fn run_lines(
        &self,
        cpu: Cpu,
        (image, lines): (usize, Range<usize>),
        (input, first): (&[f32], usize),
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        let Window { rows, cols, channels, .. } = self.window;
        let (sources, len) = (rows.sources(lines.clone()), cols.input * channels);
        let input = &input[(sources.start - first) * len..][..sources.len() * len];
        let pad_before = rows.pad_before.saturating_sub(lines.start * rows.stride);
        let band = Axis { input: sources.len(), output: lines.len(), pad_before, ..rows };
        let start = (image * rows.output + lines.start) * self.line_len();
        self.run(cpu, &Window { batch: 1, rows: band, cols, channels }, input, start, out)
    }
}

impl Cpu<'_> {
    /// Runs up to [`MAX_CHAIN`] layers, each on the output of the one before.
    pub fn chain(
        self,
        layers: &[Layer],
        input: &[f32],
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        assert!((1..=MAX_CHAIN).contains(&layers.len()), "a chain of {} layers", layers.len());
        let (last, threads) = (&layers[layers.len() - 1], self.pool.threads());
        layers[0].window.check(input);
        assert_eq!(out.len(), volume(&[last.lines(), last.line_len()]), "wrong output length");

        let cost = layers.iter().map(Layer::cost).fold(0, usize::saturating_add);
        let tasks = self.pool.task_count(cost);
        if out.is_empty() || !suits_bands(layers, tasks.min(threads)) {
            return self.layer_by_layer(layers, input, out);
        }
        let tasks = tasks.min(last.window.batch.next_multiple_of(threads));
        let task_len = last.lines().div_ceil(tasks) * last.line_len();
        self.pool.try_for_each_chunk(out, task_len, &|start, out| {
            Bands::new(self.alone(), layers, input).run(start / last.line_len(), out)
        })
    }

    fn layer_by_layer(
        self,
        layers: &[Layer],
        input: &[f32],
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        let (first, rest) = (&layers[0], &layers[1..]);
        if rest.is_empty() {
            return first.run(self, &first.window, input, 0, out);
        }
        let mut between = Scratch::new(volume(&[first.lines(), first.line_len()]))?;
        first.run(self, &first.window, input, 0, &mut between)?;
        self.layer_by_layer(rest, &between, out)
    }
}

/// Whether `threads` threads had better go band by band than layer by layer.
fn suits_bands(layers: &[Layer], threads: usize) -> bool {
    let Window { batch, rows, cols, .. } = layers[layers.len() - 1].window;
    let shared = layers.iter().skip(1).map(Layer::shared_lines).fold(1, usize::max);
    let repeats_little = batch.is_multiple_of(threads)
        || 2 * batch * rows.output / threads >= shared.saturating_mul(LINES_PER_SHARED_LINE);
    repeats_little
        && rows.output * cols.output >= MIN_BAND_PIXELS
        && layers.iter().all(|layer| layer.line_len() > 0 && layer.window.rows.touches_input())
}

/// One thread's walk down the images.
struct Bands<'a> {
    cpu: Cpu<'a>,
    /// All the layers but the last.
    inner: &'a [Layer<'a>],
    last: &'a Layer<'a>,
    input: &'a [f32],
}

/// The lines of an inner layer's output that are at hand.
#[derive(Default)]
struct Held<'a> {
    values: &'a mut [f32],
    lines: Range<usize>,
}

impl<'a> Bands<'a> {
    fn new(cpu: Cpu<'a>, layers: &'a [Layer<'a>], input: &'a [f32]) -> Self {
        let (inner, last) = layers.split_at(layers.len() - 1);
        Self { cpu, inner, last: &last[0], input }
    }

    /// The most values of each inner layer that `height` lines of the output need.
    fn lens(&self, height: usize) -> [usize; MAX_CHAIN] {
        let (mut lens, mut reader, mut lines) = ([0; MAX_CHAIN], self.last, height);
        for (len, layer) in lens.iter_mut().zip(self.inner).rev() {
            lines = reader.window.rows.span(lines).min(reader.window.rows.input);
            (*len, reader) = (volume(&[lines, layer.line_len()]), layer);
        }
        lens
    }

    /// Fills `out` with the lines from number `line` on, counted through all the images.
    fn run(&self, mut line: usize, mut out: &mut [f32]) -> Result<(), OutOfMemory> {
        let (Window { rows, cols, .. }, line_len) = (self.last.window, self.last.line_len());
        let total = |height| self.lens(height).into_iter().fold(0, usize::saturating_add);
        let least = MIN_BAND_PIXELS.div_ceil(cols.output);
        let fitting = (least..=rows.output).take_while(|&height| total(height) <= BAND_VALUES);
        let height = fitting.last().unwrap_or(least);

        let mut scratch = Scratch::new(total(height))?;
        let mut free = &mut scratch[..];
        let mut held = self
            .lens(height)
            .map(|len| Held { values: free.split_off_mut(..len).unwrap_or_default(), lines: 0..0 });
        while !out.is_empty() {
            let (image, y) = (line / rows.output, line % rows.output);
            if y == 0 {
                held.iter_mut().for_each(|held| held.lines = 0..0);
            }
            let left = (rows.output - y).min(out.len() / line_len);
            let count = left.div_ceil(left.div_ceil(height));
            let band = out.split_off_mut(..count * line_len).unwrap_or_default();
            self.compute(self.last, &mut held[..self.inner.len()], (image, y..y + count), band)?;
            line += count;
        }
        Ok(())
    }

    /// Computes some lines of `layer`, after what they need of the layers that `held` is for.
    fn compute(
        &self,
        layer: &Layer,
        held: &mut [Held],
        (image, lines): (usize, Range<usize>),
        out: &mut [f32],
    ) -> Result<(), OutOfMemory> {
        let Some((source, earlier)) = held.split_last_mut() else {
            let input = &self.input[image * (self.input.len() / layer.window.batch)..];
            return layer.run_lines(self.cpu, (image, lines), (input, 0), out);
        };
        let (before, needed) =
            (&self.inner[earlier.len()], layer.window.rows.sources(lines.clone()));
        let (len, kept) = (before.line_len(), source.lines.end.saturating_sub(needed.start));
        let end = source.lines.len() * len;
        source.values.copy_within(end - kept * len..end, 0);
        if kept < needed.len() {
            let missing = &mut source.values[kept * len..needed.len() * len];
            self.compute(before, earlier, (image, needed.start + kept..needed.end), missing)?;
        }
        source.lines = needed;
        layer.run_lines(self.cpu, (image, lines), (source.values, source.lines.start), out)
    }
}
