//! `env`: the resolved variables, and where each was set.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::Format;
use crate::console::{self, quoted};
use crate::project::Project;
use crate::variables::Variables;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(args: &Args, project: &Project) -> Result<()> {
    let variables = Variables::resolve(project)?;
    let mut vars = variables.all();
    vars.values_mut().for_each(|value| *value = console::secrets().mask(value));
    let origins: BTreeMap<&String, String> =
        vars.keys().map(|name| (name, variables.origin(name))).collect();
    if args.format.json {
        return console::json(&json!({ "vars": vars, "origins": origins }));
    }
    let lines = vars.iter().map(|(name, value)| {
        format!("{:59} # {}", format!("{name}={}", quoted(value)), origins[name])
    });
    console::result(lines.collect::<Vec<_>>().join("\n"));
    Ok(())
}
