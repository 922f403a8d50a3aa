//! `matrix`: the cells, for GitHub's `strategy.matrix`.

use anyhow::Result;
use serde_json::{Value, json};

use super::Format;
use crate::console;
use crate::error::usage;
use crate::pipeline::{Plan, Selection};
use crate::project::Project;
use crate::report::github;
use crate::toolchain::Toolchain;
use crate::variables::Variables;

/// GitHub's limit on the jobs of one matrix.
const MOST_CELLS: usize = 256;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    _always_json: Format,
}

pub(super) fn run(args: &Args, project: &Project) -> Result<()> {
    let plan = Plan::new(&project.config, &args.selection)?;
    if plan.cells.len() > MOST_CELLS {
        let cause =
            format!("the plan has {} cells, and a matrix holds {MOST_CELLS}", plan.cells.len());
        return Err(usage(cause, "name fewer jobs, and give each group its own matrix"));
    }
    let variables = Variables::resolve(project)?;
    let include = plan.cells.iter().map(|cell| {
        let toolchain = cell.toolchain.map(|name| Toolchain::named(name, project, &variables));
        let toolchain = toolchain.as_ref();
        json!({
            "name": cell.title(),
            "id": cell.slug(),
            "job": cell.name,
            "toolchain": cell.toolchain,
            "rust": toolchain.and_then(Toolchain::channel),
            "cc": toolchain.and_then(|toolchain| toolchain.cc.as_ref()),
            "target": toolchain.and_then(|toolchain| toolchain.target.as_ref()),
            "gpu": cell.job.gpu,
        })
    });
    let matrix = json!({ "include": include.collect::<Value>() });
    // One line, so that `echo "matrix=$(tfci matrix)"` works too.
    let line = console::to_json(&matrix)?.lines().map(str::trim).collect::<String>();
    console::raw_stdout(format!("{line}\n").as_bytes());
    github::set_output("matrix", &line)
}
