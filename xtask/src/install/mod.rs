//! `tfci install`: builds a C library and lays it out under a prefix, as its archive is laid out.

mod cargo;
mod cmake;
mod library;
mod notices;
mod pkg_config;
mod sources;
mod tree;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

pub(crate) use self::cargo::{BuildOptions, Library};
use self::sources::Sources;
pub(crate) use self::sources::{header_paths, headers_in};
pub(crate) use self::tree::{Content, Entry};
use crate::error::{failure, usage};
use crate::project::Project;
use crate::{console, dist, version};

/// The `[dist]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "kebab-case")]
pub(crate) struct Config {
    package: Option<String>,
    features: Vec<String>,
    binaries: Option<Vec<String>>,
    headers: Option<Vec<PathBuf>>,
    licenses: Option<Vec<PathBuf>>,
    third_party_licenses: Option<String>,
    name: Option<String>,
    description: Option<String>,
    library_version: Option<String>,
    pub(crate) aliases: Vec<String>,
    pub(crate) profile: Option<String>,
    pub(crate) test_headers: Option<Vec<PathBuf>>,
    pub(crate) test_program: Option<PathBuf>,
    pub(crate) symbol_versions: Vec<String>,
    pub(crate) max_size: Option<dist::Size>,
    pub(crate) max_glibc: Option<dist::Glibc>,
}

impl Config {
    pub(crate) fn of(project: &Project) -> Config {
        project.config.dist.clone().unwrap_or_default()
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The folder that receives bin/, lib/ and include/
    #[arg(long, value_name = "FOLDER")]
    prefix: PathBuf,
    /// The Cargo profile to build with [default: release]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

/// What is known of the tree before the build. Making it refuses whatever can be refused.
pub(crate) struct Plan {
    pub(crate) config: Config,
    pub(crate) library: Library,
    /// For pkg-config and CMake.
    pub(crate) name: String,
    version: String,
    sources: Sources,
}

pub(crate) fn run(args: &Args, project: &Project) -> Result<()> {
    let plan = Plan::new(project)?;
    let prefix = prepare(&args.prefix)?;
    let options = BuildOptions::new(plan.profile(args.profile.as_deref()));
    let entries = plan.build(&project.root, &options)?;
    tree::install(&entries, &prefix)?;
    for entry in &entries {
        console::result(prefix.join(&entry.path).display());
    }
    Ok(())
}

impl Plan {
    pub(crate) fn new(project: &Project) -> Result<Plan> {
        let (root, config) = (&project.root, Config::of(project));
        let library = Library::select(root, &config)?;
        let name = config.name.clone().unwrap_or_else(|| library.name.clone());
        let version = match &config.library_version {
            Some(version) => version.clone(),
            None => version::read(root, &project.config.version)?
                .map_or(library.package.version.to_string(), |it| it.to_string()),
        };
        require_word("`name` under [dist]", &name)?;
        require_word("`library-version` under [dist]", &version)?;
        require_word("`third-party-licenses` under [dist]", notices::file_name(&config))?;
        for (index, alias) in config.aliases.iter().enumerate() {
            require_word("one of the `aliases` under [dist]", alias)?;
            if *alias == library.name || config.aliases[..index].contains(alias) {
                let cause =
                    format!("`aliases` under [dist] gives the library the name {alias} twice");
                return Err(usage(cause, "remove it from the list"));
            }
        }
        let sources = Sources::find(root, &library, &config)?;
        Ok(Plan { config, library, name, version, sources })
    }

    pub(crate) fn profile<'a>(&'a self, asked: Option<&'a str>) -> &'a str {
        asked.or(self.config.profile.as_deref()).unwrap_or("release")
    }

    /// The library comes before its links and both before the binaries, so that none ever lacks
    /// its target.
    pub(crate) fn build(&self, root: &Path, options: &BuildOptions) -> Result<Vec<Entry>> {
        let Plan { config, library, name, version, sources } = self;
        let built = library.build(root, options)?;
        let mut entries =
            library::entries(&built.library, &library.name, version, &config.aliases)?;
        let real_file = file_name(&entries[0].path);
        entries.extend(built.binaries.iter().map(|binary| Entry {
            path: Path::new("bin").join(file_name(binary)),
            content: Content::Executable(binary.clone()),
        }));
        let description = config.description.as_deref().or(library.package.description.as_deref());
        entries.push(pkg_config::entry(name, description.unwrap_or(name), version, &library.name));
        entries.extend(cmake::entries(name, version, &real_file));
        entries.extend(sources.entries());
        // A file of the project's own with that name takes the place of the generated one.
        let notices = notices::entry(&built.dependencies, config)?;
        entries.extend(notices.filter(|it| !sources.entries().any(|own| own.path == it.path)));
        Ok(entries)
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The value of `setting` becomes part of a file name and of the pkg-config and CMake files.
pub(crate) fn require_word(setting: &str, value: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_' | '+');
    if !value.is_empty() && !value.starts_with(['.', '-']) && value.chars().all(is_allowed) {
        return Ok(());
    }
    Err(usage(
        format!("{setting} is `{}`, which cannot be part of a file name", value.escape_debug()),
        "use letters and digits, with `.`, `-`, `_` or `+` between them",
    ))
}

/// Creates the prefix, and returns its absolute path.
fn prepare(prefix: &Path) -> Result<PathBuf> {
    // A shell leaves the tilde of `--prefix=~/x` alone, and a folder named `~` is hard to remove.
    if prefix.starts_with("~") {
        let cause = format!("the shell did not expand the `~` in {}", prefix.display());
        return Err(usage(cause, "write $HOME in its place"));
    }
    let create = || -> io::Result<PathBuf> {
        let libraries = prefix.join("lib");
        fs::create_dir_all(&libraries)?;
        tempfile::tempfile_in(libraries)?;
        prefix.canonicalize()
    };
    create().map_err(|error| {
        let cause = format!("cannot write to {}: {error}", prefix.display());
        failure(cause, "choose a `--prefix` folder that you may write to")
    })
}
