//! Where the members of a reduction wait for each other.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use runnel_core::{Environment, Error, Result, Tensor, ensure, error};

use super::Reduction;
use crate::current_run;

/// What one member asks for.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) group_size: usize,
    pub(super) group_key: i64,
    pub(super) instance_key: i64,
    pub(super) reduction: Reduction,
    pub(super) timeout: Option<Duration>,
}

/// All the reductions of one session or eager context.
#[derive(Default)]
pub(super) struct Meetings {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By group and instance key, oldest first. A device that comes again joins the next one.
    open: HashMap<(i64, i64), Vec<Meeting>>,
    is_cancelled: bool,
}

struct Meeting {
    first: Call,
    /// By device, so that the order of arrival does not change the rounding.
    tensors: BTreeMap<String, Tensor>,
    outcome: Outcome,
}

type Outcome = Arc<OnceLock<Result<Tensor>>>;

/// A member's claim to the result. Dropping it early fails the members that still wait.
pub(super) struct Ticket {
    meetings: Arc<Meetings>,
    call: Call,
    outcome: Outcome,
    joined: Instant,
}

/// Fails the members that wait, now and from now on.
pub(crate) fn cancel_all(environment: &Environment) {
    if let Ok(meetings) = Meetings::of(environment) {
        meetings.lock().is_cancelled = true;
        meetings.changed.notify_all();
    }
}

impl Meetings {
    pub(super) fn of(environment: &Environment) -> Result<Arc<Self>> {
        environment.resources.get_or_create("_runnel", "collectives", Self::default)
    }

    pub(super) fn join(
        self: Arc<Self>,
        call: Call,
        device: String,
        tensor: Tensor,
    ) -> Result<Ticket> {
        // A feed is the caller's again once this run ends, and the meeting may outlast it.
        let tensor = tensor.into_private()?;
        let mut state = self.lock();
        let queue = state.open.entry(call.keys()).or_default();
        let position = queue.iter().position(|it| !it.tensors.contains_key(&device));
        let position = position.unwrap_or_else(|| {
            queue.push(Meeting { first: call, tensors: BTreeMap::new(), outcome: Arc::default() });
            queue.len() - 1
        });
        let meeting = &mut queue[position];
        let outcome = meeting.outcome.clone();
        let admitted = meeting.admit(call, device, tensor);
        if admitted.is_err() || meeting.tensors.len() == call.group_size {
            let meeting = state.take(call, &outcome);
            drop(state);
            let tensors = meeting.map(|it| it.tensors).unwrap_or_default();
            let mut tensors = tensors.into_values();
            let first = tensors.next().unwrap_or_default();
            let others = Vec::from_iter(tensors);
            self.conclude(&outcome, admitted.and_then(|()| call.reduction.apply(first, &others)));
        } else {
            drop(state);
        }
        Ok(Ticket { meetings: self, call, outcome, joined: Instant::now() })
    }

    fn conclude(&self, outcome: &Outcome, result: Result<Tensor>) {
        // Under the lock, so that no member is between its check and its wait.
        let _state = self.lock();
        outcome.get_or_init(|| result);
        self.changed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Closes a meeting to newcomers.
    fn take(&mut self, call: Call, outcome: &Outcome) -> Option<Meeting> {
        let queue = self.open.get_mut(&call.keys())?;
        let position = queue.iter().position(|it| Arc::ptr_eq(&it.outcome, outcome))?;
        let meeting = queue.remove(position);
        if queue.is_empty() {
            self.open.remove(&call.keys());
        }
        Some(meeting)
    }
}

impl Meeting {
    fn admit(&mut self, call: Call, device: String, tensor: Tensor) -> Result<()> {
        let (first, name) = (self.first, call.name());
        let sizes = (first.group_size, call.group_size);
        if sizes.0 != sizes.1 {
            return Err(error!(Internal, "the members of {name} give group sizes {sizes:?}"));
        }
        ensure!(
            first.reduction == call.reduction,
            "the members of {name} differ in merge_op or final_op"
        );
        if let Some(other) = self.tensors.values().next() {
            ensure!(
                (other.dtype(), other.shape()) == (tensor.dtype(), tensor.shape()),
                "the members of {name} must have one type and shape, not {other:?} and {tensor:?}"
            );
        }
        self.tensors.insert(device, tensor);
        Ok(())
    }
}

impl Call {
    fn keys(&self) -> (i64, i64) {
        (self.group_key, self.instance_key)
    }

    fn name(&self) -> String {
        format!("instance {} of collective group {}", self.instance_key, self.group_key)
    }
}

impl Ticket {
    /// Waits for the other members.
    pub(super) fn finish(&self) -> Result<Tensor> {
        let own = self.call.timeout.and_then(|timeout| self.joined.checked_add(timeout));
        let deadline = own.into_iter().chain(current_run::deadline()).min();
        let mut state = self.meetings.lock();
        loop {
            if let Some(result) = self.outcome.get() {
                return result.clone();
            }
            let left = deadline.map_or(Duration::MAX, |it| it.duration_since(Instant::now()));
            if state.is_cancelled {
                return Err(error!(Cancelled, "the session has been closed"));
            }
            if left.is_zero() {
                drop(state);
                let (name, size) = (self.call.name(), self.call.group_size);
                return Err(self.abandon(error!(
                    DeadlineExceeded,
                    "{name} timed out waiting for its {size} members, each on a device of its own"
                )));
            }
            let woken = self.meetings.changed.wait_timeout(state, left);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Ends the meeting with `error`, unless its last member has come.
    fn abandon(&self, error: Error) -> Error {
        let meeting = self.meetings.lock().take(self.call, &self.outcome);
        if meeting.is_some() {
            self.meetings.conclude(&self.outcome, Err(error.clone()));
        }
        error
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.outcome.get().is_none() {
            self.abandon(error!(Aborted, "the run of a member of {} failed", self.call.name()));
        }
    }
}
