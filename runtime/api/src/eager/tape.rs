use std::sync::Arc;

use runnel_core::{Attrs, Rows};
use runnel_exec::eager::TensorHandle;
use runnel_exec::gradient::{self, BackwardCall};

use super::{Attr, Context, Handle, unwrapped};
use crate::Result;

/// A record of the ops that one context runs on what is watched, on whichever thread.
///
/// Any number of tapes may record at once, and each sees the others compute gradients. That is how
/// to take a second derivative.
pub struct Tape(gradient::Tape);

impl Tape {
    /// Starts a tape that gives gradients once, and frees its tensors as it does.
    pub fn new(context: &Context) -> Self {
        Self(gradient::Tape::new(&context.0, false))
    }

    /// Starts a tape that gives gradients any number of times.
    pub fn persistent(context: &Context) -> Self {
        Self(gradient::Tape::new(&context.0, true))
    }

    /// Pauses, or goes on.
    pub fn set_recording(&self, is_recording: bool) {
        self.0.set_recording(is_recording);
    }

    /// From now on, follows a tensor of floats or complex numbers, or every read of a variable.
    pub fn watch(&self, handle: &Handle) -> Result<()> {
        self.0.watch(&handle.0)
    }

    /// The gradient of the sum of `target`'s elements for each source, or `None` if none reaches it.
    ///
    /// # Errors
    /// An op on the way that has no gradient is `NOT_FOUND`. Asking a tape that is not persistent
    /// for a second time is `FAILED_PRECONDITION`.
    pub fn gradients(&self, target: &Handle, sources: &[&Handle]) -> Result<Vec<Option<Gradient>>> {
        self.seeded_gradients(&[(target, None)], sources)
    }

    /// The same for several targets, each with the gradient that has reached it, by default ones.
    pub fn seeded_gradients(
        &self,
        targets: &[(&Handle, Option<&Handle>)],
        sources: &[&Handle],
    ) -> Result<Vec<Option<Gradient>>> {
        let targets =
            targets.iter().map(|(target, seed)| (target.0.clone(), seed.map(|it| it.0.clone())));
        let gradients = self.0.gradients(&Vec::from_iter(targets), &unwrapped(sources))?;
        Ok(gradients.into_iter().map(|gradient| gradient.map(Gradient)).collect())
    }
}

/// The gradient for a tensor or a variable. One that comes only from lookups is sparse.
#[derive(Clone)]
pub struct Gradient(runnel_core::Gradient<TensorHandle>);

impl Gradient {
    /// If it is sparse, an int64 vector of indices and a tensor with a row for each. Rows with the
    /// same index add up, as `ResourceScatterAdd` has it.
    pub fn rows(&self) -> Option<(Handle, Handle)> {
        match self.0.clone() {
            runnel_core::Gradient::Rows(Rows { indices, values, .. }) => {
                Some((Handle(indices), Handle(values)))
            }
            runnel_core::Gradient::Dense(_) => None,
        }
    }

    /// The gradient in the shape of its source.
    pub fn to_dense(&self, context: &Context) -> Result<Handle> {
        gradient::to_dense(&context.0, self.0.clone()).map(Handle)
    }
}

/// An op that ran, as a [custom gradient](Context::set_gradient) sees it.
pub struct Backward<'a> {
    /// Where to run the gradient's ops.
    pub context: Context,
    /// The name of the op, or of the function that was called.
    pub name: &'a str,
    /// What it took.
    pub inputs: Vec<Handle>,
    /// What it gave.
    pub outputs: Vec<Handle>,
    /// The gradient that has reached each output.
    pub upstream: Vec<Option<Handle>>,
    /// Whether the gradient of each input will be used.
    pub wanted: &'a [bool],
    attrs: &'a Attrs,
}

impl Backward<'_> {
    /// An attribute, unless the op has none of that name or [`Attr`] cannot hold it.
    pub fn attr(&self, name: &str) -> Option<Attr> {
        Attr::from_value(self.attrs.value(name)?)
    }
}

impl Context {
    /// Makes tapes use `gradient` for the op or function called `name`, whenever that runs from
    /// now on. It returns the gradient of each input, or `None` where there is none.
    pub fn set_gradient(
        &self,
        name: &str,
        gradient: impl Fn(&Backward) -> Result<Vec<Option<Handle>>> + Send + Sync + 'static,
    ) -> Result<()> {
        let wrapped = move |call: &BackwardCall| {
            let handles = |all: &[TensorHandle]| all.iter().cloned().map(Handle).collect();
            let gradients = gradient(&Backward {
                context: Self(call.context.clone()),
                name: call.name,
                inputs: handles(call.inputs),
                outputs: handles(call.outputs),
                upstream: call.upstream.iter().map(|it| it.clone().map(Handle)).collect(),
                wanted: call.wanted,
                attrs: call.attrs,
            })?;
            Ok(gradients.into_iter().map(|it| it.map(|handle| handle.0)).collect())
        };
        self.0.set_gradient(name, Some(Arc::new(wrapped)))
    }
}
