//! Recognizes what test runners and compilers print.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::Regex;

use super::Tally;

/// A compiler's message or a panic, with its place.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Diagnostic {
    pub(super) is_error: bool,
    pub(super) file: String,
    pub(super) line: u32,
    pub(super) column: Option<u32>,
    pub(super) message: String,
}

/// Adds up the closing lines of libtest, and plain ones like `3 passed, 0 failed`.
pub(crate) fn tally(log: &str) -> Option<Tally> {
    let mut sum: Option<Tally> = None;
    for line in log.lines().filter(|line| line.contains(" passed")) {
        let counts = match line.strip_prefix("test result: ") {
            Some(rest) => rest.split_once(". ").map_or(rest, |(_, counts)| counts),
            None => line,
        };
        let mut parts = counts.split([',', ';']).map(str::trim);
        let mut next = |words: &[&str]| {
            let (number, word) = parts.next()?.split_once(' ')?;
            words.contains(&word).then(|| number.parse::<u32>().ok().map(u64::from))?
        };
        if let (Some(passed), Some(failed)) = (next(&["passed"]), next(&["failed"])) {
            let sum = sum.get_or_insert_default();
            sum.passed += passed;
            sum.failed += failed;
            sum.skipped += next(&["ignored", "skipped"]).unwrap_or(0);
        }
    }
    sum
}

/// The tests that libtest or nextest call failed, in order of appearance.
pub(crate) fn failed_tests(log: &str) -> Vec<String> {
    let names = log.lines().filter_map(|line| {
        let verbose = || line.strip_prefix("test ")?.strip_suffix(" ... FAILED");
        let terse = || line.strip_suffix(" --- FAILED");
        let nextest = || Some(line.trim_start().strip_prefix("FAIL [")?.split_once("] ")?.1);
        verbose().or_else(terse).or_else(nextest).map(str::trim)
    });
    let mut names: IndexSet<&str> = names.collect();
    // With `--quiet`, the only mention is the indented list under the last `failures:`.
    for list in log.split("\nfailures:\n").skip(1) {
        names.extend(list.lines().map_while(|line| line.strip_prefix("    ")).map(str::trim));
    }
    names.into_iter().map(str::to_owned).collect()
}

/// The messages of rustc, gcc and clang, and the panics of tests.
pub(crate) fn diagnostics(log: &str) -> IndexSet<Diagnostic> {
    const PLACE: &str = r"(?<file>[^:\n]+):(?<line>[0-9]+)(:(?<column>[0-9]+))?";
    const LEVEL: &str = r"(fatal )?(?<level>error|warning)(\[[A-Z0-9]+\])?: (?<message>[^\n]*)";
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            format!(r"(?m)^{LEVEL}\n *--> {PLACE}"),
            format!(r"(?m)^{PLACE}: {LEVEL}"),
            format!(r"(?m)^thread '[^\n]*panicked at {PLACE}:\n(?<message>[^\n]*)"),
        ]
        .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
    });
    let found =
        PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(log)).filter_map(|found| {
            Some(Diagnostic {
                is_error: found.name("level").is_none_or(|level| level.as_str() == "error"),
                file: found["file"].trim().to_owned(),
                line: found["line"].parse().ok()?,
                column: found.name("column").and_then(|column| column.as_str().parse().ok()),
                message: found["message"].to_owned(),
            })
        });
    found.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closing_lines_add_up_and_skips_stay_skips() {
        let log = "test result: ok. 3 passed; 0 failed; 2 ignored; 0 measured\n\
                   the build passed, at last\n4 passed, 1 failed\n";
        assert_eq!(tally(log), Some(Tally { passed: 7, failed: 1, skipped: 2 }));
        assert_eq!(tally("nothing"), None);
    }

    #[test]
    fn each_failed_test_is_named_once() {
        let log = "test a::b ... FAILED\ntest c ... ok\n\nfailures:\n\n---- a::b stdout ----\n\
                   \nfailures:\n    a::b\n    quiet\n\n        FAIL [   0.1s] crate d\n";
        assert_eq!(failed_tests(log), ["a::b", "crate d", "quiet"]);
    }
}
