//! `tfci.toml`, Docker flags, presets' commands and steps' output.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| xtask::fuzzing::parse_settings(
    runnel_fuzz::scratch(),
    text
));
