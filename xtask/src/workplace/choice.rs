//! Chooses between the container and the host, and gets the image.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};

use super::Docker;
use crate::container::{Build, Engine, Image, RunFlags};
use crate::error::{failure, usage};
use crate::pipeline::Plan;
use crate::project::Project;
use crate::variables::Variables;
use crate::{console, interrupt};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Choice {
    Host,
    Container,
    /// As `TFCI_DOCKER_ENABLE` says.
    Configured,
    /// The same, but nothing is pulled, built or pushed.
    DryRun,
}

impl Choice {
    /// A plan of nothing but `host` jobs needs no engine.
    pub(crate) fn for_plan(self, plan: &Plan) -> Self {
        if plan.cells.iter().all(|cell| cell.job.host) { Self::Host } else { self }
    }
}

pub(super) fn choose(
    project: &Project,
    variables: &Variables,
    choice: Choice,
) -> Result<Option<Docker>> {
    let demanded = match (choice, variables.switch("TFCI_DOCKER_ENABLE")) {
        (Choice::Container, _) => true,
        (Choice::Host, _) | (_, Some(false)) => return Ok(None),
        (_, enabled) => enabled.is_some(),
    };
    let do_without = |why: anyhow::Error, cure: &str| {
        interrupt::check()?;
        if demanded {
            return Err(failure(why, format!("{cure}, or set TFCI_DOCKER_ENABLE=0 for the host")));
        }
        console::note(format_args!("running on the host: {why}"));
        Ok(None)
    };

    // Mistakes in the flags show on every machine, not only on those with an engine.
    let words = [variables.words("TFCI_DOCKER_ARGS"), variables.words("TFCI_DOCKER_GPU_ARGS")];
    let flags = RunFlags::parse(&project.root, words.concat())?;
    console::conceal(flags.variables().map(|(name, value)| (name.to_owned(), value.to_owned())));
    let parse_build = || Build::parse(&project.root, &variables.words("TFCI_DOCKER_REBUILD_ARGS"));
    let build = variables.is_on("TFCI_DOCKER_REBUILD_ENABLE").then(parse_build).transpose()?;
    let Some(name) = variables.get("TFCI_DOCKER_IMAGE") else {
        let (why, cure) = ("TFCI_DOCKER_IMAGE names no image", "set it in a preset");
        return if demanded { Err(usage(why, cure)) } else { do_without(anyhow!(why), cure) };
    };
    let engine = match Engine::connect() {
        Ok(engine) => engine,
        Err(why) => return do_without(why, "start Docker"),
    };

    let local = match engine.local_image(&name) {
        Ok(local) => local,
        Err(why) => return do_without(why, "correct TFCI_DOCKER_IMAGE"),
    };
    let always_pull = variables.is_on("TFCI_DOCKER_PULL_ENABLE");
    let may_pull = variables.switch("TFCI_DOCKER_PULL_ENABLE") != Some(false);
    let pulls = always_pull || (may_pull && local.is_none() && build.is_none());
    let mut absence = anyhow!("the image {name} is not on this machine");
    let image = if !pulls && build.is_none() {
        local
    } else if choice == Choice::DryRun {
        let verb = if build.is_some() { "build" } else { "pull" };
        console::note(format_args!("would {verb} {name} first, which can change what is cached"));
        local.or_else(|| Some(Image { name: name.clone(), id: String::new() }))
    } else {
        let platform = flags.platform.as_deref();
        if pulls && let Err(error) = engine.pull(&name, platform, always_pull || demanded) {
            interrupt::check()?;
            match (&build, &local) {
                (Some(_), _) => console::warning(format_args!("{error}; building it anyway")),
                (None, Some(_)) => console::warning(format_args!("{error}; using the local copy")),
                (None, None) => absence = anyhow!("{absence}; {error}"),
            }
        }
        if let Some(build) = &build {
            engine.build(&name, build)?;
            if variables.is_on("TFCI_DOCKER_REBUILD_UPLOAD_ENABLE") {
                engine.push(&name)?;
            }
        }
        engine.local_image(&name)?
    };
    match image {
        Some(image) => {
            Ok(Some(Docker { engine: Arc::new(engine), image, flags, container: OnceLock::new() }))
        }
        None => do_without(absence, "pull it, build it with TFCI_DOCKER_REBUILD_ENABLE=1"),
    }
}
