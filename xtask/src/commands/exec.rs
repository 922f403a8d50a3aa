//! `exec` and `shell`: the steps' environment, by hand.

use anyhow::Result;

use crate::error::{failure, usage};
use crate::pipeline::Selection;
use crate::project::{Project, current_folder};
use crate::report::{REPORT_FILE, Report, Status};
use crate::variables::Variables;
use crate::workplace::{Choice, Probing, Readiness, Workplace};
use crate::{console, interrupt};

#[derive(Debug, clap::Args)]
pub(super) struct ExecArgs {
    #[command(flatten)]
    place: Place,
    /// The program and its arguments, which no shell reads
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub(super) struct Place {
    /// Take this job's variables and first toolchain
    #[arg(long)]
    job: Option<String>,
    /// Select this toolchain
    #[arg(long, value_name = "T")]
    toolchain: Option<String>,
    /// Take the environment of the cell that failed first in the last run
    #[arg(long, conflicts_with_all = ["job", "toolchain"])]
    failed: bool,
}

pub(super) fn shell(place: &Place, project: &Project) -> Result<u8> {
    // Start-up files would put the caller's own toolchain first on PATH again.
    attach(place, &["bash", "--norc"].map(str::to_owned), project)
}

pub(super) fn exec(args: &ExecArgs, project: &Project) -> Result<u8> {
    attach(&args.place, &args.command, project)
}

fn attach(place: &Place, command: &[String], project: &Project) -> Result<u8> {
    let (config, variables) = (&project.config, Variables::resolve(project)?);
    let (mut name, mut toolchain, mut choice) =
        (place.job.clone(), place.toolchain.clone(), Choice::Configured);
    if place.failed {
        let report = Report::read(&variables.output_folder.join(REPORT_FILE))?;
        let cell = report.cells.into_iter().find(|cell| cell.status == Status::Failed);
        let cell =
            cell.ok_or_else(|| usage("no cell failed in the last run", "name one with --job"))?;
        console::note(format_args!("entering {}", cell.title()));
        if !cell.steps.is_empty() {
            choice = if cell.container.is_some() { Choice::Container } else { Choice::Host };
        }
        (name, toolchain) = (Some(cell.job), cell.toolchain);
    }
    let mut job = name.as_ref().and_then(|name| config.jobs.get(name)).cloned().unwrap_or_default();
    // A shell is just the place to find out why a program or the GPU is missing.
    (job.requires, job.gpu) = (Vec::new(), false);
    let toolchains = toolchain.or_else(|| job.toolchains.first().cloned()).into_iter().collect();
    let selection = Selection { jobs: name.iter().cloned().collect(), toolchains }
        .with_absolute_folders(config);
    selection.check(config)?;

    interrupt::catch()?;
    let choice = if job.host { Choice::Host } else { choice };
    let workplace = Workplace::open(project, &variables, choice, &selection.toolchains)?;
    let site = workplace.site(false, Probing::Live);
    let toolchain = selection.toolchains.first().map(|name| workplace.toolchain(name));
    let mut setup =
        match site.set_up(name.as_deref().unwrap_or_default(), &job, toolchain.as_ref())? {
            Readiness::Ready(setup) => setup,
            Readiness::Missing(why) => {
                return Err(failure(why, "`tfci doctor` lists all that is missing"));
            }
        };
    site.prepare(&mut setup)?;
    let environment = &mut setup.environment;
    environment.folder = current_folder()?;
    environment.vars.extend(std::env::var("TERM").map(|term| ("TERM".to_owned(), term)));
    let status = site.executor()?.attach(command, environment)?;
    Ok(u8::try_from(status).unwrap_or(u8::MAX))
}
