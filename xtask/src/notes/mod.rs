//! `tfci notes`: release notes from one small file for each change.

mod entry;
mod fragments;
mod history;
mod markdown;
mod name;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use self::fragments::Fragment;
use self::name::Name;
use crate::console;
use crate::error::usage;
use crate::files::write_atomically;
use crate::version::{self, Version};

const DEFAULT_FOLDER: &str = "release-notes";
const ISSUE_PLACEHOLDER: &str = "{issue}";

/// The `[notes]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case")]
pub(crate) struct Config {
    folder: Option<PathBuf>,
    issue_url: Option<String>,
    product: Option<String>,
    tag_prefix: Option<String>,
    bots: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Add a fragment
    New {
        /// An issue number or a few words, then breaking, caveat, feature, bugfix, doc or misc
        #[arg(value_name = "[AREA/]NAME.KIND")]
        name: String,
        /// The note, in Markdown
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Verify that every file in the fragments folder can go into the notes
    Check,
    /// Print the notes of the coming release
    Draft,
}

pub(crate) fn run(
    args: &Args,
    root: &Path,
    config: &Config,
    versions: &version::Config,
) -> Result<()> {
    let result = match &args.command {
        Command::New { name, text } => {
            create(&config.folder(root)?, name, text)?.display().to_string()
        }
        Command::Check => match pending(root, config)?.unwrap_or_default().len() {
            1 => "1 fragment is in order".to_owned(),
            count => format!("{count} fragments are in order"),
        },
        Command::Draft => {
            let fragments = pending(root, config)?.unwrap_or_default();
            compose(root, config, version::read(root, versions)?.as_ref(), &fragments)
        }
    };
    console::result(result.trim_end());
    Ok(())
}

/// The entry for the coming release, or `None` if the repository has no fragments folder.
pub(crate) fn draft(
    root: &Path,
    config: &Config,
    version: Option<&Version>,
) -> Result<Option<String>> {
    Ok(pending(root, config)?.map(|fragments| compose(root, config, version, &fragments)))
}

impl Config {
    /// The fragments folder, which need not exist: git drops it with its last file.
    fn folder(&self, root: &Path) -> Result<PathBuf> {
        let folder = root.join(self.folder.as_deref().unwrap_or(Path::new(DEFAULT_FOLDER)));
        if folder.exists() && !folder.is_dir() {
            let cause = format!("{} is not a folder", folder.display());
            return Err(usage(cause, "set `folder` under [notes] to the folder of fragments"));
        }
        Ok(folder)
    }
}

fn pending(root: &Path, config: &Config) -> Result<Option<Vec<Fragment>>> {
    if let Some(url) = config.issue_url.as_ref().filter(|url| !url.contains(ISSUE_PLACEHOLDER)) {
        return Err(usage(
            format!("`issue-url` under [notes] has no place for the number: {url}"),
            format!("write it like https://example.org/issues/{ISSUE_PLACEHOLDER}"),
        ));
    }
    let folder = config.folder(root)?;
    if config.folder.is_some() && !folder.exists() {
        console::warning(format!(
            "{}, the `folder` under [notes], does not exist",
            folder.display()
        ));
    }
    folder.exists().then(|| fragments::read(root, &folder)).transpose()
}

fn compose(
    root: &Path,
    config: &Config,
    version: Option<&Version>,
    fragments: &[Fragment],
) -> String {
    let history = history::read(root, config);
    let title = match version {
        Some(version) if history.tagged.contains(version) => format!("Unreleased, after {version}"),
        Some(version) => format!("Release {version}"),
        None => "Unreleased".to_owned(),
    };
    entry::render(&title, fragments, &history.contributors, config)
}

/// Writes a fragment under the first free name, and returns its path.
fn create(folder: &Path, typed: &str, text: &str) -> Result<PathBuf> {
    let text = text.replace("\r\n", "\n");
    let checked = Name::parse(typed).and_then(|name| Fragment::new(name, &text));
    let Fragment { mut name, .. } = checked.map_err(|fault| {
        usage(
            format!("cannot add `{}`: {fault}", typed.escape_debug()),
            "write it like `tfci notes new 123.bugfix 'Fixed a crash.'`",
        )
    })?;
    while folder.join(name.path()).symlink_metadata().is_ok() {
        name.counter = name.counter.wrapping_add(1);
    }
    let path = folder.join(name.path());
    write_atomically(&path, format!("{}\n", text.trim_end()))?;
    Ok(path)
}
