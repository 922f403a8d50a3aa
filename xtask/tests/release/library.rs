//! A small cdylib with an ABI baseline and an archive, from a clone to a bare remote.

use super::support::{Outcome, Repo, assert_mentions};
use super::{add_note, check_refused, clone_of, header, publish, release, remote};

const CONFIG: &str = r#"
[version]
header = "include/tiny/version.h"
[notes]
[abi]
[dist]
profile = "dev"
headers = ["include"]
[release]
gate = ["test"]
branch = "r{major}.{minor}"
[jobs.test]
steps = ["cargo check --locked"]
"#;

const API: &str =
    "enum tiny_mode { TINY_FAST = 2, TINY_SAFE = 3 };\nconst char *tiny_version(void);\n";

const SOURCE: &str = r#"
#[no_mangle]
pub extern "C" fn tiny_version() -> *const u8 {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr()
}
"#;

const PROGRAM: &str = r#"
#include <stdio.h>
#include <tiny/tiny.h>
#include <tiny/version.h>
int main(void) {
  printf("%s %d.%d.%d%s", tiny_version(), LIB_MAJOR, LIB_MINOR, LIB_PATCH, LIB_VERSION_SUFFIX);
  return 0;
}
"#;

const ARCHIVE: &str = "build_output/libtiny.tar.gz";

/// A library that has released 1.19.2.
fn library(config: &str) -> Repo {
    let repo = Repo::with_config(config);
    repo.write(
        "Cargo.toml",
        "[package]\nname = \"tiny\"\nversion = \"1.19.2\"\nedition = \"2021\"\n\
         [lib]\ncrate-type = [\"cdylib\"]\n[workspace]\n",
    );
    repo.write("src/lib.rs", SOURCE).write(".gitignore", "/target\n").write("LICENSE", "Terms\n");
    repo.write("include/tiny/tiny.h", API).write("include/tiny/version.h", header([1, 19, 2]));
    repo.tfci(&["abi", "baseline"]).success();
    publish(&repo, "v1.19.2");
    repo
}

/// Checks the version that a C program sees in the archive's library and in its header.
#[track_caller]
fn check_archive(repo: &Repo, version: &str) {
    let user = Repo::without_git();
    user.write("main.c", PROGRAM);
    Outcome::of(user.program("tar").arg("xzf").arg(repo.path().join(ARCHIVE))).success();
    Outcome::of(user.program("cc").args(["main.c", "-Iinclude", "-Llib", "-ltiny", "-omain"]))
        .success();
    let printed = Outcome::of(user.program(user.path().join("main")).env("LD_LIBRARY_PATH", "lib"));
    assert_eq!(printed.success(), format!("{version} {version}"));
}

#[test]
fn a_clone_goes_through_candidates_a_final_release_and_a_patch() {
    let origin = library(CONFIG);
    let repo = clone_of(&origin);
    repo.write("include/tiny/tiny.h", format!("{API}int tiny_new(void);\n"));
    repo.write(
        "src/lib.rs",
        format!("{SOURCE}#[no_mangle] pub extern \"C\" fn tiny_new() -> i32 {{ 1 }}\n"),
    );
    for (request, version, author, note) in [
        ("rc", "1.20.0-rc0", "Ada", "1.feature"),
        ("rc", "1.20.0-rc1", "Bea", "2.bugfix"),
        ("final", "1.20.0", "Cy", "3.caveat"),
        ("patch", "1.20.1", "Dee", "4.bugfix"),
    ] {
        add_note(&repo, author, note, &format!("Note by {author}."));
        release(&repo, &format!("{request} --execute --push")).success();
        check_archive(&repo, version);
        assert_eq!(repo.git(&["status", "--porcelain"]), "");
        assert_eq!(remote(&origin, &["describe", "r1.20"]), format!("v{version}"));
        repo.git(&["switch", "--quiet", "r1.20"]);
    }

    let user = clone_of(&origin);
    user.git(&["switch", "--quiet", "--detach", "v1.20.1"]);
    assert_eq!(user.tfci(&["version", "check"]).success(), "1.20.1\n");
    assert_eq!(user.tfci(&["notes", "list"]).success(), "1.20.1\n1.20.0\n");
    assert_mentions(
        &user.tfci(&["notes", "show", "1.20.0"]).success(),
        &["by Ada", "by Bea", "by Cy"],
    );
    assert_eq!(user.read("RELEASE.md").matches("Note by").count(), 4);
    let abi = user.tfci(&["abi", "check", "--json"]).json();
    assert_eq!((&abi["baseline"], &abi["changes"]), (&"1.20.1".into(), &serde_json::json!([])));

    user.tfci(&["dist"]).success();
    let checksum = format!("{ARCHIVE}.sha256");
    assert_eq!(user.read(&checksum), repo.read(&checksum), "the tag gives another archive");
}

#[test]
fn an_archive_that_cannot_be_compiled_against_stops_the_release() {
    let listed = r#"["include/tiny/tiny.h", "include/tiny/version.h"]"#;
    let config = CONFIG.replace(r#"["include"]"#, listed).replace("[abi]\n", "");
    let repo = library(&config);
    repo.write("include/tiny/tiny.h", format!("#include \"detail.h\"\n{API}"));
    repo.write("include/tiny/detail.h", "/* New. */\n");
    add_note(&repo, "Ada", "1.bugfix", "Splits a header.");
    check_refused(&repo, "patch --execute", 1, &["detail.h", "as it was"]);
    assert!(!repo.has(ARCHIVE));

    repo.write("ci/tfci.toml", CONFIG).commit("Pack the whole folder");
    release(&repo, "patch --execute").success();
    check_archive(&repo, "1.19.3");
}

#[test]
fn swapped_enum_values_stop_a_patch_release() {
    let repo = library(CONFIG);
    repo.write("include/tiny/tiny.h", API.replace("2, TINY_SAFE = 3", "3, TINY_SAFE = 2"));
    repo.commit("Swap two values");
    let words = ["TINY_FAST", "TINY_SAFE", "from 2 to 3", "from 3 to 2", "major"];
    check_refused(&repo, "patch --execute", 1, &words);
}

#[test]
fn the_baseline_has_the_soname_of_the_new_version() {
    let repo = library(CONFIG);
    let link = r#"println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtiny.so.{}", env!("CARGO_PKG_VERSION_MAJOR"))"#;
    repo.write("build.rs", format!("fn main() {{ {link} }}\n"));
    add_note(&repo, "Ada", "1.breaking", "Has a SONAME.");
    release(&repo, "major --execute").success();
    assert_mentions(&repo.read("ci/abi.json"), &["libtiny.so.2"]);
    assert_eq!(repo.tfci(&["abi", "check", "--json"]).json()["verdict"], "compatible");
}
