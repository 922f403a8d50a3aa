//! The licences of the crates that a build used, gathered in one file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Config;
use super::sources::licenses_in;
use super::tree::{Content, Entry};
use crate::files;

pub(super) fn file_name(config: &Config) -> &str {
    config.third_party_licenses.as_deref().unwrap_or("THIRD_PARTY_LICENSES")
}

/// Each text appears once, under all the crates that carry it. `None` if there are no crates.
pub(super) fn entry(manifests: &BTreeSet<PathBuf>, config: &Config) -> Result<Option<Entry>> {
    let mut crates_by_text: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for manifest in manifests {
        let cannot = |path: &PathBuf| format!("cannot read {}", path.display());
        let table: toml::Table =
            toml::from_str(&files::read_text(manifest)?).with_context(|| cannot(manifest))?;
        let field = |key: &str| table.get("package")?.get(key)?.as_str();
        let words = [field("name"), field("version")].into_iter().flatten();
        let mut title = words.collect::<Vec<_>>().join(" ");
        title.extend(field("license").map(|license| format!(" ({license})")));

        let folder = manifest.parent().unwrap_or(manifest);
        let mut paths = licenses_in(folder);
        paths.extend(field("license-file").map(|it| folder.join(it)).filter(|it| it.is_file()));
        let mut texts = Vec::new();
        for path in &paths {
            let bytes = fs::read(path).with_context(|| cannot(path))?;
            texts.push(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").trim_end().to_owned());
        }
        if texts.is_empty() {
            texts.push("The package holds no licence file.".to_owned());
        }
        for text in texts {
            crates_by_text.entry(text).or_default().insert(title.clone());
        }
    }
    let rule = "=".repeat(80);
    let section = |(text, crates): (String, BTreeSet<String>)| {
        format!("{rule}\n{}\n{rule}\n\n{text}\n", Vec::from_iter(crates).join("\n"))
    };
    let mut sections: Vec<String> = crates_by_text.into_iter().map(section).collect();
    sections.sort();
    let content = Content::Text(sections.join("\n"));
    Ok((!sections.is_empty()).then(|| Entry { path: file_name(config).into(), content }))
}
