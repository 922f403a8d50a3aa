//! An einsum of two tensors, as a batch of matrix products between transpositions.

use runnel_core::{KernelContext, Result, Tensor, ensure, invalid};

use super::epilogue::Epilogue;
use super::product::{Matrices, multiply};
use super::region::Region;
use super::{GpuOp, output_shape};
use crate::gpu::Gpu;

pub(super) const OPS: &[GpuOp] = &[GpuOp::new("Einsum", einsum)];

/// A letter, or an axis under an ellipsis, counted from its end.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    Letter(char),
    Hidden(usize),
}

/// A shape with a label for each axis.
struct Labelled(Vec<(Label, usize)>);

impl Labelled {
    fn new(term: &str, dims: &[usize]) -> Self {
        let (before, after) = term.split_once("...").unwrap_or((term, ""));
        let hidden = dims.len().saturating_sub(before.chars().count() + after.chars().count());
        let [before, after] = [before, after].map(|part| part.chars().map(Label::Letter));
        let labels = before.chain((0..hidden).rev().map(Label::Hidden)).chain(after);
        Self(labels.zip(dims.iter().copied()).collect())
    }

    /// The axes that `one` has if `in_one`, or else lacks, and likewise for `other`.
    fn select(&self, (one, in_one): (&Self, bool), (other, in_other): (&Self, bool)) -> Self {
        let is_wanted =
            |axis: &_| one.0.contains(axis) == in_one && other.0.contains(axis) == in_other;
        Self(self.0.iter().copied().filter(is_wanted).collect())
    }

    fn joined(groups: [&Self; 3]) -> Self {
        Self(groups.iter().flat_map(|group| &group.0).copied().collect())
    }

    fn dims(&self) -> Vec<usize> {
        self.0.iter().map(|(_, size)| *size).collect()
    }

    fn len(&self) -> usize {
        self.dims().iter().product()
    }

    /// `tensor`, which has these axes, in the order of `wanted`. This fails for a diagonal, for a
    /// broadcast, and for an axis that is summed within one input.
    fn arrange<'a>(&self, tensor: &'a Tensor, wanted: &Self) -> Result<Region<'a>> {
        let order = wanted.0.iter().map(|axis| self.0.iter().position(|own| own == axis));
        let order =
            order.collect::<Option<Vec<_>>>().ok_or_else(|| invalid!("an axis is missing"))?;
        Region::reshaped(tensor, &self.dims())?.permuted(&order)
    }

    /// `tensor` as `[batch, rows, columns]`, or with `true` as `[batch, columns, rows]` if that
    /// saves a copy.
    fn stack(
        &self,
        gpu: &Gpu,
        tensor: &Tensor,
        [batch, rows, columns]: [&Self; 3],
    ) -> Result<(Tensor, bool)> {
        let straight = self.arrange(tensor, &Self::joined([batch, rows, columns]))?;
        let turned = self.arrange(tensor, &Self::joined([batch, columns, rows]))?;
        Ok(match turned.is_dense() && !straight.is_dense() {
            true => (turned.read(gpu, &[batch.len(), columns.len(), rows.len()])?, true),
            false => (straight.read(gpu, &[batch.len(), rows.len(), columns.len()])?, false),
        })
    }
}

fn einsum(gpu: &Gpu, cx: &mut KernelContext) -> Result<()> {
    let shape = output_shape(cx)?;
    let (inputs, result) = cx.attr::<&str>("equation")?.split_once("->").unwrap_or_default();
    let (first, second) = inputs.split_once(',').ok_or_else(|| invalid!("there is one input"))?;
    ensure!(cx.inputs().len() == 2, "there are not two inputs");
    let left = Labelled::new(first, cx.input(0).shape());
    let (right, output) =
        (Labelled::new(second, cx.input(1).shape()), Labelled::new(result, &shape));

    let batch = output.select((&left, true), (&right, true));
    let rows = left.select((&output, true), (&right, false));
    let columns = right.select((&output, true), (&left, false));
    let depth = left.select((&right, true), (&output, false));

    let (left, turns_left) = left.stack(gpu, cx.input(0), [&batch, &rows, &depth])?;
    let (right, turns_right) = right.stack(gpu, cx.input(1), [&batch, &depth, &columns])?;
    let (left, right) = (Matrices::of(&left, turns_left)?, Matrices::of(&right, turns_right)?);
    let product = multiply(gpu, left, right, Epilogue::NONE)?;
    let arranged = Labelled::joined([&batch, &rows, &columns]).arrange(&product, &output)?;
    cx.set_output(0, arranged.read(gpu, &shape)?)
}
