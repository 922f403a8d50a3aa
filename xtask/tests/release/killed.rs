//! Kills a release at every step, and runs it again.
//!
//! A step is any call of git, any hook that git runs, the gate, and any renaming or removal of a
//! file. Each calls the script `step`, which counts them and kills at the chosen one.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use super::support::{Outcome, Repo, spawn, wait_until};
use super::{check_refused, project, release, remote};

const CONFIG: &str = r#"
[release]
gate = ["gate"]
branch = "r{major}.{minor}"
[jobs.gate]
steps = ["../tools/step gate"]
"#;

/// `KILL_AT` is a step's number or its name. The whole process group dies, git included.
const STEP: &str = r#"
[[ ${KILL_AT:-} ]] || exit 0
echo "$*" >> "$SCRATCH/steps"
mapfile -t steps < "$SCRATCH/steps"
[[ $KILL_AT == "${#steps[@]}" || $KILL_AT == "$*" ]] || exit 0
kill "-${SIGNAL:-KILL}" -- "-$(< "$SCRATCH/pid")""#;

const GIT: &str = r#"step git "$3"; exec "$REAL_GIT" "$@""#;
const HOOKS: [&str; 5] =
    ["pre-commit", "commit-msg", "post-commit", "reference-transaction", "pre-push"];
const COMMAND: &str = "minor --execute --push";

fn rigged() -> Repo {
    let repo = project(CONFIG);
    repo.write_script("../tools/step", STEP).write_script("../tools/git", GIT);
    for hook in HOOKS {
        repo.write_script(&format!(".git/hooks/{hook}"), &format!("../tools/step {hook}"));
    }
    repo.write("../tools/preload.c", include_str!("before_file_changes.c"));
    let compile = ["-shared", "-fPIC", "-o", "../tools/preload.so", "../tools/preload.c"];
    Outcome::of(repo.program("cc").args(compile)).success();
    repo
}

fn copy_of(original: &Repo) -> Repo {
    let copy = Repo::without_git();
    Outcome::of(copy.program("cp").arg("-a").arg(original.beside(".")).arg("..")).success();
    copy
}

/// Starts the release in a process group of its own, and returns the steps that it took.
fn run_until(repo: &Repo, step: &str, signal: &str) -> (Outcome, Vec<String>) {
    let script = format!(
        r#"echo $$ > ../pid
        export SCRATCH=${{PWD%/*}} REAL_GIT=$(command -v git) TFCI_DOCKER_ENABLE=0
        PATH=$SCRATCH/tools:$PATH LD_PRELOAD=$SCRATCH/tools/preload.so exec "$0" release {COMMAND}"#
    );
    let mut command = repo.program("bash");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_tfci")]).process_group(0);
    let outcome = Outcome::of(command.env("KILL_AT", step).env("SIGNAL", signal));
    (outcome, repo.read("../steps").lines().map(str::to_owned).collect())
}

/// The trees and subjects of all commits, and where each branch and tag is, here and on the remote.
fn result(repo: &Repo) -> String {
    let log = ["log", "--format=%T %s %D", "--decorate-refs-exclude=refs/remotes", "--all"];
    [repo.git(&log), remote(repo, &log), repo.git(&["status", "--porcelain"])].join("\n--\n")
}

#[test]
fn killed_at_any_step_it_finishes_the_same_version() {
    let original = rigged();
    let undisturbed = copy_of(&original);
    let (outcome, steps) = run_until(&undisturbed, "never", "KILL");
    outcome.success();
    let kinds: BTreeSet<&str> = steps.iter().map(String::as_str).collect();
    for kind in HOOKS.into_iter().chain(["gate", "file", "git update-index", "git branch"]) {
        assert!(kinds.contains(kind), "no step is {kind}");
    }
    let expected = result(&undisturbed);

    for (name, number) in steps.iter().zip(1..) {
        let repo = copy_of(&original);
        let (killed, _) = run_until(&repo, &number.to_string(), "KILL");
        assert_eq!(killed.code, -1, "it survived step {number}, {name}");
        let again = release(&repo, COMMAND);
        assert_eq!(again.code, 0, "after step {number}, {name}: {}", again.stderr);
        assert_eq!(result(&repo), expected, "after step {number}, {name}");
    }
}

#[test]
fn ctrl_c_before_the_commit_leaves_the_tree_as_it_was() {
    let original = rigged();
    for step in ["gate", "git update-index", "pre-commit"] {
        let repo = copy_of(&original);
        run_until(&repo, step, "INT").0.failure(130, &["interrupted"]);
        assert_eq!(result(&repo), result(&original), "{step}");
    }
}

#[test]
fn work_done_after_a_kill_is_not_undone() {
    let repo = rigged();
    run_until(&repo, "pre-commit", "KILL");
    assert!(release(&repo, "minor").success().contains("1.5.0 was interrupted"));
    repo.write("RELEASE.md", repo.read("RELEASE.md") + "By hand.\n");
    check_refused(&repo, COMMAND, 1, &["changed since", "RELEASE.md", "1.5.0"]);
}

#[test]
fn a_second_run_waits_for_the_git_that_outlived_the_first() {
    let repo = project("");
    let hook = "touch ../started; until [[ -e ../go || ! -e ../started ]]; do sleep 0.05; done";
    repo.write_script(".git/hooks/pre-commit", hook);
    let mut first = spawn(&mut repo.command(&["release", "minor", "--execute"]));
    wait_until("git commits", || repo.beside("started").exists());
    first.kill().unwrap();
    first.wait().unwrap();

    let mut command = repo.command(&["release", "minor", "--execute"]);
    command.stdout(Stdio::null());
    let mut second = command.stderr(fs::File::create(repo.beside("log")).unwrap()).spawn().unwrap();
    wait_until("it waits", || repo.read("../log").contains("waiting for git"));
    repo.write("../go", "");
    assert!(second.wait().unwrap().success(), "{}", repo.read("../log"));
    assert_eq!(repo.git(&["log", "--format=%s", "v1.4.0..v1.5.0"]), "Release 1.5.0\nAdds one.");
}
