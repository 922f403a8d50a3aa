use std::path::Path;

use runnel_core::ensure;
use runnel_proto::Bytes;

use crate::signature::{self, Outputs, Signature};
use crate::{Graph, Result, Session, SessionOptions, Tensor};

/// A model that TensorFlow 1 or 2 saved, with its variables restored.
pub struct SavedModel {
    session: Session,
    signatures: Vec<Signature>,
    meta_graph_def: Bytes,
}

impl SavedModel {
    /// Loads the graph with the tag `serve` from `folder`, with the default options.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::load(folder, &["serve"], &SessionOptions::new())
    }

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
        let loaded = runnel_exec::load_saved_model(&session.inner, folder, tags)?;
        let mut graph = graph.write();
        ensure!(graph.nodes().is_empty(), "a SavedModel must be loaded into an empty graph");
        *graph = loaded.graph;
        let signatures = Signature::list(loaded.signatures);
        Ok(Self { session, signatures, meta_graph_def: loaded.meta_graph_def })
    }

    /// The model's signatures, sorted by name.
    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    /// The signature called `name`. If there is none, the error names those that there are.
    pub fn signature(&self, name: &str) -> Result<&Signature> {
        Ok(&self.signatures[signature::position(&self.signatures, name)?])
    }

    /// Calls a signature, usually `serving_default`, with inputs in any order. Only an input with
    /// a default value may be left out. Many threads may call one model at once.
    ///
    /// # Errors
    /// An unknown signature is `NOT_FOUND`. An input that is unknown, missing or repeated, or has
    /// the wrong dtype or shape, is `INVALID_ARGUMENT`. Each message says what the model expects.
    pub fn call(&self, signature: &str, inputs: &[(&str, &Tensor)]) -> Result<Outputs> {
        self.signature(signature)?.call(&self.session, inputs)
    }

    /// The session that holds the model's graph and variables.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Keeps the session alone.
    pub fn into_session(self) -> Session {
        self.session
    }

    /// The serialized `MetaGraphDef`, in binary.
    pub fn meta_graph_def(&self) -> &[u8] {
        &self.meta_graph_def
    }
}
