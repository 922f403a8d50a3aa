//! `abi check` and `abi baseline`, on a small cdylib in a git repository.

use serde_json::Value;

use crate::support::{Outcome, Repo, assert_mentions};

const HEADER: &str = "typedef enum { DM_A = 2, DM_B = 3 } DM_Kind;\n\
    typedef struct { size_t struct_size; unsigned on : 1; int (*run)(const char*, ...); } DM_Ops;\n\
    struct DM_Handle;\n#define DM_SIZE sizeof(DM_Ops)\n#define DM_TWICE(x) (2 * (x))\n\
    int open_it(void);\nint close_it(void);\n";

/// What the first format says of that project. Every later tfci must go on reading this.
const STORED: &str = include_str!("format-1.json");

fn set_version(repo: &Repo, version: &str) {
    let package =
        format!("[package]\nname = \"demo\"\nversion = \"{version}\"\nedition = \"2021\"");
    repo.write("Cargo.toml", format!("{package}\n[lib]\ncrate-type = [\"cdylib\"]\n[workspace]\n"));
}

fn set_exports(repo: &Repo, names: &[&str]) {
    let function = |name| format!("#[no_mangle] pub extern \"C\" fn {name}() -> i32 {{ 0 }}\n");
    let functions: String = names.iter().map(function).collect();
    repo.write("src/lib.rs", functions + "#[no_mangle] pub static TABLE: [u8; 4] = [0; 4];\n");
}

fn released(version: &str) -> Repo {
    let repo = Repo::with_config("[abi]\n");
    set_version(&repo, version);
    set_exports(&repo, &["open_it", "close_it"]);
    repo.write("include/demo.h", HEADER).write(".gitignore", "target\n");
    repo.tfci(&["abi", "baseline"]).success();
    repo.commit("Release");
    repo.git(&["tag", &format!("v{version}")]);
    repo
}

#[track_caller]
fn check(repo: &Repo, code: i32, verdict_and_bump: [&str; 2]) -> Outcome {
    let outcome = repo.tfci(&["abi", "check", "--json"]);
    assert_eq!(outcome.code, code, "{}{}", outcome.stdout, outcome.stderr);
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!([&report["verdict"], &report["bump"]], verdict_and_bump);
    outcome
}

#[test]
fn removing_an_export_fails_the_check() {
    let repo = released("1.19.2");
    check(&repo, 0, ["compatible", "patch"]);
    set_exports(&repo, &["open_it", "close_it", "sync_it"]);
    check(&repo, 0, ["addition", "minor"]);

    set_exports(&repo, &["open_it"]);
    assert_mentions(
        &check(&repo, 1, ["break", "major"]).stdout,
        &["close_it", "no longer exported"],
    );
    set_version(&repo, "1.20.0-dev");
    check(&repo, 1, ["break", "major"]);
    set_version(&repo, "2.0.0-dev");
    check(&repo, 0, ["break", "major"]).success_saying(&["2.0.0-dev announces"]);
}

#[test]
fn before_version_one_a_break_takes_a_minor_bump() {
    let repo = released("0.3.1");
    repo.write("src/lib.rs", repo.read("src/lib.rs").replace('4', "8"));
    assert_mentions(&check(&repo, 1, ["break", "minor"]).stdout, &["TABLE", "4 bytes"]);
    repo.write("ci/tfci.toml", "[abi]\nignore = ['TAB*']\n");
    check(&repo, 0, ["compatible", "patch"]);
}

#[test]
fn swapped_enum_values_need_a_major_bump() {
    let repo = released("1.19.2");
    repo.write("include/demo.h", HEADER.replace("DM_A = 2, DM_B = 3", "DM_A = 3, DM_B = 2"));
    repo.commit("Swap two values");
    let words = ["DM_A: changed from 2 to 3", "DM_B: changed from 3 to 2", "major"];
    let outcome = repo.tfci(&["abi", "check"]);
    assert_mentions(&outcome.stdout, &words);
    outcome.failure(1, &["requires a major bump"]);
}

#[test]
fn the_stored_format_stays_as_it_is() {
    let repo = released("1.19.2");
    assert_eq!(repo.read("ci/abi.json"), STORED);

    // With a library at hand, nothing is built.
    repo.write("src/lib.rs", "broken");
    let check = |library| repo.tfci(&["abi", "check", "--library", library]);
    check("target/debug/libdemo.so").success();
    check("Cargo.toml").failure(2, &["not an ELF shared library"]);
    for (text, words) in [
        (STORED.replace("\"format\": 1", "\"format\": 2"), "upgrade tfci"),
        (STORED.replace("fn() -> i32", "fn("), "`fn(` is no type"),
        (STORED[..200].to_owned(), "restore it from git"),
    ] {
        repo.write("ci/abi.json", text);
        check("target/debug/libdemo.so").failure(2, &[words]);
    }
    std::fs::remove_file(repo.path().join("ci/abi.json")).unwrap();
    check("target/debug/libdemo.so").failure(2, &["no baseline", "abi baseline"]);
}
