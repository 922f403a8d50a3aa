//! Small models of the benchmark's kinds, which must run on the GPU and agree with the CPU.

use std::path::Path;

use runnel::internal::core::{DType, Tensor};
use runnel::internal::proto::ConfigProto;
use runnel::internal::{self, RunMetadata, RunOptions};
use runnel::{SavedModel, TensorSpec};

use crate::compare::{difference, options, x};
use crate::emulator::{DOWNLOAD, counting};
use crate::{EXACT, Scenario, Variables};

/// A kernel that falls back to the CPU then says so, which fails the scenario.
const WATCHED: Variables = &[EXACT, ("RUNNEL_CUDA_LOG_FALLBACKS", "1")];

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("model_mlp", || check("keras3_mlp", true)).with(WATCHED),
    Scenario::new("model_cnn", || check("keras3_cnn", true)).with(WATCHED),
    Scenario::new("model_mobile", || check("keras2_mobile", true)).with(WATCHED),
    Scenario::new("model_transformer", || check("keras3_transformer", true)).with(WATCHED),
    Scenario::new("model_lstm", || check("keras3_lstm", true)).with(WATCHED),
    Scenario::new("model_gru", || check("keras3_gru", true)).with(WATCHED),
    // Unfused, the loop runs as it is written, and its lists and states must stay on the GPU.
    Scenario::new("model_lstm_unfused", || check("keras3_lstm", false)).with(WATCHED),
];

/// Each op that ran, with the end of its device's name.
pub fn ops_by_device(metadata: &RunMetadata) -> Vec<(String, String)> {
    let mut ops = Vec::new();
    for stats in &metadata.step_stats.dev_stats {
        let device = stats.device.rsplit("device:").next().unwrap();
        let labels =
            stats.node_stats.iter().map(|node| node.timeline_label.split(['=', '(']).nth(1));
        ops.extend(labels.map(|op| (op.unwrap().trim().to_owned(), device.to_owned())));
    }
    ops
}

fn sample(spec: &TensorSpec) -> Tensor {
    let dims = Vec::from_iter(spec.shape().unwrap().iter().map(|size| size.unwrap_or(3)));
    let floats = x(&dims);
    if spec.dtype() == Some(DType::F32) {
        return floats;
    }
    let tokens = floats.as_slice::<f32>().unwrap().iter().map(|value| (value.abs() * 9.0) as i64);
    Tensor::from_ints(spec.dtype().unwrap(), &dims, &Vec::from_iter(tokens)).unwrap()
}

fn run(model: &SavedModel) -> (Vec<Tensor>, RunMetadata) {
    let (session, signature) = (model.session(), model.signature("serving_default").unwrap());
    let port =
        |spec: &TensorSpec| internal::read(session.graph()).find_port(spec.tensor_name()).unwrap();
    let feeds = signature.inputs().iter().map(|spec| (port(spec), sample(spec))).collect();
    let fetches = Vec::from_iter(signature.outputs().iter().map(port));
    let traced = RunOptions { trace_level: 3, ..RunOptions::default() };
    internal::run_with(session, feeds, &fetches, &[], &traced).unwrap()
}

fn check(name: &str, optimizes: bool) {
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/conformance/models").join(name);
    let configure = |config: &mut ConfigProto| {
        let rewriter =
            config.graph_options.get_or_insert_default().rewrite_options.get_or_insert_default();
        rewriter.disable_meta_optimizer = !optimizes;
    };
    let load = |gpus| SavedModel::load(&folder, &["serve"], &options(gpus, configure)).unwrap();
    let (expected, on_gpu) = (run(&load(0)).0, load(1));
    let ((first, metadata), [downloads]) = counting([DOWNLOAD], || run(&on_gpu));
    let on_host =
        Vec::from_iter(ops_by_device(&metadata).into_iter().filter(|(_, it)| it == "CPU:0"));
    assert_eq!(downloads, expected.len(), "only the results may leave the GPU: {on_host:?}");

    // The later runs are recorded and replayed.
    for actual in [first, run(&on_gpu).0, run(&on_gpu).0, run(&on_gpu).0] {
        for (actual, expected) in actual.iter().zip(&expected) {
            let error = difference(actual, expected);
            assert!(error <= 1e-4, "{name} differs from the CPU's by {error}");
        }
    }
}
