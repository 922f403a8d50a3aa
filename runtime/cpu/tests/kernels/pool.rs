use std::panic::{self, AssertUnwindSafe};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use runnel_cpu::Pool;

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
