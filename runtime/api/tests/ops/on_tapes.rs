//! Takes a subject's derivatives with tapes.

use runnel::SessionOptions;
use runnel::internal::core::{Attrs, DType, Emit, PartialShape, Result, Tensor, Value};
use runnel::internal::exec::eager::{Context, TensorHandle};
use runnel::internal::exec::gradient::{Tape, to_dense};

use crate::finite_differences::{Input, Subject};

/// For each order, the gradient of each feed that is varied in it. `feeds` has the varied inputs
/// and then each order's weights, and `varied` says how many of them each order varies.
///
/// Each gradient has a tape of its own, which therefore keeps no more than that one needs.
pub fn derivatives(
    subject: &Subject,
    feeds: &[Tensor],
    varied: &[usize],
) -> Result<Vec<Vec<Tensor>>> {
    let context = runnel::internal::eager_context(&SessionOptions::new().threads(1))?;
    subject.library.iter().try_for_each(|def| context.add_function(def.clone()))?;
    let feeds = Vec::from_iter(feeds.iter().cloned().map(TensorHandle::new));
    let watching = |feed| {
        let tape = Tape::new(&context, false);
        tape.watch(feed).map(|()| tape)
    };
    let tapes = varied.iter().map(|&count| feeds[..count].iter().map(watching).collect());
    let tapes: Vec<Vec<_>> = tapes.collect::<Result<_>>()?;

    let mut unused = feeds.iter().cloned();
    let inputs = subject.inputs.iter().filter_map(|input| match input {
        Input::Fixed(tensor) => Some(TensorHandle::new(tensor.clone())),
        _ => unused.next(),
    });
    let mut emit = AtOnce { context: &context, handles: inputs.collect() };
    let outputs =
        subject.outputs(&mut emit, &Vec::from_iter((0..subject.inputs.len()).map(Value)))?;
    let mut outputs = Vec::from_iter(outputs.iter().map(|value| emit.handles[value.0].clone()));

    let mut all = Vec::new();
    for tapes in tapes {
        let targets = Vec::from_iter(outputs.drain(..).map(|output| (output, unused.next())));
        for (tape, feed) in tapes.iter().zip(feeds.chunks(1)) {
            outputs.push(match tape.gradients(&targets, feed)?.remove(0) {
                Some(gradient) => to_dense(&context, gradient)?,
                None => context.apply("ZerosLike", Attrs::default(), feed)?.remove(0),
            });
        }
        all.push(outputs.iter().map(TensorHandle::to_host).collect::<Result<_>>()?);
    }
    Ok(all)
}

struct AtOnce<'a> {
    context: &'a Context,
    handles: Vec<TensorHandle>,
}

impl Emit for AtOnce<'_> {
    fn apply(&mut self, op: &str, inputs: &[Value], attrs: Attrs) -> Result<Vec<Value>> {
        let inputs = Vec::from_iter(inputs.iter().map(|value| self.handles[value.0].clone()));
        let first = self.handles.len();
        self.handles.extend(self.context.apply(op, attrs, &inputs)?);
        Ok((first..self.handles.len()).map(Value).collect())
    }

    fn dtype(&self, value: Value) -> DType {
        self.handles[value.0].dtype()
    }

    fn shape(&self, _: Value) -> PartialShape {
        PartialShape::UNKNOWN
    }

    fn known_int(&self, _: Value) -> Option<i64> {
        None
    }
}
