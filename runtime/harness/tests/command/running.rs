//! Choosing a signature, its inputs and its outputs.

use serde_json::json;

use crate::{Scratch, assert_fails, report, runnel};

const ROW: &str = "[[1, 0, 1, 0, 1, 0]]";

#[test]
fn a_saved_model_gives_tensorflows_answer() {
    let report = report(&["run", "models/keras3_mlp", "-i", "[[1,0,1,0,1,0,1,0,1,0,1,0]]"]);
    let scores = report["outputs"]["output_0"]["values"][0].as_array().unwrap();
    let scores = Vec::from_iter(scores.iter().map(|score| score.as_f64().unwrap()));
    assert_eq!(format!("{scores:.3?}"), "[0.242, 0.108, 0.168, 0.246, 0.236]");
}

#[test]
fn any_tensor_of_a_graph_can_be_fetched() {
    let report = report(&["run", "models/frozen_mlp.pb", "-i", "[]", "--fetch", "hidden:0"]);
    assert_eq!(
        report["outputs"],
        json!({"hidden:0": {"dtype": "float32", "shape": [0, 16], "values": []}})
    );
}

#[test]
fn a_mistake_is_answered_with_what_the_model_expects() {
    let check = |arguments: &[&str], fragment| {
        assert_fails(
            runnel(&[&["run", "models/module_signatures"], arguments].concat()),
            1,
            fragment,
        );
    };
    let (a, output) = (format!("a={ROW}"), Scratch::new().path("out.npy"));
    check(&["-s", "predict"], "from compare, serving_default, weights");
    check(&["-s", "compare", "-i", &a], "for b float32[?, 6]");
    check(&["-s", "compare", "-i", ROW], "say which input");
    check(&["-i", "[1, 0, 1, 0, 1, 0]"], "lacks the batch axis");
    check(&["-i", "[[1]]"], "input x float32[?, 6]: the shape [1, 1] does not fit");
    check(&["-i", ROW, "--fetch", "absent"], "no output or tensor 'absent'");
    check(&["-s", "compare", "-i", ROW, "-i", &a, "-o", &output], "holds one array");
}
