//! Each fusion fires where it should, and gives what the plain ops give.

mod convolutions;
mod elementwise;
mod formulas;
mod loops;
mod transformers;

use formulas::Model;
use runnel::internal::core::Tensor;
use runnel::internal::{self, RunOptions};
use runnel::{Result, Session, SessionOptions};
use runnel_proto::{ConfigProto, Message};

fn model(text: &str) -> Model {
    let mut model = Model::default();
    model.add(text);
    model
}

/// Runs the nodes whose names start with `setup`, and then fetches those that start with `y`.
/// Returns their values, and the ops that computed something.
fn run(model: &Model, is_fused: bool) -> Result<(Vec<Tensor>, Vec<String>)> {
    let mut config = ConfigProto { intra_op_parallelism_threads: 2, ..Default::default() };
    config
        .graph_options
        .get_or_insert_default()
        .rewrite_options
        .get_or_insert_default()
        .disable_meta_optimizer = !is_fused;
    let session =
        Session::new(&model.graph, &SessionOptions::from_config(&config.encode_to_vec())?)?;
    for (_, setup) in model.names.iter().filter(|(name, _)| name.starts_with("setup")) {
        internal::run(&session, vec![], &[], &[setup.node])?;
    }
    let mut fetches = Vec::from_iter(
        model.names.iter().filter(|(name, _)| name.starts_with('y')).map(|it| *it.1),
    );
    fetches.sort();
    let traced = RunOptions { trace_level: 1, ..Default::default() };
    let (results, metadata) =
        internal::run_with(&session, model.feeds.clone(), &fetches, &[], &traced)?;
    let records = metadata.step_stats.dev_stats.iter().flat_map(|device| &device.node_stats);
    let ops = records.filter_map(|record| record.timeline_label.split(['=', '(']).nth(1));
    let ops = ops.map(|op| op.trim().trim_start_matches("_Runnel").to_owned());
    Ok((results, ops.filter(|op| !["Const", "Identity", "Reshape"].contains(&&**op)).collect()))
}

/// Returns the ops that ran.
#[track_caller]
fn check_values(model: &Model) -> Vec<String> {
    let ((actual, ops), (expected, plain_ops)) =
        (run(model, true).unwrap(), run(model, false).unwrap());
    assert!(!plain_ops.iter().any(|op| ["Dense", "Elementwise"].contains(&&**op)), "{plain_ops:?}");
    for (actual, expected) in actual.iter().zip(&expected) {
        assert_eq!(actual.shape(), expected.shape());
        let [actual, expected] = [actual, expected].map(|it| it.as_slice::<f32>().unwrap());
        for (index, (&actual, &expected)) in actual.iter().zip(expected).enumerate() {
            let is_close = (actual - expected).abs() <= 1e-5 * (1.0 + expected.abs());
            let is_same = actual == expected || (actual.is_nan() && expected.is_nan());
            assert!(
                is_close || is_same,
                "element {index} is {actual}, not {expected}, after {ops:?}"
            );
        }
    }
    ops
}

/// `expected` lists the ops that run, in any order.
#[track_caller]
fn check(text: &str, expected: &str) {
    let (mut ops, mut expected) = (check_values(&model(text)), Vec::from_iter(expected.split(' ')));
    ops.sort();
    expected.sort_unstable();
    assert_eq!(ops, expected, "for {text}");
}

#[track_caller]
fn check_not(text: &str, fused: &str) {
    let ops = check_values(&model(text));
    assert!(!ops.iter().any(|op| op == fused), "{ops:?} for {text}");
}

#[track_caller]
fn check_fails_alike(model: &Model) {
    let [fused, plain] = [true, false].map(|is_fused| run(model, is_fused).unwrap_err());
    assert_eq!(fused.code(), plain.code(), "{fused}, not {plain}");
}
