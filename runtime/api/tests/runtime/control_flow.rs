use std::thread;

use runnel::Code::{InvalidArgument, NotFound, ResourceExhausted, Unimplemented};
use runnel::{Result, Session, SessionOptions};

use crate::{assert_fails, import, int, session};

/// Sums 1 to `n` in a TensorFlow 1 loop.
pub const FRAMED_SUM: &str = "
    n = Placeholder() dtype=int32
    zero = Const() dtype=int32 value=int32<>:0
    limit = Enter(n) T=int32 frame_name='sum' is_constant=true
    i/enter = Enter(zero) T=int32 frame_name='sum'
    sum/enter = Enter(zero) T=int32 frame_name='sum'
    i = Merge(i/enter, i/next) T=int32 N=2
    sum = Merge(sum/enter, sum/next) T=int32 N=2
    differs = NotEqual(i, limit) T=int32
    go = LoopCond(differs)
    i/switch = Switch(i, go) T=int32
    sum/switch = Switch(sum, go) T=int32
    result = Exit(sum/switch) T=int32
    pivot = Identity(i/switch:1) T=int32
    one = Const(^pivot) dtype=int32 value=int32<>:1
    i/new = AddV2(pivot, one) T=int32
    sum/new = AddV2(sum/switch:1, i/new) T=int32
    i/next = NextIteration(i/new) T=int32
    sum/next = NextIteration(sum/new) T=int32";

/// The same sum, counting down in a `While`.
pub const FUNCTIONAL_SUM: &str = "
    n = Placeholder() dtype=int32
    zero = Const() dtype=int32 value=int32<>:0
    loop = StatelessWhile(n, zero) T=[int32,int32] cond=@left body=@add
    result = Identity(loop:1) T=int32
    fn left(i: int32, sum: int32) -> (go: int32)
      return go=i
    fn add(i: int32, sum: int32) -> (next: int32, total: int32)
      one = Const() dtype=int32 value=int32<>:1
      less = Sub(i, one:output:0) T=int32
      more = AddV2(sum, i) T=int32
      return next=less:z:0 total=more:z:0";

const RECURSIVE_SUM: &str = "
    n = Placeholder() dtype=int32
    result = sum(n)
    fn sum(n: int32) -> (total: int32)
      choice = StatelessIf(n, n) Tcond=int32 Tin=[int32] Tout=[int32] then_branch=@more else_branch=@same
      return total=choice:output:0
    fn same(n: int32) -> (total: int32)
      return total=n
    fn more(n: int32) -> (total: int32)
      one = Const() dtype=int32 value=int32<>:1
      less = Sub(n, one:output:0) T=int32
      rest = sum(less:z:0)
      all = AddV2(n, rest:total:0) T=int32
      return total=all:z:0";

fn run(session: &Session, n: i32, fetch: &str) -> Result<i32> {
    Ok(session.run(&[("n", &int(n))], &[fetch])?[0].as_slice()?[0])
}

#[test]
fn sixteen_threads_on_one_session_each_get_their_own_sums() {
    for text in [FRAMED_SUM, FUNCTIONAL_SUM, RECURSIVE_SUM] {
        let session = &Session::new(&import(text).unwrap(), &SessionOptions::new()).unwrap();
        thread::scope(|scope| {
            for first in 0..16 {
                scope.spawn(move || {
                    for n in (first..100).step_by(7) {
                        assert_eq!(run(session, n, "result").unwrap(), n * (n + 1) / 2);
                    }
                });
            }
        });
    }
}

#[test]
fn recursion_is_deep_but_bounded_even_on_a_small_stack() {
    let check = || {
        let session = session(RECURSIVE_SUM);
        assert_eq!(run(&session, 9000, "result").unwrap(), 9000 * 9001 / 2);
        assert_fails(run(&session, -1, "result"), ResourceExhausted, "10000 calls deep");
    };
    thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn what_is_inside_a_frame_cannot_be_fetched_or_fed() {
    let session = session(FRAMED_SUM);
    assert_fails(run(&session, 3, "i/new"), InvalidArgument, "inside a loop");
    let fed = session.run(&[("n", &int(3)), ("one", &int(1))], &["result"]);
    assert_fails(fed, InvalidArgument, "different frames");
}

#[test]
fn deadness_follows_data_and_control_edges_into_calls_and_stops_at_a_merge() {
    let session = session(
        "n = Placeholder() dtype=int32
        zero = Const() dtype=int32 value=int32<>:0
        positive = Greater(n, zero) T=int32
        switch = Switch(n, positive) T=int32
        pivot = Identity(switch:1) T=int32
        gate = NoOp(^pivot)
        called = seven(^gate)
        merge = Merge(switch, called) T=int32 N=2
        trigger = ControlTrigger(^gate)
        always = Identity(n, ^trigger) T=int32
        fn seven() -> (y: int32)
          c = Const() dtype=int32 value=int32<>:7
          return y=c:output:0",
    );
    let all = |n| ["merge", "merge:1", "always"].map(|name| run(&session, n, name).unwrap());
    assert_eq!([all(-2), all(2)], [[-2, 0, -2], [7, 1, 2]]);
    assert_fails(run(&session, -2, "called"), InvalidArgument, "branch that was not taken");
}

#[test]
fn a_faulty_branch_stops_only_the_runs_that_take_it() {
    let session = session(
        "n = Placeholder() dtype=int32
        case = Case(n, n) Tin=[int32] Tout=[int32] branches=[@lacking,@absent,@mistyped,@same]
        fn same(n: int32) -> (y: int32)
          return y=n
        fn mistyped(n: float) -> (y: float)
          return y=n
        fn lacking(n: int32) -> (y: int32)
          later = If(n, n) Tcond=int32 Tin=[int32] Tout=[int32] then_branch=@deeper else_branch=@same
          gap = TPUOrdinalSelector()
          return y=later:output:0 ^gap
        fn deeper(n: int32) -> (y: int32)
          gap = TPUCompilationResult()
          return y=n ^gap",
    );
    assert_eq!([3, 4, -1].map(|n| run(&session, n, "case").unwrap()), [3, 4, -1]);
    assert_fails(
        run(&session, 0, "case"),
        Unimplemented,
        "TPUCompilationResult, TPUOrdinalSelector",
    );
    assert_fails(run(&session, 1, "case"), NotFound, "'absent'");
    assert_fails(run(&session, 2, "case"), InvalidArgument, "called as (int32) -> (int32)");
}
