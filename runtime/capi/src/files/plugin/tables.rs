//! Our copy of a scheme's four tables, and what they must hold.

use runnel::Result;

use super::abi::{FilesystemOps, MemoryRegionOps, PluginOps, RandomAccessFileOps, WritableFileOps};
use crate::plugins::abi::provided;

pub(super) struct Tables {
    pub ops: FilesystemOps,
    pub random_access: Option<RandomAccessFileOps>,
    pub writable: Option<WritableFileOps>,
    pub region: Option<MemoryRegionOps>,
}

impl Tables {
    /// # Safety
    /// `from` is as a plugin filled it in.
    pub(super) unsafe fn read(from: &PluginOps) -> Result<Self> {
        // SAFETY: the caller vouches for the tables and their sizes.
        let tables = unsafe {
            Self {
                ops: provided(from.filesystem.read_any_layout()?, "filesystem_ops")?,
                random_access: from.random_access.read("TF_RandomAccessFileOps")?,
                writable: from.writable.read("TF_WritableFileOps")?,
                region: from.region.read("TF_ReadOnlyMemoryRegionOps")?,
            }
        };
        tables.check().map(|()| tables)
    }

    fn check(&self) -> Result<()> {
        let Self { ops, random_access, writable, region } = self;
        provided(ops.cleanup, "TF_FilesystemOps.cleanup")?;
        if ops.new_random_access_file.is_some() || random_access.is_some() {
            let table = provided(*random_access, "random_access_file_ops")?;
            provided(table.cleanup, "TF_RandomAccessFileOps.cleanup")?;
        }
        if ops.new_writable_file.or(ops.new_appendable_file).is_some() || writable.is_some() {
            provided(
                provided(*writable, "writable_file_ops")?.cleanup,
                "TF_WritableFileOps.cleanup",
            )?;
        }
        if ops.new_read_only_memory_region_from_file.is_some() || region.is_some() {
            let table = provided(*region, "read_only_memory_region_ops")?;
            provided(table.cleanup, "TF_ReadOnlyMemoryRegionOps.cleanup")?;
            provided(table.data, "TF_ReadOnlyMemoryRegionOps.data")?;
            provided(table.length, "TF_ReadOnlyMemoryRegionOps.length")?;
        }
        Ok(())
    }
}
