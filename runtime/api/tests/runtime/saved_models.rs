use std::fs;
use std::path::Path;

use runnel::Code::{DataLoss, FailedPrecondition, InvalidArgument, NotFound};
use runnel::{Graph, Result, SavedModel, SessionOptions, internal};
use runnel_proto::collection_def::{AnyList, Kind, NodeList};
use runnel_proto::{AssetFileDef, CollectionDef, Message, MetaGraphDef, TensorInfo, TypedBytes};
use tempfile::TempDir;

use crate::checkpoints::copy_recorded;
use crate::{assert_fails, import, text};

/// Restores `v` from the checkpoint, and its initializer keeps an asset's path in `path`.
const GRAPH: &str = "
    prefix = Placeholder() dtype=string
    names = Const() dtype=string value=string<1>:scalar
    slices = Const() dtype=string value=string<1>:
    saved = RestoreV2(prefix, names, slices) dtypes=[double]
    v = VariableV2() dtype=double shape=<>
    restore = Assign(v, saved) T=double
    asset = Placeholder() dtype=string
    path = VariableV2() dtype=string shape=<>
    init = Assign(path, asset) T=string";

fn tensor_info(name: &str) -> TensorInfo {
    TensorInfo { name: name.into(), ..Default::default() }
}

fn asset() -> AssetFileDef {
    AssetFileDef {
        tensor_info: tensor_info("asset:0").into(),
        filename: "words".into(),
        ..Default::default()
    }
}

fn meta_graph(tags: &[&str]) -> MetaGraphDef {
    let mut meta_graph =
        MetaGraphDef { graph_def: text::graph_def(GRAPH).into(), ..Default::default() };
    meta_graph.meta_info_def.get_or_insert_default().tags =
        tags.iter().map(|&tag| tag.into()).collect();
    let saver = meta_graph.saver_def.get_or_insert_default();
    (saver.filename_tensor_name, saver.restore_op_name) = ("prefix:0".into(), "restore".into());
    meta_graph
}

fn collect(meta_graph: &mut MetaGraphDef, name: &str, kind: Kind) {
    meta_graph
        .collection_def
        .insert(name.into(), CollectionDef { kind: Some(kind), ..Default::default() });
}

fn nodes(names: &[&str]) -> Kind {
    Kind::NodeList(
        NodeList { value: names.iter().map(|&name| name.into()).collect(), ..Default::default() }
            .into(),
    )
}

fn save(meta_graphs: &[&MetaGraphDef]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let meta_graphs = meta_graphs.iter().map(|graph| graph.encode_to_bytes()).collect();
    let model = runnel_proto::SavedModel { meta_graphs, ..Default::default() };
    fs::write(folder.path().join("saved_model.pb"), model.encode_to_vec()).unwrap();
    fs::create_dir(folder.path().join("variables")).unwrap();
    copy_recorded(&folder.path().join("variables/variables"));
    folder
}

fn load(folder: impl AsRef<Path>, tags: &[&str]) -> Result<SavedModel> {
    SavedModel::load(folder, tags, &SessionOptions::new().threads(1))
}

#[track_caller]
fn check_restored_and_initialized(meta_graph: &MetaGraphDef) {
    let folder = save(&[meta_graph]);
    let values = load(&folder, &["serve"]).unwrap().session().run(&[], &["v", "path"]).unwrap();
    assert_eq!(values[0].as_slice::<f64>().unwrap(), [2.5]);
    let path = folder.path().join("assets/words").into_os_string().into_encoded_bytes();
    assert_eq!(values[1].as_slice::<Vec<u8>>().unwrap(), [path]);
}

#[test]
fn tensorflow_2_names_its_initializer_in_a_signature() {
    let (mut meta_graph, key) = (meta_graph(&["serve"]), "__saved_model_init_op");
    meta_graph.asset_file_def.push(asset());
    meta_graph
        .signature_def
        .entry(key.into())
        .or_default()
        .outputs
        .insert(key.into(), tensor_info("init"));
    check_restored_and_initialized(&meta_graph);
}

#[test]
fn tensorflow_1_names_its_initializer_and_assets_in_collections() {
    for name in ["saved_model_main_op", "legacy_init_op"] {
        let mut meta_graph = meta_graph(&["serve"]);
        let value = vec![TypedBytes { value: asset().encode_to_vec(), ..Default::default() }];
        collect(
            &mut meta_graph,
            "saved_model_assets",
            Kind::AnyList(AnyList { value, ..Default::default() }.into()),
        );
        collect(&mut meta_graph, name, nodes(&["init:0"]));
        check_restored_and_initialized(&meta_graph);

        collect(&mut meta_graph, name, nodes(&["init", "restore"]));
        assert_fails(load(save(&[&meta_graph]), &["serve"]), FailedPrecondition, "exactly one");
    }
}

#[test]
fn the_tags_must_match_as_a_set() {
    let (train, serve) = (meta_graph(&["train"]), meta_graph(&["serve", "gpu"]));
    let folder = save(&[&train, &serve]);
    assert_eq!(load(&folder, &["gpu", "serve"]).unwrap().meta_graph_def(), serve.encode_to_vec());
    assert_fails(load(&folder, &["serve"]), NotFound, r#"[["train"], ["serve", "gpu"]]"#);
}

#[test]
fn what_is_not_a_saved_model_is_refused() {
    let folder = TempDir::new().unwrap();
    assert_fails(load(&folder, &["serve"]), NotFound, "no saved_model.pb");
    fs::write(folder.path().join("saved_model.pbtxt"), "meta_grphs {}").unwrap();
    assert_fails(load(&folder, &["serve"]), DataLoss, "has no field 'meta_grphs'");
    fs::write(folder.path().join("saved_model.pb"), [0xff; 40]).unwrap();
    assert_fails(load(&folder, &["serve"]), DataLoss, "saved_model.pb");
}

#[test]
fn the_callers_graph_must_be_empty_and_stays_so_on_failure() {
    let folder = save(&[&meta_graph(&["serve"])]);
    let load_into = |graph| {
        internal::load_saved_model(graph, folder.path(), &["serve"], &SessionOptions::new())
    };
    let (used, empty) = (import("a = NoOp()").unwrap(), Graph::new());
    assert_fails(load_into(&used), InvalidArgument, "empty graph");
    fs::write(folder.path().join("variables/variables.index"), "").unwrap();
    assert_fails(load_into(&empty), DataLoss, "variables.index");
    assert!(internal::read(&empty).nodes().is_empty());
}
