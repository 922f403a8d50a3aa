//! The `runnel` command, run as a user would. Counts come from TensorFlow's own protobuf parser.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use runnel_proto::{FunctionDef, GraphDef, Message, NodeDef};
use serde_json::{Value, json};
use tempfile::TempDir;

const RUNNEL: &str = env!("CARGO_BIN_EXE_runnel");

/// Cargo builds the library into the folder that has the tests.
fn library() -> PathBuf {
    env::current_exe().unwrap().with_file_name("libtensorflow.so")
}

fn run(command: &mut Command, arguments: &[&str]) -> Output {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/conformance");
    command.args(arguments).current_dir(cases).output().unwrap()
}

fn inspect(arguments: &[&str]) -> Output {
    run(Command::new(RUNNEL).arg("inspect").arg("--lib").arg(library()), arguments)
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_fails(output: Output, status: i32, fragment: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.starts_with("error: ") && stderr.contains(fragment), "{stderr}");
    assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0));
}

/// A prefix with the command in `bin`, and the library at `library_path` if there is one.
fn install(library_path: Option<&str>) -> (TempDir, Command) {
    // Hard links need Cargo's file system. A fresh copy could not always be run: a child of
    // another test may inherit it while it is open for writing.
    let prefix = TempDir::with_prefix_in("a prefix", env!("CARGO_TARGET_TMPDIR")).unwrap();
    let place = |path: &str| prefix.path().join(path);
    fs::create_dir(place("bin")).unwrap();
    fs::create_dir(place("lib")).unwrap();
    fs::hard_link(RUNNEL, place("bin/runnel")).unwrap();
    if let Some(path) = library_path {
        fs::hard_link(library(), place(path)).unwrap();
    }
    let command = Command::new(place("bin/runnel"));
    (prefix, command)
}

#[test]
fn the_version_needs_no_library() {
    let (_prefix, mut runnel) = install(None);
    let expected = format!("runnel {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(stdout(run(&mut runnel, &["--version"])), expected);
}

#[test]
fn the_library_is_found_beside_the_command_or_in_lib() {
    let arguments = ["inspect", "models/frozen_mlp.pb"];
    for path in ["bin/libtensorflow.so", "lib/libtensorflow.so", "lib/libtensorflow.so.2"] {
        let (_prefix, mut runnel) = install(Some(path));
        assert!(stdout(run(&mut runnel, &arguments)).contains("MatMul"), "{path}");
    }
    let (_prefix, mut runnel) = install(None);
    assert_fails(run(&mut runnel, &arguments), 1, "name one with --lib");
    let arguments = ["--lib", "README.md", "inspect", "models/frozen_mlp.pb"];
    assert_fails(run(&mut Command::new(RUNNEL), &arguments), 1, "cannot load the library");
}

#[test]
fn a_graph_def_is_listed_with_its_commonest_op_first() {
    let report = stdout(inspect(&["models/frozen_mlp.pb"]));
    let expected = "
format     GraphDef
nodes      20
functions  0

        6  Const
        4  Identity
        2  AddV2
        2  MatMul
        1  ArgMax
        1  Placeholder
        1  PlaceholderWithDefault
        1  RealDiv
        1  Relu
        1  Softmax
";
    assert_eq!(report, format!("library    2.22.0+runnel.{}{expected}", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_saved_model_is_counted_with_its_functions() {
    for model in ["models/keras3_mlp", "models/keras3_mlp/saved_model.pb"] {
        let report: Value = serde_json::from_str(&stdout(inspect(&[model, "--json"]))).unwrap();
        let summary = json!([report["format"], report["nodes"], report["functions"]]);
        assert_eq!(summary, json!(["saved_model", 111, 5]));
        assert_eq!(json!([report["ops"]["MatMul"], report["ops"]["VarHandleOp"]]), json!([3, 7]));
    }
}

#[test]
fn tags_choose_the_graph() {
    assert!(stdout(inspect(&["models/keras3_mlp", "--tags", "serve"])).contains("SavedModel"));
    assert_fails(inspect(&["models/keras3_mlp", "--tags", "serve,gpu"]), 1, r#"["serve", "gpu"]"#);
    assert_fails(inspect(&["models/frozen_mlp.pb", "--tags", "serve"]), 1, "has no tags");
}

#[test]
fn what_is_not_a_model_is_refused() {
    assert_fails(inspect(&["absent"]), 1, "cannot load absent: No such file");
    assert_fails(inspect(&["models"]), 1, "has no saved_model.pb");
    assert_fails(inspect(&["README.md"]), 1, "not a binary GraphDef");
    assert_fails(inspect(&["errors/garbage"]), 1, "not a valid SavedModel");
    assert_fails(inspect(&[]), 2, "MODEL");
}

#[test]
fn names_from_a_model_stay_text() {
    let mut function = FunctionDef::default();
    function.signature.get_or_insert_default().name = "f".into();
    function.node_def.push(NodeDef { op: "\x1b[2J\nOp".into(), ..NodeDef::default() });
    let mut graph = GraphDef::default();
    graph.library.get_or_insert_default().function.push(function);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, graph.encode_to_vec()).unwrap();
    let report = stdout(inspect(&[file.path().to_str().unwrap()]));
    assert!(report.ends_with("1  \\u{1b}[2J\\nOp\n"), "{report}");
}
