//! One op on a tape, with those of its tensors that its gradient will read.

use std::sync::Arc;

use runnel_core::{Attrs, BoundOp, DType, Gradient, Result, Shape, ensure};

use super::check_gradient;
use super::recipe::Recipe;
use crate::eager::{Context, TensorHandle};
use crate::function::callee;

/// Gives the gradient of each input. `None`, or a list that ends early, means that none flows.
pub type CustomGradient =
    Arc<dyn Fn(&BackwardCall) -> Result<Vec<Option<TensorHandle>>> + Send + Sync>;

/// What a [`CustomGradient`] is told.
pub struct BackwardCall<'a> {
    pub context: &'a Context,
    /// That of the op, or of the function that it called.
    pub name: &'a str,
    pub attrs: &'a Attrs,
    pub inputs: &'a [TensorHandle],
    pub outputs: &'a [TensorHandle],
    /// The gradient that has reached each output.
    pub upstream: &'a [Option<TensorHandle>],
    /// Whether the gradient of each input will be used.
    pub wanted: &'a [bool],
}

/// The name and the attributes by which `op` is known to custom gradients.
pub(super) fn identity(op: &BoundOp) -> (&str, &Attrs) {
    callee(op).unwrap_or((op.name(), op.attrs()))
}

/// An input or an output of the op.
pub(super) struct Operand {
    pub shape: Shape,
    pub handle: Option<TensorHandle>,
}

pub(super) struct Entry {
    op: Arc<BoundOp>,
    /// The inputs, and then the outputs.
    operands: Vec<Operand>,
    rule: Rule,
}

enum Rule {
    /// For when a gradient reaches every output. An error counts only if one reaches any.
    BuiltIn(Result<Arc<Recipe>>),
    Custom(CustomGradient),
}

impl Entry {
    /// `operands` are the inputs and then the outputs, and `wanted` has a flag for each input.
    pub(super) fn new(
        context: &Context,
        op: &Arc<BoundOp>,
        operands: &[&TensorHandle],
        wanted: &[bool],
        custom: Option<CustomGradient>,
    ) -> Result<Self> {
        let whole = |&handle: &&TensorHandle| {
            Ok(Operand { shape: handle.shape()?, handle: Some(handle.clone()) })
        };
        let mut operands: Vec<_> = operands.iter().map(whole).collect::<Result<_>>()?;
        if let Some(custom) = custom {
            return Ok(Self { op: op.clone(), operands, rule: Rule::Custom(custom) });
        }

        let outputs = op.output_types();
        let recipe = Recipe::of(context, op, &operands, &vec![true; outputs.len()]);
        let uses = recipe.as_ref().map(|recipe| recipe.uses(wanted)).unwrap_or_default();
        for (index, operand) in operands.iter_mut().enumerate() {
            // An output that no gradient reaches gets zeros, which for these a shape cannot give.
            let is_opaque =
                |it: &TensorHandle| matches!(it.dtype(), DType::Variant | DType::Resource);
            let may_need_zeros = index >= wanted.len() && outputs.len() > 1;
            let is_read = uses.get(index).is_some_and(|&count| count > 0);
            operand.handle.take_if(|it| !(is_read || may_need_zeros && is_opaque(it)));
        }
        Ok(Self { op: op.clone(), operands, rule: Rule::BuiltIn(recipe) })
    }

    pub(super) fn name(&self) -> &str {
        identity(&self.op).0
    }

    pub(super) fn keeps_output(&self, index: usize) -> bool {
        self.operands[self.op.input_types().len() + index].handle.is_some()
    }

    pub(super) fn backward(
        &self,
        context: &Context,
        upstream: Vec<Option<TensorHandle>>,
        wanted: &[bool],
    ) -> Result<Vec<Option<Gradient<TensorHandle>>>> {
        let mut recipe = match &self.rule {
            Rule::BuiltIn(recipe) => recipe.clone()?,
            Rule::Custom(custom) => return self.ask(custom, context, &upstream, wanted),
        };
        if upstream.iter().any(Option::is_none) {
            let arrived = Vec::from_iter(upstream.iter().map(Option::is_some));
            recipe = Recipe::of(context, &self.op, &self.operands, &arrived)?;
        }
        recipe.run(context, &self.operands, upstream, wanted)
    }

    fn ask(
        &self,
        custom: &CustomGradient,
        context: &Context,
        upstream: &[Option<TensorHandle>],
        wanted: &[bool],
    ) -> Result<Vec<Option<Gradient<TensorHandle>>>> {
        let operands = Vec::from_iter(self.operands.iter().filter_map(|it| it.handle.clone()));
        let ((name, attrs), (inputs, outputs)) =
            (identity(&self.op), operands.split_at(wanted.len()));
        let gradients =
            custom(&BackwardCall { context, name, attrs, inputs, outputs, upstream, wanted })?;
        let (given, expected) = (gradients.len(), inputs.len());
        ensure!(given <= expected, "got {given} gradients for {expected} inputs");
        for (index, (gradient, input)) in gradients.iter().zip(inputs).enumerate() {
            if let Some(gradient) = gradient.as_ref().filter(|_| input.dtype() != DType::Resource) {
                check_gradient(gradient, input)
                    .map_err(|error| error.context(format_args!("input {index}")))?;
            }
        }
        Ok(gradients.into_iter().map(|gradient| gradient.map(Gradient::Dense)).collect())
    }
}
