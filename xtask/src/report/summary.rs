//! The end of a run: what failed and how to rerun it, then the table.

use std::fmt::Write;
use std::path::Path;

use super::{CellReport, Report, Status};
use crate::{console, digest};

const LOG_LINES: usize = 40;
const MOST_TESTS_NAMED: usize = 20;

pub(crate) fn explain_failures(report: &Report, folder: &Path) {
    for cell in report.cells.iter().filter(|cell| cell.status == Status::Failed) {
        console::note("");
        console::error(failure(cell, folder));
    }
    report.errors.iter().for_each(console::error);
}

fn failure(cell: &CellReport, folder: &Path) -> String {
    let mut text =
        format!("{} failed: {}", cell.title(), cell.reason.as_deref().unwrap_or_default());
    if let Some(log) = &cell.log {
        let _ = write!(text, "\n  the end of {}:", folder.join(log).display());
        for line in cell.log_end(folder, LOG_LINES).lines() {
            let _ = write!(text, "\n    | {line}");
        }
    }
    for test in cell.failed_tests.iter().take(MOST_TESTS_NAMED) {
        let _ = write!(text, "\n  failing test: {test}");
    }
    if let Some(more @ 1..) = cell.failed_tests.len().checked_sub(MOST_TESTS_NAMED) {
        let _ = write!(text, "\n  and {more} more failing tests, which report.json lists");
    }
    if !cell.rerun.is_empty() {
        let _ = write!(text, "\n  rerun: {}", cell.rerun);
    }
    text
}

pub(super) const HEADINGS: [&str; 7] =
    ["job", "toolchain", "rustc", "where", "status", "time", "tests"];

pub(super) fn row(cell: &CellReport) -> [String; 7] {
    let ran = !cell.steps.is_empty();
    let on_host = (ran || cell.status == Status::Cached).then_some("host");
    [
        Some(cell.job.clone()),
        cell.toolchain.clone(),
        cell.rustc.as_deref().and_then(|text| text.split(' ').nth(1)).map(str::to_owned),
        cell.container.as_deref().map(digest::short).or(on_host).map(str::to_owned),
        Some(cell.status.to_string()),
        ran.then(|| console::duration(cell.seconds)),
        cell.tests.map(|tally| tally.to_string()),
    ]
    .map(|text| text.unwrap_or_else(|| "-".to_owned()))
}

pub(super) fn headline(report: &Report) -> String {
    let version = report.version.as_ref().map(|version| format!("version {version}, "));
    let time = console::duration(report.seconds);
    format!("{}cells: {} in {time}", version.unwrap_or_default(), report.counts())
}

pub(crate) fn table(report: &Report) -> String {
    let rows = [HEADINGS.map(str::to_owned)].into_iter().chain(report.cells.iter().map(row));
    format!("\n{}\n\n{}", console::table(&rows.collect::<Vec<_>>()), headline(report))
}

/// A dry run: each cell, why it would run, and its steps.
pub(crate) fn plan(cells: &[CellReport]) -> String {
    let mut text = String::new();
    for cell in cells {
        let verdict = match cell.status {
            Status::Planned => "would run",
            Status::Failed => "would fail",
            Status::Skipped => "would be skipped",
            Status::Cached | Status::Passed => "cached",
        };
        let reason = cell.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let _ = writeln!(text, "{}: {verdict}{reason}", cell.title());
        for step in &cell.steps {
            let _ = writeln!(text, "  $ {}", step.command.replace('\n', "\n    "));
        }
    }
    text.trim_end().to_owned()
}
