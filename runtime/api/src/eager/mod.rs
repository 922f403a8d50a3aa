//! Running ops one at a time, and taking their gradients.
//!
//! ```
//! use runnel::eager::{Context, Handle, Tape};
//! use runnel::{SessionOptions, Tensor};
//!
//! let context = Context::new(&SessionOptions::new())?;
//! let weights = context.variable(&Tensor::new(&[2], &[3.0_f32, -1.0])?)?;
//!
//! let tape = Tape::new(&context);
//! tape.watch(&weights)?;
//! let loss = context.op("Square", &[&context.read(&weights)?])?;
//! let gradient = tape.gradients(&loss, &[&weights])?.remove(0).expect("the loss reads them");
//!
//! let rate = Handle::from(Tensor::new(&[], &[0.25_f32])?);
//! let inputs = [&weights, &rate, &gradient.to_dense(&context)?];
//! context.execute("ResourceApplyGradientDescent", &inputs, &[])?;
//! assert_eq!(context.read(&weights)?.to_tensor()?.as_slice::<f32>()?, [1.5, -0.5]);
//! # Ok::<(), runnel::Error>(())
//! ```

mod attr;
mod tape;

use std::fmt;
use std::sync::Arc;

pub use attr::Attr;
use runnel_core::{Attrs, PartialShape, Variable, invalid};
use runnel_exec::eager::{self, TensorHandle};
pub use tape::{Backward, Gradient, Tape};

use crate::{DType, Graph, Result, SessionOptions, Tensor, internal};

/// Devices and functions, for running ops at once. Clones are the same context, and many threads
/// may use one.
#[derive(Clone)]
pub struct Context(eager::Context);

impl Context {
    /// A context with no functions.
    pub fn new(options: &SessionOptions) -> Result<Self> {
        internal::eager_context(options).map(Self)
    }

    /// Runs the op or function called `name`. A list of inputs is given one after another.
    /// Attributes that follow from the inputs may be left out, and so may those with defaults.
    pub fn execute(
        &self,
        name: &str,
        inputs: &[&Handle],
        attrs: &[(&str, Attr)],
    ) -> Result<Vec<Handle>> {
        let attrs = attrs.iter().map(|(name, attr)| (*name, attr.to_value())).collect();
        Ok(self.0.apply(name, attrs, &unwrapped(inputs))?.into_iter().map(Handle).collect())
    }

    /// Runs an op that needs no attributes, and returns its first output.
    pub fn op(&self, name: &str, inputs: &[&Handle]) -> Result<Handle> {
        let first = self.execute(name, inputs, &[])?.into_iter().next();
        first.ok_or_else(|| invalid!("{name} has no output; use `execute`"))
    }

    /// The resource handle of a new variable, which lasts as long as the handle.
    pub fn variable(&self, value: &Tensor) -> Result<Handle> {
        let variable =
            Variable::new("Variable", value.dtype(), PartialShape::from(value.0.shape()));
        variable.assign(value.0.clone())?;
        Ok(Tensor(runnel_core::Tensor::resource(Arc::new(variable))).into())
    }

    /// The value that a variable has now.
    pub fn read(&self, variable: &Handle) -> Result<Handle> {
        let dtype = variable.0.tensor()?.to_resource::<Variable>()?.dtype();
        let attrs = Attrs::from_iter([("dtype", dtype.into())]);
        Ok(Handle(self.0.apply("ReadVariableOp", attrs, &unwrapped(&[variable]))?.swap_remove(0)))
    }

    /// Makes the functions of `graph`, such as a SavedModel's, callable by name.
    pub fn add_functions(&self, graph: &Graph) -> Result<()> {
        self.0.add_library(&graph.read().library)
    }
}

/// A tensor or a variable that ops can take. A [`Tape`] knows it, and its clones, from any other.
#[derive(Clone)]
pub struct Handle(TensorHandle);

impl Handle {
    /// The type of the elements, which for a variable is [`DType::Resource`].
    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    /// The elements, in host memory.
    pub fn to_tensor(&self) -> Result<Tensor> {
        self.0.to_host().map(Tensor)
    }
}

/// A resource that was fetched from a [`Session`](crate::Session) stays that session's variable.
impl From<Tensor> for Handle {
    fn from(tensor: Tensor) -> Self {
        Self(TensorHandle::new(tensor.0))
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Handle").field(&self.0.tensor()).finish()
    }
}

fn unwrapped(handles: &[&Handle]) -> Vec<TensorHandle> {
    handles.iter().map(|handle| handle.0.clone()).collect()
}
