//! `tfci dist`, on a small cdylib in a git repository. GNU tar and sha256sum judge the results.

mod support;

use std::process::Command;

use libtest_mimic::{Arguments, Trial};
use support::{Outcome, Repo, assert_mentions};

const ARCHIVE: &str = "build_output/libdemo-cpu-linux-x86_64.tar.gz";

fn main() {
    let lacks_cmake = Command::new("cmake").arg("--version").output().is_err();
    let tests: [(&str, fn()); 6] = [
        ("the_archive_has_the_official_layout_as_install_does", layout),
        ("the_same_commit_gives_the_same_bytes", reproducible),
        ("a_header_that_is_not_packed_is_named", unpacked_header),
        ("limits_are_enforced", limits),
        ("the_projects_own_program_must_succeed", own_program),
        ("cmake_finds_the_unpacked_archive", cmake),
    ];
    let trials = tests.map(|(name, test)| {
        let run = move || {
            test();
            Ok(())
        };
        Trial::test(name, run).with_ignored_flag(lacks_cmake && name.starts_with("cmake"))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}

fn project() -> Repo {
    let repo = Repo::new();
    let manifest = "[package]\nname = \"demo\"\nversion = \"1.4.2\"\nedition = \"2021\"\n\
        [lib]\ncrate-type = [\"cdylib\"]\n[dependencies]\nhelper = { path = \"vendor/helper\" }\n\
        [workspace]\nexclude = [\"vendor\"]\n";
    // The path of the generated file ends up in the library, as the place of a panic.
    let build = r#"fn main() {
        println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,libdemo.so.1");
        let code = "fn checked(n: i32) -> i32 { assert!(n > 0); n }";
        std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", code).unwrap();
    }"#;
    let library = r#"include!(concat!(env!("OUT_DIR"), "/made.rs"));
        #[no_mangle] pub extern "C" fn answer() -> i32 { checked(helper::answer()) }"#;
    let helper =
        "[package]\nname = \"helper\"\nversion = \"0.2.0\"\nlicense = \"MIT\"\nedition = \"2021\"";
    repo.write("Cargo.toml", manifest).write("build.rs", build).write("src/lib.rs", library);
    repo.write("vendor/helper/Cargo.toml", helper).write("vendor/helper/LICENSE", "Helper's terms");
    repo.write("vendor/helper/src/lib.rs", "pub fn answer() -> i32 { 42 }");
    repo.write("include/demo/demo.h", "int answer(void);\n").write("LICENSE", "Terms\n");
    repo.write("main.c", "#include <demo/demo.h>\nint main(void) { return answer() - 42; }\n");
    repo.write("ci/envs/linux", "TFCI_LIB_SUFFIX=-cpu-linux-x86_64\n");
    configure(&repo, "aliases = ['demo_framework']");
    repo.commit("Start");
    repo
}

fn configure(repo: &Repo, settings: &str) {
    repo.write("ci/tfci.toml", format!("presets = ['linux']\n[dist]\n{settings}\n"));
}

fn dist(repo: &Repo) -> Outcome {
    repo.tfci(&["dist"])
}

#[track_caller]
fn shell(repo: &Repo, script: &str) -> String {
    let mut shell = repo.program("sh");
    shell.args(["-ec", script]).env("tfci", env!("CARGO_BIN_EXE_tfci")).env("archive", ARCHIVE);
    Outcome::of(shell.env("LC_ALL", "C")).success()
}

fn layout() {
    let repo = project();
    assert_mentions(&dist(&repo).success(), &[ARCHIVE]);
    let script =
        "(cd build_output; sha256sum --quiet --check *.sha256); mkdir out; tar -xpf $archive -C out
        find out ! -type d -printf '%P %m %l\\n' | sed 's/ $//' | sort";
    let expected = "LICENSE 644
THIRD_PARTY_LICENSES 644
include/demo/demo.h 644
lib/cmake/demo/demo-config-version.cmake 644
lib/cmake/demo/demo-config.cmake 644
lib/libdemo.so 777 libdemo.so.1
lib/libdemo.so.1 777 libdemo.so.1.4.2
lib/libdemo.so.1.4.2 755
lib/libdemo_framework.so 777 libdemo_framework.so.1
lib/libdemo_framework.so.1 777 libdemo_framework.so.1.4.2
lib/libdemo_framework.so.1.4.2 777 libdemo.so.1.4.2
lib/pkgconfig/demo.pc 644
";
    assert_eq!(shell(&repo, script), expected);
    let notices = repo.read("out/THIRD_PARTY_LICENSES");
    assert_mentions(&notices, &["helper 0.2.0 (MIT)", "Helper's terms"]);
    shell(
        &repo,
        "cc main.c -Iout/include -Lout/lib -ldemo -ldemo_framework; LD_LIBRARY_PATH=out/lib ./a.out",
    );
    shell(&repo, "$tfci install --prefix in; diff -r --no-dereference -x libdemo.so.1.4.2 in out");
}

fn reproducible() {
    let repo = project();
    // The project's own flags must still reach rustc.
    repo.write(".cargo/config.toml", "[build]\nrustflags = ['--cfg', 'flagged']\n");
    repo.write(
        "src/lib.rs",
        repo.read("src/lib.rs") + "#[cfg(not(flagged))] compile_error!(\"\");",
    );
    repo.commit("Add flags");
    shell(
        &repo,
        "unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS; $tfci dist
         umask 077; other=\"../it's some/where else\"; git clone --quiet . \"$other\"
         (cd \"$other\"; find . -exec touch -d 2011-01-01 {} +; TZ=Asia/Tokyo $tfci dist)
         cmp $archive \"$other/$archive\"",
    );
}

fn unpacked_header() {
    let repo = project();
    dist(&repo).success();
    repo.write("generated/extra.h", "typedef int extra;\n").write("generated/demo/more.h", "");
    for (include, name) in [("\"extra.h\"", "extra.h"), ("<demo/more.h>", "demo/more.h")] {
        repo.write("include/demo/demo.h", format!("#include {include}\nint answer(void);\n"));
        let outside = repo.path().join("generated");
        repo.tfci_with(&[("CPATH", outside.to_str().unwrap())], &["dist"]).failure(1, &[name]);
        assert!(!repo.has(ARCHIVE));
    }
    configure(&repo, "headers = ['include', 'generated']");
    dist(&repo).success();

    repo.write("include/demo/wrapper.h", "namespace demo {}\n");
    dist(&repo).failure(1, &["wrapper.h", "test-headers"]);
    configure(&repo, "headers = ['include', 'generated']\ntest-headers = ['demo/demo.h']");
    dist(&repo).success();
}

fn limits() {
    let repo = project();
    for (setting, code, words) in [
        ("max-size = '1 KiB'", 1, ["the limit is 1 KiB", "max-size"]),
        ("max-glibc = '2.2.5'", 1, ["libdemo.so.1.4.2 needs glibc 2.", "allowed is 2.2.5"]),
        ("symbol-versions = ['V1']", 1, ["lacks the symbol version V1", "version script"]),
        ("max-size = 'big'", 2, ["tfci.toml:3", "20 MB"]),
        ("max-glibc = 'new'", 2, ["tfci.toml:3", "2.28"]),
        ("aliases = ['demo']", 2, ["aliases", "twice"]),
    ] {
        configure(&repo, setting);
        dist(&repo).failure(code, &words);
        assert!(!repo.has(ARCHIVE));
    }
    // As text, 2.100 would come before the versions in use.
    configure(&repo, "max-size = '50 MB'\nmax-glibc = '2.100'");
    dist(&repo).success();
    repo.tfci_with(&[("TFCI_LIB_SUFFIX", "/../x")], &["dist"]).failure(2, &["TFCI_LIB_SUFFIX"]);
}

fn own_program() {
    let repo = project();
    configure(&repo, "test-program = 'main.c'");
    dist(&repo).success();
    repo.write("vendor/helper/src/lib.rs", "pub fn answer() -> i32 { 45 }");
    dist(&repo).failure(1, &["main.c fails", "exit status: 3"]);
}

fn cmake() {
    let repo = project();
    dist(&repo).success();
    let configure = |version: &str| {
        let lists = format!(
            "cmake_minimum_required(VERSION 3.16)\nproject(client C)\n\
             find_package(Demo {version} REQUIRED)\nadd_executable(client main.c)\n\
             target_link_libraries(client demo::demo)\n"
        );
        repo.write("CMakeLists.txt", lists);
        let prefix = format!("-DCMAKE_PREFIX_PATH={}/my prefix", repo.path().display());
        Outcome::of(repo.program("cmake").args(["-B", "client", &prefix]))
    };
    shell(&repo, "mkdir 'my prefix'; tar -xf $archive -C 'my prefix'");
    configure("1.5").failure(1, &["1.4.2"]);
    configure("0.9").failure(1, &["1.4.2"]);
    configure("1.2").success();
    configure("").success();
    shell(&repo, "cmake --build client; client/client");
}
