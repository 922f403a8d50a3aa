//! The container's home folders. Crates are fetched on the host and mounted read-only, so that
//! steps need neither a network nor credentials.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use anyhow::{Context, Result};

use super::toolchains::select_rust;
use super::{Setup, Workplace};
use crate::executor::{Host, run_script};
use crate::files::{read_text, write_atomically};
use crate::project::{text, tool_home};
use crate::{console, interrupt};

const SHARED_FOLDERS: [&str; 2] = ["registry", "git"];

fn fetches_on_host(workplace: &Workplace) -> bool {
    workplace.project.uses_cargo()
        && workplace.variables.switch("TFCI_CARGO_FETCH_ENABLE") != Some(false)
}

fn of_host(workplace: &Workplace) -> PathBuf {
    let configured = workplace.variables.get("CARGO_HOME");
    configured
        .map_or_else(|| tool_home("CARGO_HOME", ".cargo"), |home| workplace.project.root.join(home))
}

fn of_container(workplace: &Workplace) -> PathBuf {
    let name = if fetches_on_host(workplace) { "cargo" } else { "home/.cargo" };
    workplace.project.state_folder().join(name)
}

/// An image knows nothing of our user, whose home would otherwise be `/`.
pub(super) fn variables(workplace: &Workplace) -> Vec<(&'static str, String)> {
    let mut variables = vec![
        ("HOME", text(workplace.project.state_folder().join("home"))),
        ("CARGO_HOME", text(of_container(workplace))),
    ];
    variables.extend(fetches_on_host(workplace).then(|| ("CARGO_NET_OFFLINE", "true".to_owned())));
    variables
}

/// The host's folders of downloaded crates, created so that they can be mounted before a fetch.
pub(super) fn folders_to_mount(workplace: &Workplace) -> Vec<PathBuf> {
    let folders = SHARED_FOLDERS.map(|name| of_host(workplace).join(name)).into_iter();
    folders
        .filter(|folder| fetches_on_host(workplace) && fs::create_dir_all(folder).is_ok())
        .collect()
}

/// Each cargo fetches for itself, since versions differ in where they look for a crate.
pub(super) fn prepare(workplace: &Workplace, host_toolchain: Option<&Path>) -> Result<()> {
    let mut fetched = workplace.fetched.lock().unwrap_or_else(PoisonError::into_inner);
    if fetched.is_empty() {
        lay_out(workplace).context("cannot prepare the container's home folder")?;
    }
    if !fetched.insert(host_toolchain.map(Path::to_owned)) || !fetches_on_host(workplace) {
        return Ok(());
    }
    let mut setup = Setup::default();
    workplace.host().add_place(&mut setup)?;
    if let Some(folder) = host_toolchain {
        select_rust(&mut setup.environment, folder);
    }
    // Changing the lock file here would hide its staleness from a step that uses `--locked`.
    let is_locked = workplace.project.root.join("Cargo.lock").exists();
    let command = if is_locked { "cargo fetch --locked" } else { "cargo fetch" };
    let bar = console::spinner("fetching crates on the host");
    let outcome = run_script(&Host, command, &setup.environment, None);
    bar.finish_and_clear();
    interrupt::check()?;
    if let (1.., printed) = outcome? {
        console::warning(format_args!(
            "`{command}` failed on the host, so steps may lack crates\n{printed}\n\
             help: fix that, or set TFCI_CARGO_FETCH_ENABLE=0 to let the container download them"
        ));
    }
    Ok(())
}

fn lay_out(workplace: &Workplace) -> Result<()> {
    let (ours, hosts) = (of_container(workplace), of_host(workplace));
    fs::create_dir_all(workplace.project.state("home")?)?;
    fs::create_dir_all(&ours)?;
    if !fetches_on_host(workplace) {
        return Ok(());
    }
    for name in SHARED_FOLDERS {
        let (link, target) = (ours.join(name), hosts.join(name));
        if link.read_link().ok().as_ref() != Some(&target) {
            let _ = fs::remove_file(&link);
            std::os::unix::fs::symlink(target, link)?;
        }
    }
    write_atomically(&ours.join("config.toml"), source_settings(&hosts)?)
}

/// A mirror's address is part of where its crates are stored, so the container must know it too.
/// Tokens stay behind, as does all that names the host's own programs.
fn source_settings(cargo_home: &Path) -> Result<String> {
    let file = ["config", "config.toml"]
        .map(|name| cargo_home.join(name))
        .into_iter()
        .find(|f| f.is_file());
    let text = file.map(|file| read_text(&file)).transpose()?.unwrap_or_default();
    let mut config: toml::Table = text.parse().unwrap_or_default();
    config.retain(|key, _| matches!(key, "source" | "registries"));
    let registries = config.get_mut("registries").and_then(toml::Value::as_table_mut);
    for (_, registry) in registries.into_iter().flatten() {
        registry.as_table_mut().into_iter().for_each(|table| table.retain(|key, _| key == "index"));
    }
    Ok(config.to_string())
}
