//! A fork-join thread pool for loops that last microseconds.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, hint, ptr, slice};

// Waking a parked thread takes tens of microseconds, longer than many ops do,
// so a worker stays awake across the gap between two ops of one model.
const SPIN_TIME: Duration = Duration::from_micros(200);
const NAP_TIME: Duration = Duration::from_micros(50);

// Thread counts come from users' configuration.
const MAX_THREADS: usize = 256;

/// Runs numbered tasks on the calling thread and on workers that start at first use.
///
/// The workers serve one loop at a time. A caller that finds them busy, whether another thread or
/// a nested call, runs its loop alone, so no caller ever waits for another.
pub struct Pool {
    threads: usize,
    shared: Arc<Shared>,
    workers: OnceLock<Vec<JoinHandle<()>>>,
}

#[derive(Default)]
struct Shared {
    /// Held by the caller whose loop the workers serve.
    busy: AtomicBool,
    /// That caller's `Job`, or null.
    job: AtomicPtr<()>,
    /// Changes whenever `job` or `stop` is worth a look.
    epoch: AtomicUsize,
    /// The workers that may hold a reference to the job.
    visitors: AtomicUsize,
    stop: AtomicBool,
}

struct Job<'a> {
    body: &'a (dyn Fn(usize) + Sync),
    tasks: usize,
    next: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Pool {
    /// Makes a pool of `threads` threads, counting the caller, clamped to `1..=256`.
    pub fn new(threads: usize) -> Self {
        let threads = threads.clamp(1, MAX_THREADS);
        Self { threads, shared: Arc::default(), workers: OnceLock::new() }
    }

    /// The most threads that work on one loop, counting the caller.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `body` once with each of `0..tasks`, in any order, and returns when all are done.
    ///
    /// If a task panics, tasks not yet started are dropped and the panic resumes here.
    pub fn run(&self, tasks: usize, body: &(dyn Fn(usize) + Sync)) {
        let shared = &*self.shared;
        if tasks < 2 || self.threads == 1 || shared.busy.swap(true, SeqCst) {
            return (0..tasks).for_each(body);
        }
        let workers = self.workers.get_or_init(|| self.spawn_workers());
        let job = Job { body, tasks, next: AtomicUsize::new(0), panic: Mutex::new(None) };
        shared.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        shared.epoch.fetch_add(1, SeqCst);
        for worker in workers.iter().take(tasks - 1) {
            worker.thread().unpark();
        }
        job.work();
        shared.job.store(ptr::null_mut(), SeqCst);
        wait_until(|| shared.visitors.load(SeqCst) == 0, || thread::sleep(NAP_TIME));
        shared.busy.store(false, SeqCst);
        if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(payload);
        }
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
        const MIN_TASK_NANOSECONDS: usize = 8_000;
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
            let shared = Arc::clone(&self.shared);
            thread::Builder::new().name(format!("runnel-{index}")).spawn(move || shared.serve())
        };
        (1..self.threads).map_while(|index| spawn(index).ok()).collect()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.stop.store(true, SeqCst);
        self.shared.epoch.fetch_add(1, SeqCst);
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

impl Shared {
    fn serve(&self) {
        let mut seen = 0;
        loop {
            wait_until(|| self.epoch.load(SeqCst) != seen, thread::park);
            seen = self.epoch.load(SeqCst);
            if self.stop.load(SeqCst) {
                return;
            }
            self.visitors.fetch_add(1, SeqCst);
            // SAFETY: the owner withdraws the pointer and then waits for `visitors` to be zero
            // before it drops the job, and this thread was counted before it read the pointer.
            if let Some(job) = unsafe { self.job.load(SeqCst).cast::<Job>().as_ref() } {
                job.work();
            }
            self.visitors.fetch_sub(1, SeqCst);
        }
    }
}

impl Job<'_> {
    fn work(&self) {
        let claim = || Some(self.next.fetch_add(1, Relaxed)).filter(|&task| task < self.tasks);
        let drain = || std::iter::from_fn(claim).for_each(self.body);
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(drain)) {
            self.next.store(self.tasks, Relaxed);
            self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
    }
}

/// Spins for `SPIN_TIME`, then calls `rest` between looks.
fn wait_until(ready: impl Fn() -> bool, rest: impl Fn()) {
    let mut started = None;
    loop {
        for _ in 0..256 {
            if ready() {
                return;
            }
            hint::spin_loop();
        }
        if started.get_or_insert_with(Instant::now).elapsed() < SPIN_TIME {
            // The thread that is awaited may need this very core.
            thread::yield_now();
        } else {
            rest();
        }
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
