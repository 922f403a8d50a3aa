//! Creating, reusing and removing a checkout's container.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use bollard::query_parameters::{
    CreateContainerOptions, ListContainersOptions, RemoveContainerOptions,
};
use serde::Serialize;

use super::engine::{Engine, Traits};
use super::spec::{
    CHECKOUT_LABEL, IDENTITY_LABEL, Identity, MACHINE_LABEL, Spec, container_name, machine_name,
};
use crate::error::failure;
use crate::lock::Lock;
use crate::project::Project;
use crate::{console, digest};

pub(crate) const GPU_TOOLKIT_CURE: &str = "install the NVIDIA Container Toolkit \
    (https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/install-guide.html), \
    run `sudo nvidia-ctk runtime configure --runtime=docker` and restart Docker; for CDI, also run \
    `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`";

/// What engines say, over the years, when the toolkit is missing.
const NO_TOOLKIT_SIGNS: &[&str] = &[
    "could not select device driver",
    "failed to discover gpu vendor",
    "unresolvable cdi devices",
    "unknown runtime",
    "unknown or invalid runtime",
    "nvidia-container-runtime",
];

/// Held by each run that uses the container, and exclusively by one that removes it.
const USE_LOCK: &str = "container-use.lock";
/// Held from looking at the container until it runs.
const SETUP_LOCK: &str = "container-setup.lock";
const OTHER_RUN: &str = "another run that uses this checkout's container";

/// A running container, which no other run removes while this value lives.
#[derive(Debug)]
pub(crate) struct Container {
    pub(super) engine: Arc<Engine>,
    pub(crate) id: String,
    _in_use: Lock,
}

/// A container that some run of tfci made.
#[derive(Debug, Serialize)]
pub(crate) struct Existing {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) image: String,
    pub(crate) state: String,
    pub(crate) checkout: PathBuf,
    #[serde(skip)]
    identity: Identity,
}

impl Container {
    pub(crate) fn up(engine: &Arc<Engine>, project: &Project, spec: &Spec) -> Result<Self> {
        let _setup = Lock::exclusive(&project.state(SETUP_LOCK)?, OTHER_RUN)?;
        let traits = engine.traits()?;
        let mut reusable = None;
        if let Some(existing) = engine.container_of(&project.root)? {
            let differences = existing.identity.differences(&spec.identity(&traits));
            if differences.is_empty() && engine.revive(&existing) {
                console::note(format_args!("reusing the container {}", existing.title()));
                reusable = Some(existing.id);
            } else {
                let why = differences.join("; ");
                let why = if why.is_empty() { "it does not start again" } else { &why };
                console::note(format_args!("recreating the container: {why}"));
                let _alone = Lock::exclusive(&project.state(USE_LOCK)?, OTHER_RUN)?;
                engine.remove(&existing.id)?;
            }
        }
        let id = reusable.map_or_else(|| engine.create(spec, &traits), Ok)?;
        let _in_use = Lock::shared(&project.state(USE_LOCK)?, OTHER_RUN)?;
        Ok(Self { engine: Arc::clone(engine), id, _in_use })
    }
}

impl Existing {
    pub(crate) fn title(&self) -> String {
        format!("{} ({})", self.name, digest::short(&self.id))
    }
}

impl Engine {
    pub(crate) fn container_of(&self, root: &Path) -> Result<Option<Existing>> {
        self.inspect(&container_name(root))
    }

    fn inspect(&self, name: &str) -> Result<Option<Existing>> {
        let found =
            self.find("inspect the container", self.docker.inspect_container(name, None))?;
        Ok(found.map(|found| {
            let config = found.config.unwrap_or_default();
            let labels = config.labels.unwrap_or_default();
            let label = |name: &str| labels.get(name).map_or("", String::as_str);
            let state = found.state.and_then(|state| state.status);
            Existing {
                id: found.id.unwrap_or_default(),
                name: found.name.unwrap_or_default().trim_start_matches('/').to_owned(),
                image: config.image.unwrap_or_default(),
                state: state.map(|state| state.to_string()).unwrap_or_default(),
                checkout: label(CHECKOUT_LABEL).into(),
                identity: serde_json::from_str(label(IDENTITY_LABEL)).unwrap_or_default(),
            }
        }))
    }

    /// The containers that tfci made on this machine for checkouts that no longer exist.
    pub(crate) fn abandoned(&self) -> Result<Vec<Existing>> {
        let label = format!("{MACHINE_LABEL}={}", machine_name());
        let filters = Some(HashMap::from([("label".to_owned(), vec![label])]));
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let listed = self.call("list containers", self.docker.list_containers(Some(options)))?;
        let mut abandoned = Vec::new();
        for id in listed.into_iter().filter_map(|summary| summary.id) {
            // Another user's checkout may be unreadable, which is not the same as gone.
            abandoned.extend(self.inspect(&id)?.filter(|existing| {
                existing.name == container_name(&existing.checkout)
                    && matches!(existing.checkout.try_exists(), Ok(false))
            }));
        }
        Ok(abandoned)
    }

    /// Waits until no run uses the project's container, then removes it.
    pub(crate) fn remove_container_of(&self, project: &Project) -> Result<Option<Existing>> {
        let _setup = Lock::exclusive(&project.state(SETUP_LOCK)?, OTHER_RUN)?;
        let _alone = Lock::exclusive(&project.state(USE_LOCK)?, OTHER_RUN)?;
        let existing = self.container_of(&project.root)?;
        existing.iter().try_for_each(|existing| self.remove(&existing.id))?;
        Ok(existing)
    }

    pub(crate) fn remove(&self, id: &str) -> Result<()> {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        self.find("remove the container", self.docker.remove_container(id, Some(options))).map(drop)
    }

    /// Whether the container runs, after starting it if need be.
    fn revive(&self, existing: &Existing) -> bool {
        match existing.state.as_str() {
            "running" => true,
            "paused" => self.call("unpause", self.docker.unpause_container(&existing.id)).is_ok(),
            _ => self.call("start", self.docker.start_container(&existing.id, None)).is_ok(),
        }
    }

    fn create(&self, spec: &Spec, traits: &Traits) -> Result<String> {
        // The engine would create these as root. Where we may not, it still can.
        for source in spec.flags.bind_sources().filter(|source| !source.exists()) {
            let _ = std::fs::create_dir_all(source);
        }
        let name = container_name(spec.root);
        let platform = spec.flags.platform.clone().unwrap_or_default();
        let options = Some(CreateContainerOptions { name: Some(name.clone()), platform });
        let request = self.docker.create_container(options, spec.request(traits)?);
        let created = self.call("create the container", request).map_err(|e| explain(spec, &e))?;
        created.warnings.iter().for_each(console::warning);
        let id = created.id;
        if let Err(error) = self.call("start the container", self.docker.start_container(&id, None))
        {
            let _ = self.remove(&id);
            return Err(explain(spec, &error));
        }
        let (short, image) = (digest::short(&id), &spec.image.name);
        console::note(format_args!("created the container {name} ({short}) from {image}"));
        Ok(id)
    }
}

fn explain(spec: &Spec, error: &anyhow::Error) -> anyhow::Error {
    let said = error.to_string().to_lowercase();
    if spec.flags.wants_gpu() && NO_TOOLKIT_SIGNS.iter().any(|sign| said.contains(sign)) {
        let cause = "a GPU is asked for, but the engine has no NVIDIA Container Toolkit";
        return failure(format!("{cause} ({error})"), GPU_TOOLKIT_CURE);
    }
    failure(error, "check TFCI_DOCKER_ARGS and the image, which needs bash and coreutils")
}
