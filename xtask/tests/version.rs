//! `tfci version` and `tfci version check`.

mod support;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use support::{Outcome, Repo};

const NUMBERS: &str = "#define LIB_MAJOR 1\n#define LIB_MINOR 2\n#define LIB_PATCH 3\n";

fn cases_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/release/headers")
}

fn cases(list: &str) -> Vec<Value> {
    let text = fs::read_to_string(cases_folder().join("expected.json")).unwrap();
    let cases = serde_json::from_str::<Value>(&text).unwrap()[list].as_array().unwrap().clone();
    assert!(!cases.is_empty());
    cases
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// Reads a recorded header outside any repository, with or without its macros' names.
fn read_case(case: &Value, named: bool) -> Outcome {
    let header = cases_folder().join(case["file"].as_str().unwrap());
    let mut flags = vec![format!("--header={}", header.display())];
    flags.extend(strings(&case["defines"]).iter().map(|define| format!("-D{define}")));
    if named {
        for (role, name) in case["macros"].as_object().into_iter().flatten() {
            let role = role.trim_end_matches("_pep440");
            if !matches!(role, "level" | "serial") {
                flags.push(format!("--macro={role}={}", name.as_str().unwrap()));
            }
        }
        flags.extend(case["packing"].as_str().map(|formula| format!("--packing={formula}")));
    }
    Outcome::of(Repo::without_git().command(&["version", "--json"]).args(flags))
}

#[test]
fn recorded_headers_are_read() {
    for (case, named) in cases("cases").iter().flat_map(|case| [(case, true), (case, false)]) {
        let outcome = read_case(case, named);
        if case["needs_configuration"] == true && !named {
            outcome.failure(1, &["--macro"]);
            continue;
        }
        let answer = outcome.json();
        for key in ["version", "suffix", "pep440"] {
            assert_eq!(answer[key], case[key], "{key} of {}, named: {named}", case["file"]);
        }
    }
}

#[test]
fn recorded_faults_are_refused() {
    for case in cases("errors") {
        read_case(&case, true).failure(1, &strings(&case["message_names"]));
    }
}

fn read(source: &str, flags: &[&str]) -> Outcome {
    let repo = Repo::without_git();
    repo.write("v.h", source);
    repo.tfci(&[&["version", "--header", "v.h"], flags].concat())
}

/// Checks the version of `NUMBERS` followed by `rest`.
#[track_caller]
fn check(rest: &str, expected: &str) {
    assert_eq!(read(&format!("{NUMBERS}{rest}"), &[]).success().trim(), expected);
}

#[track_caller]
fn check_refused(rest: &str, words: &[&str]) {
    read(&format!("{NUMBERS}{rest}"), &[]).failure(1, words);
}

#[test]
fn macros_mean_what_they_mean_in_c() {
    check("#undef LIB_PATCH\n#define LIB_PATCH 010\n", "1.2.8");
    check("#undef LIB_PATCH\n#define LIB_PATCH ((unsigned char)0x10 >> 1 | 1)\n", "1.2.9");
    check("#undef LIB_PATCH\n#define LIB_PATCH UINT32_C(7)\n", "1.2.7");
    check("#undef LIB_PATCH\n#define J(a, b) a ## b\n#define LIB_PATCH J(4, 2)\n", "1.2.42");
    check("#define Q(...) #__VA_ARGS__\n#define LIB_VERSION_SUFFIX \"-\" Q(rc1)\n", "1.2.3-rc1");
    check("char *s = \"/*\";\n#define LIB_VERSION_SUFFIX \"-rc1\" // */\n", "1.2.3-rc1");
    check("// gone \\\n#define LIB_VERSION_SUFFIX \"-rc1\"\n", "1.2.3");
    check(
        "#if LIB_MAJOR > 1\n#elif LIB_MINOR\n#define LIB_PRERELEASE \"a1\"\n#endif\n",
        "1.2.3-alpha1",
    );
    check("#define LIB_RELEASE_LEVEL 0xB\n#define LIB_RELEASE_SERIAL 4\n", "1.2.3-beta4");
}

#[test]
fn neighbours_are_not_taken_for_the_version() {
    check("#define LIB_TAG \"log\"\n#define LIB_SUFFIX \".so\"\n#define LIB_BUILD 99\n", "1.2.3");
    check("#define LIB_ABI_MAJOR 9\n#define LIB_ABI_MINOR 0\n#define LIB_ABI_PATCH 0\n", "1.2.3");
    check("#define ZLIB_REQUIRED_VERSION \"1.2.11\"\n", "1.2.3");
    let string_only = "#define HTTP_VERSION \"4.5.6\"\n#define HTTP_PATCH 28\n";
    assert_eq!(read(string_only, &[]).success(), "4.5.6\n");
}

#[test]
fn guesses_are_refused() {
    check_refused(
        "#define LIB_VERSION \"1.2.3\" LIB_VERSION_SUFFIX\n",
        &["LIB_VERSION_SUFFIX", "-D"],
    );
    check_refused("#define LIB_REVISION 4\n", &["LIB_PATCH", "LIB_REVISION"]);
    check_refused("#define LIB_VERSION_SUFFIX FROM_ELSEWHERE\n", &["v.h:4", "FROM_ELSEWHERE"]);
    check_refused("#define LIB_VERSION_SUFFIX \"-$(id)\"\n", &["v.h:4", "letters"]);
    check_refused(
        "#define LIB_VERSION_SUFFIX \"-rc1\"\n#define LIB_VERSION \"1.2.3-rc2\"\n",
        &["v.h:5", "1.2.3-rc1", "1.2.3-rc2"],
    );
}

#[test]
fn only_conditions_that_change_the_version_need_settling() {
    let suffix = "#define LIB_VERSION_SUFFIX \"-dev\"\n";
    check("#ifdef _WIN32\n#define LIB_EXPORT x\n#endif\n", "1.2.3");
    check(&format!("#ifndef LIB_VERSION_SUFFIX\n{suffix}#endif\n"), "1.2.3-dev");
    check(&format!("#ifdef _WIN32\n{suffix}#else\n{suffix}#endif\n"), "1.2.3-dev");
    check(&format!("#if 0 && NIGHTLY\n{suffix}#endif\n"), "1.2.3");
    check_refused(&format!("#if LEVEL > 2\n{suffix}#endif\n"), &["v.h:4", "LEVEL"]);
    check_refused(&format!("#ifdef A\n#ifdef NIGHTLY\n{suffix}#endif\n#endif\n"), &["NIGHTLY"]);

    let indirect =
        format!("{NUMBERS}#ifdef NIGHTLY\n#define DEV 1\n#else\n#define DEV 0\n#endif\n");
    let source = format!("{indirect}#if DEV\n{suffix}#endif\n");
    read(&source, &[]).failure(1, &["NIGHTLY", "LIB_VERSION_SUFFIX", "1.2.3-dev"]);
    assert_eq!(read(&source, &["-D", "NIGHTLY"]).success(), "1.2.3-dev\n");
    assert_eq!(read(&source, &["-U", "NIGHTLY"]).success(), "1.2.3\n");
}

#[test]
fn installed_headers_are_read_past_their_guards() {
    let guard = "#include <missing.h>\n#ifndef LIB_INSIDE\n#error don't include this directly\n";
    for source in [format!("{guard}#endif\n{NUMBERS}"), format!("{guard}#else\n{NUMBERS}#endif\n")]
    {
        assert_eq!(read(&source, &[]).success(), "1.2.3\n");
    }
}

#[test]
fn the_librarys_own_includes_are_followed() {
    let repo = Repo::without_git();
    repo.write("include/lib/lib.h", format!("#include <lib/detail/tag.h>\n{NUMBERS}"));
    repo.write(
        "include/lib/detail/tag.h",
        "#include \"../lib.h\"\n#include \"vendored.h\"\n#define LIB_VERSION_TAG \"rc4\"\n",
    );
    repo.write("include/lib/detail/vendored.h", "#define OTHER_VERSION \"9.9.9\"\n");
    assert_eq!(repo.tfci(&["version", "--header", "include/lib/lib.h"]).success(), "1.2.3-rc4\n");
}

#[test]
fn tensorflows_bazel_file_is_read() {
    let repo = Repo::without_git();
    repo.write(
        "v.bzl",
        "# TF_VERSION = \"1.0.0\"\nTF_VERSION = \"2.21.0\"\nA, B, C = TF_VERSION.split(\".\")\n",
    );
    let outcome = repo.tfci(&["version", "--header", "v.bzl", "-DTF_VERSION_SUFFIX=\"-rc0\""]);
    assert_eq!(outcome.success(), "2.21.0-rc0\n");
}

#[test]
fn a_packed_number_is_checked_against_the_parts() {
    let flags = ["--macro=packed=LIB_VERSION_NUM", "--packing=major<<16 | minor<<8 | patch"];
    let source = |packed| format!("{NUMBERS}#define LIB_VERSION_NUM {packed}\n");
    assert_eq!(read(&source("0x010203"), &flags).success(), "1.2.3\n");
    read(&source("0x010202"), &flags).failure(1, &["0x010202", "1.2.3"]);
    read(&source("1"), &[flags[0], "--packing=major"]).failure(2, &["does not pack"]);
}

#[test]
fn broken_and_explosive_headers_get_an_error() {
    let patch = |body: &str| format!("#undef LIB_PATCH\n#define LIB_PATCH {body}\n");
    check_refused("#if 1\n", &["v.h:4", "#endif"]);
    check_refused("#endif\n", &["v.h:4", "no #if"]);
    check_refused("/* cut", &["v.h:4", "never ends"]);
    check_refused(&"#if 1\n".repeat(50_000), &["nested"]);
    for body in ["LIB_PATCH", "1/0", "-1", "99999999999999999999", &"(".repeat(50_000)] {
        check_refused(&patch(body), &["LIB_PATCH", "not a number"]);
    }
    let doubling: String = (0..50).map(|n| format!("#define M{n} M{0} M{0}\n", n + 1)).collect();
    check_refused(&(doubling + &patch("M0")), &["too large"]);
    read("#\0d\0e\0f\0", &[]).failure(2, &["UTF-16"]);
}

#[test]
fn bad_flags_are_usage_errors() {
    read(NUMBERS, &["--macro", "mayor=X"]).failure(2, &["did you mean `major`"]);
    read(NUMBERS, &["-D", "=1"]).failure(2, &["NAME=VALUE"]);
    Repo::new().tfci(&["version", "--header", "none.h"]).failure(2, &["none.h"]);
    Repo::new().tfci(&["version"]).failure(2, &["--header"]);
}

/// A workspace at 1.2.3-rc1, beside crates that have other versions.
fn project() -> Repo {
    let repo = Repo::new();
    repo.write("ci/tfci.toml", "[version]\nheader = \"v.h\"\n");
    repo.write("v.h", format!("{NUMBERS}#define LIB_VERSION_SUFFIX \"-rc1\"\n"));
    repo.write(
        "Cargo.toml",
        "[workspace]\nmembers = [\"crates/*\"]\npackage.version = \"1.2.3-rc1\"\n",
    );
    repo.write("crates/a/Cargo.toml", "[package]\nname = \"a\"\nversion.workspace = true\n");
    repo.write("crates/b/Cargo.toml", "[package]\nname = \"b\"\nversion = \"0.0.1\"\n");
    repo.write("Cargo.lock", lock("1.2.3-rc1"));
    repo.write(
        "pyproject.toml",
        "[project]\nversion = \"1.2.3rc1\"\ndependencies = [\"x>=1.0\"]\n",
    );
    repo
}

fn lock(version: &str) -> String {
    format!(
        "[[package]]\nname = \"a\"\nversion = \"{version}\"\n\
         [[package]]\nname = \"a\"\nversion = \"0.5.0\"\nsource = \"registry+elsewhere\"\n\
         [[package]]\nname = \"b\"\nversion = \"0.0.1\"\n"
    )
}

#[test]
fn check_names_each_file_that_disagrees() {
    let repo = project();
    assert_eq!(repo.tfci(&["version", "check"]).success(), "1.2.3-rc1\n");

    repo.write("Cargo.lock", lock("1.2.2"));
    repo.write("pyproject.toml", "[tool.poetry]\nversion = \"1.2.3\"\n");
    let words = [
        "v.h:1 says 1.2.3-rc1",
        "Cargo.lock:3 says 1.2.2",
        "pyproject.toml:2 says 1.2.3, not 1.2.3rc1",
    ];
    repo.tfci(&["version", "check"]).failure(1, &words);
    repo.tfci(&["version", "check", "--header", "v.h"]).success();
}

#[test]
fn check_finds_a_header_that_lags_behind() {
    let repo = project();
    repo.write("v.h", NUMBERS);
    repo.tfci(&["version", "check"])
        .failure(1, &["v.h:1 says 1.2.3\n", "Cargo.toml:3 says 1.2.3-rc1"]);
}

#[test]
fn without_a_header_the_version_is_cargos() {
    let repo = project();
    repo.write("ci/tfci.toml", "").write("v.h", "");
    assert_eq!(repo.tfci(&["version", "check"]).success(), "1.2.3-rc1\n");
}

#[test]
fn configured_macros_apply_to_the_configured_header_only() {
    let repo = Repo::new();
    repo.write("ci/tfci.toml", "[version]\nheader = \"v.h\"\nmacros = { major = \"A\", minor = \"B\" }\ndefines = [\"B=7\"]\n");
    repo.write("v.h", "#define A 4\n").write("other.h", NUMBERS);
    assert_eq!(repo.tfci(&["version"]).success(), "4.7.0\n");
    assert_eq!(repo.tfci(&["version", "--header", "./v.h", "-DB=8"]).success(), "4.8.0\n");
    assert_eq!(repo.tfci(&["version", "--header", "other.h"]).success(), "1.2.3\n");
}

#[test]
fn steps_see_the_version() {
    let repo = project();
    let script = "echo $TF_VER_MAJOR $TF_VER_MINOR $TF_VER_PATCH $TF_VER_SUFFIX $TF_VER_SHORT \
                  $TF_VER_FULL $TF_VER_PYTHON";
    let seen = |nightly| {
        let variables = [
            ("TFCI_DOCKER_ENABLE", "0"),
            ("SOURCE_DATE_EPOCH", "1767225600"),
            ("TFCI_NIGHTLY_UPDATE_VERSION_ENABLE", nightly),
        ];
        repo.tfci_with(&variables, &["exec", "--", "sh", "-c", script]).success()
    };
    assert_eq!(seen("0"), "1 2 3 -rc1 1.2 1.2.3-rc1 1.2.3rc1\n");
    assert_eq!(seen("1"), "1 2 3 -dev20260101 1.2 1.2.3-dev20260101 1.2.3.dev20260101\n");
}
