//! Removing computations that change nothing.
//!
//! Only what is exact is done. `x + 0.0` stays, since it turns `-0.0` into `0.0`, and so does
//! `x * 0.0`, which is not zero for an infinity.

use runnel_core::{DType, NodeId, PartialShape, Port, Result, Tensor};

use super::keep_waiting;
use crate::passes::Rewriter;

pub(super) fn simplify(rewriter: &mut Rewriter) -> Result<()> {
    rewriter.walk(|rewriter, id| {
        if rewriter.may_be_dead(id) {
            return Ok(());
        }
        if rewriter.op_name(id) == "Assert" && flag(rewriter, rewriter.input(id, 0)) == Some(true) {
            keep_waiting(rewriter, id, |_, _| true);
            rewriter.replace(id, rewriter.bind("NoOp", [])?, vec![]);
        } else if rewriter.is_pure(id) {
            if let Some(source) = unchanged_input(rewriter, id) {
                keep_waiting(rewriter, id, |_, port| port != source);
                rewriter.forward(id, source)?;
            } else if let Some(source) = undone_input(rewriter, id) {
                rewriter.forward(id, source)?;
            }
        }
        Ok(())
    })
}

/// The input that the node's output equals.
fn unchanged_input(rewriter: &Rewriter, id: NodeId) -> Option<Port> {
    let node = rewriter.node(id);
    let (&first, rest) = node.inputs.split_first()?;
    let shape = rewriter.shape(first);
    let is_neutral = |operand, other, number| is_neutral(rewriter, operand, other, number);
    let either = |number| {
        let orders = [(first, rest[0]), (rest[0], first)].into_iter();
        orders.filter(|&(x, operand)| is_neutral(operand, x, number)).map(|(x, _)| x).next()
    };
    let keeps_shape = || has_same_shape(rewriter, first, id.output(0));
    let ints = || ints(rewriter, rest[0]);
    let is_unchanged = match node.op.name() {
        "Mul" => return either(1.0),
        "Add" | "AddV2" => return either(-0.0),
        "Select" | "SelectV2" => {
            let chosen = rest[usize::from(!flag(rewriter, first)?)];
            return has_same_shape(rewriter, rest[0], rest[1]).then_some(chosen);
        }
        "RealDiv" | "Div" => is_neutral(rest[0], first, 1.0),
        "Sub" => is_neutral(rest[0], first, 0.0),
        "AddN" => rest.is_empty(),
        "Cast" => rewriter.dtype(first) == rewriter.dtype(id.output(0)),
        "Squeeze" => keeps_shape(),
        "Reshape" | "BroadcastTo" | "Tile" => ints().is_some() && keeps_shape(),
        "Pad" => ints()?.iter().all(|&width| width == 0) && keeps_shape(),
        "Transpose" => permutation(rewriter, id)?.iter().copied().eq(0..shape.rank()?),
        "EnsureShape" => {
            let required = node.op.attrs().get::<&PartialShape>("shape").ok()?;
            shape.merge(required).is_ok_and(|merged| merged.dims() == shape.dims())
        }
        _ => false,
    };
    is_unchanged.then_some(first)
}

/// The input of the node before, if this one undoes what that did.
fn undone_input(rewriter: &Rewriter, id: NodeId) -> Option<Port> {
    let op =
        Some(rewriter.op_name(id)).filter(|op| ["Neg", "LogicalNot", "Transpose"].contains(op))?;
    let before = rewriter.producer(rewriter.input(id, 0), &[op])?;
    if op == "Transpose" {
        [id, before]
            .iter()
            .try_for_each(|&id| rewriter.constant(rewriter.input(id, 1)).map(drop))?;
        let (first, second) = (permutation(rewriter, before)?, permutation(rewriter, id)?);
        let composed = second.iter().map(|&axis| first.get(axis).copied());
        composed.eq((0..first.len()).map(Some)).then_some(())?;
    }
    Some(rewriter.input(before, 0))
}

/// The axes of a `Transpose`, if there are as many as its input is known to have.
fn permutation(rewriter: &Rewriter, id: NodeId) -> Option<Vec<usize>> {
    let (input, axes) = (rewriter.input(id, 0), rewriter.input(id, 1));
    let axes = ints(rewriter, axes).filter(|_| rewriter.shape(axes).rank() == Some(1))?;
    (rewriter.shape(input).rank()? == axes.len()).then_some(())?;
    axes.into_iter().map(|axis| axis.try_into().ok()).collect()
}

/// Whether every element of `operand` is `number`, and broadcasting with it keeps `other`'s shape.
fn is_neutral(rewriter: &Rewriter, operand: Port, other: Port, number: f64) -> bool {
    let Some(value) = &rewriter.facts(operand).value else { return false };
    let fits = match rewriter.shape(other).dims() {
        Some(dims) if value.rank() <= dims.len() => (value.shape().iter().rev())
            .zip(dims.iter().rev())
            .all(|(&size, &dim)| size == 1 || Some(size) == dim),
        _ => value.rank() == 0,
    };
    fits && is_filled_with(value, number)
}

/// Compares bits, which tell the two zeros apart.
fn is_filled_with(tensor: &Tensor, number: f64) -> bool {
    let element: &[u8] = match tensor.dtype() {
        DType::F32 => &(number as f32).to_ne_bytes(),
        DType::F64 => &number.to_ne_bytes(),
        DType::I32 => &(number as i32).to_ne_bytes(),
        DType::I64 => &(number as i64).to_ne_bytes(),
        _ => return false,
    };
    tensor.as_bytes().is_ok_and(|bytes| bytes.chunks(element.len()).all(|bits| bits == element))
}

fn has_same_shape(rewriter: &Rewriter, a: Port, b: Port) -> bool {
    let [a, b] = [a, b].map(|port| rewriter.shape(port).to_shape());
    a.is_some() && a == b
}

fn ints(rewriter: &Rewriter, port: Port) -> Option<Vec<i64>> {
    rewriter.facts(port).value.as_ref()?.to_ints().ok()
}

fn flag(rewriter: &Rewriter, port: Port) -> Option<bool> {
    rewriter.facts(port).value.as_ref().filter(|value| value.rank() == 0)?.to_scalar().ok()
}
