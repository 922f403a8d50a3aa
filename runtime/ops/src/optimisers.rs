//! Ops that apply one step of training to a variable.

use runnel_core::{
    Complex, DType, Element, KernelContext, Op, PartialShape, Result, ShapeContext, Tensor,
    Variable, ensure,
};

use crate::forward::forward;
use crate::support::{CpuContext, Float, Number, complex, narrow, widen};
use crate::variables::{combine, update};

pub(crate) const OPS: &[Op] = &[
    APPLY_GRADIENT_DESCENT,
    RESOURCE_APPLY_GRADIENT_DESCENT,
    APPLY_MOMENTUM,
    RESOURCE_APPLY_MOMENTUM,
    RESOURCE_APPLY_KERAS_MOMENTUM,
    APPLY_ADAM,
    RESOURCE_APPLY_ADAM,
    APPLY_ADAGRAD,
    RESOURCE_APPLY_ADAGRAD,
    RESOURCE_APPLY_ADAGRAD_V2,
    APPLY_ADADELTA,
    RESOURCE_APPLY_ADADELTA,
    APPLY_RMS_PROP,
    RESOURCE_APPLY_RMS_PROP,
];

const APPLY_GRADIENT_DESCENT: Op = Op::new("ApplyGradientDescent")
    .inputs(&["var: Ref(T)", "alpha: T", "delta: T"])
    .outputs(&["out: Ref(T)"])
    .attrs(&["T: numbertype", "use_locking: bool = false"])
    .shape(|cx| cx.set_output(0, descent_shape(cx, cx.input(0))?))
    .cpu(|cx| {
        update(cx, |value, rest| dispatch!(value.dtype(), T in floats + complex => descend::<T>(value, rest)))
    })
    .no_gradient();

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

/// An op with the shape function and the kernel of `$rule`, given how many of its first inputs
/// are variables and which is the gradient. The other inputs are scalars.
macro_rules! optimiser {
    ($name:literal, $rule:ident, variables: $variables:literal, gradient: $gradient:literal) => {
        Op::new($name).no_gradient().shape(|cx| step_shape(cx, $variables, $gradient)).cpu(|cx| {
            let step = Step::new(cx, $variables, $gradient)?;
            dispatch!(step.gradient.dtype(), T in floats + complex => $rule::<T>(&step))?;
            forward(cx)
        })
    };
}

const APPLY_MOMENTUM: Op = optimiser!("ApplyMomentum", momentum, variables: 2, gradient: 3)
    .inputs(&["var: Ref(T)", "accum: Ref(T)", "lr: T", "grad: T", "momentum: T"])
    .outputs(&["out: Ref(T)"])
    .attrs(NESTEROV_ATTRS);

const RESOURCE_APPLY_MOMENTUM: Op = APPLY_MOMENTUM
    .renamed("ResourceApplyMomentum")
    .inputs(RESOURCE_MOMENTUM_INPUTS)
    .outputs(&[])
    .stateful();

const RESOURCE_APPLY_KERAS_MOMENTUM: Op =
    optimiser!("ResourceApplyKerasMomentum", keras_momentum, variables: 2, gradient: 3)
        .inputs(RESOURCE_MOMENTUM_INPUTS)
        .attrs(NESTEROV_ATTRS)
        .stateful();

const RESOURCE_MOMENTUM_INPUTS: &[&str] =
    &["var: resource", "accum: resource", "lr: T", "grad: T", "momentum: T"];

const NESTEROV_ATTRS: &[&str] =
    &["T: numbertype", "use_locking: bool = false", "use_nesterov: bool = false"];

fn momentum<T: Rooted>(step: &Step) -> Result<()> {
    let [rate, decay] = step.scalars::<T, 2>()?;
    let velocity = step.change(1, [], |old: T, grad, []| old * decay + grad)?;
    let looks_ahead = step.cx.attr("use_nesterov")?;
    step.finish([&velocity], |x: T, grad, [velocity]| {
        x - if looks_ahead { grad * rate + velocity * decay * rate } else { velocity * rate }
    })
}

fn keras_momentum<T: Rooted>(step: &Step) -> Result<()> {
    let [rate, decay] = step.scalars::<T, 2>()?;
    let advance = |velocity: T, grad: T| velocity * decay - grad * rate;
    let velocity = step.change(1, [], |old, grad, []| advance(old, grad))?;
    let looks_ahead = step.cx.attr("use_nesterov")?;
    step.finish([&velocity], |x: T, grad, [velocity]| {
        x + if looks_ahead { advance(velocity, grad) } else { velocity }
    })
}

const APPLY_ADAM: Op = optimiser!("ApplyAdam", adam, variables: 3, gradient: 9)
    .inputs(&[
        "var: Ref(T)",
        "m: Ref(T)",
        "v: Ref(T)",
        "beta1_power: T",
        "beta2_power: T",
        "lr: T",
        "beta1: T",
        "beta2: T",
        "epsilon: T",
        "grad: T",
    ])
    .outputs(&["out: Ref(T)"])
    .attrs(NESTEROV_ATTRS);

const RESOURCE_APPLY_ADAM: Op = APPLY_ADAM
    .renamed("ResourceApplyAdam")
    .inputs(&[
        "var: resource",
        "m: resource",
        "v: resource",
        "beta1_power: T",
        "beta2_power: T",
        "lr: T",
        "beta1: T",
        "beta2: T",
        "epsilon: T",
        "grad: T",
    ])
    .outputs(&[])
    .stateful();

fn adam<T: Rooted>(step: &Step) -> Result<()> {
    let [beta1_power, beta2_power, rate, beta1, beta2, epsilon] = step.scalars::<T, 6>()?;
    let rate = rate * (T::ONE - beta2_power).root() / (T::ONE - beta1_power);
    let mean = step.change(1, [], |old: T, grad, []| old + (grad - old) * (T::ONE - beta1))?;
    let square = mean_square(step, 2, beta2)?;
    let looks_ahead = step.cx.attr("use_nesterov")?;
    step.finish([&mean, &square], |x: T, grad, [mean, square]| {
        let direction = if looks_ahead { grad * (T::ONE - beta1) + beta1 * mean } else { mean };
        x - direction * rate / (square.root() + epsilon)
    })
}

/// Updates a running mean of the gradient's square.
fn mean_square<T: Number>(step: &Step, index: usize, decay: T) -> Result<Tensor> {
    step.change(index, [], |old: T, grad, []| old + (grad * grad - old) * (T::ONE - decay))
}

const APPLY_ADAGRAD: Op = optimiser!("ApplyAdagrad", adagrad, variables: 2, gradient: 3)
    .inputs(&["var: Ref(T)", "accum: Ref(T)", "lr: T", "grad: T"])
    .outputs(&["out: Ref(T)"])
    .attrs(ADAGRAD_ATTRS);

const RESOURCE_APPLY_ADAGRAD: Op = APPLY_ADAGRAD
    .renamed("ResourceApplyAdagrad")
    .inputs(&["var: resource", "accum: resource", "lr: T", "grad: T"])
    .outputs(&[])
    .stateful();

const RESOURCE_APPLY_ADAGRAD_V2: Op =
    optimiser!("ResourceApplyAdagradV2", adagrad, variables: 2, gradient: 4)
        .inputs(&["var: resource", "accum: resource", "lr: T", "epsilon: T", "grad: T"])
        .attrs(ADAGRAD_ATTRS)
        .stateful();

const ADAGRAD_ATTRS: &[&str] =
    &["T: numbertype", "use_locking: bool = false", "update_slots: bool = true"];

fn adagrad<T: Rooted>(step: &Step) -> Result<()> {
    // The first version has no epsilon, which then reads as zero.
    let [rate, epsilon] = step.scalars::<T, 2>()?;
    let grows = step.cx.attr("update_slots")?;
    let total =
        step.change(1, [], |old: T, grad, []| if grows { old + grad * grad } else { old })?;
    step.finish([&total], |x: T, grad, [total]| x - grad * rate / (total.root() + epsilon))
}

const APPLY_ADADELTA: Op = optimiser!("ApplyAdadelta", adadelta, variables: 3, gradient: 6)
    .inputs(&[
        "var: Ref(T)",
        "accum: Ref(T)",
        "accum_update: Ref(T)",
        "lr: T",
        "rho: T",
        "epsilon: T",
        "grad: T",
    ])
    .outputs(&["out: Ref(T)"])
    .attrs(&["T: numbertype", "use_locking: bool = false"]);

const RESOURCE_APPLY_ADADELTA: Op = APPLY_ADADELTA
    .renamed("ResourceApplyAdadelta")
    .inputs(&[
        "var: resource",
        "accum: resource",
        "accum_update: resource",
        "lr: T",
        "rho: T",
        "epsilon: T",
        "grad: T",
    ])
    .outputs(&[])
    .stateful();

fn adadelta<T: Rooted>(step: &Step) -> Result<()> {
    let [rate, rho, epsilon] = step.scalars::<T, 3>()?;
    let decayed = |old: T, new: T| old * rho + new * new * (T::ONE - rho);
    let delta =
        |grad: T, square: T, past: T| grad * (past + epsilon).root() / (square + epsilon).root();
    let square = step.change(1, [], |old, grad, []| decayed(old, grad))?;
    let past = widen(step.cx.input(2).to_resource::<Variable>()?.read(step.dtype)?)?;
    check_shape(&past, &step.gradient)?;
    step.change(2, [&square], |old, grad, [square]| decayed(old, delta(grad, square, old)))?;
    step.finish([&square, &past], |x: T, grad, [square, past]| x - rate * delta(grad, square, past))
}

const APPLY_RMS_PROP: Op = optimiser!("ApplyRMSProp", rms_prop, variables: 3, gradient: 7)
    .inputs(&[
        "var: Ref(T)",
        "ms: Ref(T)",
        "mom: Ref(T)",
        "lr: T",
        "rho: T",
        "momentum: T",
        "epsilon: T",
        "grad: T",
    ])
    .outputs(&["out: Ref(T)"])
    .attrs(&["T: numbertype", "use_locking: bool = false"]);

const RESOURCE_APPLY_RMS_PROP: Op = APPLY_RMS_PROP
    .renamed("ResourceApplyRMSProp")
    .inputs(&[
        "var: resource",
        "ms: resource",
        "mom: resource",
        "lr: T",
        "rho: T",
        "momentum: T",
        "epsilon: T",
        "grad: T",
    ])
    .outputs(&[])
    .stateful();

fn rms_prop<T: Rooted>(step: &Step) -> Result<()> {
    let [rate, rho, decay, epsilon] = step.scalars::<T, 4>()?;
    let square = mean_square(step, 1, rho)?;
    let velocity = step.change(2, [&square], |old: T, grad, [square]| {
        old * decay + grad * rate / (square + epsilon).root()
    })?;
    step.finish([&velocity], |x: T, _, [velocity]| x - velocity)
}

fn step_shape(cx: &mut ShapeContext, variables: usize, gradient: usize) -> Result<()> {
    // Only the ops that take references have an output.
    let takes_references = cx.output_count() > 0;
    let mut shape = cx.input(gradient).clone();
    for index in 0..variables {
        let facts = cx.input_facts(index);
        shape = shape.merge(if takes_references { &facts.shape } else { &facts.handle_shape })?;
    }
    for index in (variables..cx.input_count()).filter(|&index| index != gradient) {
        cx.input(index).with_rank(0)?;
    }
    if takes_references { cx.set_output(0, shape) } else { Ok(()) }
}

/// A number with a square root.
trait Rooted: Number {
    fn root(self) -> Self;
}

impl<T: Float> Rooted for T {
    #[inline]
    fn root(self) -> Self {
        self.sqrt()
    }
}

impl<T: Float> Rooted for Complex<T>
where
    Self: Element,
{
    fn root(self) -> Self {
        complex::narrow(complex::sqrt(complex::widen(self)))
    }
}

/// The checked inputs of one step, with half and bfloat16 widened.
///
/// Variables change one after another, each from the values that this step gave the earlier ones.
/// No two locks are ever held, so steps cannot deadlock, whichever variables they share.
struct Step<'a> {
    cx: &'a KernelContext<'a>,
    /// The variables' type.
    dtype: DType,
    gradient: Tensor,
    scalars: Vec<Tensor>,
}

impl<'a> Step<'a> {
    /// Whatever can be refused is refused here, before any variable changes.
    fn new(cx: &'a KernelContext<'a>, variables: usize, gradient: usize) -> Result<Self> {
        let (dtype, mut scalars) = (cx.input(gradient).dtype(), Vec::new());
        for (index, (input, arg)) in cx.inputs().iter().zip(&cx.op().schema().inputs).enumerate() {
            if index < variables {
                let value = input.to_resource::<Variable>()?.read(dtype)?;
                check_shape(&value, cx.input(gradient))
                    .map_err(|error| error.context(&arg.name))?;
            } else if index != gradient {
                input.dims::<0>(&arg.name)?;
                scalars.push(widen(input.clone())?);
            }
        }
        Ok(Self { cx, dtype, gradient: widen(cx.input(gradient).clone())?, scalars })
    }

    /// The scalar inputs in order, then zeros.
    fn scalars<T: Number, const N: usize>(&self) -> Result<[T; N]> {
        let mut values = [T::ZERO; N];
        for (value, scalar) in values.iter_mut().zip(&self.scalars) {
            *value = scalar.to_scalar()?;
        }
        Ok(values)
    }

    /// Sets each element of the variable at input `index` to `rule` of its old value, the
    /// gradient and the `earlier` results, and returns the new value.
    fn change<T: Number, const N: usize>(
        &self,
        index: usize,
        earlier: [&Tensor; N],
        rule: impl Fn(T, T, [T; N]) -> T + Sync,
    ) -> Result<Tensor> {
        let (gradient, mut others) = (self.gradient.as_slice::<T>()?, [&[][..]; N]);
        for (other, tensor) in others.iter_mut().zip(earlier) {
            *other = tensor.as_slice::<T>()?;
        }
        self.rewrite(index, &|value| {
            self.cx.pool().for_each_rows(value.as_mut_slice::<T>()?, 1, 1, &|start, values| {
                let others = others.map(|other| &other[start..][..values.len()]);
                for (at, (x, &grad)) in values.iter_mut().zip(&gradient[start..]).enumerate() {
                    *x = rule(*x, grad, std::array::from_fn(|other| others[other][at]));
                }
            });
            Ok(())
        })
    }

    /// Like [`Self::change`], for the variable that is being trained.
    fn finish<T: Number, const N: usize>(
        &self,
        earlier: [&Tensor; N],
        rule: impl Fn(T, T, [T; N]) -> T + Sync,
    ) -> Result<()> {
        self.change(0, earlier, rule).map(drop)
    }

    fn rewrite(&self, index: usize, change: &dyn Fn(&mut Tensor) -> Result<()>) -> Result<Tensor> {
        let mut result = Tensor::default();
        self.cx.input(index).to_resource::<Variable>()?.update(self.dtype, |value| {
            // Another run may have assigned a new shape since `new` looked.
            check_shape(value, &self.gradient)?;
            if self.dtype == self.gradient.dtype() {
                change(value)?;
            } else {
                let mut wide = widen(value.clone())?;
                change(&mut wide)?;
                *value = narrow(wide, self.dtype)?;
            }
            result = value.clone();
            Ok(())
        })?;
        widen(result)
    }
}

fn check_shape(value: &Tensor, gradient: &Tensor) -> Result<()> {
    let (shape, given) = (value.shape(), gradient.shape());
    ensure!(shape == given, "the variable has shape {shape}, but its gradient {given}");
    Ok(())
}
