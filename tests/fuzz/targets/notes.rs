//! Fragments and changelogs.
#![no_main]

use runnel_fuzz::{tfci, write};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    write("RELEASE.md", text);
    write("release-notes/1.feature.md", text);
    tfci("notes list");
    tfci("notes build 1.1.0");
});
