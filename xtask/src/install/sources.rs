//! The files that are installed as they stand in the repository: headers and licences.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use super::Config;
use super::tree::{Content, Entry};
use crate::console;
use crate::error::usage;

const LICENSE_NAMES: &[&str] = &["LICENSE", "LICENCE", "COPYING", "NOTICE"];

/// Source files by their path in the prefix.
#[derive(Default)]
pub(super) struct Sources(BTreeMap<PathBuf, PathBuf>);

impl Sources {
    /// `package` is the library package's folder, and `name` that of the licences' folder.
    pub(super) fn find(
        root: &Path,
        package: &Path,
        name: &str,
        config: &Config,
    ) -> Result<Sources> {
        let mut sources = Sources::default();
        for folder in header_folders(root, package, config)? {
            sources.add_headers(&folder)?;
        }
        let folder = Path::new("share/licenses").join(name);
        for license in licenses(root, package, config)? {
            sources.add(folder.join(license.file_name().unwrap_or_default()), license)?;
        }
        Ok(sources)
    }

    pub(super) fn into_entries(self) -> impl Iterator<Item = Entry> {
        self.0.into_iter().map(|(path, source)| Entry { path, content: Content::Data(source) })
    }

    fn add_headers(&mut self, folder: &Path) -> Result<()> {
        let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        let walk = WalkDir::new(folder).min_depth(1).follow_links(true);
        for entry in walk.into_iter().filter_entry(is_shown) {
            let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
            if entry.file_type().is_file() {
                let path = Path::new("include").join(entry.path().strip_prefix(folder)?);
                self.add(path, entry.into_path())?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: PathBuf, source: PathBuf) -> Result<()> {
        match self.0.insert(path.clone(), source.clone()) {
            Some(other) if other != source => {
                let (other, source, path) = (other.display(), source.display(), path.display());
                let cause = format!("{other} and {source} would both be installed as {path}");
                Err(usage(cause, "rename one, or leave it out of [dist]"))
            }
            _ => Ok(()),
        }
    }
}

fn header_folders(root: &Path, package: &Path, config: &Config) -> Result<Vec<PathBuf>> {
    if let Some(folders) = &config.headers {
        return configured(root, folders, "headers", "folder", Path::is_dir);
    }
    let found = [package, root].map(|it| it.join("include")).into_iter().find(|it| it.is_dir());
    if found.is_none() {
        console::warning("there is no include/ folder; name the `headers` under [dist]");
    }
    Ok(Vec::from_iter(found))
}

fn licenses(root: &Path, package: &Path, config: &Config) -> Result<Vec<PathBuf>> {
    if let Some(files) = &config.licenses {
        return configured(root, files, "licenses", "file", Path::is_file);
    }
    let is_license = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        path.is_file() && LICENSE_NAMES.iter().any(|known| name.starts_with(known))
    };
    let found_in = |folder: &Path| -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(is_license).collect()
    };
    Ok([package, root].into_iter().map(found_in).find(|it| !it.is_empty()).unwrap_or_default())
}

fn configured(
    root: &Path,
    paths: &[PathBuf],
    key: &str,
    kind: &str,
    is_kind: fn(&Path) -> bool,
) -> Result<Vec<PathBuf>> {
    match paths.iter().find(|path| !is_kind(&root.join(path))) {
        Some(path) => Err(usage(
            format!("`{key}` under [dist] names {}, which is not a {kind}", path.display()),
            format!("give its path from {}", root.display()),
        )),
        None => Ok(paths.iter().map(|path| root.join(path)).collect()),
    }
}
