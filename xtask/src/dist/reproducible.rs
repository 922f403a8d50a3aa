//! Keeps the paths of this checkout and of this user out of what Cargo builds.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;

use crate::console::quoted;
use crate::files;
use crate::project::{Project, text, tool_home};

/// Cargo's environment for the build.
///
/// The flags go through a wrapper around rustc, because Cargo takes `rustflags` from only one
/// source, and ours would displace the project's. Cargo does not rebuild for a new wrapper, so
/// these builds have a folder of their own.
pub(super) fn variables(project: &Project) -> Result<Vec<(String, OsString)>> {
    let mut prefixes = [
        (tool_home("RUSTUP_HOME", ".rustup"), "/rustup"),
        (tool_home("CARGO_HOME", ".cargo"), "/cargo"),
        (project.root.clone(), "."),
    ];
    // The last prefix that matches wins, and one of these folders may hold another.
    prefixes.sort_by_key(|(folder, _)| folder.components().count());
    let flags = prefixes
        .map(|(folder, name)| quoted(&format!("--remap-path-prefix={}={name}", text(folder))));
    let outer = std::env::var("RUSTC_WRAPPER").ok().filter(|it| !it.is_empty());
    let outer = outer.map(|wrapper| quoted(&wrapper)).unwrap_or_default();
    let wrapper = project.state("dist-rustc")?;
    files::write_atomically(
        &wrapper,
        format!("#!/bin/sh\nexec {outer} \"$@\" {}\n", flags.join(" ")),
    )?;
    fs::set_permissions(&wrapper, Permissions::from_mode(0o755))?;

    let folder = project.state("dist-target")?;
    let variables = [
        ("RUSTC_WRAPPER", wrapper.into()),
        ("CARGO_TARGET_DIR", folder.clone().into()),
        ("CARGO_BUILD_BUILD_DIR", folder.into()),
        ("CARGO_INCREMENTAL", "0".into()),
    ];
    Ok(variables.map(|(name, value)| (name.to_owned(), value)).into())
}
