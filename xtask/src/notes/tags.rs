//! The tags that mark releases.

use std::path::Path;

use anyhow::Result;

use super::Config;
use crate::git;
use crate::version::Version;

pub(crate) struct Tag {
    pub(crate) name: String,
    pub(crate) version: Version,
}

impl Config {
    pub(crate) fn tags(&self, root: &Path) -> Result<Vec<Tag>> {
        self.list_tags(root, &[])
    }

    /// Those at or before `HEAD`.
    pub(crate) fn merged_tags(&self, root: &Path) -> Result<Vec<Tag>> {
        self.list_tags(root, &["--merged", "HEAD"])
    }

    fn list_tags(&self, root: &Path, filter: &[&str]) -> Result<Vec<Tag>> {
        let names = git::read(root, &[&["tag", "--list", "--no-column"], filter].concat())?;
        let tag = |name: &str| {
            let version = Version::parse(match &self.tag_prefix {
                Some(prefix) => name.strip_prefix(prefix)?,
                None => name.strip_prefix('v').unwrap_or(name),
            })?;
            Some(Tag { name: name.to_owned(), version })
        };
        Ok(names.lines().filter_map(tag).collect())
    }

    /// With no prefix configured, a new tag has a `v` unless all the `earlier` ones lack it.
    pub(crate) fn tag_name(&self, version: &Version, earlier: &[Tag]) -> String {
        let is_bare = !earlier.is_empty() && !earlier.iter().any(|tag| tag.name.starts_with('v'));
        format!("{}{version}", self.tag_prefix.as_deref().unwrap_or(if is_bare { "" } else { "v" }))
    }
}
