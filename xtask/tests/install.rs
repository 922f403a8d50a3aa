//! `tfci install`, on a tiny library.

mod support;

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use libtest_mimic::{Arguments, Trial};
use support::{Outcome, Repo};

fn main() {
    let lacks = |program| Command::new(program).arg("--version").output().is_err();
    let lacks_c_tools = lacks("pkg-config") || lacks("cc");
    if lacks_c_tools {
        eprintln!("warning: pkg-config or cc is missing, so no C program is built");
    }
    let trial = |name: &str, test: fn()| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let trials = vec![
        trial("a_c_program_builds_against_a_moved_prefix", c_program)
            .with_ignored_flag(lacks_c_tools),
        trial("defaults_suit_a_plain_cdylib", defaults),
        trial("installing_again_replaces_files_whole", reinstall),
        trial("mistakes_are_refused_before_the_build", mistakes),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn library() -> Repo {
    let repo = Repo::new();
    repo.write(
        "Cargo.toml",
        "[package]\nname = \"tiny-lib\"\nversion = \"0.3.1\"\nedition = \"2021\"\n\
         description = \"Tiny #1\\nlibrary\"\n[lib]\ncrate-type = [\"cdylib\"]\n\
         [workspace]\nmembers = [\"tool\"]\n",
    );
    set_answer(&repo, "42");
    repo.write("tool/Cargo.toml", "[package]\nname = \"tool\"\nedition = \"2021\"\n");
    repo.write("tool/src/main.rs", "fn main() { println!(\"tool\"); }\n");
    repo.write("include/tiny/tiny.h", "int answer(void);\n");
    repo.write("LICENSE", "Terms\n");
    repo
}

fn set_answer(repo: &Repo, answer: &str) {
    repo.write(
        "src/lib.rs",
        format!("#[no_mangle] pub extern \"C\" fn answer() -> i32 {{ {answer} }}\n"),
    );
}

fn install(repo: &Repo) -> Outcome {
    repo.tfci(&["install", "--profile", "dev", "--prefix", "my prefix"])
}

fn c_program() {
    let repo = library();
    repo.write(
        "build.rs",
        "fn main() { println!(\"cargo:rustc-cdylib-link-arg=-Wl,-soname,libtiny_lib.so.2\"); }",
    );
    repo.write(
        "ci/tfci.toml",
        "[dist]\nname = \"tiny\"\nlibrary-version = \"2.22.0\"\nbinaries = [\"tool\"]\n",
    );
    repo.write("main.c", "#include <stdio.h>\n#include <tiny/tiny.h>\nint main(void) { printf(\"%d\\n\", answer()); }\n");
    install(&repo).success();

    let prefix = repo.path().join("moved prefix");
    fs::rename(repo.path().join("my prefix"), &prefix).unwrap();
    let link = |name| fs::read_link(prefix.join("lib").join(name)).unwrap();
    assert_eq!(link("libtiny_lib.so"), Path::new("libtiny_lib.so.2"));
    assert_eq!(link("libtiny_lib.so.2"), Path::new("libtiny_lib.so.2.22.0"));

    let script = "pkg-config --modversion tiny; eval \"cc main.c $(pkg-config --cflags --libs tiny)\"; \
                  ./a.out; 'moved prefix/bin/tool'";
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(repo.path());
    shell
        .env("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"))
        .env("LD_LIBRARY_PATH", prefix.join("lib"));
    assert_eq!(Outcome::of(&mut shell).success(), "2.22.0\n42\ntool\n");
}

fn defaults() {
    let repo = library();
    let mut from_subfolder = repo.command(&["install", "--profile=dev", "--prefix=../my prefix"]);
    let printed = Outcome::of(from_subfolder.current_dir(repo.path().join("src"))).success();
    let paths: Vec<&str> =
        printed.lines().map(|line| line.split_once("my prefix/").unwrap().1).collect();
    let expected = [
        "lib/libtiny_lib.so",
        "lib/pkgconfig/tiny_lib.pc",
        "lib/cmake/tiny_lib/tiny_lib-config.cmake",
        "lib/cmake/tiny_lib/tiny_lib-config-version.cmake",
        "LICENSE",
        "include/tiny/tiny.h",
    ];
    assert_eq!(paths, expected);
    assert!(printed.lines().all(|path| Path::new(path).is_file()));
    let pkg_config = repo.read("my prefix/lib/pkgconfig/tiny_lib.pc");
    assert!(
        pkg_config.contains("Description: Tiny \\#1 library\nVersion: 0.3.1\n"),
        "{pkg_config}"
    );
}

fn reinstall() {
    let repo = library();
    install(&repo).success();
    let path = repo.path().join("my prefix/lib/libtiny_lib.so");
    let (old, mut in_use) = (fs::read(&path).unwrap(), fs::File::open(&path).unwrap());

    set_answer(&repo, "broken");
    install(&repo).failure(1, &["cannot find value `broken`", "build failed"]);
    assert_eq!(fs::metadata(&path).unwrap().ino(), in_use.metadata().unwrap().ino());

    set_answer(&repo, "43");
    install(&repo).success();
    let mut still_open = Vec::new();
    in_use.read_to_end(&mut still_open).unwrap();
    assert!(still_open == old, "the library in use was overwritten");
    assert!(fs::read(&path).unwrap() != old, "the library was not replaced");
}

fn mistakes() {
    let repo = library();
    for (setting, words) in [
        ("package = \"tiny-lob\"", "did you mean `tiny-lib`?"),
        ("binaries = [\"tol\"]", "did you mean `tool`?"),
        ("headers = [\"api\"]", "api, which is not a folder"),
        ("licenses = [\"COPYING\"]", "COPYING, which is not a file"),
        ("name = \"../x\"", "file name"),
    ] {
        repo.write("ci/tfci.toml", format!("[dist]\n{setting}\n"));
        install(&repo).failure(2, &[words]);
    }
    repo.write("ci/tfci.toml", "").write("my prefix", "a file");
    install(&repo).failure(1, &["cannot write to my prefix"]);
    assert!(!repo.path().join("target/debug").exists());
}
