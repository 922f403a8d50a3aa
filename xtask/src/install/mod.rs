//! `tfci install`: builds a C library and lays it out under a prefix.

mod cargo;
mod library;
mod pkg_config;
mod sources;
mod tree;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use self::cargo::Built;
use self::pkg_config::PkgConfig;
use self::sources::Sources;
use self::tree::{Content, Entry};
use crate::console;
use crate::error::{failure, usage};
use crate::version;

/// The `[dist]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case")]
pub(crate) struct Config {
    package: Option<String>,
    binaries: Option<Vec<String>>,
    headers: Option<Vec<PathBuf>>,
    licenses: Option<Vec<PathBuf>>,
    name: Option<String>,
    description: Option<String>,
    library_version: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The folder that receives bin/, lib/ and include/
    #[arg(long, value_name = "FOLDER")]
    prefix: PathBuf,
    /// The Cargo profile to build with
    #[arg(long, value_name = "NAME", default_value = "release")]
    profile: String,
}

pub(crate) fn run(
    args: &Args,
    root: &Path,
    config: &Config,
    versions: &version::Config,
) -> Result<()> {
    // Whatever can be refused is refused before the build, which may take minutes.
    let selection = cargo::select(root, config)?;
    let package = &selection.package;
    let name = config.name.as_deref().unwrap_or(&selection.library_name);
    let version = match &config.library_version {
        Some(version) => version.clone(),
        None => {
            version::read(root, versions)?.map_or(package.version.to_string(), |it| it.to_string())
        }
    };
    require_word("name", name)?;
    require_word("library-version", &version)?;
    let package_folder = package.manifest_path.parent().map_or(root, |it| it.as_std_path());
    let sources = Sources::find(root, package_folder, name, config)?;
    let prefix = prepare(&args.prefix)?;

    let built = cargo::build(root, &selection, &args.profile)?;
    let description = config.description.as_deref().or(package.description.as_deref());
    let pkg_config = PkgConfig {
        name,
        description: description.unwrap_or(name),
        version: &version,
        library: &selection.library_name,
    };
    let mut entries = built_entries(&built, &version)?;
    entries.push(pkg_config.entry());
    entries.extend(sources.into_entries());
    tree::install(&entries, &prefix)?;

    for entry in &entries {
        console::result(prefix.join(&entry.path).display());
    }
    Ok(())
}

/// The value of `key` becomes part of a file name and a field of the pkg-config file.
fn require_word(key: &str, value: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_' | '+');
    if !value.is_empty() && !value.starts_with(['.', '-']) && value.chars().all(is_allowed) {
        return Ok(());
    }
    Err(usage(
        format!(
            "`{key}` under [dist] is `{}`, which cannot be part of a file name",
            value.escape_debug()
        ),
        "use letters and digits, with `.`, `-`, `_` or `+` between them",
    ))
}

/// Creates the prefix, and returns its absolute path.
fn prepare(prefix: &Path) -> Result<PathBuf> {
    // A shell leaves the tilde of `--prefix=~/x` alone, and a folder named `~` is hard to remove.
    if prefix.starts_with("~") {
        let cause = format!("the shell did not expand the `~` in {}", prefix.display());
        return Err(usage(cause, "write $HOME in its place"));
    }
    let create = || -> io::Result<PathBuf> {
        let libraries = prefix.join("lib");
        fs::create_dir_all(&libraries)?;
        tempfile::tempfile_in(libraries)?;
        prefix.canonicalize()
    };
    create().map_err(|error| {
        let cause = format!("cannot write to {}: {error}", prefix.display());
        failure(cause, "choose a `--prefix` folder that you may write to")
    })
}

/// The library before its links and both before the binaries, so that none ever lacks its target.
fn built_entries(built: &Built, version: &str) -> Result<Vec<Entry>> {
    let file_name =
        |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let soname = library::soname(&built.library)?;
    let mut entries = Vec::new();
    let mut content = Content::Executable(built.library.clone());
    for name in library::chain(&file_name(&built.library), soname.as_deref(), version) {
        entries.push(Entry { path: Path::new("lib").join(&name), content });
        content = Content::Link(name);
    }
    entries.extend(built.binaries.iter().map(|binary| Entry {
        path: Path::new("bin").join(file_name(binary)),
        content: Content::Executable(binary.clone()),
    }));
    Ok(entries)
}
