//! What a fragment's path says: `[AREA/]NAME.KIND[.N][.md]`.

use crate::error::suggestion;

const KINDS: &[&str] = &[
    "breaking",
    "removal",
    "caveat",
    "feature",
    "bugfix",
    "security",
    "deprecation",
    "doc",
    "misc",
];

const EXTENSIONS: &[&str] = &["md", "markdown", "txt", "rst"];

#[derive(Debug)]
pub(super) struct Name {
    /// The folders above the file, outermost first.
    pub(super) areas: Vec<String>,
    /// An issue number or a few words.
    pub(super) stem: String,
    pub(super) kind: &'static str,
    /// Tells apart several fragments of one name and kind.
    pub(super) counter: u64,
}

impl Name {
    /// Reads a path relative to the fragments folder. The error says what is wrong with it.
    pub(super) fn parse(path: &str) -> Result<Name, String> {
        let mut areas: Vec<String> = path.split('/').map(str::to_owned).collect();
        if areas.iter().any(|part| matches!(part.trim(), "" | "." | "..")) {
            return Err("it is not a path inside the fragments folder".to_owned());
        }
        if path.contains(char::is_control) {
            return Err("its name has a control character".to_owned());
        }
        let file = areas.pop().unwrap_or_default();
        let mut parts: Vec<&str> = file.split('.').collect();
        parts.pop_if(|last| EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(last)));
        let counter = parts.last().and_then(|last| number(last));
        parts.pop_if(|_| counter.is_some());

        let Some((typed, stem)) = parts.split_last().filter(|(_, stem)| !stem.concat().is_empty())
        else {
            return Err("its name is not NAME.KIND.md".to_owned());
        };
        let kind = KINDS.iter().find(|kind| kind.eq_ignore_ascii_case(typed)).ok_or_else(|| {
            format!("`{typed}` is not a kind; {}", suggestion(typed, KINDS.iter().copied()))
        })?;
        Ok(Name { areas, stem: stem.join("."), kind, counter: counter.unwrap_or(0) })
    }

    pub(super) fn issue(&self) -> Option<u64> {
        number(&self.stem)
    }

    /// The path in its usual spelling.
    pub(super) fn path(&self) -> String {
        let Name { areas, stem, kind, counter, .. } = self;
        let folders: String = areas.iter().map(|area| format!("{area}/")).collect();
        let counter = if *counter == 0 { String::new() } else { format!(".{counter}") };
        format!("{folders}{stem}.{kind}{counter}.md")
    }
}

/// Digits alone: `parse` would also take `+12`, which names a fragment without an issue.
fn number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(path: &str, usual: &str, issue: Option<u64>) {
        let name = Name::parse(path).unwrap();
        assert_eq!((name.path().as_str(), name.issue()), (usual, issue));
    }

    #[test]
    fn towncrier_names_are_read() {
        check("123.feature.md", "123.feature.md", Some(123));
        check("123.feature.1.md", "123.feature.1.md", Some(123));
        check("007.Bugfix.RST", "007.bugfix.md", Some(7));
        check("+12.doc", "+12.doc.md", None);
        check("fix-1.2.3.bugfix", "fix-1.2.3.bugfix.md", None);
        check("lite/C API/feature.misc.2", "lite/C API/feature.misc.2.md", None);
    }

    #[test]
    fn other_names_are_refused() {
        for path in ["notes.md", "feature.md", ".feature.md", "1.2.md", "md", "/1.doc", "../1.doc"]
        {
            assert!(Name::parse(path).is_err(), "{path}");
        }
    }
}
