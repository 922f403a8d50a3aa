//! Asks git about a repository.

use std::path::Path;

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

/// What git prints, without the last line end. The error is git's own complaint.
pub(crate) fn read(root: &Path, arguments: &[&str]) -> Result<String> {
    read_with(root, arguments, "")
}

pub(crate) fn read_with(root: &Path, arguments: &[&str], input: &str) -> Result<String> {
    let shell = Shell::new()?;
    // A question must take no lock, which a kill would leave behind.
    let command = cmd!(shell, "git -C {root} {arguments...}").env("GIT_OPTIONAL_LOCKS", "0");
    let output = command.env("LC_ALL", "C").stdin(input).ignore_status().output()?;
    if !output.status.success() {
        bail!("{}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}

/// The paths that a command with `-z` lists.
pub(crate) fn paths(root: &Path, arguments: &[&str]) -> Result<Vec<String>> {
    Ok(read(root, arguments)?.split_terminator('\0').map(str::to_owned).collect())
}

/// The commit that `name` stands for, if any.
pub(crate) fn commit(root: &Path, name: &str) -> Option<String> {
    let name = format!("{name}^{{commit}}");
    read(root, &["rev-parse", "--quiet", "--verify", "--end-of-options", &name]).ok()
}
