//! Release branches: each holds one minor series.

use anyhow::Result;

use super::Config;
use super::repository::Repository;
use crate::error::{failure, usage};
use crate::version::Version;

const USUAL_NAMES: &[&str] = &[
    "r{major}.{minor}",
    "release/{major}.{minor}",
    "release/v{major}.{minor}",
    "release/{major}.{minor}.x",
    "release-{major}.{minor}",
    "{major}.{minor}.x",
    "v{major}.{minor}.x",
];

/// Checks that `version` belongs on the `current` branch, and names the branch that it starts.
pub(super) fn to_create(
    config: &Config,
    repository: &Repository,
    current: &str,
    version: &Version,
) -> Result<Option<String>> {
    let [major, minor, _] = version.numbers();
    let configured = config.branch.as_deref();
    if let Some(pattern) =
        configured.filter(|it| !it.contains("{major}") || !it.contains("{minor}"))
    {
        let cause = format!("`branch` under [release] is `{pattern}`, which names no series");
        return Err(usage(cause, "write it like \"r{major}.{minor}\""));
    }
    let mut patterns = configured.into_iter().chain(USUAL_NAMES.iter().copied());
    match patterns.find_map(|pattern| series(current, pattern)) {
        Some(series) if series == [major, minor] => return Ok(None),
        Some([own_major, own_minor]) => {
            return Err(failure(
                format!(
                    "{current} is the branch of {own_major}.{own_minor}, and {version} is not in that series"
                ),
                "release a patch here, or check out the branch that this version belongs on",
            ));
        }
        None => {}
    }
    let Some(pattern) = configured else { return Ok(None) };
    let name = name(pattern, [major, minor]);
    repository.require_ref_name("heads", &name)?;
    if repository.knows_branch(&name)? {
        let cause = format!("{version} belongs on {name}, and this is {current}");
        return Err(failure(
            cause,
            format!("run `git switch {name}`, and pick the fixes that it needs"),
        ));
    }
    Ok((!version.is_snapshot()).then_some(name))
}

fn name(pattern: &str, [major, minor]: [u64; 2]) -> String {
    pattern.replace("{major}", &major.to_string()).replace("{minor}", &minor.to_string())
}

fn series(branch: &str, pattern: &str) -> Option<[u64; 2]> {
    let numbers: Vec<u64> =
        branch.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
    numbers
        .windows(2)
        .map(|pair| [pair[0], pair[1]])
        .find(|&series| name(pattern, series) == branch)
}
