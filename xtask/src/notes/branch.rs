//! Whether a branch brings a note for its changes.

use std::path::Path;

use anyhow::{Context, Result};

use super::fragments::Fragment;
use crate::error::{failure, usage};
use crate::{console, git};

/// Work that is not committed yet counts as part of the branch.
pub(super) fn demand_fragment(
    root: &Path,
    base: &str,
    folder: &Path,
    changelog: &Path,
    fragments: &[Fragment],
) -> Result<()> {
    let name = base.escape_debug();
    let tip = git::commit(root, base).ok_or_else(|| {
        usage(format!("`{name}` is not a commit here"), "fetch it, and name it like origin/main")
    })?;
    let fork = git::read(root, &["merge-base", &tip, "HEAD"]).map_err(|_| {
        let cause = format!("HEAD and `{name}` have no commit in common");
        failure(cause, "in a shallow clone, run `git fetch --unshallow`")
    })?;
    let list =
        |arguments: &[&str]| git::paths(root, arguments).context("git cannot list the changes");
    let changed = |filter: &str| {
        list(&[
            "diff",
            "-z",
            "--name-only",
            "--relative",
            "--find-renames=100%",
            filter,
            &fork,
            "--",
        ])
    };
    let untracked = list(&["ls-files", "-z", "--others", "--exclude-standard"])?;
    let written: Vec<_> =
        [changed("--diff-filter=AM")?, untracked].concat().iter().map(|it| root.join(it)).collect();
    let (moved, removed) = (changed("--diff-filter=RT")?, changed("--diff-filter=D")?);

    let is_unchanged = written.is_empty() && moved.is_empty() && removed.is_empty();
    let has_fragment = fragments.iter().any(|fragment| written.contains(&fragment.path));
    // A release turns fragments into an entry.
    let is_release = written.iter().any(|path| path == changelog)
        && removed.iter().any(|path| root.join(path).starts_with(folder));
    if is_unchanged || has_fragment || is_release {
        return Ok(());
    }
    Err(failure(
        format!("this branch adds no fragment since `{name}`"),
        format!(
            "run `{} notes new NAME.KIND 'What changes for users.'`; the kind `misc` suits a small change",
            console::program()
        ),
    ))
}
