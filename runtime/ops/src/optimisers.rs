//! Ops that apply one step of training to a variable.

use runnel_core::{Op, PartialShape, Result, ShapeContext, Tensor};

use crate::support::Number;
use crate::variables::{combine, update};

pub(crate) const OPS: &[Op] = &[APPLY_GRADIENT_DESCENT, RESOURCE_APPLY_GRADIENT_DESCENT];

const APPLY_GRADIENT_DESCENT: Op = Op::new("ApplyGradientDescent")
    .inputs(&["var: Ref(T)", "alpha: T", "delta: T"])
    .outputs(&["out: Ref(T)"])
    .attrs(&["T: numbertype", "use_locking: bool = false"])
    .shape(|cx| cx.set_output(0, descent_shape(cx, cx.input(0))?))
    .cpu(|cx| {
        update(cx, |value, rest| dispatch!(value.dtype(), T in floats + complex => descend::<T>(value, rest)))
    });

const RESOURCE_APPLY_GRADIENT_DESCENT: Op = APPLY_GRADIENT_DESCENT
    .renamed("ResourceApplyGradientDescent")
    .inputs(&["var: resource", "alpha: T", "delta: T"])
    .outputs(&[])
    .stateful()
    .shape(|cx| descent_shape(cx, &cx.input_facts(0).handle_shape).map(drop));

fn descent_shape(cx: &ShapeContext, variable: &PartialShape) -> Result<PartialShape> {
    cx.input(1).with_rank(0)?;
    variable.merge(cx.input(2))
}

fn descend<T: Number>(value: &mut Tensor, operands: &[Tensor]) -> Result<()> {
    operands[0].dims::<0>("alpha")?;
    let alpha = operands[0].to_scalar::<T>()?;
    combine(value, &operands[1], |x: T, delta| x - alpha * delta)
}
