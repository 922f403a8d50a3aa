//! Loading a SavedModel or a GraphDef through the library.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, iter, ptr, slice};

use anyhow::{Result, ensure};
use runnel_proto::{Bytes, FunctionDef, GraphDef, MetaGraphDef};
use serde::Serialize;

use crate::library::{Buffer, Library, Owned, text};

const DEFAULT_TAG: &str = "serve";

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    SavedModel,
    GraphDef,
}

pub struct Model<'a> {
    library: &'a Library,
    graph: Owned,
    pub format: Format,
    /// The C API shows no function's operations, so these are read from the serialized graph.
    pub functions: Vec<FunctionDef>,
}

impl<'a> Model<'a> {
    /// A folder, or the `saved_model.pb` in it, is a SavedModel. Any other file is a GraphDef.
    pub fn load(library: &'a Library, path: &Path, tags: Option<&[String]>) -> Result<Self> {
        // SAFETY: the functions are a pair.
        let graph = unsafe { Owned::new(library.TF_NewGraph, library.TF_DeleteGraph) };
        let metadata = fs::metadata(path)?;
        let (format, mut graph_def) = if metadata.is_dir() {
            (Format::SavedModel, load_saved_model(library, &graph, path, tags)?)
        } else if path.ends_with("saved_model.pb") {
            let folder = std::path::absolute(path)?.with_file_name("");
            (Format::SavedModel, load_saved_model(library, &graph, &folder, tags)?)
        } else {
            ensure!(metadata.is_file(), "it is neither a file nor a folder");
            ensure!(tags.is_none(), "a GraphDef has no tags; leave out --tags");
            (Format::GraphDef, import(library, &graph, fs::read(path)?.into())?)
        };
        let functions = graph_def.library.take().unwrap_or_default().function;
        Ok(Self { library, graph, format, functions })
    }

    /// The op of each operation in the graph.
    pub fn op_types(&self) -> impl Iterator<Item = String> {
        let mut position = 0;
        // SAFETY: the graph is live, and owns its operations and their strings.
        iter::from_fn(move || unsafe {
            let operation = (self.library.TF_GraphNextOperation)(self.graph.handle, &mut position);
            (!operation.is_null()).then(|| text((self.library.TF_OperationOpType)(operation)))
        })
    }
}

fn import(library: &Library, graph: &Owned, bytes: Bytes) -> Result<GraphDef> {
    ensure!(!bytes.is_empty(), "the file is empty");
    let buffer = Buffer { data: bytes.as_ptr(), length: bytes.len(), deallocator: None };
    // SAFETY: the handles are live, and the buffer describes `bytes`.
    library.checked(|status| unsafe {
        let options =
            Owned::new(library.TF_NewImportGraphDefOptions, library.TF_DeleteImportGraphDefOptions);
        (library.TF_GraphImportGraphDef)(graph.handle, &buffer, options.handle, status);
    })?;
    Ok(runnel_proto::decode(bytes)?)
}

fn load_saved_model(
    library: &Library,
    graph: &Owned,
    folder: &Path,
    tags: Option<&[String]>,
) -> Result<GraphDef> {
    let folder = CString::new(folder.as_os_str().as_bytes())?;
    let default_tags = [DEFAULT_TAG.to_owned()];
    let tags = tags.unwrap_or(&default_tags).iter().map(|tag| CString::new(tag.as_str()));
    let tags = tags.collect::<Result<Vec<_>, _>>()?;
    let tags: Vec<_> = tags.iter().map(|tag| tag.as_ptr()).collect();
    let tag_count = tags.len().try_into()?;
    // SAFETY: the handles and strings are live, and the buffer's fields describe its bytes.
    let bytes = unsafe {
        let options = Owned::new(library.TF_NewSessionOptions, library.TF_DeleteSessionOptions);
        let buffer = Owned::new(library.TF_NewBuffer, library.TF_DeleteBuffer);
        let session = library.checked(|status| {
            (library.TF_LoadSessionFromSavedModel)(
                options.handle,
                ptr::null(),
                folder.as_ptr(),
                tags.as_ptr(),
                tag_count,
                graph.handle,
                buffer.handle,
                status,
            )
        })?;
        library.checked(|status| (library.TF_DeleteSession)(session, status))?;
        let Buffer { data, length, .. } = *buffer.handle.cast::<Buffer>();
        ensure!(!data.is_null(), "the library returned no MetaGraphDef");
        Bytes::copy_from_slice(slice::from_raw_parts(data, length))
    };
    Ok(runnel_proto::decode::<MetaGraphDef>(bytes)?.graph_def.take().unwrap_or_default())
}
