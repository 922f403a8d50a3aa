//! Scratch repositories, and the real `tfci` binary run in them.

#![allow(dead_code, reason = "each test program uses its own part of this module")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// The tests may themselves run in a step, or on GitHub.
const INHERITED: &[&str] =
    &["TFCI", "TF_", "GITHUB_", "GIT_", "CARGO_TARGET_DIR", "CARGO_PKG_", "RUST_BACKTRACE"];

/// Only a guard against a hang; no test passes by being quick.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Repo {
    scratch: TempDir,
    root: PathBuf,
}

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Repo {
    pub fn new() -> Self {
        let repo = Self::without_git();
        repo.git(&["init", "--quiet", "--initial-branch=main"]);
        repo
    }

    pub fn without_git() -> Self {
        Self::named("repo")
    }

    /// A folder with this name, alone in a scratch folder.
    pub fn named(name: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join(name);
        fs::create_dir(&root).unwrap();
        Self { scratch, root }
    }

    pub fn with_config(config: &str) -> Self {
        let repo = Self::new();
        repo.write("ci/tfci.toml", config);
        repo
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    /// A path outside the repository that is removed with it.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn write_script(&self, path: &str, body: &str) -> &Self {
        self.write(path, format!("#!/usr/bin/env bash\n{body}\n"));
        fs::set_permissions(self.root.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).exists()
    }

    /// Runs git, apart from the user's own settings, and returns what it printed.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = self.program("git");
        git.args(["-c", "user.name=T", "-c", "user.email=t@example.org"]).args(arguments);
        Outcome::of(&mut git).success().trim().to_owned()
    }

    pub fn commit(&self, subject: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", subject]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        for (name, _) in std::env::vars_os() {
            if INHERITED.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&self.root).stdin(Stdio::null());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_tfci"));
        command.args(arguments);
        command
    }

    pub fn tfci(&self, arguments: &[&str]) -> Outcome {
        self.tfci_with(&[], arguments)
    }

    pub fn tfci_with(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Outcome {
        Outcome::of(self.command(arguments).envs(variables.iter().copied()))
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.read("build_output/report.json")).unwrap()
    }

    /// The last run's cells as `job=status` or `job@toolchain=status`.
    #[track_caller]
    pub fn statuses(&self) -> String {
        let describe = |cell: &Value| {
            let toolchain = cell["toolchain"].as_str().map(|name| format!("@{name}"));
            let [job, status] = ["job", "status"].map(|key| cell[key].as_str().unwrap());
            format!("{job}{}={status}", toolchain.unwrap_or_default())
        };
        self.report()["cells"]
            .as_array()
            .unwrap()
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        Self::of_child(spawn(command))
    }

    pub fn of_child(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Returns stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success()).unwrap()
    }

    /// Checks the exit status, and that stderr has each of `words`.
    #[track_caller]
    pub fn failure(self, code: i32, words: &[&str]) {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        assert_mentions(&self.stderr, words);
    }

    /// Checks for success, and that stderr has each of `words`.
    #[track_caller]
    pub fn success_saying(self, words: &[&str]) {
        self.failure(0, words);
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

pub fn spawn(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub fn signal(child: &Child, signal: i32) {
    // SAFETY: `kill` touches no memory, and the child has not been waited for, so its id is its own.
    assert_eq!(unsafe { libc::kill(child.id().cast_signed(), signal) }, 0);
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A step that starts three processes which try hard to outlive it. Each holds the FIFO `alive`
/// open, which shows whether any is left, whatever process namespace they are in.
pub const STUBBORN_STEP: &str = r#"
exec 9<>alive
sleep 600 &
(trap '' TERM INT HUP; sleep 600) &
(set -m; env -i "$(command -v sleep)" 600 &)
touch started
wait"#;

impl Repo {
    pub fn prepare_stubborn_step(&self) {
        let _ = fs::remove_file(self.root.join("started"));
        if !self.has("alive") {
            Outcome::of(self.program("mkfifo").arg("alive")).success();
        }
    }

    pub fn has_stubborn_processes(&self) -> bool {
        use std::os::unix::fs::OpenOptionsExt;
        // Opening a FIFO to write fails at once when nobody has it open to read.
        let mut options = fs::File::options();
        options.write(true).custom_flags(libc::O_NONBLOCK).open(self.root.join("alive")).is_ok()
    }
}
