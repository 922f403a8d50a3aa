//! The report as JUnit XML, in which a warning is a pass with some output.

use super::report::{Check, Finding, Report, Verdict, count};
use crate::output::printable;

pub fn render(report: &Report) -> String {
    let name = report.plugin.as_deref().unwrap_or("runnel check");
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!("<testsuites {}>\n", totals(name, &report.checks));
    for suite in report.suites() {
        xml += &format!("  <testsuite {}>\n", totals(&suite[0].suite, suite));
        xml.extend(suite.iter().map(test_case));
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn totals(name: &str, checks: &[Check]) -> String {
    let (name, tests) = (escaped(name), checks.len());
    let [failed, skipped] = [Verdict::Failed, Verdict::Skipped].map(|it| count(checks, it));
    let time: f64 = checks.iter().map(|check| check.seconds).sum();
    format!(
        r#"name="{name}" tests="{tests}" failures="{failed}" errors="0" skipped="{skipped}" time="{time:.6}""#
    )
}

fn test_case(check: &Check) -> String {
    let Finding { status, message, details } = &check.finding;
    let message = escaped(message);
    let details: String = details.iter().map(|line| format!("\n{}", escaped(line))).collect();
    let inside = match status {
        Verdict::Failed => format!(r#"<failure message="{message}">{message}{details}</failure>"#),
        Verdict::Skipped => format!(r#"<skipped message="{message}"/>"#),
        Verdict::Warning => format!("<system-out>warning: {message}{details}</system-out>"),
        Verdict::Passed if message.is_empty() => String::new(),
        Verdict::Passed => format!("<system-out>{message}{details}</system-out>"),
    };
    let (suite, name, time) = (escaped(&check.suite), escaped(&check.name), check.seconds);
    format!(
        "    <testcase classname=\"{suite}\" name=\"{name}\" time=\"{time:.6}\">{inside}</testcase>\n"
    )
}

/// XML has no way to write most control characters, or the last two of the basic plane.
fn escaped(text: &str) -> String {
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;")];
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    entities.iter().fold(text, |text, (sign, entity)| text.replace(sign, entity))
}
