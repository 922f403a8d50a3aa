//! Tapes: records of eager ops, from which gradients are computed.
//!
//! A tape belongs to a context and not to a thread, since languages such as Go move their
//! routines between threads. It takes an op only if an input is watched, or came from such an op.

mod entry;
mod follow;
mod hook;
mod recipe;
mod record;
mod slots;

use std::sync::{Arc, Mutex};

pub use entry::{BackwardCall, CustomGradient};
pub(crate) use hook::Tapes;
use runnel_core::{Attrs, DType, Gradient, Result, Tensor, ensure, error};

use self::entry::Entry;
use self::record::{Id, Record};
use super::is_differentiable;
use super::reverse::{self, Medium, backpropagate};
use crate::eager::{Context, TensorHandle, lock};

pub struct Tape {
    context: Context,
    record: Arc<Mutex<Record>>,
    is_persistent: bool,
}

impl Tape {
    /// A tape that is recording. Unless it is persistent, it gives gradients only once.
    pub fn new(context: &Context, is_persistent: bool) -> Self {
        let tape = Self { context: context.clone(), record: Arc::default(), is_persistent };
        tape.set_recording(true);
        tape
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn set_recording(&self, is_recording: bool) {
        self.context.tapes().set_recording(&self.record, is_recording);
    }

    /// Follows a tensor, or every read of a variable, from now on.
    pub fn watch(&self, handle: &TensorHandle) -> Result<()> {
        let dtype = handle.dtype();
        ensure!(
            is_differentiable(dtype),
            "a tensor of type {dtype} has no gradient; cast it first"
        );
        let id = Id::of(handle);
        lock(&self.record).watch(id, handle);
        Ok(())
    }

    /// The gradient of the sum of `targets` for each of `sources`, or `None` if they are not
    /// connected. Each target comes with the gradient that has reached it, by default ones.
    pub fn gradients(
        &self,
        targets: &[(TensorHandle, Option<TensorHandle>)],
        sources: &[TensorHandle],
    ) -> Result<Vec<Option<Gradient<TensorHandle>>>> {
        for (index, (target, seed)) in targets.iter().enumerate() {
            check_target(target, seed.as_ref())
                .map_err(|error| error.context(format_args!("target {index}")))?;
        }
        let sources = Vec::from_iter(sources.iter().map(Id::of));
        let mut record = lock(&self.record);
        if record.is_spent() {
            return Err(error!(
                FailedPrecondition,
                "the tape has given its gradients already; make it persistent to ask again"
            ));
        }
        let followed = Vec::from_iter(targets.iter().filter(|(it, _)| record.follows(Id::of(it))));
        let steps = if self.is_persistent { record.steps() } else { record.spend() };
        drop(record);
        if !self.is_persistent {
            self.set_recording(false);
        }

        let (mut medium, mut seeds) = (AtOnce(&self.context), Vec::new());
        for (target, seed) in followed {
            let ones = || medium.op("OnesLike", std::slice::from_ref(target));
            seeds.push((Id::of(target), seed.clone().map_or_else(ones, Ok)?));
        }
        backpropagate(&mut medium, steps, seeds, &sources)
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        self.set_recording(false);
    }
}

/// Asking for the shape also reports an asynchronous op's failure.
fn check_target(target: &TensorHandle, seed: Option<&TensorHandle>) -> Result<()> {
    ensure!(target.dtype() != DType::Resource, "it is a variable; read it with ReadVariableOp");
    ensure!(target.dtype() != DType::Variant || seed.is_some(), "a variant needs a seed");
    check_gradient(seed.unwrap_or(target), target)
}

fn check_gradient(gradient: &TensorHandle, of: &TensorHandle) -> Result<()> {
    let describe = |it: &TensorHandle| it.shape().map(|shape| format!("{}{shape}", it.dtype()));
    let fits = (of.dtype(), of.shape()?) == (gradient.dtype(), gradient.shape()?);
    ensure!(fits, "its gradient must be {}, not {}", describe(of)?, describe(gradient)?);
    Ok(())
}

/// `gradient`, with zeros in the rows that it leaves out.
pub fn to_dense(context: &Context, gradient: Gradient<TensorHandle>) -> Result<TensorHandle> {
    reverse::dense(&mut AtOnce(context), gradient)
}

/// Executes each op like any other, so that the tapes that are recording see it.
struct AtOnce<'a>(&'a Context);

impl Medium for AtOnce<'_> {
    type Id = Id;
    type Action = Arc<Entry>;
    type Tensor = TensorHandle;

    fn op(&mut self, op: &str, inputs: &[TensorHandle]) -> Result<TensorHandle> {
        Ok(self.0.apply(op, Attrs::default(), inputs)?.swap_remove(0))
    }

    fn constant(&mut self, value: Tensor) -> Result<TensorHandle> {
        Ok(TensorHandle::new(value))
    }

    fn backward(
        &mut self,
        entry: Arc<Entry>,
        upstream: Vec<Option<TensorHandle>>,
        wanted: &[bool],
    ) -> Result<Vec<Option<Gradient<TensorHandle>>>> {
        (entry.backward(self.0, upstream, wanted))
            .map_err(|error| error.context(format_args!("the gradient of {}", entry.name())))
    }
}
