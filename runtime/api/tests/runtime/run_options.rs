//! Timeouts, traces, placement options and partial runs.

use runnel::Code::{Cancelled, DeadlineExceeded, InvalidArgument};
use runnel::internal::core::{Port, Tensor};
use runnel::internal::{self, RunMetadata, RunOptions};
use runnel::{Result, Session, SessionOptions};
use runnel_proto::{ConfigProto, Message};

use crate::control_flow::{FRAMED_SUM, FUNCTIONAL_SUM};
use crate::{assert_fails, fetch, import, session};

fn configured(text: &str, config: &ConfigProto) -> Session {
    let options = SessionOptions::from_config(&config.encode_to_vec()).unwrap();
    Session::new(&import(text).unwrap(), &options).unwrap()
}

fn port(session: &Session, name: &str) -> Port {
    internal::read(session.graph()).find_port(name).unwrap()
}

/// With a negative `n`, the loops count through four billion numbers.
fn sum(session: &Session, n: i32, options: &RunOptions) -> Result<RunMetadata> {
    let feeds = vec![(port(session, "n"), Tensor::scalar(n)?)];
    Ok(internal::run_with(session, feeds, &[port(session, "result")], &[], options)?.1)
}

#[test]
fn a_timeout_or_closing_the_session_stops_a_loop() {
    let (plain, hurried) =
        (RunOptions::default(), RunOptions { timeout_in_ms: 5, ..Default::default() });
    for text in [FRAMED_SUM, FUNCTIONAL_SUM] {
        let config = ConfigProto { operation_timeout_in_ms: 7, ..Default::default() };
        let limited = configured(text, &config);
        assert_fails(sum(&limited, -1, &plain), DeadlineExceeded, "7 ms");
        assert_fails(sum(&limited, -1, &hurried), DeadlineExceeded, "5 ms");

        let unlimited = session(text);
        std::thread::scope(|scope| {
            scope.spawn(|| assert_fails(sum(&unlimited, -1, &plain), Cancelled, "closed"));
            internal::close(&unlimited);
        });
    }
}

#[test]
fn a_trace_has_a_record_for_each_time_that_a_node_ran() {
    let session = session(FUNCTIONAL_SUM);
    assert_eq!(sum(&session, 3, &RunOptions::default()).unwrap(), RunMetadata::default());
    let traced = sum(&session, 3, &RunOptions { trace_level: 3, ..Default::default() }).unwrap();
    let device = &traced.step_stats.dev_stats[0];
    assert_eq!(device.device, "/job:localhost/replica:0/task:0/device:CPU:0");
    let subtractions =
        device.node_stats.iter().filter(|it| it.timeline_label.starts_with("less = Sub("));
    assert_eq!(subtractions.count(), 3);
    assert!(device.node_stats.is_sorted_by_key(|record| record.all_start_nanos));
}

#[test]
fn an_absent_device_needs_soft_placement() {
    let run = |device: &str, allow_soft_placement| {
        let device_count = [("CPU".into(), 2)].into();
        let config = ConfigProto { device_count, allow_soft_placement, ..Default::default() };
        let text = format!("c = Const() dtype=float value=float<>:1 device={device}");
        fetch(&configured(&text, &config), &[], "c")
    };
    for present in ["/cpu:1", "/job:localhost/replica:0/task:0", "/device:CPU:*"] {
        assert_eq!(run(present, false).unwrap(), [1.0]);
    }
    for absent in ["/cpu:2", "/device:GPU:0", "/job:worker/cpu:0", "/task:1"] {
        assert_fails(run(absent, false), InvalidArgument, "allow_soft_placement");
        assert_eq!(run(absent, true).unwrap(), [1.0]);
    }
}

#[test]
fn a_partial_run_runs_each_node_once_when_its_feeds_have_come() {
    let session = session(&format!(
        "{FRAMED_SUM}
        m = Placeholder() dtype=int32
        late = AddV2(result, m) T=int32"
    ));
    let [n, m, result, late] = ["n", "m", "result", "late"].map(|name| port(&session, name));
    let mut run = internal::partial_run(&session, &[n, m], &[result, late], &[]).unwrap();
    let mut advance = |feeds: &[(Port, i32)], fetch| {
        let feeds = feeds.iter().map(|&(port, value)| (port, Tensor::scalar(value).unwrap()));
        internal::advance(&session, &mut run, feeds.collect(), &[fetch], &[])?[0].to_int()
    };
    assert_fails(advance(&[(n, 4)], late), InvalidArgument, "'m:0' must be fed first");
    assert_eq!(advance(&[(n, 4)], result).unwrap(), 10);
    assert_fails(advance(&[(n, 5)], late), InvalidArgument, "already been fed");
    assert_fails(advance(&[], result), InvalidArgument, "already been fetched");
    assert_fails(advance(&[], n), InvalidArgument, "not named");
    assert_eq!(advance(&[(m, 100)], late).unwrap(), 110);
    assert!(run.is_over());
}
