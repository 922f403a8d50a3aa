//! Loading a SavedModel: choose a graph by its tags, restore its variables, run its initializer.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use runnel_core::file_system::Uri;
use runnel_core::{Code, Error, FileSystem, Graph, Result, Tensor, error, split_port_name};
use runnel_proto::collection_def::Kind;
use runnel_proto::model_file::{self, SAVED_MODEL_FILES, SavedModelError};
use runnel_proto::{AssetFileDef, Bytes, Message, MetaGraphDef, SignatureDef, diagnosis};

use crate::{Session, import};

/// Where TensorFlow 2 names the initializer, as both the signature and its output.
const INIT_SIGNATURE: &str = "__saved_model_init_op";

/// Where TensorFlow 1 names it, newest first.
const INIT_COLLECTIONS: [&str; 2] = ["saved_model_main_op", "legacy_init_op"];

pub struct LoadedModel {
    /// The session must be run with this graph from now on.
    pub graph: Graph,
    pub signatures: BTreeMap<String, SignatureDef>,
    /// Serialized, in binary.
    pub meta_graph_def: Bytes,
}

/// Restores a model into a new `session`.
pub fn load_saved_model(session: &Session, folder: &Path, tags: &[&str]) -> Result<LoadedModel> {
    let runtime = session.runtime();
    let files = &*runtime.files;
    let (mut meta_graph, meta_graph_def) = read_meta_graph(files, folder, tags)?;
    let mut graph = Graph::default();
    import(&mut graph, &runtime.registry, meta_graph.graph_def.take().unwrap_or_default(), "")?;

    let feed = |name: &str, path: &Path| {
        Ok((graph.find_port(name)?, Tensor::scalar(path.as_os_str().as_bytes().to_vec())?))
    };
    let target = |name: &str| graph.find_node(split_port_name(name).0);
    let assets = assets(&meta_graph)?;
    let asset_path = |asset: &AssetFileDef| folder.join(format!("assets/{}", asset.filename));
    // TensorFlow would take a pointer's three lines for a vocabulary, and give wrong answers.
    refuse_lfs_pointers(files, assets.iter().map(asset_path), Code::DataLoss)?;
    let asset_feeds = assets.iter().map(|asset| feed(&asset.tensor_info.name, &asset_path(asset)));
    let asset_feeds: Vec<_> = asset_feeds.collect::<Result<_>>()?;

    let (variables, mut runs) = (folder.join("variables"), Vec::new());
    if let Some(saver) = meta_graph.saver_def.as_option() {
        if files.exists(&variables.join("variables.index")) {
            let mut feeds = asset_feeds.clone();
            feeds.push(feed(&saver.filename_tensor_name, &variables.join("variables"))?);
            runs.push((feeds, target(&saver.restore_op_name)?));
        } else {
            // As in TensorFlow, the model loads, and fails only a run that reads a variable.
            session.explain_unset_variables(diagnosis::missing_variables(folder));
        }
    }
    if let Some(name) = init_op(&meta_graph)? {
        runs.push((asset_feeds, target(name)?));
    }

    let graph = RwLock::new(graph);
    for (feeds, target) in runs {
        if let Err(error) = session.run(&graph, feeds, &[], &[target]) {
            let names = files.list(&variables).unwrap_or_default();
            refuse_lfs_pointers(
                files,
                names.iter().map(|name| variables.join(name)),
                error.code(),
            )?;
            return Err(error);
        }
    }
    session.forget_plans();
    let graph = graph.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(LoadedModel { graph, signatures: meta_graph.signature_def, meta_graph_def })
}

fn read_meta_graph(
    files: &dyn FileSystem,
    folder: &Path,
    tags: &[&str],
) -> Result<(MetaGraphDef, Bytes)> {
    let path = find_model_file(files, folder).ok_or_else(|| {
        let missing = || error!(NotFound, "{}", why_no_model(files, folder));
        why_unreachable(files, folder).unwrap_or_else(missing)
    })?;
    model_file::read_meta_graph(files.read(&path)?.into(), tags).map_err(|error| match error {
        SavedModelError::Unreadable(why) => error!(DataLoss, "{}: {why}", path.display()),
        SavedModelError::NoSuchTags(why) => error!(NotFound, "{}: {why}", path.display()),
    })
}

fn find_model_file(files: &dyn FileSystem, folder: &Path) -> Option<PathBuf> {
    SAVED_MODEL_FILES.iter().map(|name| folder.join(name)).find(|path| files.exists(path))
}

/// A scheme with no plugin, or a store that refuses, is not a missing model.
fn why_unreachable(files: &dyn FileSystem, folder: &Path) -> Option<Error> {
    let error = files.metadata(&folder.join(SAVED_MODEL_FILES[0])).err()?;
    let is_missing = matches!(error.code(), Code::NotFound | Code::FailedPrecondition);
    (!is_missing && !Uri::parse(folder).scheme.is_empty()).then_some(error)
}

fn why_no_model(files: &dyn FileSystem, path: &Path) -> String {
    if let Ok(head) = head(files, path) {
        return diagnosis::file_for_folder(path, &head);
    }
    match files.list(path) {
        Ok(names) => {
            let names =
                Vec::from_iter(names.iter().map(|name| name.to_string_lossy().into_owned()));
            diagnosis::folder_without_model(path, &names, |it| find_model_file(files, it).is_some())
        }
        Err(error) => format!("{}; give the folder that holds saved_model.pb", error.message()),
    }
}

/// Enough of a file's start to tell what it is.
fn head(files: &dyn FileSystem, path: &Path) -> Result<Vec<u8>> {
    let file = files.open(path)?;
    let mut head = vec![0; file.size().min(diagnosis::HEAD_SIZE as u64) as usize];
    file.read_at(0, &mut head).map(|()| head)
}

/// An error with `code` if any of `paths` is a Git LFS pointer.
fn refuse_lfs_pointers(
    files: &dyn FileSystem,
    mut paths: impl Iterator<Item = PathBuf>,
    code: Code,
) -> Result<()> {
    match paths.find(|path| head(files, path).is_ok_and(|head| diagnosis::is_lfs_pointer(&head))) {
        Some(path) => {
            Err(Error::new(code, format!("{} is {}", path.display(), diagnosis::LFS_POINTER)))
        }
        None => Ok(()),
    }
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
