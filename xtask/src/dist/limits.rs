//! What `[dist]` demands of the archive: a size, a highest glibc, and symbol versions.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use walkdir::WalkDir;

use crate::elf::{Dynamic, Exports};
use crate::error::failure;
use crate::install::Plan;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Size {
    bytes: f64,
    text: String,
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Size, String> {
        let units = [
            ("kib", 1024.0),
            ("mib", 1_048_576.0),
            ("gib", 1_073_741_824.0),
            ("kb", 1e3),
            ("mb", 1e6),
            ("gb", 1e9),
            ("b", 1.0),
        ];
        let lower = text.trim().to_lowercase();
        let in_unit = |(unit, bytes): (&str, f64)| {
            Some(lower.strip_suffix(unit)?.trim().parse::<f64>().ok()? * bytes)
        };
        match units.into_iter().find_map(in_unit).filter(|bytes| bytes.is_normal() && *bytes > 0.0)
        {
            Some(bytes) => Ok(Size { bytes, text }),
            None => Err(format!("\"{text}\" is not a size such as \"20 MB\" or \"512 KiB\"")),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Glibc {
    numbers: [u32; 3],
    text: String,
}

impl TryFrom<String> for Glibc {
    type Error = String;

    fn try_from(text: String) -> Result<Glibc, String> {
        let parts: Result<Vec<u32>, _> = text.split('.').map(str::parse).collect();
        match parts.as_deref() {
            Ok(&[major, minor]) => Ok(Glibc { numbers: [major, minor, 0], text }),
            Ok(&[major, minor, patch]) => Ok(Glibc { numbers: [major, minor, patch], text }),
            _ => Err(format!("\"{text}\" is not a glibc version such as \"2.28\"")),
        }
    }
}

impl Glibc {
    /// The release that introduced a symbol version.
    fn providing(version: &str) -> Option<Glibc> {
        let number = match version.strip_prefix("GLIBC_")? {
            "ABI_DT_RELR" => "2.36",
            number => number,
        };
        number.to_owned().try_into().ok()
    }
}

pub(super) fn check_size(name: &str, bytes: usize, limit: Option<&Size>) -> Result<()> {
    match limit.filter(|limit| bytes as f64 > limit.bytes) {
        Some(Size { text, .. }) => Err(failure(
            format!("{name} would have {bytes} bytes, and the limit is {text}"),
            "find what has grown, or raise `max-size` under [dist]",
        )),
        None => Ok(()),
    }
}

/// Checks every binary under `prefix`, and returns what the library exports.
pub(super) fn check_binaries(prefix: &Path, plan: &Plan) -> Result<Exports> {
    let mut library = Dynamic::default();
    for entry in WalkDir::new(prefix).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file()
            && let Some(dynamic) = Dynamic::read(entry.path())?
        {
            let name = entry.path().strip_prefix(prefix)?;
            if let Some(limit) = &plan.config.max_glibc {
                check_glibc(name, &dynamic, limit)?;
            }
            if name.starts_with("lib") {
                library = dynamic;
            }
        }
    }
    let mut wanted = plan.config.symbol_versions.iter();
    if let Some(version) = wanted.find(|it| !library.defined_versions.contains(*it)) {
        return Err(failure(
            format!("the library lacks the symbol version {version}, which [dist] demands"),
            "link it with a version script; beside rustc's own, lld accepts one and GNU ld does not",
        ));
    }
    Ok(library.exports)
}

fn check_glibc(name: &Path, dynamic: &Dynamic, limit: &Glibc) -> Result<()> {
    let needs = dynamic.needed_versions.iter();
    let needs = needs.filter_map(|(version, users)| Some((Glibc::providing(version)?, users)));
    match needs.max_by_key(|(glibc, _)| glibc.numbers) {
        Some((needed, users)) if needed.numbers > limit.numbers => Err(failure(
            format!(
                "{} needs glibc {}, and the highest allowed is {}\n  because of: {}",
                name.display(),
                needed.text,
                limit.text,
                if users.is_empty() { "how it is linked".to_owned() } else { users.join(", ") }
            ),
            "build on an older system, as in a container, or raise `max-glibc` under [dist]",
        )),
        _ => Ok(()),
    }
}
