//! `bisect`: `git bisect` with jobs or a command as the test.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::ci::{self, Display};
use crate::config::Job;
use crate::error::{failure, usage};
use crate::pipeline::{self, Options, Plan, Selection};
use crate::project::{Project, create_ignored_folder};
use crate::report::{CellReport, Status};
use crate::variables::Variables;
use crate::workplace::{Choice, Workplace};
use crate::{console, interrupt};

/// The status with which a test tells `git bisect run` that it cannot judge a commit.
const CANNOT_TELL: i32 = 125;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A commit that passes [default: $TF_BISECT_GOOD]
    #[arg(long, value_name = "COMMIT")]
    good: Option<String>,
    /// A later commit that fails [default: $TF_BISECT_BAD, or HEAD]
    #[arg(long, value_name = "COMMIT")]
    bad: Option<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    display: Display,
    /// Test with this command instead of jobs [default: $TF_BISECT_SCRIPT]
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "jobs")]
    command: Vec<String>,
}

pub(super) fn run(args: &Args, mut project: Project) -> Result<()> {
    let given = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let mut selection = args.selection.with_absolute_folders(&project.config);
    let script = given("TF_BISECT_SCRIPT").filter(|_| selection.jobs.is_empty());
    let command = (!args.command.is_empty())
        .then(|| shlex::try_join(args.command.iter().map(String::as_str)));
    if let Some(command) = command.transpose()?.or(script) {
        let job = Job {
            steps: vec![command],
            toolchains: selection.toolchains.clone(),
            ..Job::default()
        };
        project.config.jobs.insert("bisect".to_owned(), job);
        selection.jobs = vec!["bisect".to_owned()];
    }
    // Today's jobs and presets judge every commit, also those from before they existed.
    let plan = Plan::new(&project.config, &selection)?;
    let variables = Variables::resolve(&project)?;
    let git = Git(&project.root);
    let good = args.good.clone().or_else(|| given("TF_BISECT_GOOD"));
    let good =
        git.commit(&good.ok_or_else(|| usage("no good commit is given", "pass --good COMMIT"))?)?;
    let bad = git.commit(
        &args.bad.clone().or_else(|| given("TF_BISECT_BAD")).unwrap_or_else(|| "HEAD".into()),
    )?;

    interrupt::catch()?;
    let _turn = ci::take_turn(&project)?;
    git.check_clean()?;
    create_ignored_folder(&variables.output_folder)?;
    let options = Options::default();
    let judge = || -> Result<&str> {
        console::note(format_args!("testing {}", git.run(&["log", "-1", "--format=%h %s"])?));
        // A new workplace fetches the crates of this commit's lock file.
        let workplace =
            Workplace::open(&project, &variables, Choice::Configured, &selection.toolchains)?;
        let mut reporter = args.display.reporter(&workplace, &options, &plan);
        let cells = pipeline::run(&plan, &workplace, &options, reporter.as_mut());
        interrupt::check()?;
        git.run(&["reset", "--quiet", "--hard"])?;
        verdict(&cells)
    };

    let restore = Restore::begin(&git)?;
    for (commit, expected) in [(&bad, "bad"), (&good, "good")] {
        git.run(&["checkout", "--quiet", "--detach", commit])?;
        let found = judge()?;
        if found != expected {
            let how = match found {
                "good" => "passes",
                "bad" => "fails",
                _ => "cannot be tested",
            };
            let cause = format!("the {expected} commit {} {how}", crate::digest::short(commit));
            return Err(failure(
                cause,
                "give a commit that passes as --good and one that fails as --bad",
            ));
        }
    }
    git.run(&["bisect", "bad", &bad])?;
    let mut said = git.run(&["bisect", "good", &good])?;
    while !said.lines().next().is_some_and(|line| line.contains(" is the first ")) {
        said = git.run(&["bisect", judge()?])?;
    }
    let commit = git.commit("refs/bisect/bad")?;
    let subject = git.run(&["log", "-1", "--format=%s", &commit])?;
    drop(restore);
    if args.display.format.json {
        return console::json(&json!({ "commit": commit, "subject": subject }));
    }
    console::result(format_args!("{commit} is the first bad commit: {subject}"));
    Ok(())
}

/// Only a step's own failure says something about a commit.
fn verdict(cells: &[CellReport]) -> Result<&'static str> {
    let Some(failed) = cells.iter().find(|cell| cell.status == Status::Failed) else {
        return Ok(if cells.iter().any(|cell| cell.status == Status::Skipped) {
            "skip"
        } else {
            "good"
        });
    };
    let reason = failed.reason.as_deref().unwrap_or_default();
    match failed.steps.last().and_then(|step| step.status) {
        Some(CANNOT_TELL) => Ok("skip"),
        Some(1..) => Ok("bad"),
        _ if reason.starts_with(pipeline::TIMED_OUT) => Ok("bad"),
        _ => bail!("{} could not run: {reason}", failed.title()),
    }
}

struct Git<'a>(&'a Path);

impl Git<'_> {
    fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        // Out of Ctrl-C's reach, so that no checkout stops halfway.
        git.args(arguments).current_dir(self.0).env("LC_ALL", "C").process_group(0);
        let output = git.output().context("cannot run git")?;
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|b| String::from_utf8_lossy(&b).into_owned());
        if !output.status.success() {
            bail!("`git {}` failed: {}", arguments.join(" "), (stdout + &stderr).trim());
        }
        Ok(stdout.trim().to_owned())
    }

    fn commit(&self, name: &str) -> Result<String> {
        self.run(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
        .map_err(|_| usage(format!("`{name}` is not a commit here"), "see `git log`"))
    }

    fn check_clean(&self) -> Result<()> {
        if self.0.join(self.run(&["rev-parse", "--git-path", "BISECT_START"])?).exists() {
            return Err(usage("a bisection is in progress", "end it with `git bisect reset`"));
        }
        let changes = self.run(&["status", "--short", "--untracked-files=no"])?;
        if !changes.is_empty() {
            return Err(usage(
                format!("the checkout has changes:\n  {changes}"),
                "commit or stash them",
            ));
        }
        Ok(())
    }
}

/// Puts the checkout back on every way out. After a SIGKILL, `git bisect reset` does the same.
struct Restore<'a>(&'a Git<'a>);

impl<'a> Restore<'a> {
    fn begin(git: &'a Git) -> Result<Self> {
        git.run(&["bisect", "start"]).map(|_| Self(git))
    }
}

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        // The checkout was clean, so any change to a tracked file is a step's.
        let git = self.0;
        if let Err(error) =
            git.run(&["reset", "--quiet", "--hard"]).and_then(|_| git.run(&["bisect", "reset"]))
        {
            console::error(format_args!(
                "cannot restore the checkout: {error}\nhelp: run `git bisect reset`"
            ));
        }
    }
}
