//! Looking into a checkpoint without a graph.

use std::collections::BTreeMap;
use std::path::Path;

use runnel_core::{DType, FileSystem, Result, Shape, Tensor, error};
use runnel_proto::BundleEntryProto;

use super::{Checkpoint, decode};

pub struct CheckpointReader<'a> {
    checkpoint: Checkpoint<'a>,
    variables: BTreeMap<Vec<u8>, (DType, Shape)>,
}

impl<'a> CheckpointReader<'a> {
    pub fn open(files: &'a dyn FileSystem, prefix: &Path) -> Result<Self> {
        let checkpoint = Checkpoint::open(files, prefix)?;
        let mut variables = BTreeMap::new();
        // The header's key is empty, and that of a slice begins with a zero.
        for (name, entry) in checkpoint.index.iter().filter(|(key, _)| key.first() > Some(&0)) {
            let dtype = DType::try_from(decode::<BundleEntryProto>(entry)?.dtype)?;
            variables.insert(name.clone(), (dtype, checkpoint.entry(name, dtype)?.1));
        }
        Ok(Self { checkpoint, variables })
    }

    /// In order.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.variables.keys().map(Vec::as_slice)
    }

    pub fn describe(&self, name: &[u8]) -> Result<&(DType, Shape)> {
        self.variables.get(name).ok_or_else(|| {
            let prefix = self.checkpoint.prefix.display();
            error!(NotFound, "tensor '{}' is not in checkpoint {prefix}", name.escape_ascii())
        })
    }

    pub fn read(&mut self, name: &[u8]) -> Result<Tensor> {
        let tensor = self.checkpoint.read(name, self.describe(name)?.0, None);
        tensor.map_err(|error| error.context(format_args!("tensor '{}'", name.escape_ascii())))
    }
}
