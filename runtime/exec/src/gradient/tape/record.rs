//! What one tape has seen.

use std::collections::HashSet;
use std::sync::Arc;

use runnel_core::{DType, Variable};

use super::entry::Entry;
use crate::eager::{TensorHandle, WeakHandle};
use crate::gradient::is_differentiable;
use crate::gradient::reverse::Step;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Id {
    Tensor(u64),
    /// By address, so that all of a variable's handles count as one.
    Variable(usize),
    /// Whatever the tape does not follow.
    Other,
}

impl Id {
    pub(super) fn of(handle: &TensorHandle) -> Self {
        let address = || {
            let variable = handle.tensor().ok()?.to_resource::<Variable>().ok()?;
            Some(Self::Variable(std::ptr::from_ref(variable).addr()))
        };
        let variable = (handle.dtype() == DType::Resource).then(address).flatten();
        variable.unwrap_or(Self::Tensor(handle.id()))
    }
}

pub(super) type TapeStep = Step<Id, Arc<Entry>>;

#[derive(Default)]
pub(super) struct Record {
    /// Each with a way to tell whether its outputs still exist.
    steps: Vec<(TapeStep, Vec<WeakHandle>)>,
    followed: HashSet<Id>,
    /// They are held so that no other variable gets their addresses.
    variables: Vec<TensorHandle>,
    /// How many steps the last sweep left.
    survivors: usize,
    is_spent: bool,
}

impl Record {
    pub(super) fn watch(&mut self, id: Id, handle: &TensorHandle) {
        if !self.is_spent && self.followed.insert(id) && matches!(id, Id::Variable(_)) {
            self.variables.push(handle.clone());
        }
    }

    pub(super) fn follows(&self, id: Id) -> bool {
        self.followed.contains(&id)
    }

    /// `ids`, with [`Id::Other`] for those that are not followed, unless that is all of them.
    pub(super) fn view(&self, ids: &[Id]) -> Option<Vec<Id>> {
        let seen = ids.iter().map(|&id| if self.follows(id) { id } else { Id::Other });
        seen.clone().any(|id| id != Id::Other).then(|| seen.collect())
    }

    pub(super) fn add(
        &mut self,
        inputs: Vec<Id>,
        outputs: &[TensorHandle],
        action: Option<Arc<Entry>>,
    ) {
        if self.is_spent {
            return;
        }
        // Sweeping only when the steps have doubled costs a constant for each step.
        if self.steps.len() > 2 * self.survivors {
            self.sweep();
        }
        let ids = Vec::from_iter(outputs.iter().map(|it| Id::Tensor(it.id())));
        let varying = ids.iter().zip(outputs).filter(|(_, it)| is_differentiable(it.dtype()));
        self.followed.extend(varying.map(|(id, _)| id));
        let step = Step { inputs, outputs: ids, action };
        self.steps.push((step, outputs.iter().map(TensorHandle::downgrade).collect()));
    }

    /// Drops the steps that no gradient can ever reach, as nothing is left of what they made.
    fn sweep(&mut self) {
        let (mut read_later, mut kept) = (HashSet::new(), Vec::new());
        while let Some((step, outputs)) = self.steps.pop() {
            let is_in_use = |(index, (id, output)): (usize, (_, &WeakHandle))| {
                let is_own = step.action.as_ref().is_some_and(|it| it.keeps_output(index));
                read_later.contains(id) || output.holders() > usize::from(is_own)
            };
            if step.outputs.iter().zip(&outputs).enumerate().any(is_in_use) {
                read_later.extend(step.inputs.iter().copied());
                kept.push((step, outputs));
            } else {
                step.outputs.iter().for_each(|id| _ = self.followed.remove(id));
            }
        }
        kept.reverse();
        (self.survivors, self.steps) = (kept.len(), kept);
    }

    pub(super) fn steps(&self) -> Vec<TapeStep> {
        self.steps.iter().map(|(step, _)| step.clone()).collect()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.is_spent
    }

    /// Gives up the steps, and takes no more.
    pub(super) fn spend(&mut self) -> Vec<TapeStep> {
        (self.is_spent, self.followed) = (true, HashSet::new());
        std::mem::take(&mut self.steps).into_iter().map(|(step, _)| step).collect()
    }
}
