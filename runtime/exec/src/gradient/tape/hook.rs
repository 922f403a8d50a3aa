//! Where a context's ops meet its tapes.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use runnel_core::{BoundOp, DType, Result};

use super::entry::{CustomGradient, Entry, identity};
use super::follow::{Script, follow};
use super::recipe::Recipe;
use super::record::{Id, Record};
use crate::eager::{Context, Handles, Op, Prepared, TensorHandle, lock};
use crate::gradient::is_differentiable;
use crate::gradient::rule::{declared_gradient, passes_through};

/// A model has some hundreds of distinct ops.
const MAX_REMEMBERED: usize = 4096;

/// A context's tapes that are recording, and what all its tapes share.
#[derive(Default)]
pub(crate) struct Tapes {
    /// All that an op pays while no tape is recording is to read this.
    are_recording: AtomicBool,
    recording: Mutex<Vec<Arc<Mutex<Record>>>>,
    custom: Mutex<HashMap<String, CustomGradient>>,
    pub(super) recipes: Memo<Recipe>,
    pub(super) scripts: Memo<Script>,
}

/// A tape that follows some of an op's inputs, with its view of them all.
type Follower = (Arc<Mutex<Record>>, Vec<Id>);

impl Tapes {
    #[inline]
    pub(crate) fn are_recording(&self) -> bool {
        self.are_recording.load(Ordering::Acquire)
    }

    pub(super) fn set_recording(&self, record: &Arc<Mutex<Record>>, is_recording: bool) {
        let mut recording = lock(&self.recording);
        recording.retain(|other| !Arc::ptr_eq(other, record));
        recording.extend(is_recording.then(|| record.clone()));
        self.are_recording.store(!recording.is_empty(), Ordering::Release);
    }

    fn followers(&self, inputs: &[TensorHandle]) -> Vec<Follower> {
        let ids = Vec::from_iter(inputs.iter().map(Id::of));
        let recording = lock(&self.recording).clone();
        let with_view = |record: Arc<Mutex<Record>>| {
            let view = lock(&record).view(&ids);
            view.map(|view| (record, view))
        };
        recording.into_iter().filter_map(with_view).collect()
    }

    /// Frees what was worked out for ops, which for a call includes its function's constants.
    pub(crate) fn forget(&self) {
        lock(&self.recipes.0).clear();
        lock(&self.scripts.0).clear();
    }

    /// Lets gradients flow from `copy` to `original`.
    pub(crate) fn note_copy(&self, original: &TensorHandle, copy: &TensorHandle) {
        if self.are_recording() {
            for (record, inputs) in self.followers(std::slice::from_ref(original)) {
                lock(&record).add(inputs, std::slice::from_ref(copy), None);
            }
        }
    }
}

impl Context {
    /// Sets the gradient that tapes use for the op or function `name`, when it runs from now on.
    /// `None` brings back the built-in one.
    pub fn set_gradient(&self, name: &str, gradient: Option<CustomGradient>) -> Result<()> {
        self.new_op(name)?;
        let mut custom = lock(&self.tapes().custom);
        let earlier = match gradient {
            Some(gradient) => custom.insert(name.into(), gradient),
            None => custom.remove(name),
        };
        drop(custom);
        drop(earlier);
        Ok(())
    }

    /// Runs `op`, which was `prepared`, and writes it on the tapes that follow any of its inputs.
    #[inline(never)]
    pub(crate) fn run_recorded(&self, prepared: &Arc<Prepared>, op: &mut Op) -> Result<Handles> {
        let (bound, inputs, cancellation) =
            (prepared.op(), op.take_inputs(), op.cancellation.as_ref());
        let varies = |dtype| is_differentiable(dtype) && dtype != DType::Resource;
        let can_matter = bound.output_types().iter().any(|output| varies(output.dtype));
        let followers = if can_matter { self.tapes().followers(&inputs) } else { vec![] };
        if followers.is_empty() {
            return self.run(prepared, inputs, cancellation);
        }
        let custom = lock(&self.tapes().custom).get(identity(bound).0).cloned();
        if custom.is_none()
            && declared_gradient(&self.library(), bound).is_none()
            && let Some(outputs) = follow(self, bound, op, &inputs)?
        {
            return Ok(outputs);
        }

        let outputs = self.run(prepared, inputs.clone(), cancellation)?;
        let operands = Vec::from_iter(inputs.iter().chain(&outputs));
        for (record, inputs) in followers {
            let wanted = Vec::from_iter(inputs.iter().map(|&id| id != Id::Other));
            let entry = (custom.is_some() || !passes_through(bound))
                .then(|| Entry::new(self, bound, &operands, &wanted, custom.clone()).map(Arc::new));
            // An asynchronous op that failed reports that through its outputs, not here.
            if let Ok(entry) = entry.transpose() {
                lock(&record).add(inputs, &outputs, entry);
            }
        }
        Ok(outputs)
    }
}

/// What has been worked out for ops, each with some flags. A context binds each op once, so an
/// op's address will do as its key for as long as it is held here.
pub(super) struct Memo<T>(Mutex<HashMap<MemoKey, Remembered<T>>>);

type MemoKey = (usize, Vec<bool>);
type Remembered<T> = (Arc<BoundOp>, Arc<T>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Memo<T> {
    pub(super) fn get(&self, op: &Arc<BoundOp>, flags: &[bool]) -> Option<Arc<T>> {
        lock(&self.0).get(&(Arc::as_ptr(op).addr(), flags.into())).map(|(_, value)| value.clone())
    }

    pub(super) fn insert(&self, op: &Arc<BoundOp>, flags: &[bool], value: Arc<T>) {
        let mut all = lock(&self.0);
        if all.len() >= MAX_REMEMBERED {
            all.clear();
        }
        all.insert((Arc::as_ptr(op).addr(), flags.into()), (op.clone(), value));
    }
}
