use runnel::Code::{FailedPrecondition, InvalidArgument, NotFound, OutOfRange};
use runnel::{Session, SessionOptions, Tensor, internal};

use crate::{assert_fails, fetch, floats, session, text};

const CHAIN: &str = "
    x = Placeholder() dtype=float
    y = StopGradient(x) T=float
    z = StopGradient(y) T=float
    after_x = Const(^x) dtype=float value=float<1>:5";

const COUNTER: &str = "
    v = VarHandleOp() dtype=float shape=<1> shared_name='v'
    step = Placeholder() dtype=float
    set = AssignVariableOp(v, step) dtype=float
    before = ReadVariableOp(v) dtype=float
    add = AssignAddVariableOp(v, step, ^before) dtype=float
    after = ReadVariableOp(v, ^add) dtype=float";

fn counter_at(start: f32) -> Session {
    let session = session(COUNTER);
    session.run_with_targets(&[("step", &floats(&[start]))], &[], &["set"]).unwrap();
    session
}

#[test]
fn bad_requests_are_refused_and_leave_the_session_working() {
    let (session, one) = (session(CHAIN), floats(&[1.0]));
    let int = Tensor::new(&[], &[1_i32]).unwrap();
    assert_fails(fetch(&session, &[], "z"), InvalidArgument, "node 'x' (Placeholder)");
    assert_fails(fetch(&session, &[("x", &int)], "z"), InvalidArgument, "fed float, not int32");
    assert_fails(fetch(&session, &[("x", &one), ("x:0", &one)], "z"), InvalidArgument, "twice");
    assert_fails(fetch(&session, &[], "w"), NotFound, "'w'");
    assert_fails(fetch(&session, &[], "z:1"), OutOfRange, "no output 1");
    assert_fails(session.run(&[], &[]), InvalidArgument, "needs a fetch");
    assert_eq!(fetch(&session, &[("x", &one)], "z").unwrap(), [1.0]);
}

#[test]
fn a_feed_cuts_off_what_is_behind_it() {
    let (session, one) = (session(CHAIN), floats(&[1.0]));
    assert_eq!(fetch(&session, &[("y", &one)], "z").unwrap(), [1.0]);
    assert_eq!(fetch(&session, &[("x", &one)], "after_x").unwrap(), [5.0]);
    assert_eq!(session.run(&[("x", &one)], &["y", "z", "y", "x"]).unwrap().len(), 4);
}

#[test]
fn a_session_sees_nodes_that_are_added_later() {
    let session = counter_at(3.0);
    let later = "v2 = VarHandleOp() dtype=float shape=<1> shared_name='v'
        again = ReadVariableOp(v2) dtype=float";
    session.graph().import(&text::encode(later)).unwrap();
    assert_eq!(fetch(&session, &[], "again").unwrap(), [3.0]);
}

#[test]
fn each_session_has_its_own_variables() {
    let other = Session::new(counter_at(3.0).graph(), &SessionOptions::new()).unwrap();
    assert_fails(fetch(&other, &[], "before"), FailedPrecondition, "variable 'v'");
}

#[test]
fn a_write_changes_neither_an_earlier_read_nor_the_tensor_that_was_assigned() {
    let (session, step) = (session(COUNTER), floats(&[2.0]));
    session.run_with_targets(&[("step", &step)], &[], &["set"]).unwrap();
    let both = session.run(&[("step", &step)], &["before", "after"]).unwrap();
    let values = [&both[0], &both[1], &step].map(|tensor| tensor.as_slice::<f32>().unwrap()[0]);
    assert_eq!(values, [2.0, 4.0, 2.0]);
}

#[test]
fn a_variable_is_read_and_updated_without_a_copy() {
    let session = counter_at(0.0);
    let address = || session.run(&[], &["before"]).unwrap()[0].as_slice::<f32>().unwrap().as_ptr();
    let update = || session.run_with_targets(&[("step", &floats(&[1.0]))], &[], &["add"]).unwrap();
    // The first plan holds the value as a constant, so the first update has to copy it.
    address();
    update();
    let first = address();
    update();
    assert_eq!(address(), first);
}

#[test]
fn a_feed_that_nothing_else_holds_reaches_its_last_user_unshared() {
    let session = session(CHAIN);
    let [x, z] = ["x", "z"].map(|name| internal::read(session.graph()).find_port(name).unwrap());
    let feed = internal::core::Tensor::vector(&[1.0_f32]).unwrap();
    let address = feed.as_bytes().unwrap().as_ptr();
    let result = internal::run(&session, vec![(x, feed)], &[z], &[]).unwrap().remove(0);
    assert!(result.is_unique());
    assert_eq!(result.as_bytes().unwrap().as_ptr(), address);
}

#[test]
fn a_reference_is_read_when_its_user_runs() {
    let session = session(
        "v = VariableV2() dtype=float shape=<1>
        v/read = Identity(v) T=float
        one = Const() dtype=float value=float<1>:1
        init = Assign(v, one) T=float
        add = AssignAdd(v, one) T=float
        seen = StopGradient(v/read, ^add) T=float",
    );
    assert_fails(fetch(&session, &[], "v/read"), FailedPrecondition, "variable 'v'");
    assert_eq!(fetch(&session, &[], "init").unwrap(), [1.0]);
    assert_eq!(fetch(&session, &[], "seen").unwrap(), [2.0]);
}

#[test]
fn concurrent_updates_are_not_lost() {
    let (session, one) = (counter_at(0.0), floats(&[1.0]));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..250).for_each(|_| drop(fetch(&session, &[("step", &one)], "after").unwrap()))
            });
        }
    });
    assert_eq!(fetch(&session, &[], "before").unwrap(), [1000.0]);
}

#[test]
fn runs_stay_right_when_there_are_more_plans_than_the_cache_holds() {
    let nodes = (0..300).map(|n| format!("c{n} = Const() dtype=float value=float<1>:{n}\n"));
    let session = session(&nodes.collect::<String>());
    for n in (0..300_u16).chain(0..300) {
        assert_eq!(fetch(&session, &[], &format!("c{n}")).unwrap(), [f32::from(n)]);
    }
}

#[test]
fn options_must_be_a_config_proto() {
    assert_fails(SessionOptions::from_config(&[0xff]), InvalidArgument, "ConfigProto");
}
