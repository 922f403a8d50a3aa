//! Release branches and patch releases.

use super::{add_note, check_refused, clone_of, project, release, remote};

#[test]
fn a_series_gets_its_branch_and_stays_there() {
    let repo = project("[release]\nbranch = \"r{major}.{minor}\"\n");
    release(&repo, "1.5.0-rc0 --execute --push").success();
    assert_eq!(remote(&repo, &["rev-parse", "r1.5"]), repo.git(&["rev-parse", "HEAD"]));
    check_refused(&repo, "final --execute", 1, &["git switch r1.5"]);
    check_refused(&clone_of(&repo), "final --execute", 1, &["git switch r1.5"]);

    repo.git(&["switch", "--quiet", "r1.5"]);
    release(&repo, "final --execute --push").success();
    check_refused(&repo, "minor --execute", 1, &["r1.5 is the branch of 1.5"]);
    assert_eq!(remote(&repo, &["describe", "r1.5"]), "v1.5.0");
    assert_eq!(remote(&repo, &["describe", "main"]), "v1.5.0-rc0");
}

#[test]
fn an_old_series_is_patched_after_a_newer_release() {
    let repo = project("");
    release(&repo, "minor --execute").success();
    check_refused(&repo, "1.4.1 --execute", 1, &["comes before", "branch"]);

    repo.git(&["switch", "--quiet", "--create", "release/1.4", "v1.4.0"]);
    add_note(&repo, "Grace", "2.bugfix", "Fixes two.");
    check_refused(&repo, "major --execute", 1, &["branch of 1.4"]);
    release(&repo, "patch --execute --push").success();
    let expected = "# Release 1.4.1\n\n### Bug Fixes and Other Changes\n\n* Fixes two. (#2)\n\n\
        ## Thanks to our Contributors\n\nThis release contains contributions from:\n\nGrace\n\n\
        # Release 1.4.0\n\nThe first.";
    assert_eq!(remote(&repo, &["show", "v1.4.1:RELEASE.md"]), expected);
}
