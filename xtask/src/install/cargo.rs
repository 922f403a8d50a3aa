//! Chooses the library and the binaries in a Cargo workspace, and builds them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::{Artifact, Message, MetadataCommand, Package, Target};
use xshell::{Shell, cmd};

use super::Config;
use crate::error::{failure, suggestion, usage};

/// What to build.
pub(super) struct Selection {
    pub(super) package: Package,
    /// As in `-lNAME`.
    pub(super) library_name: String,
    /// Package and binary names.
    binaries: Vec<(String, String)>,
}

/// What cargo built.
pub(super) struct Built {
    pub(super) library: PathBuf,
    pub(super) binaries: Vec<PathBuf>,
}

fn cargo() -> OsString {
    std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
}

fn cdylib(package: &Package) -> Option<&Target> {
    package.targets.iter().find(|target| target.is_cdylib())
}

fn binaries(package: &Package) -> impl Iterator<Item = &Target> {
    package.targets.iter().filter(|target| target.is_bin())
}

pub(super) fn select(root: &Path, config: &Config) -> Result<Selection> {
    if !root.join("Cargo.toml").is_file() {
        let cause = format!("{} has no Cargo.toml", root.display());
        return Err(usage(cause, "run this in a Cargo project that builds a cdylib"));
    }
    let metadata = MetadataCommand::new().cargo_path(cargo()).current_dir(root).no_deps().exec();
    let packages = metadata.context("cannot read the Cargo workspace")?.packages;
    let (package, library) = library_package(&packages, config.package.as_deref())?;

    let pair = |package: &Package, binary: &Target| (package.name.to_string(), binary.name.clone());
    let known: Vec<(String, String)> =
        packages.iter().flat_map(|it| binaries(it).map(move |binary| pair(it, binary))).collect();
    let find = |name: &String| {
        known.iter().find(|(_, binary)| binary == name).cloned().ok_or_else(|| {
            usage(
                format!(
                    "`binaries` under [dist] names `{name}`, which the workspace does not build"
                ),
                suggestion(name, known.iter().map(|(_, binary)| binary.as_str())),
            )
        })
    };
    let binaries = match &config.binaries {
        Some(names) => names.iter().map(find).collect::<Result<_>>()?,
        None => {
            let ungated = binaries(package).filter(|binary| binary.required_features.is_empty());
            ungated.map(|binary| pair(package, binary)).collect()
        }
    };
    Ok(Selection {
        package: package.clone(),
        library_name: library.name.replace('-', "_"),
        binaries,
    })
}

fn library_package<'a>(
    packages: &'a [Package],
    wanted: Option<&str>,
) -> Result<(&'a Package, &'a Target)> {
    let libraries: Vec<_> = packages.iter().filter_map(|it| Some((it, cdylib(it)?))).collect();
    let names: Vec<&str> = libraries.iter().map(|(package, _)| package.name.as_str()).collect();
    match (wanted, libraries.as_slice()) {
        (_, []) => Err(usage(
            "no package in the workspace builds a C library",
            "add `crate-type = [\"cdylib\"]` under [lib] in its Cargo.toml",
        )),
        (Some(wanted), _) => {
            names.iter().position(|&name| name == wanted).map(|it| libraries[it]).ok_or_else(|| {
                let cause =
                    format!("`package` under [dist] is `{wanted}`, but no cdylib has that name");
                usage(cause, suggestion(wanted, names.iter().copied()))
            })
        }
        (None, [only]) => Ok(*only),
        (None, _) => Err(usage(
            format!("several packages build a C library: {}", names.join(", ")),
            "choose one with `package` under [dist] in ci/tfci.toml",
        )),
    }
}

/// Builds everything in one run of cargo, whose progress and diagnostics go to stderr.
pub(super) fn build(root: &Path, selection: &Selection, profile: &str) -> Result<Built> {
    let mut targets = vec![format!("--package={}", selection.package.id), "--lib".to_owned()];
    for (package, binary) in &selection.binaries {
        targets.extend([format!("--package={package}"), format!("--bin={binary}")]);
    }
    let shell = Shell::new()?;
    shell.change_dir(root);
    let cargo = cargo();
    let format = "--message-format=json-render-diagnostics";
    let messages =
        cmd!(shell, "{cargo} build --profile={profile} {format} {targets...}").read().map_err(
            |_| failure("the build failed, so nothing was installed", "see cargo's messages above"),
        )?;

    let artifacts: Vec<Artifact> = Message::parse_stream(messages.as_bytes())
        .filter_map(|message| match message {
            Ok(Message::CompilerArtifact(artifact)) => Some(artifact),
            _ => None,
        })
        .collect();
    let library = artifacts
        .iter()
        .filter(|artifact| {
            artifact.package_id == selection.package.id && artifact.target.is_cdylib()
        })
        .flat_map(|artifact| &artifact.filenames)
        .find(|file| matches!(file.extension(), Some("so" | "dylib")))
        .with_context(|| format!("cargo built no shared library for {}", selection.package.name))?;
    let executable = |(_, name): &(String, String)| {
        let named = artifacts.iter().filter(|artifact| artifact.target.name == *name);
        let path = named.filter_map(|artifact| artifact.executable.as_ref()).next();
        path.map(PathBuf::from).with_context(|| format!("cargo built no binary `{name}`"))
    };
    let binaries = selection.binaries.iter().map(executable).collect::<Result<_>>()?;
    Ok(Built { library: library.into(), binaries })
}
