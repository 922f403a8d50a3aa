//! The variables that a cell's steps get, and the proof that its toolchain is the right one.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Site, cargo_home};
use crate::config::Job;
use crate::console::quoted;
use crate::container::GPU_TOOLKIT_CURE;
use crate::digest;
use crate::error::failure;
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

/// The caller's variables that reach a host step unasked and change what it builds, by prefix.
const SHAPES_BUILDS: &[&str] = &[
    "CARGO_BUILD_",
    "CARGO_ENCODED_",
    "CARGO_TARGET_",
    "CC",
    "CFLAGS",
    "CPPFLAGS",
    "CXX",
    "LDFLAGS",
    "PKG_CONFIG",
    "RUSTC_",
];

/// Prints the image's `PATH`, its rustup folder and a checksum of its C library.
const IMAGE_FACTS: &str = r#"
echo "$PATH"
rustup=${RUSTUP_HOME:-${HOME:-}/.rustup}
if [[ -f $rustup/settings.toml ]]; then echo "$rustup"; else echo; fi
while read -r _ _ _ _ _ file; do
  case $file in */libc.so* | */libc-* | */ld-musl*) cksum <"$file" && break ;; esac
done </proc/$$/maps"#;

pub(crate) enum Readiness {
    Ready(Box<Setup>),
    /// What is missing, and how to get it.
    Missing(String),
}

#[derive(Debug, Default)]
pub(crate) struct Setup {
    pub(crate) environment: Environment,
    pub(crate) rustc: Option<String>,
    pub(crate) cc: Option<String>,
    /// What a cached result depends on here, each under a name that completes "... changed".
    pub(crate) facts: BTreeMap<String, String>,
    /// The host's toolchain that serves this cell, whose cargo must fetch the crates.
    pub(super) host_toolchain: Option<PathBuf>,
}

impl Site<'_> {
    /// Works out how `job` would run here. Nothing in the checkout changes.
    pub(crate) fn set_up(
        &self,
        name: &str,
        job: &Job,
        toolchain: Option<&Toolchain>,
    ) -> Result<Readiness> {
        let mut setup = Setup::default();
        let place = self.add_place(&mut setup)?;
        setup.environment.set("TFCI_JOB", name);
        let mut rust_folder = None;
        if let Some(toolchain) = toolchain {
            let Some(folder) = self.locate(toolchain, &mut setup)? else {
                return Ok(Readiness::Missing(toolchain.absence()));
            };
            select_toolchain(&mut setup.environment, toolchain, &folder);
            rust_folder = Some(folder);
        }
        // Steps run under `set -u`. A cross build's compiler is for its build scripts to find.
        if toolchain.is_some_and(|toolchain| toolchain.target.is_none()) {
            for (name, usual) in [("CC", "cc"), ("CXX", "c++")] {
                let callers = std::env::var(name).ok().filter(|_| self.docker.is_none());
                setup
                    .environment
                    .vars
                    .entry(name.to_owned())
                    .or_insert(callers.unwrap_or(usual.into()));
            }
        }
        let build_folder = self.build_folder(&place, toolchain);
        setup.environment.set("CARGO_TARGET_DIR", text(build_folder));
        setup.environment.vars.extend(job.env.clone());
        for (name, value) in &setup.environment.vars {
            // The caller's PATH differs from shell to shell; what matters on it is probed below.
            if !matches!(name.as_str(), "PATH" | "LD_LIBRARY_PATH" | "TERM") {
                setup.facts.insert(format!("the variable {name}"), value.clone());
            }
        }

        let mut missing = None;
        if let (Some(toolchain), Some(folder)) = (toolchain, &rust_folder) {
            missing = self.check_compilers(toolchain, folder, &mut setup)?;
        }
        if missing.is_none() {
            missing = self.check_requirements(job, &mut setup)?;
        }
        Ok(missing.map_or_else(|| Readiness::Ready(Box::new(setup)), Readiness::Missing))
    }

    /// Does what must precede the first step, and completes the environment.
    pub(crate) fn prepare(&self, setup: &mut Setup) -> Result<()> {
        if let Some(container) = self.container()? {
            setup.environment.set("TFCI_CONTAINER", &container.id);
            cargo_home::prepare(self.workplace, setup.host_toolchain.as_deref())?;
        }
        Ok(())
    }

    /// The caller's environment as it is, in the checkout.
    pub(super) fn untouched(&self) -> Environment {
        Environment { folder: self.workplace.project.root.clone(), ..Environment::default() }
    }

    /// Adds all that does not depend on the job, and returns a name for this place's build folders.
    pub(super) fn add_place(&self, setup: &mut Setup) -> Result<String> {
        let (workplace, environment) = (self.workplace, &mut setup.environment);
        *environment = Environment { vars: workplace.variables.all(), ..self.untouched() };
        let callers_path = std::env::var("PATH").unwrap_or_default();
        let Some(docker) = self.docker else {
            environment.vars.entry("PATH".to_owned()).or_insert(callers_path);
            environment.unset = [workplace.variables.unset(), &["TFCI_CONTAINER".into()]].concat();
            forget_outer_cargo(environment);
            let shaping =
                callers().filter(|(name, _)| SHAPES_BUILDS.iter().any(|p| name.starts_with(p)));
            setup
                .facts
                .extend(shaping.map(|(name, value)| (format!("the variable {name}"), value)));
            setup.facts.insert("the image".to_owned(), "host".to_owned());
            return Ok("host".to_owned());
        };

        let (_, facts) = self.ask(IMAGE_FACTS, &self.untouched(), "").map_err(|error| {
            let is_shell_fault = error.to_string().contains("did not start");
            if is_shell_fault {
                failure(error, "use an image with bash and coreutils")
            } else {
                error
            }
        })?;
        let [image_path, rustup, libc] =
            [0, 1, 2].map(|n| facts.lines().nth(n).unwrap_or_default());
        // A preset that extends the host's PATH means to extend the image's.
        let path = environment.vars.get("PATH").filter(|_| !callers_path.is_empty());
        let mut path =
            path.map_or(image_path.into(), |path| path.replace(&callers_path, image_path));
        if workplace.project.uses_cargo()
            && let Some(folder) = workplace.host().find_rust(&Rust::Current)?
        {
            // Last, so that a job with no toolchain has some cargo, and the image's own if it has one.
            path += &format!(":{}/bin", text(&folder));
            setup.host_toolchain = Some(folder);
        }
        environment.set("PATH", path);
        let defaults = [
            ("RUSTUP_HOME", rustup),
            ("CI", &std::env::var("CI").unwrap_or_default()),
            // Git refuses a checkout that another user owns, as it does after `--user`.
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "safe.directory"),
            ("GIT_CONFIG_VALUE_0", "*"),
        ];
        let defaults = defaults.map(|(name, value)| (name, value.to_owned()));
        environment.vars.remove("CARGO_HOME");
        for (name, value) in cargo_home::variables(workplace).into_iter().chain(defaults) {
            if !value.is_empty() && docker.flags.variables().all(|(given, _)| given != name) {
                environment.vars.entry(name.to_owned()).or_insert(value);
            }
        }
        setup.facts.insert("the image".to_owned(), docker.image.id.clone());
        setup.facts.insert("the run flags".to_owned(), docker.flags.digest());
        // An image rebuilt under its name keeps its build folders, unless its C library changed.
        let name = &docker.image.name;
        Ok(format!("image-{}", digest::short(&digest::of(format!("{name} {libc}")))))
    }

    /// The toolchain's folder: the image's own if it has one, and else the host's.
    fn locate(&self, toolchain: &Toolchain, setup: &mut Setup) -> Result<Option<PathBuf>> {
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
    pub(super) fn find_rust(&self, rust: &Rust) -> Result<Option<PathBuf>> {
        let ask = |script: &str| {
            let (status, printed) = self.ask(script, &self.untouched(), "")?;
            Ok((status == 0).then_some(printed))
        };
        let folder = toolchain::locate(rust, &ask)?;
        // A linked toolchain is mounted where it really is.
        let real = |folder: PathBuf| folder.canonicalize().unwrap_or(folder);
        Ok(if self.docker.is_none() { folder.map(real) } else { folder })
    }

    fn build_folder(&self, place: &str, toolchain: Option<&Toolchain>) -> PathBuf {
        let (project, configured) =
            (self.workplace.project, self.workplace.variables.get("CARGO_TARGET_DIR"));
        let name = toolchain.map(|toolchain| toolchain.name.as_str());
        // The caller's own compiler on the caller's own machine shares the caller's build folder.
        if self.docker.is_none() && name.is_none_or(|name| name == toolchain::CURRENT) {
            let callers =
                std::env::var("CARGO_TARGET_DIR").ok().filter(|folder| !folder.is_empty());
            return project.root.join(configured.or(callers).as_deref().unwrap_or("target"));
        }
        let base =
            configured.map_or(project.state_folder().join("build"), |f| project.root.join(f));
        base.join(place).join(name.map_or_else(|| "@".to_owned(), digest::slug))
    }

    /// Runs the compilers as a step would find them. Returns what is missing, if anything.
    fn check_compilers(
        &self,
        toolchain: &Toolchain,
        folder: &Path,
        setup: &mut Setup,
    ) -> Result<Option<String>> {
        let environment = &setup.environment;
        let file = folder.join("bin/rustc").metadata().ok();
        let stamp = file.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        let depends_on =
            format!("{:?}", (stamp, ["PATH", "RUSTC", "CC"].map(|n| environment.get(n))));
        let script = r#"
            "$RUSTC" -V 2>&1 | tail -n 1 || true
            ${CC:-cc} --version 2>/dev/null | head -n 1 || true"#;
        let (_, printed) = self.ask(script, environment, &depends_on)?;
        let mut lines = printed.lines().map(str::to_owned);
        let (rustc, cc) = (lines.next().unwrap_or_default(), lines.next());
        let (name, place) = (&toolchain.name, self.place());
        if !toolchain.rust.accepts(&rustc) {
            let asked = toolchain.request();
            let cause = format!(
                "toolchain `{name}` asks for Rust {asked}, but {place} `rustc -V` says: {rustc}"
            );
            let cure = format!("{} must hold that toolchain, and it must run there", text(folder));
            return Err(failure(cause, cure)).context(WrongCompiler(rustc));
        }
        if let (Some(wanted), None) = (&toolchain.cc, &cc) {
            return Ok(Some(self.lacks(wanted)));
        }
        if let Some(target) = toolchain.target.as_ref().filter(|target| !target.ends_with(".json"))
        {
            let libraries = text(folder.join("lib/rustlib").join(target));
            let is_on_host = Path::new(&libraries).exists().to_string();
            if self.ask(&format!("test -d {}", quoted(&libraries)), environment, &is_on_host)?.0
                != 0
            {
                let (target, rust) = (quoted(target), quoted(toolchain.request()));
                let only = if toolchain.rust == Rust::Current {
                    String::new()
                } else {
                    format!(" --toolchain {rust}")
                };
                return Ok(Some(format!(
                    "the target {target} is not installed; run `rustup target add {target}{only}`"
                )));
            }
        }
        setup.facts.insert("the compiler".to_owned(), format!("{rustc} {cc:?}"));
        (setup.rustc, setup.cc) = (Some(rustc), cc);
        Ok(None)
    }

    fn check_requirements(&self, job: &Job, setup: &mut Setup) -> Result<Option<String>> {
        let ask =
            |script: &str| self.ask(script, &setup.environment, setup.environment.get("PATH"));
        for program in &job.requires {
            if ask(&format!("command -v -- {}", quoted(program)))?.0 != 0 {
                return Ok(Some(self.lacks(program)));
            }
        }
        if job.gpu {
            let (status, gpus) = ask("nvidia-smi -L")?;
            if status != 0 || !gpus.lines().any(|line| line.starts_with("GPU ")) {
                let cure = match self.docker {
                    Some(docker) if !docker.flags.wants_gpu() => {
                        format!("add `--gpus all` to TFCI_DOCKER_ARGS, and {GPU_TOOLKIT_CURE}")
                    }
                    _ => "check the NVIDIA driver".to_owned(),
                };
                return Ok(Some(format!("`nvidia-smi -L` lists no GPU {}; {cure}", self.place())));
            }
            setup.facts.insert("the GPU".to_owned(), gpus);
        }
        Ok(None)
    }

    fn lacks(&self, program: &str) -> String {
        let install = format!("`apt-get install {}`", quoted(program));
        let cure = if self.docker.is_some() { "add it to the image" } else { "install it" };
        format!("{program} is missing {}; {cure}, for example with {install}", self.place())
    }

    fn place(&self) -> String {
        self.image()
            .map_or_else(|| "on this machine".to_owned(), |image| format!("in {}", image.name))
    }
}

/// Carries the `rustc -V` that a cell found in place of the one that it asked for.
#[derive(Debug)]
pub(crate) struct WrongCompiler(pub(crate) String);

impl std::fmt::Display for WrongCompiler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("wrong compiler")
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

fn select_toolchain(environment: &mut Environment, toolchain: &Toolchain, folder: &Path) {
    select_rust(environment, folder);
    environment.set("TFCI_TOOLCHAIN", &toolchain.name);
    let chosen =
        [("CC", &toolchain.cc), ("CXX", &toolchain.cxx), ("CARGO_BUILD_TARGET", &toolchain.target)];
    environment
        .vars
        .extend(chosen.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?))));
    let features = toolchain.features.join(",");
    if !features.is_empty() {
        let arguments = format!("{} --features {features}", environment.get("TFCI_CARGO_ARGS"));
        environment.set("TFCI_CARGO_ARGS", arguments.trim_start());
    }
    environment.set("TFCI_FEATURES", features);
}

fn forget_outer_cargo(environment: &mut Environment) {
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
