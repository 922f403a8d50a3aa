//! The command line, with one module for each command of the orchestrator.

mod bisect;
mod ci;
mod container;
mod doctor;
mod env;
mod exec;
mod init;
mod matrix;
mod merge;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::project::Project;
use crate::{abi, console, dist, install, notes, release, version};

/// Build, test and release a native library, the same on a laptop and in CI.
#[derive(Debug, Parser)]
#[command(name = "tfci", version, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "Jobs are in ci/tfci.toml. TFCI=a,b selects presets from ci/envs.
Exit status: 0 success, 1 the work failed, 2 bad usage or configuration, 130 interrupted.";

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the pipeline, in the build container where there is one
    Ci(ci::Args),
    /// Run the `test` job on the host, with the current toolchain
    Test(ci::TestArgs),
    /// Run one command in the steps' environment
    Exec(exec::ExecArgs),
    /// Open a shell in the steps' environment
    Shell(exec::Place),
    /// Print the resolved variables, and where each was set
    Env(env::Args),
    /// Print the cells as JSON, for GitHub's `strategy.matrix`
    Matrix(matrix::Args),
    /// Merge the reports of several machines into one
    Merge(merge::Args),
    /// Inspect, start or remove the build container
    Container(container::Args),
    /// Find the first commit at which jobs or a command fail
    Bisect(bisect::Args),
    /// Check that this machine has what the pipeline needs
    Doctor(Format),
    /// Write ci/tfci.toml and a GitHub workflow for a Cargo project
    Init(init::Args),
    /// Read, set or check the project's version
    Version(version::Args),
    /// Write, check, build and read release notes
    Notes(notes::Args),
    /// Compare headers, or hold the library to the ABI of its last release
    Abi(abi::Args),
    /// Build the release archive, and verify it
    Dist(dist::Args),
    /// Build the library and lay it out under a prefix
    Install(install::Args),
    /// Print the plan of a release, or cut it
    Release(release::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Clone, Copy, clap::Args)]
struct Format {
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    json: bool,
}

impl Cli {
    /// Returns the exit status.
    pub(crate) fn run(self) -> Result<u8> {
        match self.command {
            Command::Ci(args) => ci::run(&args, &Project::find()?),
            Command::Test(args) => ci::test(args, Project::find()?),
            Command::Exec(args) => exec::exec(&args, &Project::find()?),
            Command::Shell(place) => exec::shell(&place, &Project::find()?),
            Command::Env(args) => env::run(&args, &Project::find()?).map(|()| 0),
            Command::Matrix(args) => matrix::run(&args, &Project::find()?).map(|()| 0),
            Command::Merge(args) => merge::run(&args, &Project::find()?),
            Command::Container(args) => container::run(&args, &Project::find()?).map(|()| 0),
            Command::Bisect(args) => bisect::run(&args, Project::find()?).map(|()| 0),
            Command::Doctor(format) => doctor::run(format, &Project::find()?),
            Command::Init(args) => init::run(&args).map(|()| 0),
            Command::Version(args) => {
                let Project { root, config } = Project::find()?;
                version::run(&args, &root, &config.version).map(|()| 0)
            }
            Command::Notes(args) => {
                let Project { root, config } = Project::find()?;
                notes::run(&args, &root, &config.notes.unwrap_or_default(), &config.version)
                    .map(|()| 0)
            }
            Command::Abi(args) => abi::run(&args),
            Command::Dist(args) => dist::run(&args, &Project::find()?).map(|()| 0),
            Command::Install(args) => install::run(&args, &Project::find()?).map(|()| 0),
            Command::Release(args) => {
                let project = Project::find()?;
                release::run(&args, &project, |jobs| ci::gate(jobs, &project)).map(|()| 0)
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "tfci", &mut script);
                console::raw_stdout(&script);
                Ok(0)
            }
        }
    }
}
