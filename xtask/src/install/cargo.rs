//! Chooses the library and the binaries in a Cargo workspace, and builds them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::{Artifact, Message, MetadataCommand, Package, PackageId, Target};
use xshell::{Shell, cmd};

use super::Config;
use crate::error::{failure, suggestion, usage};

/// What to build.
pub(crate) struct Library {
    pub(super) package: Package,
    /// As in `-lNAME`.
    pub(crate) name: String,
    features: Vec<String>,
    /// Package and binary names.
    binaries: Vec<(String, String)>,
    workspace: Vec<PackageId>,
}

pub(crate) struct BuildOptions<'a> {
    profile: &'a str,
    pub(crate) arguments: Vec<String>,
    pub(crate) variables: Vec<(String, OsString)>,
}

impl<'a> BuildOptions<'a> {
    pub(crate) fn new(profile: &'a str) -> Self {
        BuildOptions { profile, arguments: Vec::new(), variables: Vec::new() }
    }
}

/// What cargo built.
pub(super) struct Built {
    pub(super) library: PathBuf,
    pub(super) binaries: Vec<PathBuf>,
    /// The manifests of the packages from outside the workspace.
    pub(super) dependencies: BTreeSet<PathBuf>,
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

impl Library {
    pub(super) fn select(root: &Path, config: &Config) -> Result<Library> {
        if !root.join("Cargo.toml").is_file() {
            let cause = format!("{} has no Cargo.toml", root.display());
            return Err(usage(cause, "run this in a Cargo project that builds a cdylib"));
        }
        select(&packages(root)?, config)
    }

    /// `None` for a project in which Cargo builds no C library.
    pub(crate) fn select_if_any(root: &Path, config: &Config) -> Result<Option<Library>> {
        let packages = if root.join("Cargo.toml").is_file() { packages(root)? } else { Vec::new() };
        let has_one = packages.iter().any(|package| cdylib(package).is_some());
        has_one.then(|| select(&packages, config)).transpose()
    }

    pub(super) fn folder(&self) -> &Path {
        let manifest = &self.package.manifest_path;
        manifest.parent().unwrap_or(manifest).as_std_path()
    }

    pub(super) fn build(&self, root: &Path, options: &BuildOptions) -> Result<Built> {
        build(root, self, options)
    }

    /// Builds the library without the binaries, and returns its file.
    pub(crate) fn build_alone(mut self, root: &Path, profile: &str) -> Result<PathBuf> {
        self.binaries.clear();
        Ok(self.build(root, &BuildOptions::new(profile))?.library)
    }
}

fn packages(root: &Path) -> Result<Vec<Package>> {
    let metadata = MetadataCommand::new().cargo_path(cargo()).current_dir(root).no_deps().exec();
    Ok(metadata.context("cannot read the Cargo workspace")?.packages)
}

fn select(packages: &[Package], config: &Config) -> Result<Library> {
    let (package, library) = library_package(packages, config.package.as_deref())?;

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
    Ok(Library {
        package: package.clone(),
        name: library.name.replace('-', "_"),
        features: config.features.clone(),
        binaries,
        workspace: packages.iter().map(|package| package.id.clone()).collect(),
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
fn build(root: &Path, selection: &Library, options: &BuildOptions) -> Result<Built> {
    let BuildOptions { profile, arguments, variables } = options;
    let mut targets = vec![format!("--package={}", selection.package.id), "--lib".to_owned()];
    let feature = |name| format!("--features={}/{name}", selection.package.name);
    targets.extend(selection.features.iter().map(feature));
    for (package, binary) in &selection.binaries {
        targets.extend([format!("--package={package}"), format!("--bin={binary}")]);
    }
    let shell = Shell::new()?;
    shell.change_dir(root);
    let cargo = cargo();
    let format = "--message-format=json-render-diagnostics";
    let messages =
        cmd!(shell, "{cargo} build --profile={profile} {format} {targets...} {arguments...}")
            .envs(variables.iter().cloned())
            .read()
            .map_err(|_| failure("the library's build failed", "see cargo's messages above"))?;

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
    let foreign = artifacts.iter().filter(|it| !selection.workspace.contains(&it.package_id));
    let dependencies = foreign.map(|artifact| artifact.manifest_path.clone().into()).collect();
    Ok(Built { library: library.into(), binaries, dependencies })
}
