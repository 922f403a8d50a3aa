//! Loading a SavedModel: choose a graph by its tags, restore its variables, run its initializer.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{PoisonError, RwLock};

use runnel_core::{FileSystem, Graph, Result, Tensor, error, split_port_name};
use runnel_proto::collection_def::Kind;
use runnel_proto::{AssetFileDef, Bytes, Message, MetaGraphDef, SavedModel};

use crate::{Session, import};

/// Where TensorFlow 2 names the initializer, as both the signature and its output.
const INIT_SIGNATURE: &str = "__saved_model_init_op";

/// Where TensorFlow 1 names it, newest first.
const INIT_COLLECTIONS: [&str; 2] = ["saved_model_main_op", "legacy_init_op"];

/// Restores a model into a new `session`. Returns the graph that the session must be run with
/// from now on, and the serialized `MetaGraphDef`.
pub fn load_saved_model(session: &Session, folder: &Path, tags: &[&str]) -> Result<(Graph, Bytes)> {
    let runtime = session.runtime();
    let (mut meta_graph, bytes) = read_meta_graph(&*runtime.files, folder, tags)?;
    let mut graph = Graph::default();
    import(&mut graph, &runtime.registry, meta_graph.graph_def.take().unwrap_or_default(), "")?;

    let feed = |name: &str, path: &Path| {
        Ok((graph.find_port(name)?, Tensor::scalar(path.as_os_str().as_bytes().to_vec())?))
    };
    let target = |name: &str| graph.find_node(split_port_name(name).0);
    let asset_feeds: Vec<_> = assets(&meta_graph)?
        .iter()
        .map(|asset| {
            feed(&asset.tensor_info.name, &folder.join(format!("assets/{}", asset.filename)))
        })
        .collect::<Result<_>>()?;

    let mut runs = Vec::new();
    // TensorFlow 1 writes no checkpoint for a model without variables.
    if let Some(saver) = meta_graph.saver_def.as_option()
        && runtime.files.exists(&folder.join("variables/variables.index"))
    {
        let mut feeds = asset_feeds.clone();
        feeds.push(feed(&saver.filename_tensor_name, &folder.join("variables/variables"))?);
        runs.push((feeds, target(&saver.restore_op_name)?));
    }
    if let Some(name) = init_op(&meta_graph)? {
        runs.push((asset_feeds, target(name)?));
    }

    let graph = RwLock::new(graph);
    for (feeds, target) in runs {
        session.run(&graph, feeds, &[], &[target])?;
    }
    session.forget_plans();
    Ok((graph.into_inner().unwrap_or_else(PoisonError::into_inner), bytes))
}

fn read_meta_graph(
    files: &dyn FileSystem,
    folder: &Path,
    tags: &[&str],
) -> Result<(MetaGraphDef, Bytes)> {
    let path = folder.join("saved_model.pb");
    if !files.exists(&path) {
        let shown = folder.display();
        return Err(if files.exists(&folder.join("saved_model.pbtxt")) {
            error!(Unimplemented, "{shown} is in text format; save the model as saved_model.pb")
        } else {
            error!(NotFound, "{shown} has no saved_model.pb; give the folder that holds that file")
        });
    }
    let in_file = |error: runnel_core::Error| error.context(path.display());
    let saved_model: SavedModel = decode(files.read(&path)?.into()).map_err(in_file)?;

    let wanted: BTreeSet<&str> = tags.iter().copied().collect();
    let mut offered = Vec::new();
    for bytes in saved_model.meta_graphs {
        let meta_graph: MetaGraphDef = decode(bytes.clone()).map_err(in_file)?;
        let tags = &meta_graph.meta_info_def.tags;
        if tags.iter().map(String::as_str).collect::<BTreeSet<_>>() == wanted {
            return Ok((meta_graph, bytes));
        }
        offered.push(tags.clone());
    }
    Err(in_file(error!(NotFound, "no graph has the tags {tags:?}; those saved have {offered:?}")))
}

fn decode<M: Message>(bytes: Bytes) -> Result<M> {
    runnel_proto::decode(bytes).map_err(|cause| error!(DataLoss, "not a valid SavedModel: {cause}"))
}

fn collection<'a>(meta_graph: &'a MetaGraphDef, name: &str) -> Option<&'a Kind> {
    meta_graph.collection_def.get(name)?.kind.as_ref()
}

fn assets(meta_graph: &MetaGraphDef) -> Result<Vec<AssetFileDef>> {
    match collection(meta_graph, "saved_model_assets") {
        Some(Kind::AnyList(list)) if meta_graph.asset_file_def.is_empty() => {
            list.value.iter().map(|any| decode(any.value.clone().into())).collect()
        }
        _ => Ok(meta_graph.asset_file_def.clone()),
    }
}

fn init_op(meta_graph: &MetaGraphDef) -> Result<Option<&str>> {
    let malformed = || error!(FailedPrecondition, "the model must name exactly one initializer");
    if let Some(signature) = meta_graph.signature_def.get(INIT_SIGNATURE) {
        return Ok(Some(&signature.outputs.get(INIT_SIGNATURE).ok_or_else(malformed)?.name));
    }
    match INIT_COLLECTIONS.iter().find_map(|name| collection(meta_graph, name)) {
        None => Ok(None),
        Some(Kind::NodeList(list)) if list.value.len() == 1 => Ok(Some(&list.value[0])),
        Some(_) => Err(malformed()),
    }
}
