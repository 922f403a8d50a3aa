//! A fork-join thread pool for loops that last microseconds.

mod callers;
mod crew;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::{fmt, panic, slice};

use callers::Callers;
use crew::{Apart, Crew};

use crate::OutOfMemory;

// Thread counts come from users' configuration.
const MAX_THREADS: usize = 256;

type Outcome = Result<(), OutOfMemory>;

/// Runs numbered tasks on the calling thread and on workers that start at first use.
///
/// Each thread starts on the same share of every loop, so that it finds in its own cache what it
/// wrote in the last one, and then helps with the others' shares.
///
/// The workers serve one loop at a time. A caller that finds them busy, whether another thread or
/// a nested call, runs its loop alone, so no caller ever waits for another. While there are several
/// callers, a worker sleeps for each of the others.
pub struct Pool {
    threads: usize,
    crew: Arc<Crew>,
    workers: OnceLock<Vec<JoinHandle<()>>>,
    turns: Box<Apart<Turns>>,
}

#[derive(Default)]
struct Turns {
    callers: Callers,
    /// Held by the caller whose loop the workers serve.
    busy: AtomicBool,
}

impl Pool {
    /// Makes a pool of `threads` threads, counting the caller, clamped to `1..=256`.
    pub fn new(threads: usize) -> Self {
        let threads = threads.clamp(1, MAX_THREADS);
        let crew = Arc::new(Crew::new(threads));
        Self { threads, crew, workers: OnceLock::new(), turns: Box::default() }
    }

    /// The most threads that work on one loop, counting the caller.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `body` once with each of `0..tasks`, in any order, and returns when all are done.
    ///
    /// If a task panics, tasks not yet started are dropped and the panic resumes here.
    pub fn run(&self, tasks: usize, body: &(dyn Fn(usize) + Sync)) {
        let Turns { callers, busy } = &self.turns.0;
        let visit = if tasks > 1 && self.threads > 1 { callers.enter() } else { None };
        let helpers =
            visit.as_ref().map_or(0, |visit| (self.threads - 1).saturating_sub(visit.rivals));
        if helpers == 0 || busy.swap(true, Acquire) {
            return (0..tasks).for_each(body);
        }
        let workers = self.workers.get_or_init(|| self.spawn_workers());
        // SAFETY: this thread holds `busy`.
        let outcome =
            unsafe { self.crew.lead(&workers[..helpers.min(workers.len())], tasks, body) };
        busy.store(false, Release);
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
    }

    /// Like [`Self::run`], for tasks that need working memory. The first failure is returned.
    pub fn try_run(&self, tasks: usize, body: &(dyn Fn(usize) -> Outcome + Sync)) -> Outcome {
        let failure = FirstFailure::default();
        self.run(tasks, &|task| failure.note(body(task)));
        failure.into_outcome()
    }

    /// Like [`Self::for_each_chunk`], for tasks that need working memory.
    pub fn try_for_each_chunk<T: Send>(
        &self,
        data: &mut [T],
        chunk_len: usize,
        body: &(dyn Fn(usize, &mut [T]) -> Outcome + Sync),
    ) -> Outcome {
        let failure = FirstFailure::default();
        self.for_each_chunk(data, chunk_len, &|start, chunk| failure.note(body(start, chunk)));
        failure.into_outcome()
    }

    /// Cuts `data` as `chunks_mut(chunk_len)` does and calls `body` with each chunk and the offset
    /// of its first element in `data`. A `chunk_len` of zero counts as one.
    pub fn for_each_chunk<T: Send>(
        &self,
        data: &mut [T],
        chunk_len: usize,
        body: &(dyn Fn(usize, &mut [T]) + Sync),
    ) {
        let (len, chunk_len) = (data.len(), chunk_len.max(1));
        let base = SharedMut::new(data);
        self.run(len.div_ceil(chunk_len), &|task| {
            let start = task * chunk_len;
            // SAFETY: `data` stays borrowed, and each task runs once, on its own range of it.
            let chunk = unsafe {
                slice::from_raw_parts_mut(base.get().add(start), chunk_len.min(len - start))
            };
            body(start, chunk);
        });
    }

    /// Cuts `data` into runs of whole rows of `row_len` elements and calls `body` with each run and
    /// the index of its first row. `row_cost` estimates the nanoseconds that one row takes; work
    /// too small to repay sharing stays on the calling thread, in one run.
    pub fn for_each_rows<T: Send>(
        &self,
        data: &mut [T],
        row_len: usize,
        row_cost: usize,
        body: &(dyn Fn(usize, &mut [T]) + Sync),
    ) {
        let row_len = row_len.max(1);
        let rows = data.len().div_ceil(row_len);
        let rows_per_task = rows.div_ceil(self.task_count(rows.saturating_mul(row_cost)));
        self.for_each_chunk(data, rows_per_task * row_len, &|start, run| {
            body(start / row_len, run);
        });
    }

    /// How many tasks to cut work into that takes one thread about `nanoseconds`.
    pub fn task_count(&self, nanoseconds: usize) -> usize {
        const MIN_TASK_NANOSECONDS: usize = 3_000;
        // Several tasks a thread even out a worker that wakes late or is preempted.
        const TASKS_PER_THREAD: usize = 4;
        let worthwhile = nanoseconds / MIN_TASK_NANOSECONDS;
        if self.threads == 1 || worthwhile <= self.threads {
            return worthwhile.clamp(1, self.threads);
        }
        (worthwhile / self.threads).min(TASKS_PER_THREAD) * self.threads
    }

    /// Starts as many workers as the system allows; the caller does the work of any that is missing.
    fn spawn_workers(&self) -> Vec<JoinHandle<()>> {
        let spawn = |index| {
            let crew = Arc::clone(&self.crew);
            thread::Builder::new().name(format!("runnel-{index}")).spawn(move || {
                Callers::exclude_worker();
                crew.serve(index);
            })
        };
        (1..self.threads).map_while(|index| spawn(index).ok()).collect()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.crew.dismiss();
        for worker in self.workers.take().unwrap_or_default() {
            worker.thread().unpark();
            // Workers catch their tasks' panics, so there is nothing to report.
            let _ = worker.join();
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("threads", &self.threads).finish_non_exhaustive()
    }
}

#[derive(Default)]
pub(crate) struct FirstFailure(OnceLock<OutOfMemory>);

impl FirstFailure {
    pub(crate) fn note(&self, outcome: Outcome) {
        if let Err(error) = outcome {
            self.0.get_or_init(|| error);
        }
    }

    pub(crate) fn into_outcome(self) -> Outcome {
        self.0.into_inner().map_or(Ok(()), Err)
    }
}

/// The start of a mutable slice whose disjoint parts several tasks write.
pub(crate) struct SharedMut<T>(*mut T);

// SAFETY: this only carries an address; whoever dereferences it answers for disjointness.
unsafe impl<T: Send> Sync for SharedMut<T> {}

impl<T> SharedMut<T> {
    pub(crate) fn new(data: &mut [T]) -> Self {
        Self(data.as_mut_ptr())
    }

    pub(crate) fn get(&self) -> *mut T {
        self.0
    }
}
