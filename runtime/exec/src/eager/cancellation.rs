//! A switch that stops the ops that were given it, and tells whoever has asked.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};

use super::lock;

type Callback = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Cancellation {
    is_requested: AtomicBool,
    next_token: AtomicI64,
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    callbacks: BTreeMap<i64, Callback>,
    /// The thread that is running the callbacks.
    caller: Option<ThreadId>,
}

impl Cancellation {
    /// Runs every callback, once however often it is called.
    pub fn cancel(&self) {
        let mut state = lock(&self.state);
        if self.is_requested.swap(true, Ordering::Relaxed) {
            return;
        }
        state.caller = Some(thread::current().id());
        let callbacks = std::mem::take(&mut state.callbacks);
        drop(state);
        callbacks.into_values().for_each(|callback| callback());
        lock(&self.state).caller = None;
        self.finished.notify_all();
    }

    /// Whether callbacks are running now.
    pub fn is_cancelling(&self) -> bool {
        lock(&self.state).caller.is_some()
    }

    /// Whether every callback has run.
    pub fn is_cancelled(&self) -> bool {
        let state = lock(&self.state);
        self.is_requested() && state.caller.is_none()
    }

    pub fn has_callbacks(&self) -> bool {
        !lock(&self.state).callbacks.is_empty()
    }

    /// A number under which to register one callback.
    pub fn new_token(&self) -> i64 {
        self.next_token.fetch_add(1, Ordering::Relaxed)
    }

    /// Returns false, and never calls it, if it is too late.
    pub fn register(&self, token: i64, callback: Callback) -> bool {
        let mut state = lock(&self.state);
        if !self.is_requested() {
            state.callbacks.insert(token, callback);
        }
        !self.is_requested()
    }

    /// Returns false if it is too late: the callback has run, or is about to.
    pub fn try_deregister(&self, token: i64) -> bool {
        let mut state = lock(&self.state);
        state.callbacks.remove(&token);
        !self.is_requested()
    }

    /// The same, but waits for the callbacks to finish, unless one of them is the caller.
    pub fn deregister(&self, token: i64) -> bool {
        let in_time = self.try_deregister(token);
        let is_busy = |it: &mut State| it.caller.is_some_and(|id| id != thread::current().id());
        drop(self.finished.wait_while(lock(&self.state), is_busy).map_err(PoisonError::into_inner));
        in_time
    }

    pub(super) fn is_requested(&self) -> bool {
        self.is_requested.load(Ordering::Relaxed)
    }

    pub(super) fn flag(&self) -> &AtomicBool {
        &self.is_requested
    }
}
