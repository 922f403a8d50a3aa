use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use runnel_core::FileSystem;
use runnel_proto::Bytes;

use crate::{Result, wiring};

/// A graph of operations. Clones refer to the same graph, which may grow while sessions run it.
#[derive(Clone, Default)]
pub struct Graph(pub(crate) Arc<RwLock<runnel_core::Graph>>);

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a frozen graph: a file with a `GraphDef` in binary or in text.
    pub fn open(file: impl AsRef<Path>) -> Result<Self> {
        let (graph, file) = (Self::new(), file.as_ref());
        let bytes = wiring::files().read(file)?;
        graph.import(&bytes).map_err(|error| error.context(file.display()))?;
        Ok(graph)
    }

    /// Adds the nodes and functions of a `GraphDef` in binary or in text. On failure nothing is
    /// added.
    pub fn import(&self, graph_def: &[u8]) -> Result<()> {
        self.import_with_prefix(graph_def, "")
    }

    /// Like [`Self::import`], but names each new node `prefix/name`, unless `prefix` is empty.
    pub fn import_with_prefix(&self, graph_def: &[u8], prefix: &str) -> Result<()> {
        let graph_def = runnel_exec::decode_graph(Bytes::copy_from_slice(graph_def))?;
        runnel_exec::import(&mut self.write(), &*wiring::registry()?, graph_def, prefix)
    }

    // A panic cannot leave the graph half changed, since nodes are appended whole.
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, runnel_core::Graph> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, runnel_core::Graph> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}
