//! Steps that each depend on all of the one before, shared among threads without leaving the pool.
//!
//! A thread keeps to one part of every step, so that part's data stays in its core's cache. The
//! pool may run tasks late or one after another, so those present also do the absent ones' parts.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::{hint, thread};

use crate::Pool;

pub(super) const MAX_PARTS: usize = 16;

/// Aligned so that no two share a cache line, or the neighbour that is fetched with it.
#[derive(Default)]
#[repr(align(128))]
struct Part {
    is_attended: AtomicBool,
    steps_begun: AtomicUsize,
    steps_done: AtomicUsize,
}

/// Calls `work(step, part)` once for each step and part, and only when all of the step before has
/// returned.
pub(super) fn run(pool: &Pool, steps: usize, parts: usize, work: &(dyn Fn(usize, usize) + Sync)) {
    let parts = &<[Part; MAX_PARTS]>::default()[..parts];
    let failure = Mutex::new(None);
    let attempt = |step: usize, index: usize| {
        let part = &parts[index];
        if part.steps_begun.compare_exchange(step, step + 1, Relaxed, Relaxed).is_ok() {
            // The others would wait for ever for a thread that left early.
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| work(step, index))) {
                failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
            }
            part.steps_done.store(step + 1, Release);
        }
    };
    pool.run(parts.len(), &|own| {
        parts[own].is_attended.store(true, Relaxed);
        let first = parts.iter().map(|part| part.steps_done.load(Acquire)).min().unwrap_or(steps);
        for step in first..steps {
            attempt(step, own);
            let unattended =
                (0..parts.len()).filter(|&part| !parts[part].is_attended.load(Relaxed));
            unattended.for_each(|part| attempt(step, part));
            parts.iter().for_each(|part| part.wait_for(step));
        }
    });
    if let Some(payload) = failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
        panic::resume_unwind(payload);
    }
}

impl Part {
    fn wait_for(&self, step: usize) {
        const SPINS: usize = 512;
        let mut spins = 0;
        while self.steps_done.load(Acquire) <= step {
            if spins < SPINS {
                spins += 1;
                hint::spin_loop();
            } else {
                // The thread that is awaited may need this very core.
                thread::yield_now();
            }
        }
    }
}
