//! Finds the folder of a toolchain among those that a machine or an image has.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Rust, is_version};
use crate::console::quoted;
use crate::project::text;

/// Lists rustup's toolchains without running any of them. One that is a mount point of its own is
/// the host's, seen from the container.
const SURVEY: &str = r#"
mounts=$(cat /proc/self/mountinfo 2>/dev/null) || true
for folder in "${RUSTUP_HOME:-${HOME:-}/.rustup}"/toolchains/*; do
  if [[ -x $folder/bin/rustc && $mounts != *" $folder "* ]]; then echo "$folder"; fi
done"#;

/// A wrapper script on PATH may know no `--print sysroot`.
const ON_PATH: &str = r#"
rustc=$(command -v rustc)
export RUSTUP_AUTO_INSTALL=0
sysroot=$(rustc --print sysroot 2>/dev/null) || true
if [[ -n $sysroot && -x $sysroot/bin/rustc ]]; then echo "$sysroot"; exit; fi
rustc -V >/dev/null
echo "${rustc%/*/*}""#;

/// A place that can run a script and say what it printed, or `None` if it failed.
type Ask<'a> = &'a dyn Fn(&str) -> Result<Option<String>>;

/// Goes by rustup's names first, and then by what each compiler says that it is.
pub(crate) fn locate(rust: &Rust, ask: Ask) -> Result<Option<PathBuf>> {
    let on_path =
        || Ok(ask(ON_PATH)?.and_then(|printed| printed.lines().last().map(PathBuf::from)));
    let name = match rust {
        Rust::Current => return on_path(),
        Rust::Folder(_) => return Ok(None),
        Rust::Channel(name) | Rust::Custom(name) => name,
    };
    let survey = ask(SURVEY)?.unwrap_or_default();
    let mut folders: Vec<PathBuf> = survey.lines().map(PathBuf::from).collect();
    if let Some(folder) = folders.iter().find(|folder| is_named(folder, name)) {
        return Ok(Some(folder.clone()));
    }
    if !is_version(name) {
        // Any old release calls itself stable, so only the caller's own choice may stand in.
        folders.clear();
        if !matches!(name.as_str(), "stable" | "beta" | "nightly") {
            return Ok(None);
        }
    }
    let matches = |folder: &Path| -> Result<bool> {
        let version = ask(&format!("{}/bin/rustc -V", quoted(&text(folder))))?;
        Ok(version.is_some_and(|version| rust.accepts(&version)))
    };
    for folder in folders.into_iter().rev() {
        if matches(&folder)? {
            return Ok(Some(folder));
        }
    }
    match on_path()? {
        Some(folder) if matches(&folder)? => Ok(Some(folder)),
        _ => Ok(None),
    }
}

/// Rustup appends the host's triple to a name; a date or `beta` there makes another toolchain.
fn is_named(folder: &Path, name: &str) -> bool {
    let folder = text(folder.file_name().unwrap_or_default());
    let triple = folder.strip_prefix(name).and_then(|rest| rest.strip_prefix('-'));
    folder == name
        || triple.is_some_and(|triple| {
            triple.starts_with(|c: char| c.is_ascii_lowercase()) && !triple.starts_with("beta")
        })
}
