//! Running checks, each apart from the others, and keeping what they find.

use std::time::{Duration, Instant};
use std::{error, fmt};

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Args;
use super::isolate::{self, Outcome};
use super::report::{Check, Finding, Verdict};

/// An error that means a check does not apply.
#[derive(Debug)]
pub struct Skip(pub String);

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for Skip {}

/// A finding, and whatever later checks need to know.
type Body<'a> = &'a dyn Fn(usize) -> Result<(Finding, Value)>;

pub struct Runner<'a> {
    args: &'a Args,
    suite: String,
    /// How long one check may take.
    pub limit: Duration,
    /// One hang in a suite is enough: the next check would most likely wait as long.
    has_hung: bool,
    checks: Vec<Check>,
}

impl<'a> Runner<'a> {
    pub fn new(args: &'a Args) -> Self {
        Self {
            args,
            suite: String::new(),
            limit: args.timeout,
            has_hung: false,
            checks: Vec::new(),
        }
    }

    pub fn begin(&mut self, suite: &str) {
        (self.suite, self.limit, self.has_hung) = (suite.into(), self.args.timeout, false);
    }

    /// The rest of the suite loads whole models, which takes a library far longer.
    pub fn allow_for_models(&mut self) {
        self.limit = self.args.timeout.saturating_mul(6);
    }

    pub fn is_selected(&self, name: &str) -> bool {
        let full_name = format!("{}/{name}", self.suite);
        self.args.only.as_ref().is_none_or(|text| full_name.contains(text))
    }

    /// An error from `body` is a failure, unless it is a [`Skip`].
    pub fn check(&mut self, name: &str, body: impl Fn() -> Result<Finding>) {
        if self.is_selected(name) {
            self.run(&[name], &|_| Ok((body()?, Value::Null)));
        }
    }

    /// A check that others depend on, so it always runs. Returns what it learned, if it got so far.
    pub fn learn<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        body: impl Fn() -> Result<(Finding, T)>,
    ) -> Option<T> {
        let mut learned = self.run(&[name], &|_| {
            let (finding, learned) = body()?;
            Ok((finding, serde_json::to_value([learned])?))
        });
        serde_json::from_value(learned.pop()?.get_mut(0)?.take()).ok()
    }

    /// Returns whether it passed, warnings or not.
    pub fn require(&mut self, name: &str, body: impl Fn() -> Result<Finding>) -> bool {
        let passed = |finding: Finding| (finding.status != Verdict::Failed, finding);
        self.learn(name, || body().map(passed).map(|(passed, finding)| (finding, passed)))
            == Some(true)
    }

    /// Checks that share a process until one of them kills it.
    pub fn check_many(&mut self, names: &[&str], body: impl Fn(usize) -> Result<Finding>) {
        self.run(names, &|index| Ok((body(index)?, Value::Null)));
    }

    /// Adds to the last check's details, or says why `body` could not.
    pub fn elaborate(&mut self, failure: &str, body: impl Fn() -> Result<Vec<String>>) {
        let lines = || body().unwrap_or_else(|error| vec![format!("{failure}: {error:#}")]);
        let outcomes = isolate::each(1, self.limit, &|_| Value::from(lines()).to_string());
        let answer =
            outcomes.and_then(|mut it| it.remove(0).answer.map_err(|it| anyhow!(it.message)));
        let lines = answer.and_then(|line| Ok(serde_json::from_str::<Vec<String>>(&line)?));
        if let Some(check) = self.checks.last_mut() {
            check
                .finding
                .details
                .extend(lines.unwrap_or_else(|it| vec![format!("{failure}: {it}")]));
        }
    }

    /// For what needs no process of its own.
    pub fn record(&mut self, name: &str, mut finding: Finding, time: Duration) {
        if self.args.strict && finding.status == Verdict::Warning {
            finding.status = Verdict::Failed;
        }
        let (suite, name, seconds) = (self.suite.clone(), name.into(), time.as_secs_f64());
        self.checks.push(Check { suite, name, finding, seconds });
    }

    /// A mistyped `--only` must not look like success.
    pub fn ran_what_was_asked(&self) -> bool {
        let tells = |text: &String, check: &Check| {
            check.full_name().contains(text) || check.finding.status == Verdict::Failed
        };
        self.args.only.as_ref().is_none_or(|text| self.checks.iter().any(|it| tells(text, it)))
    }

    pub fn finish(self) -> Vec<Check> {
        self.checks
    }

    fn run(&mut self, names: &[&str], body: Body) -> Vec<Value> {
        let (start, count) = (Instant::now(), if self.has_hung { 0 } else { names.len() });
        let outcomes = match isolate::each(count, self.limit, &|index| answer(body, index)) {
            Ok(outcomes) => outcomes,
            Err(error) => {
                let finding = Finding::failed(format!("{error:#}"));
                names.iter().for_each(|name| self.record(name, finding.clone(), Duration::ZERO));
                return Vec::new();
            }
        };
        let (mut unclaimed, mut learned) = (start.elapsed(), Vec::new());
        let answers = Vec::from_iter(outcomes.into_iter().map(|outcome| self.read(outcome)));
        unclaimed = unclaimed.saturating_sub(answers.iter().filter_map(|it| it.2).sum());
        let mut names = names.iter();
        for ((finding, value, time), name) in answers.into_iter().zip(&mut names) {
            self.record(name, finding, time.unwrap_or_else(|| std::mem::take(&mut unclaimed)));
            learned.push(value);
        }
        for name in names {
            self.record(name, Finding::skipped("an earlier check hung"), Duration::ZERO);
        }
        learned
    }

    /// A check that died has no time of its own.
    fn read(&mut self, outcome: Outcome) -> (Finding, Value, Option<Duration>) {
        let answer = outcome.answer.map_err(|death| {
            self.has_hung |= death.is_hang;
            death.message
        });
        let garbled = |_| "its report was overwritten; look for a stray write".to_owned();
        let (mut finding, value, time): (Finding, _, _) = answer
            .and_then(|line| serde_json::from_str(&line).map_err(garbled))
            .unwrap_or_else(|message| (Finding::failed(message), Value::Null, None));
        if finding.status == Verdict::Failed {
            finding.details.extend(outcome.output);
        }
        (finding, value, time)
    }
}

/// What the child writes for one check.
fn answer(body: Body, index: usize) -> String {
    let start = Instant::now();
    let (finding, learned) = body(index).unwrap_or_else(|error| match error.downcast_ref() {
        Some(Skip(reason)) => (Finding::skipped(reason), Value::Null),
        None => (Finding::failed(format!("{error:#}")), Value::Null),
    });
    serde_json::json!([finding, learned, start.elapsed()]).to_string()
}
