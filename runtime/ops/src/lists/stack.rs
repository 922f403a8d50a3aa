//! The stacks on which a TensorFlow 1 loop leaves values for its gradient.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use runnel_core::{
    DType, KernelContext, Op, Result, StepResource, Steps, Tensor, ensure, error, invalid,
};

use super::{expect_dtype, push, scalar};

struct Stack {
    dtype: DType,
    max_len: usize,
    /// `None` once closed.
    items: Mutex<Option<Vec<Tensor>>>,
    has_ended: AtomicBool,
}

impl StepResource for Stack {
    fn end(&self) {
        self.has_ended.store(true, Ordering::Relaxed);
        *self.items.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

fn with_stack<T>(
    cx: &KernelContext,
    action: impl FnOnce(&Stack, &mut Option<Vec<Tensor>>) -> Result<T>,
) -> Result<T> {
    let stack = cx.input(0).to_resource::<Stack>()?;
    if stack.has_ended.load(Ordering::Relaxed) {
        return Err(error!(NotFound, "the stack ended with the step that made it"));
    }
    action(stack, &mut stack.items.lock().unwrap_or_else(PoisonError::into_inner))
}

fn open(items: &mut Option<Vec<Tensor>>) -> Result<&mut Vec<Tensor>> {
    items.as_mut().ok_or_else(|| invalid!("the stack has been closed"))
}

pub(super) const STACK: Op = Op::new("StackV2")
    .inputs(&["max_size: int32"])
    .outputs(&["handle: resource"])
    .attrs(&["elem_type: type", "stack_name: string = ''"])
    .stateful()
    .cpu(|cx| {
        let max_len = scalar(cx.input(0), "max_size")?.try_into().unwrap_or(usize::MAX);
        let (dtype, items) = (cx.attr("elem_type")?, Some(vec![]).into());
        let stack = Stack { dtype, max_len, items, has_ended: false.into() };
        cx.set_output(0, Tensor::resource(Steps::of(cx.environment())?.adopt(stack)))
    });

pub(super) const PUSH: Op = Op::new("StackPushV2")
    .inputs(&["handle: resource", "elem: T"])
    .outputs(&["output: T"])
    .attrs(&["T: type", "swap_memory: bool = false"])
    .stateful()
    .shape(|cx| cx.set_output(0, cx.input(1)))
    .cpu(|cx| {
        let item = cx.take_input(1).into_private()?;
        with_stack(cx, |stack, items| {
            let items = open(items)?;
            expect_dtype(stack.dtype, item.dtype())?;
            ensure!(items.len() < stack.max_len, "the stack is full at {} elements", items.len());
            push(items, item.clone())
        })?;
        cx.set_output(0, item)
    });

pub(super) const POP: Op = Op::new("StackPopV2")
    .inputs(&["handle: resource"])
    .outputs(&["elem: elem_type"])
    .attrs(&["elem_type: type"])
    .stateful()
    .cpu(|cx| {
        let item = with_stack(cx, |stack, items| {
            expect_dtype(stack.dtype, cx.output_dtype(0))?;
            open(items)?.pop().ok_or_else(|| invalid!("the stack is empty"))
        })?;
        cx.set_output(0, item)
    });

pub(super) const CLOSE: Op =
    Op::new("StackCloseV2").inputs(&["handle: resource"]).stateful().cpu(|cx| {
        with_stack(cx, |_, items| {
            *items = None;
            Ok(())
        })
    });
