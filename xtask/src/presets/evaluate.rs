//! Runs presets under bash and reads back what they set.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::diagnose::diagnose;
use super::trace::Trace;
use crate::error::{failure, usage};
use crate::{console, interrupt};

const DRIVER: &str = include_str!("driver.sh");

/// Variables that bash changes by itself.
const BASH_OWN: &[&str] = &[
    "_",
    "DIRSTACK",
    "EPOCHREALTIME",
    "EPOCHSECONDS",
    "FUNCNAME",
    "HISTCMD",
    "IFS",
    "LINENO",
    "OLDPWD",
    "OPTIND",
    "PIPESTATUS",
    "PWD",
    "RANDOM",
    "REPLY",
    "SECONDS",
    "SHELLOPTS",
    "SRANDOM",
];

#[derive(Debug, Default)]
pub(crate) struct Evaluation {
    /// What the presets set. A scalar is a list of one.
    pub(crate) values: BTreeMap<String, Vec<String>>,
    /// The caller's variables that they unset.
    pub(crate) unset: Vec<String>,
    pub(crate) trace: Trace,
    pub(crate) printed: String,
}

pub(crate) fn evaluate(root: &Path, list: &str, files: &[String]) -> Result<Evaluation> {
    if files.is_empty() {
        return Ok(Evaluation::default());
    }
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    let left = |name: &str| scratch.path().join(name);
    // A file rather than a pipe, which a preset's background process could hold open.
    let output = File::create(left("output"))?;
    let bash = Command::new("bash")
        .args(["--norc", "-c", DRIVER, "bash"])
        .arg(scratch.path())
        .args(files)
        .current_dir(root)
        .env("TFCI", list)
        .env("TFCI_GIT_DIR", root)
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .spawn()
        .map_err(|error| failure(format!("cannot run bash: {error}"), "install bash"))?;
    let status = interrupt::wait(bash)?;

    let copies = fields(&left("copies"));
    let with_real_names = |text: &str| {
        copies.chunks_exact(2).fold(text.to_owned(), |text, pair| text.replace(&pair[0], &pair[1]))
    };
    let printed = with_real_names(&String::from_utf8_lossy(&fs::read(left("output"))?));
    let trace = Trace::new(root, &fields(&left("trace")), with_real_names);

    let mut values = variables(&left("after"));
    let set = values.clone().into_iter().chain(variables(&left("last")));
    console::conceal(set.map(|(name, items)| (name, items.join(" "))));

    if let Some(file) = fields(&left("binary")).first() {
        let cause = format!("the preset {file} is not UTF-8 text (is it UTF-16?)");
        return Err(usage(cause, "save the file as UTF-8"));
    }
    let mut circle = fields(&left("loop"));
    if let Some(last) = circle.pop() {
        let start = circle.iter().rposition(|file| *file == last).unwrap_or(0);
        let cause =
            format!("presets source each other: {} -> {last}", circle[start..].join(" -> "));
        return Err(usage(cause, "remove one of these `source` lines"));
    }
    if !status.success() || !left("after").exists() {
        return Err(diagnose(root, files, &trace, &printed, status));
    }

    let before = variables(&left("before"));
    let unset = before.keys().filter(|name| !values.contains_key(*name)).cloned().collect();
    values.retain(|name, value| {
        !BASH_OWN.contains(&name.as_str())
            && (before.get(name) != Some(value) || trace.last_assignment(name).is_some())
    });
    if let Some((name, _)) = values.iter().find(|(_, value)| value.concat().contains('\u{fffd}')) {
        let cause = format!("{}: the value of {name} is not UTF-8", trace.origin(name));
        return Err(usage(cause, "save the file as UTF-8"));
    }
    Ok(Evaluation { values, unset, trace, printed })
}

/// The NUL-terminated fields of a file that the driver may have left.
fn fields(path: &Path) -> Vec<String> {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
}

fn variables(path: &Path) -> BTreeMap<String, Vec<String>> {
    let mut fields = fields(path).into_iter();
    let mut variables = BTreeMap::new();
    while let (Some(name), Some(count)) = (fields.next(), fields.next()) {
        variables.insert(name, fields.by_ref().take(count.parse().unwrap_or(0)).collect());
    }
    variables
}
