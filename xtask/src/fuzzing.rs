//! Parsers that no command reaches without running the text, or without an engine.

use std::collections::BTreeMap;
use std::path::Path;

use crate::config::Config;
use crate::container::{Build, RunFlags};
use crate::pipeline::{Plan, Selection};
use crate::presets::Trace;
use crate::report::findings;

/// Reads `text` as each kind of setting and output. Refusing it is fine; a panic is not.
pub fn parse_settings(root: &Path, text: &str) {
    if let Ok(config) = Config::parse(text) {
        drop(Plan::new(&config, &Selection::default()));
    }

    let words = shlex::split(text).unwrap_or_default();
    drop(Build::parse(root, &words));
    drop(RunFlags::parse(root, words));

    let commands = text.lines().flat_map(|line| ["preset", "1", line].map(str::to_owned));
    let trace = Trace::new(root, &commands.collect::<Vec<_>>(), str::to_owned);
    trace.origin("TFCI_A");
    trace.warnings(&BTreeMap::from([("TFCI_A".to_owned(), vec![])]), &BTreeMap::new());

    drop((findings::tally(text), findings::failed_tests(text), findings::diagnostics(text)));
}
