//! `container`: this checkout's build container, by hand.

use anyhow::{Context, Result};
use serde_json::json;

use super::{Format, ci};
use crate::container::{Engine, Existing};
use crate::error::failure;
use crate::project::Project;
use crate::variables::Variables;
use crate::workplace::{Choice, Probing, Workplace};
use crate::{console, interrupt};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show the container, if there is one
    Status,
    /// Get the image and start the container, recreating it if it is out of date
    Up,
    /// Remove the container, once no run uses it
    Rm {
        /// Also delete the build folders and cached results in .tfci
        #[arg(long)]
        cache: bool,
    },
    /// Remove the containers of checkouts that no longer exist
    Prune {
        /// Only list them
        #[arg(long)]
        dry_run: bool,
    },
}

pub(super) fn run(args: &Args, project: &Project) -> Result<()> {
    interrupt::catch()?;
    let connect = || Engine::connect().map_err(|why| failure(why, "start Docker"));
    match args.action {
        Action::Status => show(connect()?.container_of(&project.root)?, args.format),
        Action::Up => {
            let variables = Variables::resolve(project)?;
            let workplace = Workplace::open(project, &variables, Choice::Container, &[])?;
            workplace.site(false, Probing::Live).container()?;
            show(connect()?.container_of(&project.root)?, args.format)
        }
        Action::Rm { cache } => {
            let _turn = cache.then(|| ci::take_turn(project)).transpose()?;
            let removed = connect()?.remove_container_of(project)?;
            let folders =
                ["answers", "build", "results"].map(|name| project.state_folder().join(name));
            for folder in folders.iter().filter(|folder| cache && folder.exists()) {
                std::fs::remove_dir_all(folder)
                    .with_context(|| format!("cannot delete {}", folder.display()))?;
            }
            show_removed(removed.as_slice(), "removed", args.format)
        }
        Action::Prune { dry_run } => {
            let engine = connect()?;
            let abandoned = engine.abandoned()?;
            abandoned
                .iter()
                .filter(|_| !dry_run)
                .try_for_each(|existing| engine.remove(&existing.id))?;
            show_removed(&abandoned, if dry_run { "would remove" } else { "removed" }, args.format)
        }
    }
}

fn show(existing: Option<Existing>, format: Format) -> Result<()> {
    match existing {
        _ if format.json => return console::json(&json!({ "container": existing })),
        Some(it) => {
            console::result(format_args!("{}: {}, from {}", it.title(), it.state, it.image))
        }
        None => console::result("this checkout has no container"),
    }
    Ok(())
}

fn show_removed(removed: &[Existing], verb: &str, format: Format) -> Result<()> {
    if format.json {
        return console::json(&json!({ "removed": removed }));
    }
    for it in removed {
        console::result(format_args!("{verb} {} of {}", it.title(), it.checkout.display()));
    }
    if removed.is_empty() {
        console::result("there is no container to remove");
    }
    Ok(())
}
