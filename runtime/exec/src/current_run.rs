//! What a kernel may learn of the run that calls it. A run stays on one thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

#[derive(Clone, Copy)]
struct State {
    /// Zero until a kernel asks.
    step_id: i64,
    deadline: Option<Instant>,
}

thread_local! {
    static CURRENT: Cell<Option<State>> = const { Cell::new(None) };
}

/// Marks the thread as being in a run until it is dropped.
pub(crate) struct Scope(Option<State>);

impl Scope {
    #[inline]
    pub(crate) fn enter(deadline: Option<Instant>) -> Self {
        Self(CURRENT.replace(Some(State { step_id: 0, deadline })))
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

/// A number that all the kernels of one run share, and no other run has. An eager op is a run.
pub fn step_id() -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(1);
    let fresh = || NEXT.fetch_add(1, Ordering::Relaxed);
    let Some(mut state) = CURRENT.get() else { return fresh() };
    if state.step_id == 0 {
        state.step_id = fresh();
        CURRENT.set(Some(state));
    }
    state.step_id
}

pub(crate) fn deadline() -> Option<Instant> {
    CURRENT.get()?.deadline
}
