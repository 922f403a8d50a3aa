//! Rounding floats to the values that a quantized model could hold.

use runnel_core::{KernelContext, Op, PartialShape, Result, Tensor, ensure};

use crate::support::operands::Operands;
use crate::support::{CpuContext, same_shape};

const ATTRS: &[&str] = &["num_bits: int = 8", "narrow_range: bool = false"];

pub(super) const FAKE_QUANT: Op = Op::new("FakeQuantWithMinMaxVars")
    .inputs(&["inputs: float", "min: float", "max: float"])
    .outputs(&["outputs: float"])
    .attrs(ATTRS)
    .shape(|cx| check_bounds(cx).and_then(|()| same_shape(cx)))
    .cpu(quantize)
    .gradient(|emit, call| {
        let inputs = [call.upstream, call.inputs].concat();
        let op = FAKE_QUANT_GRADIENT.name();
        Ok(emit.apply(op, &inputs, call.op.attrs().clone())?.into_iter().map(Some).collect())
    });

pub(super) const FAKE_QUANT_GRADIENT: Op = Op::new("FakeQuantWithMinMaxVarsGradient")
    .inputs(&["gradients: float", "inputs: float", "min: float", "max: float"])
    .outputs(&["backprops_wrt_input: float", "backprop_wrt_min: float", "backprop_wrt_max: float"])
    .attrs(ATTRS)
    .shape(|cx| {
        check_bounds(cx)?;
        cx.set_output(0, cx.input(0).merge(cx.input(1))?)?;
        (1..3).try_for_each(|index| cx.set_output(index, PartialShape::scalar()))
    })
    .cpu(quantize_gradient);

/// The bounds are the last two inputs.
fn check_bounds(op: &dyn Operands) -> Result<()> {
    op.ranked(op.count() - 2, 0, "min")?;
    op.ranked(op.count() - 1, 0, "max").map(drop)
}

/// Evenly spaced values, shifted from the bounds so that zero is one of them.
struct Grid {
    min: f32,
    max: f32,
    step: f32,
}

impl Grid {
    /// `None` if both bounds are zero, as they are before training has set them.
    fn of(cx: &KernelContext) -> Result<Option<Self>> {
        let bits: i64 = cx.attr("num_bits")?;
        ensure!((2..=16).contains(&bits), "num_bits must be from 2 to 16, not {bits}");
        check_bounds(cx)?;
        let bound = |from_end: usize| cx.input(cx.count() - from_end).to_scalar::<f32>();
        let (min, max) = (bound(2)?, bound(1)?);
        let (first, last) = (f32::from(cx.attr::<bool>("narrow_range")?), ((1 << bits) - 1) as f32);
        let step = (max - min) / (last - first);
        let zero = (first - min / step).clamp(first, last).round();
        let grid = Self { min: (first - zero) * step, max: (last - zero) * step, step };
        Ok((min != 0.0 || max != 0.0).then_some(grid))
    }
}

fn quantize(cx: &mut KernelContext) -> Result<()> {
    let Some(Grid { min, max, step }) = Grid::of(cx)? else { return cx.map_unary(|_: f32| 0.0) };
    let per_step = 1.0 / step;
    let zero = (0.5 - min * per_step).floor();
    cx.map_unary(|x: f32| {
        let capped = if x > max { max } else { x };
        let clamped = if capped < min { min } else { capped };
        ((clamped - min) * per_step - zero + 0.5).floor() * step
    })
}

/// The gradient passes straight through, but for clamped values, where it goes to the bound.
fn quantize_gradient(cx: &mut KernelContext) -> Result<()> {
    let (grid, mut slopes, inputs) = (Grid::of(cx)?, cx.take_input(0), cx.input(1));
    let (shape, given) = (inputs.shape(), slopes.shape());
    ensure!(shape == given, "the inputs have shape {shape}, but their gradients {given}");
    let mut bounds = [0.0; 2];
    if let Some(Grid { min, max, .. }) = grid {
        for (slope, &x) in slopes.as_mut_slice::<f32>()?.iter_mut().zip(inputs.as_slice::<f32>()?) {
            let given = f64::from(*slope);
            for (bound, is_beyond) in bounds.iter_mut().zip([x < min, x > max]) {
                if is_beyond {
                    (*bound, *slope) = (*bound + given, 0.0);
                }
            }
        }
    }
    cx.set_output(0, slopes)?;
    (0..2).try_for_each(|at| cx.set_output(at + 1, Tensor::scalar(bounds[at] as f32)?))
}
