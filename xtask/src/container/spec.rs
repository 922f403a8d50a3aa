//! What a checkout's container should be, and how an existing one differs from that.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::Result;
use bollard::models::{ContainerCreateBody, HealthConfig, MountType};
use serde::{Deserialize, Serialize};

use super::engine::Traits;
use super::{Image, RunFlags};
use crate::project::text;
use crate::{console, digest};

pub(super) const CHECKOUT_LABEL: &str = "tfci.checkout";
pub(super) const MACHINE_LABEL: &str = "tfci.machine";
pub(super) const IDENTITY_LABEL: &str = "tfci.identity";

/// A folder of the host, seen at the same path in the container.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub(crate) path: PathBuf,
    pub(crate) writable: bool,
    /// A mount keeps showing a folder that was deleted, even when a new one has taken its path.
    incarnation: String,
}

impl Mount {
    /// `None` if there is no such folder.
    pub(crate) fn of(path: &Path, writable: bool) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let incarnation = format!("{}-{}", metadata.ino(), born.unwrap_or_default().as_nanos());
        Some(Self { path: path.to_owned(), writable, incarnation })
    }
}

#[derive(Debug)]
pub(crate) struct Spec<'a> {
    pub(crate) root: &'a Path,
    pub(crate) image: &'a Image,
    pub(crate) flags: &'a RunFlags,
    pub(crate) mounts: BTreeSet<Mount>,
}

/// Everything that is fixed when a container is created. Variables are not: each step gets its own.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Identity {
    image_name: String,
    image_id: String,
    /// For messages, with secrets masked.
    flags: String,
    flags_digest: String,
    user: String,
    mounts: BTreeSet<Mount>,
}

impl Identity {
    /// Why a container with this identity cannot serve as `wanted`.
    pub(super) fn differences(&self, wanted: &Self) -> Vec<String> {
        let image = |it: &Self| format!("{} ({})", it.image_name, digest::short(&it.image_id));
        let mut found = Vec::new();
        if self.image_id != wanted.image_id {
            found.push(format!("the image changed from {} to {}", image(self), image(wanted)));
        }
        if self.flags != wanted.flags {
            let (old, new) = (&self.flags, &wanted.flags);
            found.push(format!("the run flags (TFCI_DOCKER_ARGS) changed from `{old}` to `{new}`"));
        } else if self.flags_digest != wanted.flags_digest {
            found.push("a value that the run flags (TFCI_DOCKER_ARGS) refer to changed".to_owned());
        }
        if self.user != wanted.user {
            found.push(format!("the user changed from {} to {}", self.user, wanted.user));
        }
        // Spare mounts do no harm, and keeping them lets runs with different needs share.
        for Mount { path, .. } in wanted.mounts.difference(&self.mounts) {
            let is_replaced = self.mounts.iter().any(|old| old.path == *path);
            let how = if is_replaced { "was replaced" } else { "must be mounted" };
            found.push(format!("{} {how}", path.display()));
        }
        found
    }
}

/// One name for each checkout, also when two have folders of the same name.
pub(super) fn container_name(root: &Path) -> String {
    let folder = digest::slug(&text(root.file_name().unwrap_or_default()));
    format!("tfci-{folder}-{}", digest::short(&digest::of(text(root))))
}

/// Tells our containers from those of other machines that share the engine.
pub(super) fn machine_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the call writes at most 255 bytes, so the last one stays NUL.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    String::from_utf8_lossy(&name).split('\0').next().unwrap_or_default().to_owned()
}

impl Spec<'_> {
    pub(super) fn identity(&self, engine: &Traits) -> Identity {
        // SAFETY: these calls take no arguments and cannot fail.
        let (uid, gid) = unsafe { (libc::geteuid(), libc::getegid()) };
        let user = if engine.rootless { "0:0".to_owned() } else { format!("{uid}:{gid}") };
        Identity {
            image_name: self.image.name.clone(),
            image_id: self.image.id.clone(),
            flags: console::secrets().mask(&self.flags.words.join(" ")),
            flags_digest: self.flags.digest(),
            user: self.flags.body.user.clone().unwrap_or(user),
            mounts: self.mounts.clone(),
        }
    }

    pub(super) fn request(&self, engine: &Traits) -> Result<ContainerCreateBody> {
        let identity = self.identity(engine);
        let (mut body, mut host) = (self.flags.body.clone(), self.flags.host.clone());
        let ours = self.mounts.iter().filter(|mount| !self.flags.mounts_onto(&mount.path));
        // Unlike `Binds`, `Mounts` takes a path with a colon and creates nothing as root.
        host.mounts.get_or_insert_default().extend(ours.map(|mount| bollard::models::Mount {
            typ: Some(MountType::BIND),
            source: Some(text(&mount.path)),
            target: Some(text(&mount.path)),
            read_only: Some(!mount.writable),
            ..Default::default()
        }));
        // An init process reaps the orphans of stopped steps.
        host.init.get_or_insert(true);
        if engine.remaps_users {
            host.userns_mode.get_or_insert_with(|| "host".to_owned());
        }
        if engine.selinux {
            // The other way, `:z`, would relabel the user's checkout and toolchains.
            host.security_opt.get_or_insert_default().push("label=disable".to_owned());
        }
        body.labels.get_or_insert_default().extend([
            (CHECKOUT_LABEL.to_owned(), text(self.root)),
            (MACHINE_LABEL.to_owned(), machine_name()),
            (IDENTITY_LABEL.to_owned(), serde_json::to_string(&identity)?),
        ]);
        Ok(ContainerCreateBody {
            image: Some(self.image.name.clone()),
            user: Some(identity.user),
            working_dir: Some(text(self.root)),
            entrypoint: Some(vec!["sleep".to_owned()]),
            cmd: Some(vec!["infinity".to_owned()]),
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            host_config: Some(host),
            ..body
        })
    }
}
