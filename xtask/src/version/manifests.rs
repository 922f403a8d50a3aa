//! The versions that Cargo.toml, Cargo.lock and pyproject.toml state.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::Glob;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use super::Version;
use crate::error::usage;
use crate::files::read_text;

/// One place that states the project's version.
pub(super) struct Statement {
    pub(super) file: &'static str,
    pub(super) line: usize,
    pub(super) text: String,
}

impl Statement {
    pub(super) fn version(&self) -> Result<Version> {
        let Statement { file, line, text } = self;
        Version::parse(text).ok_or_else(|| {
            usage(format!("{file}:{line}: `{text}` is not a version"), "write it like 1.2.3-rc0")
        })
    }

    /// How this file ought to spell `version`, if it can.
    pub(super) fn wanted(&self, version: &Version) -> Option<String> {
        if self.file == PYPROJECT { version.pep440() } else { Some(version.to_string()) }
    }

    pub(super) fn agrees_with(&self, version: &Version) -> bool {
        if self.file != PYPROJECT {
            return self.text == version.to_string();
        }
        // PEP 440 has many spellings for one version, and 1.2 is 1.2.0.
        let (mut numbers, ending) = super::number::split_numbers(self.text.trim_start_matches('v'));
        numbers.resize(numbers.len().max(3), 0);
        let stated = numbers.try_into().ok().and_then(|it| Version::with_ending(it, ending));
        stated.and_then(|it| it.pep440()).is_some_and(|it| Some(it) == version.pep440())
    }
}

const MANIFEST: &str = "Cargo.toml";
const LOCK: &str = "Cargo.lock";
const PYPROJECT: &str = "pyproject.toml";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Package {
    name: String,
    /// A string, or `{ workspace = true }`.
    version: Option<Spanned<Value>>,
    /// In Cargo.lock: where a package comes from that is not the repository's own.
    source: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    package: Package,
    workspace: Workspace,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workspace {
    package: Package,
    members: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lock {
    package: Vec<Package>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pyproject {
    project: Package,
    tool: Tools,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tools {
    poetry: Package,
}

struct Document<T> {
    text: String,
    data: T,
}

impl<T: DeserializeOwned + Default> Document<T> {
    /// A missing file reads as an empty one.
    fn read(path: &Path) -> Result<Self> {
        let text = if path.exists() { read_text(path)? } else { String::new() };
        let data = toml::from_str(&text)
            .map_err(|error| usage(format!("{}: {error}", path.display()), "correct the file"))?;
        Ok(Document { text, data })
    }

    fn statement(&self, file: &'static str, package: &Package) -> Option<Statement> {
        let version = package.version.as_ref()?;
        let text = version.get_ref().as_str()?.to_owned();
        let line = 1 + self.text[..version.span().start].matches('\n').count();
        Some(Statement { file, line, text })
    }
}

impl Document<Manifest> {
    /// The root package's own version, or else the one that the workspace hands down.
    fn project_version(&self) -> Option<Statement> {
        let Manifest { package, workspace } = &self.data;
        self.statement(MANIFEST, package).or_else(|| self.statement(MANIFEST, &workspace.package))
    }
}

pub(super) fn cargo_version(root: &Path) -> Result<Option<Statement>> {
    Ok(Document::<Manifest>::read(&root.join(MANIFEST))?.project_version())
}

/// Every statement of the project's version. Crates with versions of their own are left alone.
pub(super) fn statements(root: &Path) -> Result<Vec<Statement>> {
    let manifest = Document::<Manifest>::read(&root.join(MANIFEST))?;
    let lock = Document::<Lock>::read(&root.join(LOCK))?;
    let python = Document::<Pyproject>::read(&root.join(PYPROJECT))?;

    let followers = followers(root, &manifest.data)?;
    let locked = lock.data.package.iter();
    let locked = locked.filter(|it| it.source.is_none() && followers.contains(&it.name));
    let Pyproject { project, tool } = &python.data;
    let mut found = Vec::from_iter(manifest.project_version());
    found.extend(locked.filter_map(|package| lock.statement(LOCK, package)));
    found
        .extend(python.statement(PYPROJECT, project).or(python.statement(PYPROJECT, &tool.poetry)));
    Ok(found)
}

/// The names of the crates that take the project's version.
fn followers(root: &Path, manifest: &Manifest) -> Result<BTreeSet<String>> {
    let inherits =
        |package: &Package| package.version.as_ref().is_some_and(|it| it.get_ref().is_table());
    let Manifest { package, workspace } = manifest;
    let mut names = BTreeSet::new();
    if let Some(version) = &package.version {
        names.insert(package.name.clone());
        if !inherits(package) && workspace.package.version.as_ref() != Some(version) {
            return Ok(names);
        }
    }
    for pattern in &workspace.members {
        for folder in member_folders(root, pattern)? {
            let member = Document::<Manifest>::read(&folder.join(MANIFEST))?.data.package;
            if inherits(&member) {
                names.insert(member.name);
            }
        }
    }
    Ok(names)
}

fn member_folders(root: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let mut folders = vec![root.to_owned()];
    for part in pattern.split('/') {
        if !part.contains(['*', '?', '[']) {
            folders.iter_mut().for_each(|folder| folder.push(part));
            continue;
        }
        let glob = Glob::new(part).with_context(|| format!("bad workspace member `{pattern}`"))?;
        let matcher = glob.compile_matcher();
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        folders =
            entries.filter(|it| matcher.is_match(it.file_name())).map(|it| it.path()).collect();
    }
    Ok(folders)
}
