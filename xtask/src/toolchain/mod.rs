//! What a cell asks for in a toolchain, and whether a compiler is the one that it asked for.

mod locate;

use std::path::{Path, PathBuf};

pub(crate) use self::locate::locate;
use crate::console::quoted;
use crate::project::{Project, text};
use crate::variables::Variables;

/// The name of whatever `rustc` the caller's shell runs.
pub(crate) const CURRENT: &str = "current";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Rust {
    Current,
    /// `stable`, `beta`, `nightly-2025-01-01`, `1.91` or `1.91.1`, with or without a host triple.
    Channel(String),
    Folder(String),
    /// A name given to `rustup toolchain link`.
    Custom(String),
}

impl Rust {
    pub(crate) fn parse(text: &str) -> Self {
        let head = text.split('-').next().unwrap_or_default();
        if text == CURRENT {
            Self::Current
        } else if text.contains('/') {
            Self::Folder(text.to_owned())
        } else if matches!(head, "stable" | "beta" | "nightly") || is_version(head) {
            Self::Channel(text.to_owned())
        } else {
            Self::Custom(text.to_owned())
        }
    }

    /// Whether the output of `rustc -V` can be this toolchain's.
    pub(crate) fn accepts(&self, rustc_version: &str) -> bool {
        let Some(release) = release(rustc_version) else { return false };
        let Self::Channel(channel) = self else { return true };
        let (number, prerelease) = release.split_once('-').unwrap_or((release, ""));
        match channel.split('-').next().unwrap_or_default() {
            "stable" => prerelease.is_empty(),
            "beta" => prerelease.starts_with("beta"),
            "nightly" => prerelease == "nightly",
            asked => {
                prerelease.starts_with("beta") == channel.contains("-beta")
                    && prerelease != "nightly"
                    && (number == asked || number.starts_with(&format!("{asked}.")))
            }
        }
    }
}

fn is_version(text: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    matches!(text.split('.').count(), 2 | 3) && text.split('.').all(is_number)
}

/// `1.91.1` from `rustc 1.91.1 (ed61e7d7e 2025-11-07)`.
fn release(rustc_version: &str) -> Option<&str> {
    rustc_version.strip_prefix("rustc ")?.split_whitespace().next()
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Toolchain {
    pub(crate) name: String,
    pub(crate) rust: Rust,
    /// Where the user says that it is.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) cc: Option<String>,
    pub(crate) cxx: Option<String>,
    pub(crate) target: Option<String>,
    pub(crate) features: Vec<String>,
}

impl Toolchain {
    pub(crate) fn named(name: &str, project: &Project, variables: &Variables) -> Self {
        let table = project.config.toolchains.get(name).cloned().unwrap_or_default();
        let rust = match (&table.rust, Rust::parse(name)) {
            (Some(rust), _) => Rust::parse(rust.trim()),
            // A table such as `[toolchains.clang]` varies only the C compiler.
            (None, Rust::Custom(_)) => Rust::Current,
            (None, rust) => rust,
        };
        let own_folder = if let Rust::Folder(folder) = &rust { Some(folder.clone()) } else { None };
        let folder = variables.get(&folder_variable(name)).or(table.path).or(own_folder);
        Self {
            name: name.to_owned(),
            folder: folder.map(|folder| absolute(&project.root, &folder)),
            rust,
            cxx: table.cxx.or_else(|| table.cc.as_deref().and_then(matching_cxx)),
            cc: table.cc,
            target: table.target,
            features: table.features,
        }
    }

    /// What rustup would have to install for it.
    pub(crate) fn channel(&self) -> Option<&str> {
        matches!(self.rust, Rust::Channel(_)).then(|| self.request())
    }

    /// What `rust` says.
    pub(crate) fn request(&self) -> &str {
        match &self.rust {
            Rust::Current => CURRENT,
            Rust::Channel(text) | Rust::Folder(text) | Rust::Custom(text) => text,
        }
    }

    /// Why a cell is skipped when this toolchain is nowhere, with the command that installs it.
    pub(crate) fn absence(&self) -> String {
        let (request, variable) = (self.request(), folder_variable(&self.name));
        let install = format!("`rustup toolchain install {}`", quoted(request));
        match (&self.folder, &self.rust) {
            (Some(folder), Rust::Channel(_)) => format!(
                "{} holds no bin/rustc; correct that path, or drop it and run {install}",
                text(folder)
            ),
            (Some(folder), _) => {
                format!("{} holds no bin/rustc; give the folder of a Rust toolchain", text(folder))
            }
            (None, Rust::Channel(_)) => format!(
                "Rust {request} is not installed; run {install}, or set {variable} to its folder"
            ),
            (None, Rust::Custom(_)) => format!(
                "rustup has no toolchain `{request}`; run `rustup toolchain link {} FOLDER`",
                quoted(request)
            ),
            (None, _) => "there is no rustc on PATH; run `rustup default stable`".to_owned(),
        }
    }
}

fn folder_variable(name: &str) -> String {
    let name = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("TFCI_TOOLCHAIN_{name}")
}

fn absolute(root: &Path, folder: &str) -> PathBuf {
    let path = match (folder.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => root.join(folder),
    };
    path.canonicalize().unwrap_or(path)
}

/// `clang++-17` for `clang-17`, `aarch64-linux-gnu-g++` for `aarch64-linux-gnu-gcc`.
fn matching_cxx(cc: &str) -> Option<String> {
    let name_start = cc.rfind('/').map_or(0, |slash| slash + 1);
    let (folder, name) = cc.split_at(name_start);
    let pairs = [("clang", "clang++"), ("gcc", "g++")];
    let (c, cxx) = pairs.into_iter().find(|(c, _)| name.contains(c))?;
    Some(format!("{folder}{}", name.replacen(c, cxx, 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compiler_must_be_the_one_asked_for() {
        let cases = [
            ("1.91", "rustc 1.91.1 (ed61e7d7e 2025-11-07)", true),
            ("1.9", "rustc 1.91.1 (ed61e7d7e 2025-11-07)", false),
            ("1.91.0", "rustc 1.91.1 (ed61e7d7e 2025-11-07)", false),
            ("1.91", "rustc 1.91.0-nightly (0 2025-08-07)", false),
            ("1.91-x86_64-unknown-linux-gnu", "rustc 1.91.0", true),
            ("stable", "rustc 1.95.0 (59807616e 2026-04-14)", true),
            ("stable", "rustc 1.97.0-nightly (0 2026-05-01)", false),
            ("nightly-2026-05-02", "rustc 1.97.0-nightly (0 2026-05-01)", true),
            ("beta", "rustc 1.96.0-beta.3 (0 2026-05-01)", true),
            ("current", "bash: rustc: command not found", false),
        ];
        for (asked, version, expected) in cases {
            assert_eq!(Rust::parse(asked).accepts(version), expected, "{asked} against {version}");
        }
    }
}
