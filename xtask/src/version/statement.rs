//! One place outside the header that states the project's version.

use std::ops::Range;
use std::path::PathBuf;

use cargo_metadata::semver;

use super::Version;
use super::number::split_numbers;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    Plain,
    /// Strict semver.
    Cargo,
    /// What one of the project's crates asks of another, such as `=1.2.3`.
    Requirement,
    Pep440,
    Short,
    /// Major, minor or patch.
    Number(usize),
    Suffix,
}

pub(super) struct Statement {
    pub(super) path: PathBuf,
    pub(super) line: usize,
    /// Where `text` lies in the file.
    pub(super) range: Range<usize>,
    pub(super) text: String,
    pub(super) spelling: Spelling,
}

impl Statement {
    pub(super) fn new(path: PathBuf, file: &[u8], range: Range<usize>, spelling: Spelling) -> Self {
        let line = 1 + memchr::memchr_iter(b'\n', &file[..range.start]).count();
        let text = String::from_utf8_lossy(&file[range.clone()]).into_owned();
        Statement { path, line, range, text, spelling }
    }

    /// The whole version, if this states one.
    pub(super) fn version(&self) -> Option<Version> {
        match self.spelling {
            Spelling::Plain | Spelling::Cargo => Version::parse(&self.text),
            Spelling::Pep440 => {
                // PEP 440 has many spellings for one version, and 1.2 is 1.2.0.
                let (mut numbers, ending) = split_numbers(self.text.trim_start_matches('v'));
                numbers.resize(numbers.len().max(3), 0);
                Version::with_ending(numbers.try_into().ok()?, ending)
            }
            _ => None,
        }
    }

    /// How this place ought to spell `version`. The error says why it cannot.
    pub(super) fn wanted(&self, version: &Version) -> Result<String, String> {
        let [major, minor, _] = version.numbers;
        let cannot = |who: &str| format!("{who} cannot spell {version}");
        let semver = || semver::Version::parse(&version.to_string()).map_err(|_| cannot("Cargo"));
        match self.spelling {
            Spelling::Plain => Ok(version.to_string()),
            Spelling::Cargo => Ok(semver()?.to_string()),
            Spelling::Requirement => self.requirement(semver()?),
            Spelling::Pep440 => version.pep440().ok_or_else(|| cannot("PEP 440")),
            Spelling::Short => Ok(format!("{major}.{minor}")),
            Spelling::Number(index) => Ok(version.numbers[index].to_string()),
            Spelling::Suffix => Ok(version.suffix.clone()),
        }
    }

    /// A whole version moves along; a wider requirement stays for as long as it holds.
    fn requirement(&self, version: semver::Version) -> Result<String, String> {
        let named = self.text.trim_start_matches(['=', '^', '~', ' ']);
        if Version::parse(named).is_none() && self.allows(&version) {
            return Ok(self.text.clone());
        }
        if !named.starts_with(|c: char| c.is_ascii_digit()) || named.contains(',') {
            return Err(format!("that rules out {version}"));
        }
        let version = semver::Version { build: semver::BuildMetadata::EMPTY, ..version };
        Ok(format!("{}{version}", &self.text[..self.text.len() - named.len()]))
    }

    fn allows(&self, version: &semver::Version) -> bool {
        semver::VersionReq::parse(&self.text).is_ok_and(|wanted| wanted.matches(version))
    }

    pub(super) fn agrees_with(&self, version: &Version) -> bool {
        match self.spelling {
            Spelling::Pep440 => {
                let stated = self.version().and_then(|it| it.pep440());
                stated.is_some() && stated == version.pep440()
            }
            Spelling::Requirement => {
                semver::Version::parse(&version.to_string()).is_ok_and(|it| self.allows(&it))
            }
            _ => self.wanted(version).is_ok_and(|wanted| wanted == self.text),
        }
    }
}
