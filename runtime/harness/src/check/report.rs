//! What the checks found, as text and as JSON.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plugin::Plugin;
use crate::output::printable;

/// Text shows no more details than this for one check; JSON and JUnit have them all.
const SHOWN_DETAILS: usize = 40;

/// In a suite this large, text only counts the checks that passed or were skipped.
const SHOWN_CHECKS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    /// It breaks a rule, but most users will not notice.
    Warning,
    Failed,
    Skipped,
}

impl Verdict {
    fn label(self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::Warning => "warn",
            Self::Failed => "FAIL",
            Self::Skipped => "skip",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub status: Verdict,
    pub message: String,
    pub details: Vec<String>,
}

impl Finding {
    pub fn new(status: Verdict, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), details: Vec::new() }
    }

    pub fn passed(message: impl Into<String>) -> Self {
        Self::new(Verdict::Passed, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Verdict::Failed, message)
    }

    pub fn skipped(message: impl Into<String>) -> Self {
        Self::new(Verdict::Skipped, message)
    }

    /// The first warning is the message. With none, the check passed.
    pub fn from_warnings(mut warnings: Vec<String>, otherwise: impl Into<String>) -> Self {
        if warnings.is_empty() {
            return Self::passed(otherwise);
        }
        Self::new(Verdict::Warning, warnings.remove(0)).with_details(warnings)
    }

    pub fn with_details(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }
}

#[derive(Serialize)]
pub struct Check {
    pub suite: String,
    pub name: String,
    #[serde(flatten)]
    pub finding: Finding,
    pub seconds: f64,
}

impl Check {
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.suite, self.name)
    }
}

#[derive(Serialize)]
pub struct Report {
    library_version: String,
    pub plugin: Option<String>,
    kinds: Vec<&'static str>,
    passed: usize,
    warnings: usize,
    pub failed: usize,
    skipped: usize,
    seconds: f64,
    pub checks: Vec<Check>,
}

pub fn count(checks: &[Check], status: Verdict) -> usize {
    checks.iter().filter(|check| check.finding.status == status).count()
}

impl Report {
    pub fn new(
        version: String,
        plugin: Option<&Plugin>,
        checks: Vec<Check>,
        time: Duration,
    ) -> Self {
        Self {
            library_version: version,
            plugin: plugin.map(|plugin| plugin.name.clone()),
            kinds: plugin.iter().flat_map(|it| &it.kinds).map(|kind| kind.name()).collect(),
            passed: count(&checks, Verdict::Passed),
            warnings: count(&checks, Verdict::Warning),
            failed: count(&checks, Verdict::Failed),
            skipped: count(&checks, Verdict::Skipped),
            seconds: time.as_secs_f64(),
            checks,
        }
    }

    pub fn suites(&self) -> impl Iterator<Item = &[Check]> {
        self.checks.chunk_by(|a, b| a.suite == b.suite)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(plugin) = &self.plugin {
            let kinds =
                if self.kinds.is_empty() { "no known kind".into() } else { self.kinds.join(", ") };
            writeln!(f, "plugin:  {} ({kinds})", printable(plugin))?;
        }
        writeln!(f, "library: {}\n", printable(&self.library_version))?;
        for suite in self.suites() {
            let counted: &[_] = match suite.len() {
                ..=SHOWN_CHECKS => &[],
                _ => &[Verdict::Passed, Verdict::Skipped],
            };
            let mut shown = suite.iter().filter(|check| !counted.contains(&check.finding.status));
            shown.try_for_each(|check| write!(f, "{check}"))?;
            for (status, count) in
                counted.iter().map(|&it| (it, count(suite, it))).filter(|it| it.1 > 0)
            {
                writeln!(f, "{:5} {}: {count} checks", status.label(), printable(&suite[0].suite))?;
            }
        }
        let Self { passed, warnings, failed, skipped, seconds, .. } = self;
        write!(f, "\n{passed} passed, {failed} failed, {warnings} warned, {skipped} skipped")?;
        write!(f, " in {seconds:.2} s")
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Finding { status, message, details } = &self.finding;
        let label = status.label();
        let separator = if message.is_empty() { "" } else { ": " };
        writeln!(f, "{label:5} {}{separator}{}", printable(&self.full_name()), printable(message))?;
        for line in details.iter().take(SHOWN_DETAILS) {
            writeln!(f, "        {}", printable(line))?;
        }
        match details.len().saturating_sub(SHOWN_DETAILS) {
            0 => Ok(()),
            hidden => writeln!(f, "        and {hidden} more lines, which --json has"),
        }
    }
}
