//! Where steps run, the host or the container, and the environment that they get there.

mod answers;
mod cargo_home;
mod checks;
mod choice;
mod environment;
mod mounts;
mod toolchains;

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, anyhow};

use self::answers::Answers;
pub(crate) use self::checks::WrongCompiler;
pub(crate) use self::choice::Choice;
pub(crate) use self::environment::{Readiness, Setup};
use crate::container::{Container, Engine, Image, RunFlags, Spec};
use crate::executor::{Executor, Host};
use crate::project::Project;
use crate::toolchain::Toolchain;
use crate::variables::Variables;

pub(crate) struct Workplace<'a> {
    pub(crate) project: &'a Project,
    pub(crate) variables: &'a Variables,
    docker: Option<Docker>,
    /// Toolchains that the command line names, besides the configured ones.
    extra_toolchains: &'a [String],
    answers: Answers,
    /// The `cargo` programs that have fetched this project's crates.
    fetched: Mutex<HashSet<Option<PathBuf>>>,
}

struct Docker {
    engine: Arc<Engine>,
    image: Image,
    flags: RunFlags,
    /// Started on first use, so that a fully cached run never touches it.
    container: OnceLock<Result<Container, String>>,
}

/// Whether a question may start the container and run in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Probing {
    Live,
    /// Only what an earlier run learned of the same image; else the error is [`NotKnown`].
    Recalled,
}

#[derive(Debug)]
pub(crate) struct NotKnown;

impl fmt::Display for NotKnown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it has not run with this image, these run flags and this toolchain")
    }
}

impl std::error::Error for NotKnown {}

/// The host or the container of a workplace.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    workplace: &'a Workplace<'a>,
    docker: Option<&'a Docker>,
    probing: Probing,
}

impl<'a> Workplace<'a> {
    pub(crate) fn open(
        project: &'a Project,
        variables: &'a Variables,
        choice: Choice,
        extra_toolchains: &'a [String],
    ) -> Result<Self> {
        Ok(Self {
            docker: choice::choose(project, variables, choice)?,
            answers: Answers::new(project),
            fetched: Mutex::default(),
            project,
            variables,
            extra_toolchains,
        })
    }

    pub(crate) fn toolchain(&self, name: &str) -> Toolchain {
        Toolchain::named(name, self.project, self.variables)
    }

    /// The container if there is one, unless `on_host`.
    pub(crate) fn site(&'a self, on_host: bool, probing: Probing) -> Site<'a> {
        Site { workplace: self, docker: self.docker.as_ref().filter(|_| !on_host), probing }
    }

    fn host(&'a self) -> Site<'a> {
        self.site(true, Probing::Live)
    }
}

impl<'a> Site<'a> {
    pub(crate) fn image(&self) -> Option<&'a Image> {
        self.docker.map(|docker| &docker.image)
    }

    pub(crate) fn executor(&self) -> Result<&'a dyn Executor> {
        Ok(self.container()?.map_or(&Host, |container| container as &dyn Executor))
    }

    /// Starts the container if need be. `None` on the host.
    pub(crate) fn container(&self) -> Result<Option<&'a Container>> {
        let Some(docker) = self.docker else { return Ok(None) };
        let project = self.workplace.project;
        let start = || {
            let mounts = mounts::needed(self.workplace)?;
            let spec =
                Spec { root: &project.root, image: &docker.image, flags: &docker.flags, mounts };
            Container::up(&docker.engine, project, &spec)
        };
        let started =
            docker.container.get_or_init(|| start().map_err(|error| format!("{error:#}")));
        started.as_ref().map(Some).map_err(|message| anyhow!("{message}"))
    }
}
