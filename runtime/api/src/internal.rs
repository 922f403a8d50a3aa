//! What the C API and the project's own tests need beyond the public API.
//!
//! Nothing here is stable: it may change or go in any release.

use std::path::Path;
use std::sync::{Arc, RwLockReadGuard, RwLockWriteGuard};

pub use runnel_core as core;
use runnel_core::{NodeId, Port, Registry, Tensor, invalid};
pub use runnel_exec::{GraphEmitter, ImportOptions, Imported, Source};
use runnel_proto::{Bytes, RunOptions};

use crate::{Graph, Result, SavedModel, Session, SessionOptions, wiring};

/// The ops that graphs may use.
pub fn registry() -> Result<Arc<Registry>> {
    wiring::registry()
}

/// Locks the graph for reading. A node's address stays valid for as long as the graph lives.
/// Release the lock before running a session of the graph.
pub fn read(graph: &Graph) -> RwLockReadGuard<'_, core::Graph> {
    graph.read()
}

/// Locks the graph for adding nodes.
pub fn write(graph: &Graph) -> RwLockWriteGuard<'_, core::Graph> {
    graph.write()
}

/// [`Graph::import`] with every option.
pub fn import(graph: &Graph, graph_def: &[u8], options: &ImportOptions) -> Result<Imported> {
    let graph_def = runnel_exec::decode_graph(Bytes::copy_from_slice(graph_def))?;
    runnel_exec::import_with(&mut graph.write(), &*wiring::registry()?, graph_def, options)
}

/// [`Session::run_with_targets`] without the lookups by name.
pub fn run(
    session: &Session,
    feeds: Vec<(Port, Tensor)>,
    fetches: &[Port],
    targets: &[NodeId],
) -> Result<Vec<Tensor>> {
    session.inner.run(&session.graph().0, feeds, fetches, targets)
}

/// Checks that `bytes` are a serialized `RunOptions`.
pub fn check_run_options(bytes: &[u8]) -> Result<()> {
    runnel_proto::decode::<RunOptions>(Bytes::copy_from_slice(bytes))
        .map(drop)
        .map_err(|cause| invalid!("the run options are not a valid RunOptions: {cause}"))
}

/// [`SavedModel::load`] into the caller's graph, which must be empty and stays so on failure.
pub fn load_saved_model(
    graph: &Graph,
    folder: &Path,
    tags: &[&str],
    options: &SessionOptions,
) -> Result<SavedModel> {
    SavedModel::load_into(graph, folder, tags, options)
}
