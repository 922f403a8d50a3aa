//! Lays out one release's entry in the manner of TensorFlow's RELEASE.md.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::fragments::Fragment;
use super::name::Section;
use super::{Config, ISSUE_PLACEHOLDER, markdown};

const INDENT: &str = "    ";

#[derive(Default)]
struct Area<'a> {
    notes: Vec<Note<'a>>,
    /// Where each text is in `notes`: fragments that say the same share one bullet.
    positions: HashMap<&'a str, usize>,
    /// Keyed by the lowercase name first, to sort without regard to case.
    children: BTreeMap<(String, &'a str), Area<'a>>,
}

struct Note<'a> {
    text: &'a str,
    issues: BTreeSet<u64>,
}

pub(super) fn render(
    title: &str,
    fragments: &[Fragment],
    contributors: &[String],
    config: &Config,
) -> String {
    let mut sections: BTreeMap<Section, Area> = BTreeMap::new();
    for fragment in fragments {
        sections.entry(fragment.name.section).or_default().add(fragment);
    }

    let mut entry = format!("# {title}\n");
    if let Some(product) = &config.product {
        entry += &format!("\n## {product}\n");
    }
    if sections.is_empty() {
        entry += "\nNo changes have been noted.\n";
    }
    for (section, area) in &sections {
        entry += &format!("\n### {}\n\n", section.title());
        area.write(&mut entry, "", config);
    }
    if !contributors.is_empty() {
        let names: Vec<String> = contributors.iter().map(|name| markdown::escape(name)).collect();
        entry += "\n## Thanks to our Contributors\n\nThis release contains contributions from:\n\n";
        entry += &(names.join(", ") + "\n");
    }
    entry
}

impl<'a> Area<'a> {
    fn add(&mut self, fragment: &'a Fragment) {
        let area =
            fragment.name.areas.iter().fold(self, |area, name| {
                area.children.entry((name.to_lowercase(), name)).or_default()
            });
        for text in &fragment.notes {
            let position = *area.positions.entry(text).or_insert_with(|| {
                area.notes.push(Note { text, issues: BTreeSet::new() });
                area.notes.len() - 1
            });
            area.notes[position].issues.extend(fragment.name.issue());
        }
    }

    fn write(&self, entry: &mut String, margin: &str, config: &Config) {
        for note in &self.notes {
            write_bullet(entry, margin, &note.with_links(config));
        }
        for ((_, name), area) in &self.children {
            let is_identifier = !name.contains([' ', '`']);
            let label =
                if is_identifier { format!("`{name}`") } else { markdown::escape(name) + ":" };
            write_bullet(entry, margin, &label);
            area.write(entry, &format!("{margin}{INDENT}"), config);
        }
    }
}

impl Note<'_> {
    fn with_links(&self, config: &Config) -> String {
        let link = |issue: &u64| match &config.issue_url {
            Some(url) => {
                format!("[#{issue}]({})", url.replace(ISSUE_PLACEHOLDER, &issue.to_string()))
            }
            None => format!("#{issue}"),
        };
        if self.issues.is_empty() {
            return self.text.to_owned();
        }
        let links: Vec<String> = self.issues.iter().map(link).collect();
        let gap = if markdown::ends_in_prose(self.text) { " " } else { "\n\n" };
        format!("{}{gap}({})", self.text, links.join(", "))
    }
}

fn write_bullet(entry: &mut String, margin: &str, text: &str) {
    for (index, line) in text.lines().enumerate() {
        if !line.is_empty() {
            entry.extend([margin, if index == 0 { "* " } else { "  " }, line]);
        }
        entry.push('\n');
    }
}
