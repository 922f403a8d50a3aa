//! Checkpoints in the tensor-bundle format: `PREFIX.index` and its `PREFIX.data-*` shards.

mod reader;
mod slices;
mod table;
mod write;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use crc32c::{crc32c, crc32c_append};
pub use reader::CheckpointReader;
use runnel_core::{
    ByteString, DType, FileSystem, PartialShape, RandomAccessFile, Result, Shape, Tensor, ensure,
    error,
};
use runnel_proto::{BundleEntryProto, BundleHeaderProto, Bytes, Message, read_varint};
use slices::Region;
pub(crate) use slices::Selection;
use table::masked;
pub(crate) use write::{Writer, merge};

pub(crate) struct Checkpoint<'a> {
    files: &'a dyn FileSystem,
    prefix: PathBuf,
    index: HashMap<Vec<u8>, Vec<u8>>,
    shard_count: i32,
    shards: HashMap<i32, Box<dyn RandomAccessFile>>,
}

impl<'a> Checkpoint<'a> {
    pub(crate) fn open(files: &'a dyn FileSystem, prefix: &Path) -> Result<Self> {
        let path = with_suffix(prefix, ".index");
        let index =
            table::parse(&files.read(&path)?).map_err(|error| error.context(path.display()))?;
        let header = index
            .get(&b""[..])
            .ok_or_else(|| error!(DataLoss, "{} has no header", path.display()))?;
        let header: BundleHeaderProto = decode(header)?;
        if header.endianness != 0 {
            return Err(error!(
                Unimplemented,
                "{} was saved on a big-endian machine",
                path.display()
            ));
        }
        ensure!(header.version.min_consumer <= 1, "{} is in a newer format", path.display());
        let prefix = prefix.to_owned();
        Ok(Self { files, prefix, index, shard_count: header.num_shards, shards: HashMap::new() })
    }

    /// The tensor `name`, or a part of it, however it was divided when it was saved.
    pub(crate) fn read(
        &mut self,
        name: &[u8],
        dtype: DType,
        selection: Option<&Selection>,
    ) -> Result<Tensor> {
        let (entry, shape) = self.entry(name, dtype)?;
        selection.map(|selection| selection.expect_shape(&shape)).transpose()?;
        let wanted =
            selection.map_or_else(|| Region::whole(&shape), |selection| selection.region.clone());

        let mut parts = Vec::new();
        if entry.slices.is_empty() {
            parts.push((Region::whole(&shape), self.read_entry(&entry, dtype, &shape)?));
        }
        let mut covered = parts.len() * wanted.element_count();
        for slice in &entry.slices {
            let region = Region::from_proto(slice, &shape)?;
            let shared = region.intersect(&wanted).element_count();
            if shared == 0 {
                continue;
            }
            covered = covered.saturating_add(shared);
            let (entry, shape) = self.entry(&slices::key(name, slice), dtype)?;
            if shape[..] != region.dims() || covered > wanted.element_count() {
                return Err(error!(DataLoss, "its saved slices contradict each other"));
            }
            parts.push((region, self.read_entry(&entry, dtype, &shape)?));
        }
        ensure!(
            covered == wanted.element_count(),
            "the saved slices do not cover the part asked for"
        );

        if let [(region, tensor)] = &parts[..]
            && *region == wanted
        {
            return Ok(tensor.clone());
        }
        let mut result = Tensor::zeros(dtype, &wanted.dims())?;
        for (region, tensor) in &parts {
            slices::copy_overlap((region, tensor), (&wanted, &mut result))?;
        }
        Ok(result)
    }

    fn entry(&self, key: &[u8], dtype: DType) -> Result<(BundleEntryProto, Shape)> {
        let bytes = self.index.get(key);
        let bytes = bytes
            .ok_or_else(|| error!(NotFound, "it is not in checkpoint {}", self.prefix.display()))?;
        let entry: BundleEntryProto = decode(bytes)?;
        let saved = DType::try_from(entry.dtype)?;
        ensure!(saved == dtype, "it was saved as {saved}, not {dtype}");
        let shape = PartialShape::from_proto(&entry.shape).ok().and_then(|shape| shape.to_shape());
        Ok((entry, shape.ok_or_else(|| error!(DataLoss, "its saved shape is invalid"))?))
    }

    fn read_entry(
        &mut self,
        entry: &BundleEntryProto,
        dtype: DType,
        shape: &Shape,
    ) -> Result<Tensor> {
        let path = shard_path(&self.prefix, entry.shard_id, self.shard_count);
        let file = match self.shards.entry(entry.shard_id) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(closed) => closed.insert(self.files.open(&path)?),
        };
        // Sizes are checked against the file before anything is allocated for them.
        let (Ok(offset), Ok(size)) = (u64::try_from(entry.offset), usize::try_from(entry.size))
        else {
            return Err(error!(DataLoss, "its saved position is negative"));
        };
        if offset + size as u64 > file.size() {
            return Err(error!(OutOfRange, "{} is cut short", path.display()));
        }
        let damaged = || error!(DataLoss, "its bytes in {} are damaged", path.display());
        let read = |dtype, dims: &[usize]| {
            let mut tensor = Tensor::zeros(dtype, dims)?;
            file.read_at(offset, tensor.as_mut_bytes()?).map(|()| tensor)
        };

        let count = shape.element_count();
        let (tensor, checksum) = match dtype.size() {
            Some(width) if count.checked_mul(width) == Some(size) => {
                let tensor = read(dtype, shape)?;
                let checksum = crc32c(tensor.as_bytes()?);
                (tensor.into_weights(), checksum)
            }
            None if dtype != DType::String => {
                return Err(error!(Unimplemented, "{dtype} tensors cannot be restored"));
            }
            None if count <= size => {
                let (packed, mut tensor) =
                    (read(DType::U8, &[size])?, Tensor::zeros(dtype, shape)?);
                let checksum = unpack_strings(packed.as_bytes()?, tensor.as_mut_slice()?);
                (tensor, checksum.ok_or_else(damaged)?)
            }
            _ => return Err(error!(DataLoss, "{size} bytes cannot hold {dtype} of shape {shape}")),
        };
        if masked(checksum) == entry.crc32c { Ok(tensor) } else { Err(damaged()) }
    }
}

/// Reads every length, a checksum of the lengths, and every string. Returns the checksum of it
/// all, in which a length counts as four bytes rather than as its varint.
fn unpack_strings(mut packed: &[u8], strings: &mut [ByteString]) -> Option<u32> {
    let lengths: Vec<u32> =
        strings.iter().map(|_| read_varint(&mut packed)?.try_into().ok()).collect::<Option<_>>()?;
    let checksum = lengths.iter().fold(0, |crc, length| crc32c_append(crc, &length.to_le_bytes()));
    let checksum = crc32c_append(checksum, packed);
    packed.split_off(..4)?;
    for (string, length) in strings.iter_mut().zip(lengths) {
        *string = packed.split_off(..length as usize)?.to_vec();
    }
    Some(checksum)
}

fn decode<M: Message>(bytes: &[u8]) -> Result<M> {
    runnel_proto::decode(Bytes::copy_from_slice(bytes))
        .map_err(|cause| error!(DataLoss, "the checkpoint's index is damaged: {cause}"))
}

fn shard_path(prefix: &Path, shard: i32, count: i32) -> PathBuf {
    with_suffix(prefix, &format!(".data-{shard:05}-of-{count:05}"))
}

pub(crate) fn with_suffix(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}
