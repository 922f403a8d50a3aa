//! Runs git.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Context, Result, anyhow, bail};
use xshell::{Cmd, Shell, cmd};

/// What git prints, without the last line end. The error is git's own complaint.
pub(crate) fn read(root: &Path, arguments: &[&str]) -> Result<String> {
    read_with(root, arguments, "")
}

pub(crate) fn read_with(root: &Path, arguments: &[&str], input: &str) -> Result<String> {
    let shell = Shell::new()?;
    // A question must take no lock, which a kill would leave behind.
    let git = command(&shell, root, arguments).env("GIT_OPTIONAL_LOCKS", "0");
    answer(&git.stdin(input).ignore_status().output()?)
}

/// Like [`read`], for a change to the checkout. Ctrl-C cannot reach git, to stop it halfway.
pub(crate) fn change(root: &Path, arguments: &[&str]) -> Result<String> {
    let mut git = Command::from(command(&Shell::new()?, root, arguments));
    let output = git.process_group(0).output().context("cannot run git")?;
    answer(&output).map_err(|error| {
        let printed = String::from_utf8_lossy(&output.stdout);
        anyhow!("`git {}` failed: {printed}{error}", arguments.join(" "))
    })
}

fn command<'a>(shell: &'a Shell, root: &Path, arguments: &[&str]) -> Cmd<'a> {
    cmd!(shell, "git -C {root} {arguments...}").env("LC_ALL", "C")
}

fn answer(output: &Output) -> Result<String> {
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
