//! Eight faults that people report of tools that build in containers.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;

use crate::rig::{Checkout, Relay, build_image, docker, engine_socket, inspect};
use crate::support::{Outcome, Repo, STUBBORN_STEP, assert_mentions, signal, spawn, wait_until};
use crate::{Needs, Test};

pub const TESTS: &[Test] = &[
    ("cancelled_but_still_running", Needs::Nothing, cancelled_but_still_running),
    ("the_change_that_did_not_take", Needs::Nothing, the_change_that_did_not_take),
    ("one_target_folder_two_c_libraries", Needs::BuildImage, one_target_folder_two_c_libraries),
    ("a_linked_worktree", Needs::BuildImage, a_linked_worktree),
    ("whose_files_are_these", Needs::Nothing, whose_files_are_these),
    ("whose_files_on_a_rootless_engine", Needs::Nothing, whose_files_on_a_rootless_engine),
    ("docker_ps_works_the_tool_does_not", Needs::Nothing, docker_ps_works_the_tool_does_not),
    ("two_runs_at_once", Needs::Nothing, two_runs_at_once),
    ("the_toolchain_that_was_not_used", Needs::Nothing, the_toolchain_that_was_not_used),
];

fn cancelled_but_still_running() {
    let repo = Checkout::new(&format!(
        "jobs.stubborn.steps = ['''{STUBBORN_STEP}''']\njobs.quick.steps = ['true']\n\
         jobs.slow = {{ steps = ['''{STUBBORN_STEP}'''], timeout = '3s' }}"
    ));
    repo.tfci(&["ci", "quick"]).success();
    let container = repo.container();
    let started_at = inspect(&container)["State"]["StartedAt"].clone();
    let (ci, exec) = (["ci", "stubborn"], ["exec", "--", "bash", "-c", STUBBORN_STEP]);
    for (arguments, number) in
        [(&ci[..], libc::SIGINT), (&ci, libc::SIGTERM), (&exec, libc::SIGINT), (&ci, libc::SIGKILL)]
    {
        repo.prepare_stubborn_step();
        let child = spawn(&mut repo.command(arguments));
        wait_until("the step runs", || repo.has("started"));
        assert!(repo.has_stubborn_processes());
        signal(&child, number);
        let outcome = Outcome::of_child(child);
        if number == libc::SIGKILL {
            wait_until("the step ends", || !repo.has_stubborn_processes());
        } else {
            outcome.failure(130, &["interrupted"]);
            assert!(!repo.has_stubborn_processes());
        }
    }
    repo.tfci(&["ci", "slow"]).failure(1, &["timed out"]);
    assert!(!repo.has_stubborn_processes());
    repo.tfci(&["ci", "quick"]).success();
    assert_eq!(
        inspect(&container)["State"]["StartedAt"],
        started_at,
        "the container was not even restarted"
    );
}

fn the_change_that_did_not_take() {
    let repo = Checkout::new(
        r#"jobs.a.inputs = ["ci"]
           jobs.a.steps = ['mkdir -p "$CARGO_TARGET_DIR"; echo "${TFCI_A-unset}" >>"$CARGO_TARGET_DIR/seen"; cat "$CARGO_TARGET_DIR/seen" >seen']"#,
    );
    repo.tfci_with(&[("TFCI_A", "1")], &["ci"]).success_saying(&["created the container"]);
    let first = repo.container();
    repo.tfci_with(&[("TFCI_A", "2")], &["ci"]).success_saying(&["reusing the container"]);
    repo.tfci(&["ci"]).success();
    repo.tfci(&["ci"]).success();
    assert_eq!((repo.statuses().as_str(), repo.container()), ("a=cached", first.clone()));

    let flags = [("TFCI_DOCKER_ARGS", "--shm-size=32m")];
    repo.tfci_with(&flags, &["ci"]).success_saying(&["recreating", "--shm-size=32m"]);
    let second = repo.container();
    assert_eq!(inspect(&second)["HostConfig"]["ShmSize"], 32 << 20);
    repo.make_image(&repo.image);
    repo.tfci_with(&flags, &["ci"]).success_saying(&["recreating", "the image changed"]);
    assert!(first != second && second != repo.container());
    assert_eq!(repo.read("seen"), "1\n2\nunset\nunset\nunset\n", "every run kept the build folder");
}

fn one_target_folder_two_c_libraries() {
    let config = "jobs.a = { steps = ['cargo run', 'echo \"$CARGO_TARGET_DIR\" >folder'], toolchains = ['current'] }";
    let repo = Checkout::in_image(Repo::named("a crate"), &build_image(), config);
    let package =
        |name: &str| format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n");
    repo.write("Cargo.toml", package("a") + "[dependencies]\nb.path = '../b'\n");
    repo.write("build.rs", "fn main() { println!(\"cargo::rerun-if-changed=build.rs\") }");
    repo.write("src/main.rs", "fn main() { println!(\"{}\", b::c::TEXT) }");
    // Path dependencies outside the checkout, one behind the other.
    repo.write("../b/Cargo.toml", package("b") + "[dependencies]\nc.path = '../c'\n");
    repo.write("../b/src/lib.rs", "pub use c;");
    repo.write("../c/Cargo.toml", package("c"))
        .write("../c/src/lib.rs", "pub const TEXT: &str = \"far\";");
    let run = |enable: &str| {
        repo.tfci_with(&[("TFCI_DOCKER_ENABLE", enable)], &["ci"]).success_saying(&["\nfar\n"]);
        (repo.read("build_output/logs/a@current.log").contains("Compiling"), repo.read("folder"))
    };
    let (host, container) = (run("0"), run("1"));
    assert!(host.0 && container.0 && host.1 != container.1);
    assert_eq!((run("0"), run("1")), ((false, host.1), (false, container.1)));
}

fn a_linked_worktree() {
    let main = Repo::new();
    main.commit("first");
    let worktree = Repo::named("linked tree");
    main.git(&["worktree", "add", "--quiet", "-b", "side", worktree.path().to_str().unwrap()]);
    let commit = worktree.commit("second");
    let repo = Checkout::in_image(
        worktree,
        &build_image(),
        "jobs.a.steps = ['git rev-parse HEAD >seen; git status']",
    );
    let mount = format!("-v {}:/extra:ro", repo.beside("extra").display());
    repo.tfci_with(&[("TFCI_DOCKER_ARGS", &mount)], &["ci"]).success();
    assert_eq!(repo.read("seen").trim(), commit);
}

fn whose_files_are_these() {
    let repo = Checkout::new(
        r#"jobs.a.steps = ['mkdir -p made "$CARGO_TARGET_DIR"; touch made/file "$HOME/file"']"#,
    );
    let mut user = repo.path().metadata().unwrap().uid();
    let mut command = repo.command(&["ci"]);
    // Root would own the files in any case, so become someone whom the image does not know.
    if user == 0 {
        user = 54321;
        fs::copy(env!("CARGO_BIN_EXE_tfci"), repo.beside("tfci")).unwrap();
        Outcome::of(repo.program("chown").args(["-R", &user.to_string()]).arg(repo.beside("")))
            .success();
        let socket = engine_socket().unwrap();
        command = repo.program(repo.beside("tfci"));
        command
            .arg("ci")
            .uid(user)
            .gid(socket.metadata().unwrap().gid())
            .env("HOME", repo.beside(""));
        command
            .env("DOCKER_HOST", format!("unix://{}", socket.display()))
            .env("PATH", "/usr/bin:/bin");
    }
    Outcome::of(&mut command).success();
    assert!(repo.has("made/file"));
    let strangers = Outcome::of(repo.program("find").args([".", "!", "-uid", &user.to_string()]));
    assert_eq!(strangers.success(), "");
}

fn whose_files_on_a_rootless_engine() {
    let repo = Checkout::new("jobs.a.steps = ['id -u']");
    let reply = r#"{"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"]}"#;
    let relay = Relay::start(&repo.beside("rootless.sock"), Some(("GET /info", 200, reply)));
    let mut command = repo.command(&["container", "up", "--json"]);
    // With a group of its own, root too would get something else than 0:0 from a normal engine.
    if repo.path().metadata().unwrap().uid() == 0 {
        command.gid(54321);
    }
    let said = Outcome::of(command.env("DOCKER_HOST", relay.address())).json();
    assert_eq!(inspect(said["container"]["id"].as_str().unwrap())["Config"]["User"], "0:0");
}

fn docker_ps_works_the_tool_does_not() {
    let repo = Checkout::new("jobs.a.steps = ['true']");
    let relay = Relay::start(&repo.beside("unusual.sock"), None);
    let settings = repo.beside("docker").display().to_string();
    docker(&[
        "--config",
        &settings,
        "context",
        "create",
        "odd",
        "--docker",
        &format!("host={}", relay.address()),
    ]);
    let run = |context: &[(&str, &str)]| {
        let mut command = repo.command(&["ci"]);
        command
            .env_remove("DOCKER_HOST")
            .env_remove("DOCKER_CONTEXT")
            .env("DOCKER_CONFIG", &settings);
        Outcome::of(command.envs(context.iter().copied()))
    };
    run(&[("DOCKER_CONTEXT", "odd")]).success();
    assert!(relay.was_used());
    docker(&["--config", &settings, "context", "use", "odd"]);
    drop(relay);
    run(&[]).failure(1, &["unusual.sock", "context `odd`", "config.json"]);
    run(&[("DOCKER_CONTEXT", "gone")]).failure(1, &["`gone`", "DOCKER_CONTEXT"]);
}

fn two_runs_at_once() {
    let config = "jobs.a.steps = ['touch started; until [[ -e go ]]; do sleep 0.05; done']";
    let (one, other) = (Checkout::new(config), Checkout::new(config));
    let runs = [&one, &other].map(|repo| spawn(&mut repo.command(&["ci", "--json"])));
    wait_until("both run", || one.has("started") && other.has("started"));

    // These want another container than the one in use, and must wait for it.
    let waiting = [&["ci"][..], &["exec", "--", "ls"]].map(|arguments| {
        let mut child = spawn(one.command(arguments).env("TFCI_DOCKER_ARGS", "--shm-size=32m"));
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().starts_with("waiting for another run")));
        child
    });
    one.write("go", "");
    other.write("go", "");
    let [first, second] =
        runs.map(|run| Outcome::of_child(run).json()["cells"][0]["container"].take());
    assert!(first.is_string() && first != second);
    for child in waiting {
        Outcome::of_child(child).success();
    }
}

fn the_toolchain_that_was_not_used() {
    let repo = Checkout::new(
        r#"toolchains.a = { rust = "1.2", path = "../a" }
           toolchains.b = { rust = "1.3", path = "../b" }
           jobs.j.toolchains = ["a", "b"]
           jobs.j.steps = ['echo "$(rustc -V) $("$RUSTC" -V) ${CARGO-} ${CARGO_MANIFEST_DIR-}" >>seen']"#,
    );
    for (folder, version) in [("a", "1.2.0"), ("b", "1.3.0"), ("outer", "9.9.9")] {
        repo.write_script(&format!("../{folder}/bin/rustc"), "");
        repo.write(&format!("../{folder}/bin/rustc"), format!("#!/bin/sh\necho rustc {version}\n"));
    }
    let outer = repo.beside("outer").display().to_string();
    let (rustc, path) =
        (format!("{outer}/bin/rustc"), format!("{outer}/bin:{}", std::env::var("PATH").unwrap()));
    for enable in ["0", "1"] {
        let mut variables =
            vec![("TFCI_DOCKER_ENABLE", enable), ("RUSTC", &rustc), ("PATH", &path)];
        variables.extend(
            ["CARGO", "RUSTUP_TOOLCHAIN", "CARGO_MANIFEST_DIR"].map(|name| (name, outer.as_str())),
        );
        repo.write("seen", "").tfci_with(&variables, &["ci", "--jobs", "1"]).success();
        assert_eq!(repo.read("seen"), "rustc 1.2.0 rustc 1.2.0  \nrustc 1.3.0 rustc 1.3.0  \n");
        variables.push(("TFCI_TOOLCHAIN_B", "../a"));
        repo.tfci_with(&variables, &["ci", "--keep-going"])
            .failure(1, &["asks for Rust 1.3", "rustc 1.2.0"]);
        assert_eq!(repo.statuses(), "j@a=passed j@b=failed");
    }
    let outcome =
        repo.tfci(&["exec", "--", "touch", &repo.beside("a/bin/rustc").display().to_string()]);
    assert_mentions(&outcome.stderr, &["Read-only"]);
}
