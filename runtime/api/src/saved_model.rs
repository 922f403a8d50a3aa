use std::path::Path;

use runnel_core::ensure;
use runnel_proto::Bytes;

use crate::{Graph, Result, Session, SessionOptions};

/// A model that TensorFlow 1 or 2 saved, with its variables restored.
pub struct SavedModel {
    session: Session,
    meta_graph_def: Bytes,
}

impl SavedModel {
    /// Loads the graph whose tags are exactly `tags`, usually `["serve"]`, from `folder`.
    pub fn load(folder: impl AsRef<Path>, tags: &[&str], options: &SessionOptions) -> Result<Self> {
        Self::load_into(&Graph::new(), folder.as_ref(), tags, options)
    }

    pub(crate) fn load_into(
        graph: &Graph,
        folder: &Path,
        tags: &[&str],
        options: &SessionOptions,
    ) -> Result<Self> {
        let session = Session::new(graph, options)?;
        let (loaded, meta_graph_def) = runnel_exec::load_saved_model(&session.inner, folder, tags)?;
        let mut graph = graph.write();
        ensure!(graph.nodes().is_empty(), "a SavedModel must be loaded into an empty graph");
        *graph = loaded;
        Ok(Self { session, meta_graph_def })
    }

    /// The session that holds the model's graph and variables.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Keeps the session alone.
    pub fn into_session(self) -> Session {
        self.session
    }

    /// The serialized `MetaGraphDef`, which has the model's signatures.
    pub fn meta_graph_def(&self) -> &[u8] {
        &self.meta_graph_def
    }
}
