use std::collections::HashSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use runnel_cpu::{OutOfMemory, Pool};

#[track_caller]
fn check_each_task_runs_once(pool: &Pool, tasks: usize) {
    let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    pool.run(tasks, &|task| _ = counts[task].fetch_add(1, Relaxed));
    assert!(counts.iter().all(|count| count.load(Relaxed) == 1), "{counts:?}");
}

#[test]
fn each_task_runs_once() {
    for threads in [0, 1, 2, 5] {
        let pool = Pool::new(threads);
        (0..50).for_each(|tasks| check_each_task_runs_once(&pool, tasks));
    }
}

#[test]
fn one_thread_means_the_caller() {
    let caller = thread::current().id();
    Pool::new(1).run(100, &|_| assert_eq!(thread::current().id(), caller));
}

#[test]
fn callers_may_be_concurrent_and_nested() {
    let pool = Pool::new(3);
    let nest = || pool.run(4, &|_| check_each_task_runs_once(&pool, 9));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..100).for_each(|_| nest()));
        }
    });
}

#[test]
fn a_panic_on_a_worker_reaches_the_caller_and_the_pool_survives() {
    let (pool, both, caller) = (Pool::new(2), Barrier::new(2), thread::current().id());
    let fail_on_worker = |_| {
        both.wait();
        assert!(thread::current().id() == caller, "on the worker");
    };
    for _ in 0..2 {
        let payload = panic::catch_unwind(AssertUnwindSafe(|| pool.run(2, &fail_on_worker)));
        assert_eq!(payload.unwrap_err().downcast_ref(), Some(&"on the worker"));
    }
}

#[test]
fn chunks_and_rows_cover_the_slice() {
    let pool = Pool::new(3);
    for (len, step) in [(0, 4), (1, 0), (35, 7), (1000, 8), (10, 3)] {
        let mut data = vec![0; len];
        let add_positions = |start: usize, part: &mut [usize]| {
            part.iter_mut().zip(start..).for_each(|(value, position)| *value += position);
        };
        pool.for_each_chunk(&mut data, step, &add_positions);
        pool.for_each_rows(&mut data, step, 10_000, &|row, run| add_positions(row * step, run));
        assert_eq!(data, (0..len).map(|position| 2 * position).collect::<Vec<_>>());
    }
}

/// The threads that run a loop in which each waits a moment for company.
fn threads_at_work(pool: &Pool) -> usize {
    let seen = Mutex::new(HashSet::new());
    pool.run(2, &|_| {
        seen.lock().unwrap().insert(thread::current().id());
        thread::sleep(Duration::from_millis(2));
    });
    seen.into_inner().unwrap().len()
}

#[test]
fn a_worker_makes_way_for_a_second_caller_and_comes_back() {
    let (pool, both) = (Pool::new(2), Barrier::new(2));
    // The other caller is inside a loop from the first meeting to the second.
    let stay = |task| (0..if task == 0 { 2 } else { 0 }).for_each(|_| _ = both.wait());
    thread::scope(|scope| {
        scope.spawn(|| pool.run(2, &stay));
        both.wait();
        pool.run(2, &|_| {});
        both.wait();
    });
    assert_eq!(threads_at_work(&pool), 1);
    assert!((0..5000).any(|_| threads_at_work(&pool) == 2));
}

#[test]
fn a_failure_in_a_task_is_returned() {
    let failure = Err(OutOfMemory { bytes: 7 });
    assert_eq!(Pool::new(3).try_run(9, &|task| if task == 5 { failure } else { Ok(()) }), failure);
}
