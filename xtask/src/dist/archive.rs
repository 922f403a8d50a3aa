//! A `.tar.gz` whose bytes depend on nothing but the names and the contents of its entries.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use flate2::{Compression, GzBuilder};
use tar::{Archive, Builder, EntryType, Header};

use crate::install::{Content, Entry};

/// The start of 2000. GNU tar warns about a time of zero.
const MODIFIED: u64 = 946_684_800;

pub(super) fn pack(entries: &[Entry]) -> Result<Vec<u8>> {
    // A folder has no content, and sorts before what it holds.
    let mut sorted: BTreeMap<&Path, Option<&Content>> = BTreeMap::new();
    for Entry { path, content } in entries {
        let folders = path.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        sorted.extend(folders.map(|folder| (folder, None)));
        sorted.insert(path, Some(content));
    }
    let mut builder = Builder::new(GzBuilder::new().write(Vec::new(), Compression::best()));
    for (path, content) in sorted {
        let read = |source: &Path| {
            fs::read(source).with_context(|| format!("cannot read {}", source.display()))
        };
        let (kind, mode, bytes) = match content {
            None => (EntryType::Directory, 0o755, Vec::new()),
            Some(Content::Link(_)) => (EntryType::Symlink, 0o777, Vec::new()),
            Some(Content::Executable(source)) => (EntryType::Regular, 0o755, read(source)?),
            Some(Content::Data(source)) => (EntryType::Regular, 0o644, read(source)?),
            Some(Content::Text(text)) => (EntryType::Regular, 0o644, text.clone().into_bytes()),
        };
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(MODIFIED);
        header.set_size(bytes.len() as u64);
        match content {
            Some(Content::Link(target)) => builder.append_link(&mut header, path, target),
            None => builder.append_data(&mut header, path.join(""), bytes.as_slice()),
            Some(_) => builder.append_data(&mut header, path, bytes.as_slice()),
        }
        .with_context(|| format!("cannot pack {}", path.display()))?;
    }
    Ok(builder.into_inner()?.finish()?)
}

pub(super) fn unpack(bytes: &[u8], folder: &Path) -> Result<()> {
    Archive::new(GzDecoder::new(bytes)).unpack(folder).context("cannot unpack the new archive")
}
