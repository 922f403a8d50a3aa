//! `doctor`: what this machine has, and what each cell would lack.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use xshell::{Shell, cmd};

use super::Format;
use crate::container::Engine;
use crate::error::EXIT_FAILED;
use crate::pipeline::{Plan, Selection};
use crate::project::Project;
use crate::variables::Variables;
use crate::workplace::{Choice, Probing, Readiness, Workplace};
use crate::{console, interrupt};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Ok,
    /// A run goes ahead without it.
    Warning,
    /// A run would fail.
    Error,
}

#[derive(Debug, Serialize)]
struct Check {
    name: String,
    status: Health,
    detail: String,
}

impl Check {
    /// `otherwise` is how bad it is when the check finds nothing.
    fn new(name: &str, otherwise: Health, found: Result<String>) -> Self {
        let status = if found.is_ok() { Health::Ok } else { otherwise };
        let detail = found.unwrap_or_else(|error| format!("{error:#}"));
        Self { name: name.to_owned(), status, detail: console::plain(&detail) }
    }
}

pub(super) fn run(format: Format, project: &Project) -> Result<u8> {
    interrupt::catch()?;
    let shell = Shell::new()?;
    let version_of = |program: &str| {
        let printed = cmd!(shell, "{program} --version").ignore_stderr().read();
        let printed = printed.map_err(|_| anyhow::anyhow!("not found; install {program}"))?;
        Ok(printed.lines().next().unwrap_or_default().to_owned())
    };
    let mut checks = vec![
        Check::new("bash", Health::Error, version_of("bash")),
        Check::new("git", Health::Warning, version_of("git")),
        Check::new("engine", Health::Warning, describe_engine()),
    ];
    match Variables::resolve(project) {
        Ok(variables) => checks.extend(check_pipeline(project, &variables)),
        Err(error) => checks.push(Check::new("presets", Health::Error, Err(error))),
    }
    interrupt::check()?;
    if format.json {
        console::json(&json!({ "checks": checks }))?;
    } else {
        let row = |check: &Check| {
            [format!("{:?}", check.status).to_lowercase(), check.name.clone(), check.detail.clone()]
        };
        console::result(console::table(&checks.iter().map(row).collect::<Vec<_>>()));
    }
    Ok(if checks.iter().any(|check| check.status == Health::Error) { EXIT_FAILED } else { 0 })
}

fn describe_engine() -> Result<String> {
    let engine = Engine::connect()?;
    let traits = engine.traits()?;
    let kind = if traits.rootless { ", rootless," } else { "" };
    Ok(format!("version {}{kind} at {}", traits.version, engine.endpoint))
}

fn check_pipeline(project: &Project, variables: &Variables) -> Vec<Check> {
    let version = variables.version.as_ref().map_or_else(|| "none".to_owned(), ToString::to_string);
    let mut checks = vec![Check::new("version", Health::Error, Ok(version))];
    let workplace = match Workplace::open(project, variables, Choice::DryRun, &[]) {
        Ok(workplace) => workplace,
        Err(error) => {
            checks.push(Check::new("container", Health::Error, Err(error)));
            return checks;
        }
    };
    let site = workplace.site(false, Probing::Live);
    if let Some(image) = site.image() {
        let (absent, started) =
            (image.id.is_empty(), || site.container().map(|_| format!("runs {}", image.name)));
        let absence =
            || Err(anyhow::anyhow!("{} is not here yet; `tfci container up` gets it", image.name));
        let check = if absent {
            Check::new("container", Health::Warning, absence())
        } else {
            Check::new("container", Health::Error, started())
        };
        let is_usable = check.status == Health::Ok;
        checks.push(check);
        if !is_usable {
            return checks;
        }
    }
    let every_job =
        Selection { jobs: project.config.jobs.keys().cloned().collect(), toolchains: Vec::new() };
    match Plan::new(&project.config, &every_job) {
        Err(error) => checks.push(Check::new("jobs", Health::Warning, Err(error))),
        Ok(plan) => checks.extend(plan.cells.iter().map(|cell| {
            let toolchain = cell.toolchain.map(|name| workplace.toolchain(name));
            let site = workplace.site(cell.job.host, Probing::Live);
            let (otherwise, found) = match site.set_up(cell.name, cell.job, toolchain.as_ref()) {
                Ok(Readiness::Ready(setup)) => {
                    (Health::Ok, Ok(setup.rustc.unwrap_or_else(|| "ready".into())))
                }
                Ok(Readiness::Missing(why)) => (Health::Warning, Err(anyhow::anyhow!(why))),
                Err(error) => (Health::Error, Err(error)),
            };
            Check::new(&cell.title(), otherwise, found)
        })),
    }
    checks
}
