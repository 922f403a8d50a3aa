use runnel_core::{NodeId, Port, invalid};
use runnel_proto::{Bytes, ConfigProto};

use crate::{Graph, Result, Tensor, wiring};

/// How a [`Session`] runs.
#[derive(Clone, Debug)]
pub struct SessionOptions {
    pub(crate) config: ConfigProto,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self { config: ConfigProto { allow_soft_placement: true, ..ConfigProto::default() } }
    }
}

impl SessionOptions {
    /// The defaults: as many threads as the process may use, no timeout, and a node that names an
    /// absent device runs on the CPU.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the options from a serialized `ConfigProto`.
    pub fn from_config(config: &[u8]) -> Result<Self> {
        let config = runnel_proto::decode(Bytes::copy_from_slice(config))
            .map_err(|cause| invalid!("the options are not a valid ConfigProto: {cause}"))?;
        Ok(Self { config })
    }

    /// Sets how many threads work on one op, counting the caller's; 0 means the default.
    /// With 1, the session starts no thread.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.config.intra_op_parallelism_threads = threads.try_into().unwrap_or(i32::MAX);
        self
    }
}

/// Runs parts of a [`Graph`], and holds its variables. Many threads may run one session at once.
pub struct Session {
    graph: Graph,
    pub(crate) inner: runnel_exec::Session,
}

impl Session {
    /// A session whose variables have no values yet.
    pub fn new(graph: &Graph, options: &SessionOptions) -> Result<Self> {
        let inner = runnel_exec::Session::new(wiring::runtime(options)?);
        Ok(Self { graph: graph.clone(), inner })
    }

    /// The graph that the session runs.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Computes `fetches` from `feeds`. A tensor is named `node:index`, or `node` for output 0.
    pub fn run(&self, feeds: &[(&str, &Tensor)], fetches: &[&str]) -> Result<Vec<Tensor>> {
        self.run_with_targets(feeds, fetches, &[])
    }

    /// Like [`Self::run`], and also runs the nodes named in `targets` for their effects.
    pub fn run_with_targets(
        &self,
        feeds: &[(&str, &Tensor)],
        fetches: &[&str],
        targets: &[&str],
    ) -> Result<Vec<Tensor>> {
        let graph = self.graph.read();
        let feed = |(name, value): &(&str, &Tensor)| Ok((graph.find_port(name)?, value.0.clone()));
        let feeds: Vec<_> = feeds.iter().map(feed).collect::<Result<_>>()?;
        let fetches: Vec<Port> =
            fetches.iter().map(|name| graph.find_port(name)).collect::<Result<_>>()?;
        let targets: Vec<NodeId> =
            targets.iter().map(|name| graph.find_node(name)).collect::<Result<_>>()?;
        drop(graph);
        Ok(self
            .inner
            .run(&self.graph.0, feeds, &fetches, &targets)?
            .into_iter()
            .map(Tensor)
            .collect())
    }
}
