//! The order of versions, and the version that comes next.

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;

use super::Version;
use super::number::{pep440_ending, split_digits};
use crate::error::{failure, usage};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Part {
    Major,
    Minor,
    Patch,
    /// The next candidate; after a final release, the first of the next minor version
    Rc,
    /// The same numbers with no suffix
    Final,
    /// The same numbers with `-dev` and today's date
    Nightly,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Stage {
    /// `-dev`, and suffixes that PEP 440 does not know.
    Snapshot,
    Alpha,
    Beta,
    Candidate,
    Final,
}

/// Sorts as PEP 440 does, so `-rc10` comes after `-rc2`. Build metadata does not count.
#[derive(Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Rank {
    numbers: [u64; 3],
    pub(super) stage: Stage,
    pub(super) serial: u64,
    post: Option<u64>,
    /// The highest value where there is no `.dev`.
    dev: u64,
    /// An unknown suffix, as runs of text each followed by a number.
    other: Vec<(String, u64)>,
}

impl Version {
    /// Reads a version from the command line, where a tag's `v` may come with it.
    pub(crate) fn typed(text: &str) -> Result<Version> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        let has_padding = |it: &Version| !bare.starts_with(&it.core());
        Version::parse(bare).filter(|it| !has_padding(it)).ok_or_else(|| {
            let cause = format!("`{}` is not a version", text.escape_debug());
            usage(cause, "write it like 1.2.3 or 1.2.3-rc0")
        })
    }

    pub(crate) fn rank(&self) -> Rank {
        let suffix = self.suffix.split('+').next().unwrap_or_default();
        let (numbers, stage) = (self.numbers, Stage::Snapshot);
        let mut rank = Rank { numbers, stage, serial: 0, post: None, dev: u64::MAX, other: vec![] };
        let Some(normal) = pep440_ending(suffix) else {
            return Rank { other: runs(suffix), ..rank };
        };
        if !normal.starts_with(".dev") {
            rank.stage = Stage::Final;
        }
        for (label, number) in runs(&normal) {
            match label.as_str() {
                "a" => (rank.stage, rank.serial) = (Stage::Alpha, number),
                "b" => (rank.stage, rank.serial) = (Stage::Beta, number),
                "rc" => (rank.stage, rank.serial) = (Stage::Candidate, number),
                ".post" => rank.post = Some(number),
                _ => rank.dev = number,
            }
        }
        rank
    }

    pub(crate) fn is_snapshot(&self) -> bool {
        self.rank().stage == Stage::Snapshot
    }

    pub(crate) fn bump(&self, part: Part) -> Result<Version> {
        let next = |number: u64| {
            let cure = "name the version with `version set`";
            number.checked_add(1).ok_or_else(|| failure(format!("{self} is too large"), cure))
        };
        let [major, minor, patch] = self.numbers;
        let (numbers, suffix) = match part {
            Part::Major => ([next(major)?, 0, 0], String::new()),
            Part::Minor => ([major, next(minor)?, 0], String::new()),
            Part::Patch => ([major, minor, next(patch)?], String::new()),
            Part::Rc if self.is_final() => ([major, next(minor)?, 0], "-rc0".to_owned()),
            Part::Rc if self.rank().stage == Stage::Candidate => {
                let dot = if self.suffix.starts_with("-rc.") { "." } else { "" };
                (self.numbers, format!("-rc{dot}{}", next(self.rank().serial)?))
            }
            Part::Rc => (self.numbers, "-rc0".to_owned()),
            Part::Final if self.is_final() => {
                let cause = format!("{self} is a final version already");
                return Err(failure(cause, "choose major, minor or patch, or name the version"));
            }
            Part::Final => (self.numbers, String::new()),
            Part::Nightly => return Ok(self.nightly()),
        };
        Ok(Version { numbers, suffix, build: String::new() })
    }
}

fn runs(mut text: &str) -> Vec<(String, u64)> {
    let mut runs = Vec::new();
    while !text.is_empty() {
        let (label, rest) =
            text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(text.len()));
        let (digits, rest) = split_digits(rest);
        runs.push((label.to_owned(), digits.parse().unwrap_or_default()));
        text = rest;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_by_their_numbers() {
        let ascending = "1.9.0 1.10.0-dev 1.10.0-dev20260105 1.10.0-snapshot2 1.10.0-snapshot10 \
            1.10.0-alpha3 1.10.0-beta1 1.10.0-rc2.dev1 1.10.0-rc2 1.10.0-rc.3 1.10.0-rc10 1.10.0 \
            1.10.0.post1 1.10.1";
        let versions: Vec<Version> = ascending.split(' ').flat_map(Version::parse).collect();
        assert_eq!(versions.len(), 14);
        for pair in versions.windows(2) {
            assert!(pair[0].rank() < pair[1].rank(), "{} {}", pair[0], pair[1]);
        }
    }
}
