//! What a strided slice, such as `x[1, ..., None, ::-2]`, selects.

use runnel_core::{Dim, PartialShape, Result, Shape, ensure, merge_dim};
use smallvec::SmallVec;

use crate::support::movement::Region;
use crate::support::operands::{Operands, exact};

/// The attributes that have a bit for each entry of the slice.
pub(super) const MASKS: [&str; 5] =
    ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];

/// TensorFlow's masks have 32 bits, and it keeps one for an implied ellipsis.
const MAX_ENTRIES: usize = 31;

/// One end of a range.
#[derive(Clone, Copy)]
enum Bound {
    Open,
    At(i64),
    Unknown,
}

/// `count` places of an axis, `step` apart from `first` on.
struct Span {
    first: usize,
    count: usize,
    step: isize,
}

impl Span {
    /// The one place at `index`, which may count from the end.
    fn single(index: i64, size: usize) -> Result<Self> {
        let signed = size as i64;
        ensure!((-signed..signed).contains(&index), "index {index} is not in [-{size}, {size})");
        Ok(Self { first: index.rem_euclid(signed) as usize, count: 1, step: 1 })
    }

    /// The places of `begin:end:step`, as in Python.
    fn range(begin: Bound, end: Bound, step: i64, size: usize) -> Option<Self> {
        let size = size as i64;
        let (start, stop) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let resolve = |bound, open| match bound {
            Bound::Open => Some(open),
            Bound::At(at) => {
                Some((if at < 0 { at + size } else { at }).clamp(start.min(stop), start.max(stop)))
            }
            Bound::Unknown => None,
        };
        let (begin, end) = (resolve(begin, start)?, resolve(end, stop)?);
        let distance = ((end - begin) * step.signum()).max(0).unsigned_abs();
        let count = distance.div_ceil(step.unsigned_abs()) as usize;
        Some(Self { first: begin.max(0) as usize, count, step: step as isize })
    }
}

#[derive(Default)]
pub(super) struct Selection {
    /// The shape of the result.
    pub shape: PartialShape,
    /// The axes that the slice names and whose spans are known.
    spans: SmallVec<[(usize, Span); 4]>,
}

impl Selection {
    /// Applies the slice in inputs 1 to 3 to a tensor of shape `input`.
    pub fn new(cx: &dyn Operands, input: &PartialShape) -> Result<Self> {
        let lengths = [cx.length(1, "begin")?, cx.length(2, "end")?, cx.length(3, "strides")?];
        (lengths.into_iter().try_fold(None, merge_dim))
            .map_err(|error| error.context("begin, end and strides"))?;
        let (Some(dims), Some(steps)) = (input.dims(), cx.ints(3)) else {
            return Ok(Self::default());
        };
        ensure!(steps.len() <= MAX_ENTRIES, "a slice has at most {MAX_ENTRIES} entries");
        let mut masks = [0_i64; 5];
        for (mask, name) in masks.iter_mut().zip(MASKS) {
            *mask = cx.attrs().get(name)?;
        }
        let [open_begin, open_end, ellipsis, new_axis, shrink] = masks;
        ensure!(ellipsis.count_ones() <= 1, "a slice has at most one ellipsis");
        let named =
            (0..steps.len()).filter(|entry| (ellipsis | new_axis) >> entry & 1 == 0).count();
        ensure!(named <= dims.len(), "the slice has {named} indices, too many for shape {input}");

        let (begin, end) = (cx.ints(1), cx.ints(2));
        let (mut output, mut spans) = (SmallVec::<[Dim; 4]>::new(), SmallVec::new());
        let mut axis = 0;
        for (entry, &step) in steps.iter().enumerate() {
            let has = |mask: i64| mask >> entry & 1 == 1;
            if has(ellipsis) {
                output.extend_from_slice(&dims[axis..][..dims.len() - named]);
                axis += dims.len() - named;
                continue;
            }
            if has(new_axis) {
                output.push(Some(1));
                continue;
            }
            ensure!(step != 0, "the stride of axis {axis} must not be 0");
            let value = |values: &Option<Vec<i64>>| values.as_ref().map(|values| values[entry]);
            let span = if has(shrink) {
                ensure!(step > 0, "axis {axis} has a single index, so its stride must be positive");
                let span = value(&begin).zip(dims[axis]).map(|(at, size)| Span::single(at, size));
                span.transpose().map_err(|error| error.context(format_args!("axis {axis}")))?
            } else {
                let bound = |values, open| match value(values) {
                    _ if has(open) => Bound::Open,
                    value => value.map_or(Bound::Unknown, Bound::At),
                };
                let (begin, end) = (bound(&begin, open_begin), bound(&end, open_end));
                let span = dims[axis].and_then(|size| Span::range(begin, end, step, size));
                output.push(span.as_ref().map(|span| span.count));
                span
            };
            spans.extend(span.map(|span| (axis, span)));
            axis += 1;
        }
        Ok(Self { shape: output.iter().chain(&dims[axis..]).copied().collect(), spans })
    }

    /// The places that are selected from a vector, or none if they are not known.
    pub fn positions(&self) -> impl Iterator<Item = i64> {
        self.spans.iter().flat_map(|(_, span)| {
            (0..span.count as i64).map(|index| span.first as i64 + index * span.step as i64)
        })
    }

    /// During a run: where the selected elements lie, and the shape that they take.
    pub fn locate(cx: &dyn Operands, input: &Shape) -> Result<(Region, Shape)> {
        let selection = Self::new(cx, &input.into())?;
        let mut region = Region::whole(input);
        for (axis, span) in selection.spans {
            region.narrow(axis, span.first, span.count, span.step);
        }
        Ok((region, exact(&selection.shape)?))
    }
}
