//! The report as JUnit XML: one test case for each cell.

use std::fmt::Write;
use std::path::Path;

use super::{Report, Status, escaped};

const LOG_LINES: usize = 200;

pub(super) fn render(report: &Report, folder: &Path) -> String {
    let attribute = |text: &str| escaped(text).replace('\n', "&#10;").replace('\t', "&#9;");
    let counts = format!(
        r#"name="tfci" tests="{}" failures="{}" errors="{}" skipped="{}" time="{}""#,
        report.cells.len() + report.errors.len(),
        report.count(Status::Failed),
        report.errors.len(),
        report.count(Status::Skipped),
        report.seconds,
    );
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite {counts}>\n"
    );
    for cell in &report.cells {
        let message = attribute(cell.reason.as_deref().unwrap_or_default());
        let body = match cell.status {
            Status::Failed => {
                let tests = cell.failed_tests.iter().map(|test| format!("failing test: {test}\n"));
                let (tests, log) = (tests.collect::<String>(), cell.log_end(folder, LOG_LINES));
                let detail = escaped(&format!("{tests}rerun: {}\n\n{log}", cell.rerun));
                format!(r#"<failure message="{message}">{detail}</failure>"#)
            }
            Status::Skipped | Status::Planned => format!(r#"<skipped message="{message}"/>"#),
            Status::Cached => "<system-out>cached</system-out>".to_owned(),
            Status::Passed => String::new(),
        };
        let (class, name, time) = (attribute(&cell.job), attribute(&cell.title()), cell.seconds);
        let _ = writeln!(
            xml,
            r#"    <testcase classname="{class}" name="{name}" time="{time}">{body}</testcase>"#
        );
    }
    for error in report.errors.iter().map(|error| attribute(error)) {
        let _ = writeln!(
            xml,
            r#"    <testcase classname="tfci" name="run"><error message="{error}"/></testcase>"#
        );
    }
    xml + "  </testsuite>\n</testsuites>\n"
}
