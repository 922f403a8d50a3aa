//! Ops that do the work of several. Only the optimizer makes them; docs/fusion.md says when.

mod attention;
mod dense;
mod elementwise;
mod normalize;
mod recurrence;
mod routine;

use runnel_core::{Attrs, Op, Result, Tensor, ensure};

pub(crate) const OPS: &[Op] = &[
    attention::ATTENTION,
    dense::DENSE,
    elementwise::ELEMENTWISE,
    normalize::NORMALIZE,
    recurrence::RECURRENCE,
];

/// Where two optional inputs are, which follow the `required` ones. `counts` names the attributes
/// that say whether each is there.
fn optional_inputs(
    attrs: &Attrs,
    required: usize,
    counts: [&str; 2],
) -> Result<[Option<usize>; 2]> {
    let [first, second] = [attrs.get::<usize>(counts[0])?, attrs.get(counts[1])?];
    ensure!(first <= 1 && second <= 1, "{} and {} must each be 0 or 1", counts[0], counts[1]);
    Ok([(first == 1).then_some(required), (second == 1).then_some(required + first)])
}

/// The `len` values of an input, if there is one. `what` names it in the error.
fn optional_values<'a>(
    inputs: &'a [Tensor],
    index: Option<usize>,
    len: usize,
    what: &str,
) -> Result<Option<&'a [f32]>> {
    let Some(input) = index.map(|index| &inputs[index]) else { return Ok(None) };
    ensure!(input.len() == len, "{what} must have {len} values, but has shape {}", input.shape());
    input.as_slice().map(Some)
}
