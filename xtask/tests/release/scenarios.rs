//! Ways in which releases go wrong. Those that need a built library are in `library`.

use std::fs;

use super::support::{Outcome, Repo, assert_mentions};
use super::{add_note, check_refused, clone_of, header, project, publish, release, remote};

#[test]
fn a_header_that_lags_behind_the_tag_stops_the_release() {
    let repo = Repo::with_config("[version]\nheader = \"v.h\"\n");
    repo.write("v.h", header([1, 11, 1]) + "#define LIB_VERSION \"1.11.1\"\n");
    repo.write("Cargo.toml", "[package]\nname = \"lib\"\nversion = \"1.11.2\"\n");
    publish(&repo, "v1.11.2");
    let words = ["v.h:1 says 1.11.1", "Cargo.toml:3 says 1.11.2"];
    repo.tfci(&["version", "check"]).failure(1, &words);
    check_refused(&repo, "1.11.3 --execute", 1, &words);

    repo.tfci(&["version", "set", "1.11.2"]).success();
    repo.commit("Correct the header");
    release(&repo, "1.11.3 --execute").success();
}

#[test]
fn several_crates_share_one_entry_commit_and_tag() {
    let repo = Repo::new();
    repo.write(
        "Cargo.toml",
        "[workspace]\nmembers = [\"crates/*\"]\npackage.version = \"0.3.0\"\n",
    );
    for name in ["a", "b", "c"] {
        let manifest = format!("[package]\nname = \"{name}\"\nversion.workspace = true\n");
        repo.write(&format!("crates/{name}/Cargo.toml"), manifest);
    }
    repo.write("CHANGELOG.md", "# Changelog\n\n## [0.3.0] - 2025-01-01\n\n- Old.\n");
    repo.write("release-notes/1.bugfix.md", "Fixes one.");
    publish(&repo, "v0.3.0");

    for folder in [".", "crates/b"] {
        let clone = clone_of(&repo);
        let mut command = clone.command(&["release", "0.3.1", "--execute"]);
        Outcome::of(command.current_dir(clone.path().join(folder))).success();
        assert_eq!(clone.tfci(&["notes", "list"]).success(), "0.3.1\n0.3.0\n");
        assert_eq!(clone.git(&["log", "--format=%s"]), "Release 0.3.1\nStart");
        assert_eq!(clone.git(&["tag"]), "v0.3.0\nv0.3.1");
    }
}

#[test]
fn a_second_run_finishes_the_same_version() {
    let refuse_tags = "[[ $1 != prepared ]] || ! grep -q refs/tags";
    for (hook, script) in [("pre-push", "exit 1"), ("reference-transaction", refuse_tags)] {
        let repo = project("");
        let hook = format!(".git/hooks/{hook}");
        repo.write_script(&hook, script);
        release(&repo, "minor --execute --push").failure(1, &["1.5.0 is committed", "again"]);
        assert_mentions(&release(&repo, "minor --push").success(), &["Finish 1.5.0"]);

        fs::remove_file(repo.path().join(hook)).unwrap();
        repo.commit("Remove the cause");
        release(&repo, "minor --execute --push").success();
        assert_eq!(remote(&repo, &["tag"]), "v1.4.0\nv1.5.0");
        assert_eq!(remote(&repo, &["log", "-1", "--format=%s", "v1.5.0"]), "Release 1.5.0");
    }
}

#[test]
fn an_unfinished_release_comes_before_any_other() {
    let repo = project("");
    repo.git(&["config", "tag.gpgSign", "true"]);
    repo.git(&["config", "gpg.program", "false"]);
    release(&repo, "minor --execute").failure(1, &["1.5.0 is committed"]);
    check_refused(&repo, "major --execute", 1, &["release 1.5.0 --execute"]);

    repo.git(&["push", "--quiet", "origin", "main"]);
    let clone = clone_of(&repo);
    check_refused(&clone, "minor --execute", 1, &["no tag", "release 1.5.0 --execute"]);
    release(&clone, "1.5.0 --execute").success();
    assert_eq!(clone.git(&["show", "v1.5.0:RELEASE.md"]).matches("Adds one.").count(), 1);
}

#[test]
fn a_dependency_with_the_same_number_stays() {
    let pyproject = |version: &str| {
        format!(
            "[project]\ndependencies = [\"alpha>=1.0.1\", \"beta>=61.0.1\"]\nversion = \"{version}\"\n"
        )
    };
    let repo = Repo::new();
    repo.write("pyproject.toml", pyproject("1.0.1"));
    publish(&repo, "v1.0.1");
    assert_eq!(repo.tfci(&["version", "bump", "patch"]).success(), "1.0.2\n");
    assert_eq!(repo.read("pyproject.toml"), pyproject("1.0.2"));
}

#[test]
fn no_note_vanishes() {
    let repo = project("");
    repo.write("release-notes/fix-1.2.3.bugfix", "Dotted.")
        .write("release-notes/7.bugfx.md", "Misspelt.");
    repo.commit("Add notes");
    repo.tfci(&["notes", "build", "1.5.0"]).failure(1, &["7.bugfx.md"]);
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    check_refused(&repo, "minor --execute", 1, &["7.bugfx.md"]);

    repo.git(&["mv", "release-notes/7.bugfx.md", "release-notes/7.bugfix.md"]);
    repo.commit("Correct a name");
    release(&repo, "minor --execute").success();
    assert_mentions(&repo.read("RELEASE.md"), &["Adds one.", "Dotted.", "Misspelt."]);
}

#[test]
fn candidates_fold_into_the_final_release() {
    let repo = project("");
    release(&repo, "2.0.0 --execute").success();
    let before = repo.read("RELEASE.md");
    for (author, name, version) in [
        ("Cy", "lite/2.feature", "2.1.0-rc0"),
        ("bea", "3.bugfix", "2.1.0-rc1"),
        ("Al", "lite/4.feature", "2.1.0"),
    ] {
        add_note(&repo, author, name, &format!("Note by {author}."));
        release(&repo, &format!("{version} --execute")).success();
        assert_mentions(&repo.tfci(&["notes", "show", version]).success(), &[author, "Cy"]);
        assert_mentions(&repo.tfci(&["notes", "draft"]).success(), &["No changes"]);
    }
    let entry = "# Release 2.1.0\n\n### Major Features and Improvements\n\n\
        * `lite`\n    * Note by Cy. (#2)\n    * Note by Al. (#4)\n\n\
        ### Bug Fixes and Other Changes\n\n* Note by bea. (#3)\n\n\
        ## Thanks to our Contributors\n\nThis release contains contributions from:\n\n\
        Al, bea, Cy, Manager\n\n";
    assert_eq!(repo.read("RELEASE.md"), format!("{entry}{before}"));
}
