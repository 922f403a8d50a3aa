//! `runnel inspect`: which ops a model has, and how many of each.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::library::Library;
use crate::model::{Format, Model};
use crate::printable;

#[derive(clap::Args)]
pub struct Args {
    /// A SavedModel's folder, or a file that holds a binary GraphDef
    model: PathBuf,

    /// The tags of the SavedModel's graph, separated by commas [default: serve]
    #[arg(long, value_delimiter = ',')]
    tags: Option<Vec<String>>,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    library_version: String,
    format: Format,
    nodes: usize,
    functions: usize,
    /// Over the graph and the body of each function, however often that is called.
    ops: BTreeMap<String, usize>,
}

pub fn run(args: &Args, library: &Library) -> Result<String> {
    let model = Model::load(library, &args.model, args.tags.as_deref())
        .with_context(|| format!("cannot load {}", args.model.display()))?;
    let in_functions = model.functions.iter().flat_map(|function| &function.node_def);
    let mut ops = BTreeMap::new();
    for op in model.op_types().chain(in_functions.map(|node| node.op.clone())) {
        *ops.entry(op).or_default() += 1;
    }
    let report = Report {
        library_version: library.version(),
        format: model.format,
        nodes: ops.values().sum(),
        functions: model.functions.len(),
        ops,
    };
    Ok(if args.json { serde_json::to_string_pretty(&report)? } else { report.to_string() })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = match self.format {
            Format::SavedModel => "SavedModel",
            Format::GraphDef => "GraphDef",
        };
        writeln!(f, "library    {}", printable(&self.library_version))?;
        writeln!(f, "format     {format}")?;
        writeln!(f, "nodes      {}", self.nodes)?;
        writeln!(f, "functions  {}", self.functions)?;
        let mut ops = Vec::from_iter(&self.ops);
        ops.sort_by_key(|&(_, count)| Reverse(count));
        ops.iter().try_for_each(|(op, count)| write!(f, "\n{count:>9}  {}", printable(op)))
    }
}
