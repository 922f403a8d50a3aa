//! Carrying out one step.

use runnel_core::{DType, Kernel, KernelContext, KernelSetup, Result, Tensor, error};

use super::{Action, Call, Liveness, Loop, Step};
use crate::{Runtime, Session};

/// What follows a step.
pub(super) enum Next<'a> {
    /// The step computed something, which a trace should show.
    Ran,
    Skipped,
    Jump(usize),
    Call(&'a Call),
}

impl Step {
    /// `inputs` is scratch space, passed in so that a step allocates nothing. For a call, it is
    /// left holding the inputs.
    #[inline]
    pub(super) fn run(
        &self,
        session: &Session,
        slots: &mut [Option<Tensor>],
        inputs: &mut Vec<Tensor>,
    ) -> Result<Next<'_>> {
        if self.liveness.as_ref().is_some_and(|liveness| !self.settle(liveness, slots)) {
            return Ok(Next::Skipped);
        }
        let runtime = session.runtime();
        if !matches!(self.action, Action::Merge) {
            for operand in &self.inputs {
                inputs.push(operand.load(slots, runtime)?);
            }
        }
        match &self.action {
            Action::Kernel(kernel) => self.run_kernel(&**kernel, session, slots, inputs)?,
            Action::Call(call) => return Ok(Next::Call(call)),
            Action::Forward | Action::Exit => self.store(slots, inputs.drain(..).map(Some)),
            Action::Switch => {
                inputs[1].dims::<0>("the predicate")?;
                let mut branches = [None, None];
                let taken = usize::from(inputs[1].to_scalar::<bool>()?);
                branches[taken] = inputs.drain(..).next();
                self.store(slots, branches);
            }
            Action::Merge => self.merge(runtime, slots)?,
            Action::Begin(results) => {
                clear(slots, results);
                return Ok(Next::Skipped);
            }
            Action::Repeat(end) => return Ok(end.finish_iteration(slots)),
        }
        Ok(Next::Ran)
    }

    /// Fills the outputs that something reads, and empties the others.
    pub(super) fn store(
        &self,
        slots: &mut [Option<Tensor>],
        values: impl IntoIterator<Item = Option<Tensor>>,
    ) {
        let outputs = slots[self.outputs.clone()].iter_mut().zip(&self.output_is_used);
        outputs.zip(values).for_each(|((slot, &is_used), value)| *slot = value.filter(|_| is_used));
    }

    pub(super) fn drop_unused_outputs(&self, slots: &mut [Option<Tensor>]) {
        let outputs = slots[self.outputs.clone()].iter_mut().zip(&self.output_is_used);
        outputs.filter(|(_, is_used)| !**is_used).for_each(|(slot, _)| *slot = None);
    }

    fn run_kernel(
        &self,
        kernel: &dyn Kernel,
        session: &Session,
        slots: &mut [Option<Tensor>],
        inputs: &mut Vec<Tensor>,
    ) -> Result<()> {
        let (op, device) = (&*self.node.op, &*session.runtime().devices[self.device]);
        let environment = session.environment();
        let setup = KernelSetup { node_name: &self.node.name, op, device, environment };
        let outputs = &mut slots[self.outputs.clone()];
        kernel.run(&mut KernelContext::new(setup, inputs, outputs))?;
        inputs.clear();

        for (index, (output, declared)) in outputs.iter_mut().zip(op.output_types()).enumerate() {
            let expected = if declared.is_ref { DType::Resource } else { declared.dtype };
            if !self.output_is_used[index] {
                *output = None;
            } else if output.as_ref().map(Tensor::dtype) != Some(expected) {
                return Err(error!(Internal, "output {index} must be {declared}, not {output:?}"));
            }
        }
        Ok(())
    }

    /// Tells whether the step is live. If it is not, its outputs are made dead.
    fn settle(&self, liveness: &Liveness, slots: &mut [Option<Tensor>]) -> bool {
        let mut sources = self.inputs.iter().map(|operand| operand.slot.index);
        let is_filled = |slot: usize| slots[slot].is_some();
        let is_live = match self.action {
            Action::Merge => sources.any(is_filled),
            _ => sources.chain(liveness.controls.iter().copied()).all(is_filled),
        };
        if !is_live {
            self.release_inputs(slots);
            if matches!(self.action, Action::Exit) {
                return false;
            }
            slots[self.outputs.clone()].fill(None);
        }
        if let Some(token) = liveness.token {
            slots[token] = is_live.then(Tensor::default);
        }
        is_live
    }

    fn release_inputs(&self, slots: &mut [Option<Tensor>]) {
        let last_uses = self.inputs.iter().filter(|operand| operand.is_last_use);
        last_uses.for_each(|operand| slots[operand.slot.index] = None);
    }

    fn merge(&self, runtime: &Runtime, slots: &mut [Option<Tensor>]) -> Result<()> {
        let index = self.inputs.iter().position(|operand| slots[operand.slot.index].is_some());
        let index = index.ok_or_else(|| error!(Internal, "no input is live"))?;
        let value = self.inputs[index].load(slots, runtime)?;
        self.release_inputs(slots);
        let index = self.output_is_used[1].then(|| Tensor::scalar(index as i32)).transpose()?;
        self.store(slots, [Some(value), index]);
        Ok(())
    }
}

impl Loop {
    fn finish_iteration(&self, slots: &mut [Option<Tensor>]) -> Next<'static> {
        clear(slots, &self.initial);
        let mut goes_on = false;
        for &(staged, next) in &self.carried {
            slots[next] = slots[staged].take();
            goes_on |= slots[next].is_some();
        }
        if goes_on {
            return Next::Jump(self.first_step);
        }
        clear(slots, &self.invariant);
        Next::Skipped
    }
}

fn clear(slots: &mut [Option<Tensor>], which: &[usize]) {
    which.iter().for_each(|&slot| slots[slot] = None);
}
