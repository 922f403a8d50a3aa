//! numpy's `.npz` format: a zip archive of `.npy` files.

use std::io::{Cursor, Read, Write};

use anyhow::{Context, Result};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Array, npy};

/// An archive with no members begins with `PK\5\6`, and any other with `PK\3\4`.
pub const MAGIC: &[u8] = b"PK";

pub fn read(file: &[u8]) -> Result<Vec<(String, Array)>> {
    let mut archive = ZipArchive::new(Cursor::new(file)).context("it is damaged or cut short")?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        let name = name.strip_suffix(".npy").unwrap_or(&name);
        let mut bytes = Vec::new();
        let array =
            member.read_to_end(&mut bytes).map_err(Into::into).and_then(|_| npy::read(&bytes));
        arrays.push((name.to_owned(), array.with_context(|| format!("array '{name}'"))?));
    }
    Ok(arrays)
}

pub fn write(arrays: &[(String, Array)]) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, array) in arrays {
        let bytes = npy::write(array).with_context(|| format!("output '{name}'"))?;
        let is_large = bytes.len() >= u32::MAX as usize;
        archive.start_file(format!("{name}.npy"), options.large_file(is_large))?;
        archive.write_all(&bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}
