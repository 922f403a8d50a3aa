//! Non-maximum suppression: keeping the best of the boxes that overlap.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use runnel_core::{
    DType, Dim, Element, KernelContext, Op, PartialShape, Result, ShapeContext, Tensor, ensure,
    invalid,
};

use super::box_count;
use crate::support::operands::{Operands, multiply_dims};
use crate::support::via_f32;

pub(super) const V2: Op = Op::new("NonMaxSuppressionV2")
    .inputs(&["boxes: T", "scores: T", "max_output_size: int32", "iou_threshold: T_threshold"])
    .outputs(&["selected_indices: int32"])
    .attrs(&["T: {half, float} = float", "T_threshold: {half, float} = float"])
    .shape(selection_shape)
    .cpu(|cx| via_f32(cx, &suppress))
    .no_gradient();

pub(super) const V3: Op = V2.renamed("NonMaxSuppressionV3").inputs(&[
    "boxes: T",
    "scores: T",
    "max_output_size: int32",
    "iou_threshold: T_threshold",
    "score_threshold: T_threshold",
]);

pub(super) const V4: Op = V3
    .renamed("NonMaxSuppressionV4")
    .outputs(&["selected_indices: int32", "valid_outputs: int32"])
    .attrs(&[
        "T: {half, float} = float",
        "T_threshold: {half, float} = float",
        "pad_to_max_output_size: bool = false",
    ]);

pub(super) const V5: Op = V2
    .renamed("NonMaxSuppressionV5")
    .inputs(&[
        "boxes: T",
        "scores: T",
        "max_output_size: int32",
        "iou_threshold: T",
        "score_threshold: T",
        "soft_nms_sigma: T",
    ])
    .outputs(&["selected_indices: int32", "selected_scores: T", "valid_outputs: int32"])
    .attrs(&["T: {half, float} = float", "pad_to_max_output_size: bool = false"]);

pub(super) const COMBINED: Op = Op::new("CombinedNonMaxSuppression")
    .inputs(&[
        "boxes: float",
        "scores: float",
        "max_output_size_per_class: int32",
        "max_total_size: int32",
        "iou_threshold: float",
        "score_threshold: float",
    ])
    .outputs(&[
        "nmsed_boxes: float",
        "nmsed_scores: float",
        "nmsed_classes: float",
        "valid_detections: int32",
    ])
    .attrs(&["pad_per_class: bool = false", "clip_boxes: bool = true"])
    .shape(|cx| {
        let [batch, kept] = combined_size(cx)?;
        cx.set_output(0, [batch, kept, Some(4)])?;
        (1..3).try_for_each(|index| cx.set_output(index, [batch, kept]))?;
        cx.set_output(3, [batch])
    })
    .cpu(suppress_combined)
    .no_gradient();

/// Two opposite corners, each as a row and a column.
type Corners = [f32; 4];

/// The area that two boxes share, as a fraction of what they cover together.
fn overlap(a: Corners, b: Corners) -> f32 {
    let sort = |[y1, x1, y2, x2]: Corners| [y1.min(y2), x1.min(x2), y1.max(y2), x1.max(x2)];
    let area =
        |[top, left, bottom, right]: Corners| (bottom - top).max(0.0) * (right - left).max(0.0);
    let (a, b) = (sort(a), sort(b));
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

/// A box, ordered by its score and then by how early it came.
#[derive(Clone, Copy, PartialEq)]
struct Candidate {
    index: usize,
    /// Never NaN, because it is above a threshold.
    score: f32,
    /// How many of the chosen boxes the score already allows for.
    compared: usize,
}

impl Eq for Candidate {}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score
            .partial_cmp(&other.score)
            .unwrap_or(Ordering::Equal)
            .then(other.index.cmp(&self.index))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

struct Rule {
    limit: usize,
    max_overlap: f32,
    min_score: f32,
    /// If positive, overlap lowers a box's score, where otherwise it would remove the box.
    sigma: f32,
}

impl Rule {
    /// Reads the inputs from `first` on, of which older ops have fewer.
    fn of(cx: &KernelContext, limit: usize, first: usize) -> Result<Self> {
        let mut values = [0.0, f32::MIN, 0.0];
        let names = ["iou_threshold", "score_threshold", "soft_nms_sigma"];
        for ((value, name), input) in values.iter_mut().zip(names).zip(&cx.inputs()[first..]) {
            input.dims::<0>(name)?;
            *value = input.to_scalar()?;
        }
        let [max_overlap, min_score, sigma] = values;
        ensure!(
            (0.0..=1.0).contains(&max_overlap),
            "iou_threshold must be in [0, 1], not {max_overlap}"
        );
        ensure!(sigma >= 0.0, "soft_nms_sigma must not be negative, but is {sigma}");
        Ok(Self { limit, max_overlap, min_score, sigma })
    }

    /// The boxes to keep, best first.
    fn choose(
        &self,
        scores: &mut dyn Iterator<Item = &f32>,
        corners: &dyn Fn(usize) -> Corners,
    ) -> Vec<Candidate> {
        let candidates =
            scores.enumerate().map(|(index, &score)| Candidate { index, score, compared: 0 });
        let mut waiting: BinaryHeap<_> =
            candidates.filter(|next| next.score > self.min_score).collect();
        let mut chosen: Vec<Candidate> = Vec::new();
        while chosen.len() < self.limit
            && let Some(next) = waiting.pop()
        {
            let own = corners(next.index);
            let mut overlaps = chosen[next.compared..]
                .iter()
                .rev()
                .map(|other| overlap(own, corners(other.index)));
            if self.sigma == 0.0 {
                if !overlaps.any(|overlap| overlap > self.max_overlap) {
                    chosen.push(next);
                }
                continue;
            }
            let scale = -0.5 / self.sigma;
            let score = overlaps
                .fold(next.score, |score, overlap| score * (scale * overlap * overlap).exp());
            if score == next.score {
                chosen.push(next);
            } else if score > self.min_score {
                waiting.push(Candidate { score, compared: chosen.len(), ..next });
            }
        }
        chosen
    }
}

fn limit(op: &dyn Operands, index: usize, what: &str, least: i64) -> Result<Dim> {
    let Some(limit) = op.scalar(index, what)? else { return Ok(None) };
    ensure!(limit >= least, "{what} must be at least {least}, not {limit}");
    Ok(Some(limit as usize))
}

fn is_padded(op: &dyn Operands) -> bool {
    op.attrs().get("pad_to_max_output_size").unwrap_or(false)
}

fn selection_shape(cx: &mut ShapeContext) -> Result<()> {
    box_count(cx, 0, "scores")?;
    let len = limit(cx, 2, "max_output_size", 0)?.filter(|_| is_padded(cx));
    (0..cx.output_count()).try_for_each(|index| {
        let is_count = index > 0 && index == cx.output_count() - 1;
        cx.set_output(index, if is_count { PartialShape::scalar() } else { [len].into() })
    })
}

/// A vector of `values` followed by zeros.
fn padded<T: Element>(len: usize, values: impl Iterator<Item = T>) -> Result<Tensor> {
    let mut vector = Tensor::zeros(T::DTYPE, &[len])?;
    vector.as_mut_slice()?.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
    Ok(vector)
}

fn suppress(cx: &mut KernelContext) -> Result<()> {
    box_count(cx, 0, "scores")?;
    let rule = Rule::of(cx, limit(cx, 2, "max_output_size", 0)?.unwrap_or(0), 3)?;
    let (boxes, _) = cx.input(0).as_slice::<f32>()?.as_chunks();
    let chosen = rule.choose(&mut cx.input(1).as_slice()?.iter(), &|index| boxes[index]);
    let (len, last) =
        (if is_padded(cx) { rule.limit } else { chosen.len() }, cx.output_count() - 1);
    if last == 2 {
        cx.set_output(1, padded(len, chosen.iter().map(|kept| kept.score))?)?;
    }
    if last > 0 {
        cx.set_output(last, Tensor::scalar(chosen.len() as i32)?)?;
    }
    cx.set_output(0, padded(len, chosen.iter().map(|kept| kept.index as i32))?)
}

/// The number of images, and the number of places for boxes in each.
fn combined_size(op: &dyn Operands) -> Result<[Dim; 2]> {
    let (boxes, scores) = (op.ranked(0, 4, "boxes")?, op.ranked(1, 3, "scores")?);
    let classes = scores.dim(2);
    let expected =
        [scores.dim(0), scores.dim(1), classes.filter(|_| boxes.dim(2) != Some(1)), Some(4)];
    let boxes = boxes.merge(&expected.into()).map_err(|_| {
        invalid!("scores of shape {scores} need boxes of shape [batch, boxes, 1 or classes, 4], not {boxes}")
    })?;
    let for_class = limit(op, 2, "max_output_size_per_class", 1)?;
    let mut kept = limit(op, 3, "max_total_size", 1)?;
    if op.attrs().get("pad_per_class")? {
        kept = kept
            .zip(multiply_dims(for_class, classes)?)
            .map(|(total, by_class)| total.min(by_class));
    }
    Ok([boxes.dim(0), kept])
}

fn suppress_combined(cx: &mut KernelContext) -> Result<()> {
    let [batch, kept] = combined_size(cx)?.map(|size| size.unwrap_or(0));
    let rule = Rule::of(cx, cx.input(2).to_int()? as usize, 4)?;
    let (variants, [_, count, classes]) = (cx.input(0).shape()[2], cx.input(1).dims("scores")?);
    let ((boxes, _), scores) =
        (cx.input(0).as_slice::<f32>()?.as_chunks(), cx.input(1).as_slice::<f32>()?);
    let clips: bool = cx.attr("clip_boxes")?;

    let floats = |dims: &[usize]| Tensor::zeros(DType::F32, dims);
    let mut outputs = [
        floats(&[batch, kept, 4])?,
        floats(&[batch, kept])?,
        floats(&[batch, kept])?,
        Tensor::zeros(DType::I32, &[batch])?,
    ];
    for (image, scores) in scores.chunks((count * classes).max(1)).enumerate() {
        let corners = |index: usize, class: usize| {
            boxes[(image * count + index) * variants + class % variants]
        };
        let mut found = Vec::new();
        for class in 0..classes {
            let chosen = rule.choose(&mut scores[class..].iter().step_by(classes), &|index| {
                corners(index, class)
            });
            found.extend(chosen.iter().map(|kept| (kept.score, class, corners(kept.index, class))));
        }
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        found.truncate(kept);
        outputs[3].as_mut_slice()?[image] = found.len() as i32;
        for (place, (score, class, corners)) in (image * kept..).zip(found) {
            let corners =
                if clips { corners.map(|corner| corner.clamp(0.0, 1.0)) } else { corners };
            outputs[0].as_mut_slice()?.as_chunks_mut().0[place] = corners;
            outputs[1].as_mut_slice()?[place] = score;
            outputs[2].as_mut_slice()?[place] = class as f32;
        }
    }
    outputs.into_iter().enumerate().try_for_each(|(index, output)| cx.set_output(index, output))
}
