//! Published plugins ask the loader for TensorFlow's libraries by name. The library under test
//! stands in for any that cannot be found.

use std::os::unix::fs::symlink;
use std::path::{self, Path};
use std::process::{Command, ExitCode};
use std::{env, mem};

use anyhow::{Context, Result};
use libloading::os::unix::{Library, RTLD_LAZY};

use super::plugin::Plugin;

const NAMES: [&str; 4] = [
    "libtensorflow.so.2",
    "libtensorflow_cc.so.2",
    "libtensorflow_framework.so.2",
    "_pywrap_tensorflow_internal.so",
];

/// Set for the second run, so that there is never a third.
const MARK: &str = "RUNNEL_CHECK_HAS_ALIASES";

/// The names that the plugin needs, and that are not those of a loaded library.
pub fn missing(plugin: &Plugin) -> Option<Vec<&'static str>> {
    // SAFETY: with RTLD_NOLOAD no code runs.
    let find = |name| unsafe { Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD) };
    let is_missing = |name: &&'static str| {
        plugin.needed.iter().any(|it| it == name) && find(*name).map(mem::forget).is_err()
    };
    let names = Vec::from_iter(NAMES.into_iter().filter(is_missing));
    (!names.is_empty() && env::var_os(MARK).is_none()).then_some(names)
}

/// The loader reads its search path only as a program starts.
pub fn run_again_with(names: &[&str], library: &Path) -> Result<ExitCode> {
    let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
    for name in names {
        symlink(path::absolute(library)?, folder.path().join(name))?;
    }
    let others = env::var_os("LD_LIBRARY_PATH").filter(|it| !it.is_empty());
    let folders =
        [folder.path().into()].into_iter().chain(others.iter().flat_map(env::split_paths));
    let status = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env("LD_LIBRARY_PATH", env::join_paths(folders)?)
        .env(MARK, "1")
        .status()
        .context("cannot start a process")?;
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
