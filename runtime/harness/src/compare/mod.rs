//! `runnel compare`: whether two libraries give the same outputs, and where they first part.

pub mod difference;
mod expand;
pub mod worker;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use difference::{Difference, Tolerance};
use expand::Place;
use serde::Serialize;
use worker::Answer;

use crate::client::installed_library;
use crate::output::{printable, warn};
use crate::{generate, request};

#[derive(clap::Args)]
#[group(id = "compare")]
pub struct Args {
    #[command(flatten)]
    request: request::Args,

    #[command(flatten)]
    generate: generate::Args,

    /// The library to compare --lib with [default: the one installed with this program]
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,

    #[command(flatten)]
    tolerance: Tolerance,
}

#[derive(Serialize)]
pub struct Report {
    pub verdict: Verdict,
    base: Side,
    other: Side,
    generated_inputs: Vec<String>,
    /// `None` for one that agrees.
    outputs: BTreeMap<String, Option<Difference>>,
    first_difference: Option<FirstDifference>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Same,
    Different,
    Failed,
}

#[derive(Serialize)]
struct Side {
    library: String,
    version: Option<String>,
    error: Option<String>,
}

#[derive(Serialize)]
struct FirstDifference {
    tensor: String,
    #[serde(flatten)]
    place: Place,
    #[serde(flatten)]
    difference: Difference,
}

pub fn run(args: &Args, other: &Path) -> Result<Report> {
    let base = match &args.base {
        Some(base) => base.clone(),
        None => installed_library().map_err(|error| anyhow!("{error}; name one with --base"))?,
    };
    let answers = [worker::ask(&base, false), worker::ask(other, false)];
    let mut report = Report {
        verdict: Verdict::Failed,
        base: Side::new(&base, &answers[0]),
        other: Side::new(other, &answers[1]),
        generated_inputs: answers
            .iter()
            .flatten()
            .next()
            .map(|it| it.generated_inputs.clone())
            .unwrap_or_default(),
        outputs: BTreeMap::new(),
        first_difference: None,
    };
    let [Ok(ours), Ok(theirs)] = answers else {
        // The same words from both are about the model or the inputs, not about a library.
        return match &report.base.error {
            Some(error) if report.base.error == report.other.error => bail!("{error}"),
            _ => Ok(report),
        };
    };
    for (ours, theirs) in ours.tensors.into_iter().zip(theirs.tensors) {
        report.outputs.insert(ours.name, args.tolerance.difference(&ours.array, &theirs.array));
    }
    report.verdict = Verdict::Same;
    if report.outputs.values().any(Option::is_some) {
        report.verdict = Verdict::Different;
        let first = first_difference(&base, other, &args.tolerance);
        report.first_difference =
            first.inspect_err(|why| warn(&format!("cannot tell where they part: {why:#}"))).ok();
    }
    Ok(report)
}

/// In new processes, since the first run may have changed variables.
fn first_difference(base: &Path, other: &Path, tolerance: &Tolerance) -> Result<FirstDifference> {
    let ask =
        |library: &Path| worker::ask(library, true).with_context(|| library.display().to_string());
    let (ours, theirs) = (ask(base)?.tensors, ask(other)?.tensors);
    let is_aligned = ours.iter().map(|it| &it.name).eq(theirs.iter().map(|it| &it.name));
    anyhow::ensure!(is_aligned, "the libraries disagree on the outputs of the nodes");
    let first = ours.into_iter().zip(theirs).find_map(|(ours, theirs)| {
        let difference = tolerance.difference(&ours.array, &theirs.array)?;
        Some(FirstDifference { tensor: ours.name, place: ours.place?, difference })
    });
    first.context(
        "they agree when every node is fetched, which points to an optimization of the graph",
    )
}

impl Side {
    fn new(library: &Path, answer: &Result<Answer>) -> Self {
        Self {
            library: library.display().to_string(),
            version: answer.as_ref().ok().map(|answer| answer.version.clone()),
            error: answer.as_ref().err().map(|error| format!("{error:#}")),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (role, Side { library, version, error }) in
            [("base", &self.base), ("other", &self.other)]
        {
            let state = version.clone().or(error.as_ref().map(|error| format!("failed: {error}")));
            writeln!(
                f,
                "{role:<10} {}  {}",
                printable(library),
                printable(&state.unwrap_or_default())
            )?;
        }
        self.generated_inputs
            .iter()
            .try_for_each(|it| writeln!(f, "generated  {}", printable(it)))?;
        for (name, difference) in &self.outputs {
            match difference {
                None => writeln!(f, "same       {}", printable(name))?,
                Some(difference) => writeln!(f, "different  {}: {difference}", printable(name))?,
            }
        }
        if let Some(FirstDifference { tensor, place, difference }) = &self.first_difference {
            let function = place.function.as_ref().map(|name| format!(" in function {name}"));
            let place = format!("{tensor} ({}){}", place.op, function.unwrap_or_default());
            writeln!(f, "\nfirst difference: {}\n  {difference}", printable(&place))?;
        }
        Ok(())
    }
}
