//! Counts the threads that use a pool at once. Each needs a processor, which no worker should take.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A caller that is between two loops is not seen, so one is remembered for this many loops.
const MEMORY: usize = 16;

thread_local! {
    static IS_IN_LOOP: Cell<bool> = const { Cell::new(false) };
}

/// Its counts are only hints: a race costs time, and nothing else.
#[derive(Default)]
pub(super) struct Callers {
    present: AtomicUsize,
    /// The most others that a caller has met lately.
    rivals: AtomicUsize,
    /// The loops that have begun since then.
    age: AtomicUsize,
}

/// A caller's presence, until it is dropped.
pub(super) struct Visit<'a> {
    callers: &'a Callers,
    /// How many other callers are likely to be at work.
    pub rivals: usize,
}

impl Callers {
    /// `None` on a thread that is already working on a loop.
    pub(super) fn enter(&self) -> Option<Visit<'_>> {
        if IS_IN_LOOP.replace(true) {
            return None;
        }
        let others = self.present.fetch_add(1, Relaxed);
        if others >= self.rivals.load(Relaxed) || self.age.fetch_add(1, Relaxed) >= MEMORY {
            self.rivals.store(others, Relaxed);
            self.age.store(0, Relaxed);
        }
        Some(Visit { callers: self, rivals: self.rivals.load(Relaxed) })
    }

    /// Marks this thread as one that only ever works on others' loops.
    pub(super) fn exclude_worker() {
        IS_IN_LOOP.set(true);
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.callers.present.fetch_sub(1, Relaxed);
        IS_IN_LOOP.set(false);
    }
}
