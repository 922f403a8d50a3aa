//! Models in text format, and files that are mistaken for models. Status codes are TensorFlow's.

use std::fs;
use std::path::{Path, PathBuf};

use runnel::Code::{DataLoss, FailedPrecondition, InvalidArgument, NotFound, OutOfRange};
use runnel::{Graph, SavedModel, Tensor};
use runnel_proto::attr_value::Value;
use runnel_proto::model_file::{read_graph, read_meta_graph};
use runnel_proto::{AssetFileDef, Bytes, Message, collection_def};
use tempfile::TempDir;

use crate::assert_fails;

const POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";

pub fn model(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/conformance/models").join(name)
}

fn recorded(name: &str) -> Bytes {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)).unwrap().into()
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match fs::read(entry.path()) {
            Ok(bytes) => fs::write(to.join(entry.file_name()), bytes).unwrap(),
            Err(_) => copy_folder(&entry.path(), &to.join(entry.file_name())),
        }
    }
}

fn copy_of(name: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    copy_folder(&model(name), folder.path());
    folder
}

#[test]
fn text_that_tensorflow_printed_means_what_its_binary_does() {
    let binary = fs::read(model("frozen_mlp.pb")).unwrap().into();
    assert_eq!(read_graph(recorded("frozen_mlp.pbtxt")).unwrap().0, read_graph(binary).unwrap().0);

    let folder = copy_of("module_signatures");
    let weights = || {
        let outputs = SavedModel::open(&folder).unwrap().call("weights", &[]).unwrap();
        outputs.iter().next().unwrap().1.as_slice::<f32>().unwrap().to_vec()
    };
    let expected = weights();
    fs::remove_file(folder.path().join("saved_model.pb")).unwrap();
    fs::write(folder.path().join("saved_model.pbtxt"), recorded("module_signatures.pbtxt"))
        .unwrap();
    assert_eq!(weights(), expected);
}

#[test]
fn text_may_be_written_by_hand() {
    let text = "\u{feff}# A comment\r\nnode < name: 'a' \"b\", op: 'NoOp'; attr [{ key: 'k' value: {\r\n\
        list { i: [0x10, -010, 3] f: [1.5f, -inf, 2] b: [t, False] type: [DT_HALF, 1] s: '\\xff\\0' } } }] >";
    let (graph, _) = read_graph(text.into()).unwrap();
    let Some(Value::List(list)) = &graph.node[0].attr["k"].value else { panic!("{graph:?}") };
    assert_eq!(graph.node[0].name, "ab");
    assert_eq!((&list.i[..], &list.f[..]), (&[16, -8, 3][..], &[1.5, f32::NEG_INFINITY, 2.0][..]));
    assert_eq!((&list.b[..], &list.r#type[..]), (&[true, false][..], &[19, 1][..]));
    assert_eq!(list.s, [b"\xff\0"]);
}

#[test]
fn an_any_may_be_spelled_out() {
    let text = "meta_graphs { collection_def { key: 'assets' value { any_list { value {
        [type.googleapis.com/tensorflow.AssetFileDef] { filename: 'words' } } } } } }";
    let (meta_graph, _) = read_meta_graph(text.into(), &[]).ok().unwrap();
    let kind = &meta_graph.collection_def["assets"].kind;
    let Some(collection_def::Kind::AnyList(list)) = kind else { panic!("{kind:?}") };
    assert_eq!(AssetFileDef::decode_from_slice(&list.value[0].value).unwrap().filename, "words");
}

#[test]
fn a_mistake_in_text_is_located() {
    let check = |text: &str, fragment| {
        assert_fails(Graph::new().import(text.as_bytes()), InvalidArgument, fragment)
    };
    check(
        "node {\n  name: 'a'\n  inptu: 'b' }",
        "line 3, column 3: NodeDef has no field 'inptu'; it has name, op, input",
    );
    check("node { name: 'a' name: 'b' }", "'name' is given twice");
    check("node { name: a }", "a is not a valid string");
    check("node { name: ['a'] }", "[ is not a valid string");
    check("node { attr { value { type: DT_FLAOT } } }", "DT_FLAOT is not a valid DataType");
    check("versions { producer: 2147483648 }", "not a valid int32");
    check("node { name: 'a'", "end of input");
    check("node { } }", "line 1");
    check("# nothing\n", "no fields");
    check(&format!("node {{ experimental_type {{ {}", "args { ".repeat(100_000)), "recursion");
}

#[test]
fn other_formats_are_named() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("model");
    for (bytes, fragment) in [
        (POINTER, "git lfs pull"),
        (b"PK\x03\x04\x14\0\0\0\0\0metadata.json", "Keras model (.keras)"),
        (b"\x89HDF\r\n\x1a\n\0\0", "model.export"),
        (b"\x1c\0\0\0TFL3\x14\0", "TensorFlow Lite"),
        (b"\x08\x07\x12\x07pytorch\x3a\x02\x12\x00", "ONNX"),
        (b"\x1f\x8b\x08\0", "unpack it"),
    ] {
        fs::write(&file, bytes).unwrap();
        assert_fails(Graph::open(&file), InvalidArgument, fragment);
        assert_fails(SavedModel::open(&file), NotFound, fragment);
    }
}

#[test]
fn the_wrong_path_leads_to_the_right_one() {
    let file = model("keras3_mlp/saved_model.pb");
    assert_fails(SavedModel::open(&file), NotFound, "give its folder");
    assert_fails(Graph::open(&file), InvalidArgument, "load the folder");
    assert_fails(SavedModel::open(model("frozen_mlp.pb")), NotFound, "import it as a GraphDef");
    assert_fails(SavedModel::open(model("keras3_mlp/variables")), NotFound, "the folder above");
    assert_fails(SavedModel::open(model("absent")), NotFound, "No such file");

    let parent = TempDir::new().unwrap();
    for version in ["9", "10"] {
        copy_folder(&model("keras3_mlp"), &parent.path().join(version));
    }
    assert_fails(
        SavedModel::open(&parent),
        NotFound,
        &format!("newest: {}/10", parent.path().display()),
    );
    fs::copy(model("frozen_mlp.pb"), parent.path().join("saved_model.pb")).unwrap();
    assert_fails(SavedModel::open(&parent), NotFound, "a frozen graph");
}

#[test]
fn a_git_lfs_pointer_is_found_in_any_part_of_a_model() {
    for (name, part, code) in [
        ("keras3_mlp", "saved_model.pb", DataLoss),
        ("keras3_mlp", "variables/variables.index", DataLoss),
        ("keras3_mlp", "variables/variables.data-00000-of-00001", OutOfRange),
        ("module_text_asset", "assets/words.txt", DataLoss),
    ] {
        let folder = copy_of(name);
        fs::write(folder.path().join(part), POINTER).unwrap();
        let error = SavedModel::open(&folder).err().unwrap();
        assert!(error.message().contains(part), "{error}");
        assert_fails(Err::<(), _>(error), code, "git lfs pull");
    }
}

#[test]
fn missing_variables_are_explained_when_one_is_read() {
    let folder = copy_of("keras3_mlp");
    fs::remove_dir_all(folder.path().join("variables")).unwrap();
    let (model, x) =
        (SavedModel::open(&folder).unwrap(), Tensor::new(&[1, 12], &[0_f32; 12]).unwrap());
    assert_fails(
        model.call("serving_default", &[("x", &x)]),
        FailedPrecondition,
        "variables/ folder",
    );
}
