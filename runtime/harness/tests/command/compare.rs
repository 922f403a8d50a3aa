use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::{RUNNEL, Scratch, assert_fails, library, run};

fn compare(other: &str, arguments: &[&str]) -> Output {
    run(
        Command::new(RUNNEL).args(["compare", "--json", "--lib", other, "--base"]).arg(library()),
        arguments,
    )
}

#[track_caller]
fn verdict(output: Output, status: i32) -> Value {
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_library_agrees_with_itself() {
    let report = verdict(compare(library().to_str().unwrap(), &["models/keras3_mlp"]), 0);
    assert_eq!(
        [&report["verdict"], &report["outputs"]],
        [&json!("same"), &json!({"output_0": null})]
    );
}

/// An unseeded random op differs from process to process. It is two calls deep, after a node that
/// agrees, and is read through a call's second output.
const NOISY: &str = "
    node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
    node { name: 'out' op: 'StatefulPartitionedCall' input: 'x'
        attr { key: 'f' value { func { name: 'outer' } } }
        attr { key: 'Tin' value { list { type: DT_FLOAT } } }
        attr { key: 'Tout' value { list { type: DT_FLOAT } } } }
    library {
      function {
        signature { name: 'outer' input_arg { name: 'a' type: DT_FLOAT }
            output_arg { name: 'r' type: DT_FLOAT } is_stateful: true }
        node_def { name: 'call' op: 'inner' input: 'a' }
        ret { key: 'r' value: 'call:noisy:0' } }
      function {
        signature { name: 'inner' input_arg { name: 'a' type: DT_FLOAT }
            output_arg { name: 'same' type: DT_FLOAT } output_arg { name: 'noisy' type: DT_FLOAT }
            is_stateful: true }
        node_def { name: 'sum' op: 'AddV2' input: ['a', 'noise:output:0'] attr { key: 'T' value { type: DT_FLOAT } } }
        node_def { name: 'noise' op: 'RandomUniform' input: 'shape:output:0'
            attr { key: 'T' value { type: DT_INT32 } } attr { key: 'dtype' value { type: DT_FLOAT } } }
        node_def { name: 'shape' op: 'Shape' input: 'a' attr { key: 'T' value { type: DT_FLOAT } } }
        ret { key: 'same' value: 'a' } ret { key: 'noisy' value: 'sum:z:0' } } }";

#[test]
fn the_first_difference_is_found_inside_functions() {
    let (scratch, library) = (Scratch::new(), library());
    let (graph, library) = (scratch.write("noisy.pbtxt", NOISY), library.to_str().unwrap());
    let report = verdict(compare(library, &[&graph, "--shape", "x=100"]), 1);
    let first = ["tensor", "op", "function"].map(|key| &report["first_difference"][key]);
    assert_eq!(first, ["out/call/noise:0", "RandomUniform", "inner"]);
    assert_eq!(report["verdict"], "different");
    verdict(compare(library, &[&graph, "--shape", "x=100", "--atol", "1"]), 0);
}

#[test]
fn a_crash_is_reported() {
    let scratch = Scratch::new();
    let source = "#include <signal.h>\n__attribute__((constructor)) static void crash(void) { raise(SIGKILL); }";
    let (source, other) = (scratch.write("crash.c", source), scratch.path("crash.so"));
    // Rust itself links with `cc`, so it is there.
    assert!(
        Command::new("cc")
            .args(["-shared", "-fPIC", &source, "-o", &other])
            .status()
            .unwrap()
            .success()
    );
    let report = verdict(compare(&other, &["models/keras3_mlp"]), 1);
    assert_eq!([&report["verdict"], &report["base"]["error"]], [&json!("failed"), &Value::Null]);
    assert_eq!(report["other"]["error"], "it crashed (signal: 9 (SIGKILL))");
}

#[test]
fn a_mistake_is_not_blamed_on_a_library() {
    assert_fails(compare(library().to_str().unwrap(), &["absent"]), 1, "cannot load absent");
    assert_fails(run(&mut Command::new(RUNNEL), &["compare", "models/keras3_mlp"]), 2, "--lib");
}
