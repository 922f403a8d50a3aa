//! Planning and running graphs, and loading SavedModels.
//!
//! This crate is internal to Runnel: its API may change in any release.

use std::path::Path;
use std::sync::{Arc, RwLock};

use runnel_core::{
    Device, FileSystem, Graph, NodeId, Op, Pass, Port, Registry, Result, Tensor, error,
};
use runnel_proto::{Bytes, GraphDef};

pub const OPS: &[Op] = &[];

pub struct Runtime {
    pub registry: Arc<Registry>,
    pub devices: Vec<Arc<dyn Device>>,
    pub passes: Vec<Box<dyn Pass>>,
    pub files: Arc<dyn FileSystem>,
}

pub struct Session;

impl Session {
    pub fn new(_: Arc<RwLock<Graph>>, _: Runtime) -> Self {
        Self
    }

    pub fn run(&self, _: Vec<(Port, Tensor)>, _: &[Port], _: &[NodeId]) -> Result<Vec<Tensor>> {
        Err(error!(Unimplemented, "graphs cannot be run yet"))
    }
}

pub fn decode_graph(bytes: Bytes) -> Result<GraphDef> {
    runnel_proto::decode(bytes)
        .map_err(|cause| error!(InvalidArgument, "invalid GraphDef: {cause}"))
}

pub fn import(_: &mut Graph, _: &Registry, _: GraphDef, _: &str) -> Result<()> {
    Err(error!(Unimplemented, "graphs cannot be imported yet"))
}

pub fn load_saved_model(_: &Session, _: &Path, _: &[&str]) -> Result<Bytes> {
    Err(error!(Unimplemented, "SavedModels cannot be loaded yet"))
}
