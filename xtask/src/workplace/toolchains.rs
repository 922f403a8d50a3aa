//! Finding a cell's toolchain at a site, and making it the one that steps use.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Setup, Site, Workplace};
use crate::console::quoted;
use crate::executor::Environment;
use crate::project::text;
use crate::toolchain::{self, Rust, Toolchain};
use crate::variables::callers;

/// What `cargo run` and rustup leave in our environment, by prefix. Some would select the outer
/// compiler for every cell; the others would make build scripts rerun.
const FROM_OUTER_CARGO: &[&str] = &[
    "CARGO_BIN_",
    "CARGO_CRATE_NAME",
    "CARGO_MAKEFLAGS",
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "CARGO_PRIMARY_PACKAGE",
    "RUSTUP_TOOLCHAIN",
    "RUST_RECURSION_COUNT",
];

/// Prints the path of the caller's `rustc` without running it.
const USUAL_RUSTC: &str = r#"
rustc=$(command -v rustc)
if [[ $rustc -ef ${rustc%/*}/rustup ]]; then
  RUSTUP_AUTO_INSTALL=0 rustup which rustc 2>/dev/null
else
  echo "$rustc"
fi"#;

impl Workplace<'_> {
    /// The host's toolchain that a Cargo project's jobs get in the container if they name none.
    pub(super) fn usual_rust(&self) -> Result<Option<PathBuf>> {
        if !self.project.uses_cargo() {
            return Ok(None);
        }
        let host = self.host();
        let (_, rustc) = host.ask(USUAL_RUSTC, &host.untouched(), "")?;
        let folder = Path::new(&rustc)
            .canonicalize()
            .ok()
            .and_then(|rustc| Some(rustc.ancestors().nth(2)?.to_owned()));
        Ok(folder.filter(|folder| folder.join("lib/rustlib").is_dir()))
    }
}

impl Site<'_> {
    /// The toolchain's folder: the image's own if it has one, and else the host's.
    pub(super) fn locate(
        &self,
        toolchain: &Toolchain,
        setup: &mut Setup,
    ) -> Result<Option<PathBuf>> {
        let on_host = self.workplace.host().find_toolchain(toolchain)?;
        if self.docker.is_none() {
            return Ok(on_host);
        }
        let in_image = match &toolchain.folder {
            Some(folder) if on_host.is_none() => {
                let test = format!("test -x {}/bin/rustc", quoted(&text(folder)));
                (self.ask(&test, &self.untouched(), "")?.0 == 0).then(|| folder.clone())
            }
            Some(_) => None,
            None => self.find_rust(&toolchain.rust)?,
        };
        setup.host_toolchain = on_host.clone().or(setup.host_toolchain.take());
        Ok(in_image.or(on_host.filter(|folder| is_mountable(folder))))
    }

    pub(super) fn find_toolchain(&self, toolchain: &Toolchain) -> Result<Option<PathBuf>> {
        match &toolchain.folder {
            Some(folder) => Ok(folder.join("bin/rustc").is_file().then(|| folder.clone())),
            None => self.find_rust(&toolchain.rust),
        }
    }

    /// Looks among this site's own toolchains.
    fn find_rust(&self, rust: &Rust) -> Result<Option<PathBuf>> {
        let ask = |script: &str| {
            let (status, printed) = self.ask(script, &self.untouched(), "")?;
            Ok((status == 0).then_some(printed))
        };
        let folder = toolchain::locate(rust, &ask)?;
        // A linked toolchain is mounted where it really is.
        let real = |folder: PathBuf| folder.canonicalize().unwrap_or(folder);
        Ok(if self.docker.is_none() { folder.map(real) } else { folder })
    }

    pub(super) fn select(
        &self,
        environment: &mut Environment,
        toolchain: &Toolchain,
        folder: &Path,
    ) {
        select_rust(environment, folder);
        environment.set("TFCI_TOOLCHAIN", &toolchain.name);
        let chosen = [
            ("CC", &toolchain.cc),
            ("CXX", &toolchain.cxx),
            ("CARGO_BUILD_TARGET", &toolchain.target),
        ];
        environment.vars.extend(
            chosen.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?))),
        );
        let features = toolchain.features.join(",");
        if !features.is_empty() {
            let arguments = format!("{} --features {features}", environment.get("TFCI_CARGO_ARGS"));
            environment.set("TFCI_CARGO_ARGS", arguments.trim_start());
        }
        environment.set("TFCI_FEATURES", features);
        // Steps run under `set -u`. A cross build's compiler is for its build scripts to find.
        for (name, usual) in
            [("CC", "cc"), ("CXX", "c++")].into_iter().filter(|_| toolchain.target.is_none())
        {
            let callers = std::env::var(name).ok().filter(|_| self.docker.is_none());
            environment.vars.entry(name.to_owned()).or_insert(callers.unwrap_or(usual.into()));
        }
    }
}

/// Mounting a distribution's `/usr` would hide the image's own.
pub(super) fn is_mountable(folder: &Path) -> bool {
    !["/", "/usr", "/usr/local"].map(Path::new).contains(&folder)
}

pub(super) fn select_rust(environment: &mut Environment, folder: &Path) {
    let folder = text(folder);
    // Cargo finds `rustc` on PATH, not beside itself; and rustup's proxies go by their own variable.
    environment.set("PATH", format!("{folder}/bin:{}", environment.get("PATH")));
    environment.set("RUSTC", format!("{folder}/bin/rustc"));
    environment.set("RUSTDOC", format!("{folder}/bin/rustdoc"));
    environment.set("RUSTUP_TOOLCHAIN", folder);
    environment.unset.push("CARGO".to_owned());
}

pub(super) fn forget_outer_cargo(environment: &mut Environment) {
    if std::env::var_os("CARGO").is_none() {
        return;
    }
    let outer = callers().map(|(name, _)| name);
    environment
        .unset
        .extend(outer.filter(|name| FROM_OUTER_CARGO.iter().any(|p| name.starts_with(p))));
    environment.unset.extend(["CARGO", "RUSTC", "RUSTDOC", "LD_LIBRARY_PATH"].map(str::to_owned));
    // Cargo put its build folder and its compiler's libraries before the caller's own.
    let own_folder = std::env::current_exe().ok().and_then(|exe| Some(exe.parent()?.to_owned()));
    let is_callers = |entry: &&str| {
        let entry = Path::new(entry);
        !own_folder.as_ref().is_some_and(|own| entry.starts_with(own))
            && !entry.components().any(|part| part.as_os_str() == "rustlib")
            && !entry.join("rustlib").is_dir()
    };
    let libraries = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
    let kept = libraries.split(':').filter(is_callers).collect::<Vec<_>>().join(":");
    if !kept.is_empty() {
        environment.vars.entry("LD_LIBRARY_PATH".to_owned()).or_insert(kept);
    }
}
