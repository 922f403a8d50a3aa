//! Running a plan. Calls go on a stack of our own, so their depth costs the thread's stack nothing.

use std::sync::Arc;

use runnel_core::{ByteString, DType, Error, Result, Tensor, ensure, error, invalid};

use super::step::Next;
use super::{Action, Call, Callee, Plan, Slots, Step};
use crate::Session;
use crate::current_run::Scope;
use crate::monitor::Monitor;

/// Only recursion gets near these.
const MAX_CALL_DEPTH: usize = 10_000;
const MAX_SLOTS: usize = 1 << 24;

impl Plan {
    pub(crate) fn run(
        &self,
        session: &Session,
        monitor: &mut Monitor,
        feeds: impl Iterator<Item = Tensor>,
    ) -> Result<Vec<Tensor>> {
        let mut slots = Vec::with_capacity(self.slot_count);
        self.push_slots(&mut slots, feeds);
        Machine::run(self, session, monitor, &mut slots, None)?;
        (0..self.fetches.len())
            .map(|index| self.fetch(index, session, &mut slots)?.moved_to(None))
            .collect()
    }

    /// Runs the nodes that are `needed`, and returns the fetches at the given positions.
    pub(crate) fn run_part(
        &self,
        session: &Session,
        monitor: &mut Monitor,
        slots: &mut Slots,
        needed: &[bool],
        fetches: &[usize],
    ) -> Result<Vec<Tensor>> {
        Machine::run(self, session, monitor, slots, Some(needed))?;
        fetches.iter().map(|&index| self.fetch(index, session, slots)?.moved_to(None)).collect()
    }

    fn push_slots(&self, slots: &mut Slots, feeds: impl Iterator<Item = Tensor>) {
        let end = slots.len() + self.slot_count;
        slots.extend(feeds.zip(&self.feed_is_used).map(|(feed, is_used)| is_used.then_some(feed)));
        slots.resize_with(end, || None);
    }

    fn fetch(
        &self,
        index: usize,
        session: &Session,
        slots: &mut [Option<Tensor>],
    ) -> Result<Tensor> {
        let (operand, name) = &self.fetches[index];
        let is_live = slots[operand.slot.index].is_some();
        ensure!(is_live, "'{name}' has no value: it is on a branch that was not taken");
        operand.load(slots, session.runtime())
    }
}

/// How far one run of one plan has come.
struct Activation {
    /// `None` is the plan that the run began with.
    plan: Option<Arc<Plan>>,
    step: usize,
    /// Where its slots begin.
    base: usize,
    /// What the calling step does with the results.
    role: Role,
}

#[derive(Clone, Copy)]
enum Role {
    Branch,
    Condition,
    Body,
}

struct Machine<'a, 'm> {
    root: &'a Plan,
    session: &'a Session,
    monitor: &'a mut Monitor<'m>,
    /// The slots of every activation, the innermost last.
    slots: &'a mut Slots,
    /// In a partial run, the nodes of the root plan that are to run.
    needed: Option<&'a [bool]>,
    /// A step's inputs, a call's arguments, or its results.
    values: Vec<Tensor>,
}

impl<'a, 'm> Machine<'a, 'm> {
    fn run(
        root: &'a Plan,
        session: &'a Session,
        monitor: &'a mut Monitor<'m>,
        slots: &'a mut Slots,
        needed: Option<&'a [bool]>,
    ) -> Result<()> {
        let _scope = Scope::enter(monitor.deadline());
        let mut machine = Self { root, session, monitor, slots, needed, values: vec![] };
        let mut callers = Vec::new();
        // Naming every call on the way down would bury the cause.
        machine.run_all(&mut callers).map_err(|error| match callers.first() {
            Some(outermost) => root.steps[outermost.step].blame(error),
            None => error,
        })?;
        for stream in session.runtime().devices.iter().filter_map(|device| device.stream()) {
            stream.synchronize()?;
        }
        Ok(())
    }

    fn run_all(&mut self, callers: &mut Vec<Activation>) -> Result<()> {
        let mut current = Activation { plan: None, step: 0, base: 0, role: Role::Branch };
        let mut returned = None;
        loop {
            if let Some((plan, role)) = self.run_until_call(&mut current, returned.take())? {
                let base = self.slots.len();
                if callers.len() == MAX_CALL_DEPTH || base > MAX_SLOTS {
                    let depth = callers.len();
                    return Err(error!(ResourceExhausted, "recursion is {depth} calls deep"));
                }
                plan.push_slots(self.slots, self.values.drain(..));
                let callee = Activation { plan: Some(plan), step: 0, base, role };
                callers.push(std::mem::replace(&mut current, callee));
                continue;
            }
            self.monitor.check()?;
            let Some(plan) = &current.plan else { return Ok(()) };
            for index in 0..plan.fetches.len() {
                self.values.push(plan.fetch(
                    index,
                    self.session,
                    &mut self.slots[current.base..],
                )?);
            }
            self.slots.truncate(current.base);
            returned = Some(current.role);
            current = callers.pop().ok_or_else(|| error!(Internal, "a function has no caller"))?;
        }
    }

    /// Runs steps until the plan ends or one of them needs a function, which it then returns.
    fn run_until_call(
        &mut self,
        activation: &mut Activation,
        mut returned: Option<Role>,
    ) -> Result<Option<(Arc<Plan>, Role)>> {
        let Activation { plan, step: position, base, .. } = activation;
        let needed = self.needed.filter(|_| plan.is_none());
        let steps = &plan.as_deref().unwrap_or(self.root).steps;
        let (slots, values) = (&mut self.slots[*base..], &mut self.values);
        while let Some(step) = steps.get(*position) {
            self.monitor.check()?;
            let start = self.monitor.start();
            let next = match &step.action {
                Action::Call(call) if returned.is_some() => Next::Call(call),
                _ if needed.is_some_and(|needed| !needed[step.node.id().0]) => Next::Skipped,
                _ => step.run(self.session, slots, values).map_err(|error| step.blame(error))?,
            };
            match next {
                Next::Ran => {
                    if let Some(start) = start {
                        self.monitor.record(start, &step.node, &step.input_names, step.device);
                    }
                }
                Next::Skipped => {}
                Next::Jump(target) => {
                    *position = target;
                    continue;
                }
                Next::Call(call) => {
                    let callee = call.advance(step, returned.take(), self.session, slots, values);
                    if let Some(callee) = callee.map_err(|error| step.blame(error))? {
                        return Ok(Some(callee));
                    }
                }
            }
            *position += 1;
        }
        Ok(None)
    }
}

impl Step {
    fn blame(&self, error: Error) -> Error {
        error.context(&**self.node)
    }
}

impl Call {
    /// Takes the step's inputs, or the results of the function that has `returned`, from `values`.
    /// Unless the step is done, it leaves there the arguments of the function to run next.
    fn advance(
        &self,
        step: &Step,
        returned: Option<Role>,
        session: &Session,
        slots: &mut [Option<Tensor>],
        values: &mut Vec<Tensor>,
    ) -> Result<Option<(Arc<Plan>, Role)>> {
        let start = |callee: &Callee, role| Ok(Some((callee.plan(session)?, role)));
        // While the condition runs, the loop's variables wait in the step's output slots.
        let variables = step.outputs.clone();
        match (self, returned) {
            (Self::While { body, .. }, Some(Role::Condition)) => {
                let goes_on = is_true(&values.swap_remove(0).moved_to(None)?)?;
                values.clear();
                if !goes_on {
                    step.drop_unused_outputs(slots);
                    return Ok(None);
                }
                values.extend(slots[variables].iter_mut().filter_map(Option::take));
                start(body, Role::Body)
            }
            (Self::While { condition, .. }, _) => {
                let plan = condition.plan(session)?;
                let waiting = slots[variables].iter_mut().zip(&plan.feed_is_used);
                for (value, (slot, &is_used)) in values.iter_mut().zip(waiting) {
                    *slot = Some(if is_used { value.clone() } else { std::mem::take(value) });
                }
                Ok(Some((plan, Role::Condition)))
            }
            (_, Some(_)) => {
                step.store(slots, values.drain(..).map(Some));
                Ok(None)
            }
            (Self::Plain(callee), None) => start(callee, Role::Branch),
            (Self::If(branches), None) => {
                start(&branches[usize::from(is_true(&values.remove(0))?)], Role::Branch)
            }
            (Self::Case(branches), None) => {
                start(&branches[branch_index(&values.remove(0), branches.len())?], Role::Branch)
            }
        }
    }
}

/// A scalar is true unless it is zero or the empty string, and anything else unless it is empty.
pub(crate) fn is_true(condition: &Tensor) -> Result<bool> {
    use DType::{Bool, F32, F64, I8, I16, I32, I64, U8};
    Ok(match condition.dtype() {
        _ if condition.rank() > 0 => !condition.is_empty(),
        Bool | I8 | I16 | I32 | I64 | U8 => condition.as_bytes()?.iter().any(|&byte| byte != 0),
        F32 => condition.to_scalar::<f32>()? != 0.0,
        F64 => condition.to_scalar::<f64>()? != 0.0,
        DType::String => !condition.as_slice::<ByteString>()?[0].is_empty(),
        other => return Err(invalid!("a {other} scalar cannot be a condition")),
    })
}

/// Any index out of range means the last branch.
pub(crate) fn branch_index(index: &Tensor, count: usize) -> Result<usize> {
    index.dims::<0>("the branch index")?;
    Ok(usize::try_from(index.to_int()?).unwrap_or(usize::MAX).min(count - 1))
}
