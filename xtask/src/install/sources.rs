//! The files that are installed as they stand in the repository: headers and licences.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use super::tree::{Content, Entry};
use super::{Config, Library};
use crate::console;
use crate::error::usage;

const LICENSE_NAMES: &[&str] = &["LICENSE", "LICENCE", "COPYING", "NOTICE"];

/// Source files by their path in the prefix.
#[derive(Default)]
pub(super) struct Sources(BTreeMap<PathBuf, PathBuf>);

impl Sources {
    pub(super) fn find(root: &Path, library: &Library, config: &Config) -> Result<Sources> {
        let mut sources = Sources::default();
        for path in header_paths(root, Some(library), config)? {
            for (name, header) in headers_in(&path)? {
                sources.add(Path::new("include").join(name), header)?;
            }
        }
        for license in licenses(root, library.folder(), config)? {
            sources.add(license.file_name().unwrap_or_default().into(), license)?;
        }
        Ok(sources)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry> {
        let sources = self.0.clone().into_iter();
        sources.map(|(path, source)| Entry { path, content: Content::Data(source) })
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

/// The public headers: folders, and any single files.
pub(crate) fn header_paths(
    root: &Path,
    library: Option<&Library>,
    config: &Config,
) -> Result<Vec<PathBuf>> {
    if let Some(paths) = &config.headers {
        return configured(root, paths, "headers", "folder or a file", Path::exists);
    }
    let folders = library.map(Library::folder).into_iter().chain([root]);
    let found = folders.map(|it| it.join("include")).find(|it| it.is_dir());
    if found.is_none() {
        console::warning("there is no include/ folder; name the `headers` under [dist]");
    }
    Ok(Vec::from_iter(found))
}

/// The file at `path` or the visible ones in it, each after the name that it is included by.
pub(crate) fn headers_in(path: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    if path.is_file() {
        return Ok(vec![(path.file_name().unwrap_or_default().into(), path.to_owned())]);
    }
    let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut headers = Vec::new();
    for entry in
        WalkDir::new(path).min_depth(1).follow_links(true).into_iter().filter_entry(is_shown)
    {
        let entry = entry.with_context(|| format!("cannot read {}", path.display()))?;
        if entry.file_type().is_file() {
            headers.push((entry.path().strip_prefix(path)?.to_owned(), entry.into_path()));
        }
    }
    Ok(headers)
}

fn licenses(root: &Path, package: &Path, config: &Config) -> Result<Vec<PathBuf>> {
    if let Some(files) = &config.licenses {
        return configured(root, files, "licenses", "file", Path::is_file);
    }
    Ok([package, root].into_iter().map(licenses_in).find(|it| !it.is_empty()).unwrap_or_default())
}

pub(super) fn licenses_in(folder: &Path) -> Vec<PathBuf> {
    let is_license = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
        path.is_file() && LICENSE_NAMES.iter().any(|known| name.starts_with(known))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(is_license).collect()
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
