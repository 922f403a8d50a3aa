//! Executors: where ops run, on the caller's thread or in order on one of their own.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use runnel_core::{Error, Result, Tensor, error};

use super::{Handles, lock};

/// Clones are the same executor. Dropping the last one waits for its work.
#[derive(Clone, Default)]
pub struct Executor(Option<Arc<Worker>>);

struct Worker {
    queue: Arc<Queue>,
    thread: Option<JoinHandle<()>>,
}

struct Queue {
    state: Mutex<State>,
    has_work: Condvar,
    has_progressed: Condvar,
    /// How many jobs may be unfinished before the next one has to wait.
    limit: u64,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    submitted: u64,
    finished: u64,
    /// The first failure, which fails all later jobs until it is cleared.
    error: Option<Error>,
    is_closed: bool,
}

pub(super) struct Job {
    /// Gives a tensor for each of `outputs`.
    pub(super) work: Box<dyn FnOnce() -> Result<Vec<Tensor>> + Send>,
    pub(super) outputs: Handles,
}

impl Executor {
    /// Runs each op on the thread that asks for it.
    pub const SYNCHRONOUS: Self = Self(None);

    /// Runs ops in order on a new thread, with at most `limit` unfinished; 0 means any number.
    pub fn asynchronous(limit: u64) -> Result<Self> {
        let (state, has_work, has_progressed) = Default::default();
        let limit = if limit == 0 { u64::MAX } else { limit };
        let queue = Arc::new(Queue { state, has_work, has_progressed, limit });
        let served = queue.clone();
        let thread =
            thread::Builder::new().name("runnel-eager".into()).spawn(move || served.serve());
        let thread =
            thread.map_err(|cause| error!(ResourceExhausted, "cannot start a thread: {cause}"))?;
        Ok(Self(Some(Arc::new(Worker { queue, thread: Some(thread) }))))
    }

    #[inline]
    pub fn is_async(&self) -> bool {
        self.0.is_some()
    }

    /// Waits for the ops given so far, and reports the first that failed.
    pub fn wait(&self) -> Result<()> {
        let Some(Worker { queue, .. }) = self.0.as_deref() else { return Ok(()) };
        let state = lock(&queue.state);
        let goal = state.submitted;
        queue.wait_while(state, |state| state.finished < goal).error.clone().map_or(Ok(()), Err)
    }

    /// Lets ops run again. The outputs of those that were dropped keep the error.
    pub fn clear_error(&self) {
        if let Some(worker) = &self.0 {
            lock(&worker.queue.state).error = None;
        }
    }

    pub(super) fn submit(&self, job: Job) -> Result<()> {
        let worker = self.0.as_deref().ok_or_else(|| error!(Internal, "there is no queue"))?;
        let queue = &worker.queue;
        let is_full = |state: &mut State| state.submitted - state.finished >= queue.limit;
        let mut state = queue.wait_while(lock(&queue.state), is_full);
        if let Some(error) = &state.error {
            return Err(error.clone());
        }
        state.jobs.push_back(job);
        state.submitted += 1;
        queue.has_work.notify_one();
        Ok(())
    }
}

impl Queue {
    fn serve(&self) {
        while let Some(Job { work, outputs }) = self.next_job() {
            let result = panic::catch_unwind(AssertUnwindSafe(work))
                .unwrap_or_else(|_| Err(error!(Internal, "a bug in Runnel stopped a queued op")));
            let mut dropped = VecDeque::new();
            // Under the lock, so that whoever sees an output fail can then clear the error.
            let mut state = lock(&self.state);
            match result {
                Ok(tensors) => outputs.iter().zip(tensors).for_each(|(to, it)| to.fulfil(Ok(it))),
                Err(error) => {
                    dropped = std::mem::take(&mut state.jobs);
                    let failed = outputs.iter().chain(dropped.iter().flat_map(|job| &job.outputs));
                    failed.for_each(|output| output.fulfil(Err(error.clone())));
                    state.error = Some(error);
                }
            }
            state.finished += 1 + dropped.len() as u64;
            // Freeing tensors may call the user's code, so that comes after the lock.
            drop(state);
            self.has_progressed.notify_all();
        }
    }

    fn next_job(&self) -> Option<Job> {
        let is_idle = |state: &mut State| state.jobs.is_empty() && !state.is_closed;
        let state = self.has_work.wait_while(lock(&self.state), is_idle);
        state.unwrap_or_else(PoisonError::into_inner).jobs.pop_front()
    }

    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        condition: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        self.has_progressed.wait_while(state, condition).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        lock(&self.queue.state).is_closed = true;
        self.queue.has_work.notify_one();
        // A tensor's deallocator may delete the executor from its own thread.
        let other = self.thread.take().filter(|it| it.thread().id() != thread::current().id());
        other.map(JoinHandle::join);
    }
}
