//! How a caller hands a loop to the workers, and how they wait for the next one.

use std::any::Any;
use std::hint;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::split::Split;

// Waking a parked thread takes tens of microseconds, longer than many ops do,
// so a worker stays awake across the gap between two ops of one model.
const SPIN_TIME: Duration = Duration::from_micros(500);
const NAP_TIME: Duration = Duration::from_micros(50);

/// A value that shares its cache line with no other.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Apart<T>(pub T);

/// What the workers of a pool share with its callers.
pub(super) struct Crew {
    notice: Apart<Notice>,
    /// The workers that may hold a reference to the job.
    visitors: Apart<AtomicUsize>,
    /// For each thread, the next task of its share.
    cursors: Box<[Apart<AtomicUsize>]>,
}

/// What idle workers watch.
#[derive(Default)]
struct Notice {
    /// Changes whenever the rest is worth a look.
    epoch: AtomicUsize,
    /// The threads that are wanted, counting the caller.
    wanted: AtomicUsize,
    /// The caller's `Job`, or null.
    job: AtomicPtr<()>,
    stop: AtomicBool,
}

struct Job<'a> {
    body: &'a (dyn Fn(usize) + Sync),
    shares: Split,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Crew {
    pub(super) fn new(threads: usize) -> Self {
        let cursors = (0..threads).map(|_| Apart::default()).collect();
        Self { notice: Apart::default(), visitors: Apart::default(), cursors }
    }

    /// Runs the tasks with the help of `workers`, which are those numbered from one on.
    ///
    /// # Safety
    /// No other call of this on the same crew is in progress.
    pub(super) unsafe fn lead(
        &self,
        workers: &[JoinHandle<()>],
        tasks: usize,
        body: &(dyn Fn(usize) + Sync),
    ) -> thread::Result<()> {
        let (notice, shares) = (&self.notice.0, Split::new(tasks, 1, workers.len() + 1));
        let job = Job { body, shares, panic: Mutex::new(None) };
        for (cursor, share) in self.cursors.iter().zip(shares.starting_at(0)) {
            cursor.0.store(share.start, Relaxed);
        }
        notice.wanted.store(shares.parts, Relaxed);
        notice.job.store(std::ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        notice.epoch.fetch_add(1, SeqCst);
        workers[..shares.parts - 1].iter().for_each(|worker| worker.thread().unpark());
        self.work(&job, 0);
        notice.job.store(std::ptr::null_mut(), SeqCst);
        wait_until(|| self.visitors.0.load(SeqCst) == 0, || thread::sleep(NAP_TIME));
        job.panic.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
    }

    /// The life of worker number `index`.
    pub(super) fn serve(&self, index: usize) {
        let (notice, mut seen) = (&self.notice.0, 0);
        loop {
            let is_called =
                || notice.epoch.load(SeqCst) != seen && index < notice.wanted.load(Relaxed);
            wait_until(|| is_called() || notice.stop.load(SeqCst), thread::park);
            seen = notice.epoch.load(SeqCst);
            if notice.stop.load(SeqCst) {
                return;
            }
            self.visitors.0.fetch_add(1, SeqCst);
            // SAFETY: the owner withdraws the pointer and then waits for `visitors` to be zero
            // before it drops the job, and this thread was counted before it read the pointer.
            if let Some(job) = unsafe { notice.job.load(SeqCst).cast::<Job>().as_ref() } {
                self.work(job, index);
            }
            self.visitors.0.fetch_sub(1, SeqCst);
        }
    }

    /// Makes `serve` return, once the worker is awake.
    pub(super) fn dismiss(&self) {
        self.notice.0.stop.store(true, SeqCst);
    }

    /// Does the thread's own share of the tasks, and then what is left of the others'.
    fn work(&self, job: &Job, index: usize) {
        let Job { body, shares, .. } = *job;
        let drain = || {
            for share in (0..shares.parts).map(|turn| (index + turn) % shares.parts) {
                let (cursor, end) = (&self.cursors[share].0, shares.part(share).end);
                let claim = || {
                    cursor.fetch_update(Relaxed, Relaxed, |task| (task < end).then_some(task + 1))
                };
                std::iter::from_fn(|| claim().ok()).for_each(body);
            }
        };
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(drain)) {
            self.cursors.iter().for_each(|cursor| cursor.0.store(usize::MAX, Relaxed));
            job.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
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
