//! The container's life: flags, deaths, GPUs and the `container` command.

use std::fs::{self, File};
use std::process::Command;

use crate::rig::{Checkout, Relay, docker, inspect};
use crate::support::{Outcome, STUBBORN_STEP, assert_mentions, spawn, wait_until};
use crate::{Needs, Test};

pub const TESTS: &[Test] = &[
    (
        "run_flags_mean_what_they_mean_to_docker",
        Needs::Nothing,
        run_flags_mean_what_they_mean_to_docker,
    ),
    ("a_killed_container_is_a_failure", Needs::Nothing, a_killed_container_is_a_failure),
    ("a_lost_engine_is_a_failure", Needs::Nothing, a_lost_engine_is_a_failure),
    ("a_missing_toolkit_is_named", Needs::NoToolkit, a_missing_toolkit_is_named),
    ("only_chosen_variables_enter", Needs::Nothing, only_chosen_variables_enter),
    ("exec_relays_every_byte", Needs::Nothing, exec_relays_every_byte),
    ("a_new_checkout_at_an_old_path", Needs::Nothing, a_new_checkout_at_an_old_path),
    ("the_images_own_toolchain_comes_first", Needs::Nothing, the_images_own_toolchain_comes_first),
    ("the_container_command", Needs::Nothing, the_container_command),
];

fn run_flags_mean_what_they_mean_to_docker() {
    let repo = Checkout::new("");
    repo.write("vars", "# comment\nFROM_FILE=a b\n");
    let folder = repo.beside("").display().to_string();
    let flags = format!(
        "--cap-add CAP_SYS_PTRACE --cap-drop=CAP_MKNOD --security-opt seccomp=unconfined --shm-size 1.5G -m512m \
         --cpus 0.5 --ipc host --network=none --group-add 44 --device /dev/null:/dev/other:r --ulimit nofile=64:128 \
         --tmpfs /scratch:size=1m -v {folder}:/bound:ro --add-host db:127.0.0.1 --env-file vars -e A=b=c -e UNSET \
         --pids-limit 99 -h builder -u 1:2 --init --read-only=false"
    );
    let said =
        repo.tfci_with(&[("TFCI_DOCKER_ARGS", &flags)], &["container", "up", "--json"]).json();
    let ours = inspect(said["container"]["id"].as_str().unwrap());
    let mut create = repo.program("docker");
    let id = Outcome::of(create.arg("create").args(flags.split(' ')).args([&repo.image, "sleep"]))
        .success();
    let theirs = inspect(id.trim());
    docker(&["rm", id.trim()]);
    let keys = "CapAdd CapDrop SecurityOpt ShmSize Memory NanoCpus IpcMode NetworkMode GroupAdd Devices Ulimits \
                Tmpfs Binds ExtraHosts PidsLimit Init ReadonlyRootfs";
    for key in keys.split(' ') {
        assert!(!theirs["HostConfig"][key].is_null(), "{key}");
        assert_eq!(ours["HostConfig"][key], theirs["HostConfig"][key], "{key}");
    }
    let set = |variable: &&serde_json::Value| variable.as_str().unwrap().contains('=');
    let variables = |it: &serde_json::Value| {
        it["Config"]["Env"].as_array().unwrap().iter().filter(set).cloned().collect::<Vec<_>>()
    };
    assert_eq!(variables(&ours), variables(&theirs));
    assert!(["Hostname", "User"].iter().all(|key| ours["Config"][key] == theirs["Config"][key]));
    repo.tfci_with(&[("TFCI_DOCKER_ARGS", "--frobnicate")], &["container", "up"])
        .failure(2, &["--frobnicate"]);
}

fn a_killed_container_is_a_failure() {
    let repo = Checkout::new(
        "jobs.a.steps = ['echo $TFCI_CONTAINER >id; touch started; [[ -e go ]] || sleep 600']",
    );
    for action in [&["kill"][..], &["rm", "--force"]] {
        repo.prepare_stubborn_step();
        let child = spawn(&mut repo.command(&["ci"]));
        wait_until("the step runs", || repo.has("started"));
        docker(&[action, &[repo.read("id").trim()]].concat());
        Outcome::of_child(child).failure(1, &["a failed"]);
        assert_eq!(repo.statuses(), "a=failed");
    }
    repo.write("go", "").tfci(&["ci"]).success();
}

fn a_lost_engine_is_a_failure() {
    let repo = Checkout::new(&format!("jobs.a.steps = ['''{STUBBORN_STEP}''']"));
    let relay = Relay::start(&repo.beside("engine.sock"), None);
    repo.prepare_stubborn_step();
    let child = spawn(repo.command(&["ci"]).env("DOCKER_HOST", relay.address()));
    wait_until("the step runs", || repo.has("started"));
    drop(relay);
    Outcome::of_child(child).failure(1, &["lost the container or the engine", "engine.sock"]);
    wait_until("the step ends", || !repo.has_stubborn_processes());
}

fn a_missing_toolkit_is_named() {
    let repo = Checkout::new("jobs.a = { steps = ['touch ran'], gpu = true }");
    let words = ["NVIDIA Container Toolkit", "nvidia-ctk"];
    for flags in ["--gpus all", "--runtime=nvidia", "--device nvidia.com/gpu=all"] {
        repo.tfci_with(&[("TFCI_DOCKER_ARGS", flags)], &["ci"]).failure(1, &words);
        assert!(
            repo.tfci(&["container", "status", "--json"]).json()["container"].is_null(),
            "a leftover"
        );
    }
    let reply = r#"{"message": "CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=all"}"#;
    let newer = Relay::start(&repo.beside("newer.sock"), Some(("/start", 500, reply)));
    let variables =
        [("TFCI_DOCKER_ARGS", "--device nvidia.com/gpu=all"), ("DOCKER_HOST", &newer.address())];
    repo.tfci_with(&variables, &["ci"]).failure(1, &words);

    repo.tfci(&["ci"]).success_saying(&["skipped", "--gpus all"]);
    assert_eq!(repo.statuses(), "a=skipped");
    assert!(!repo.has("ran"));
}

fn only_chosen_variables_enter() {
    let repo = Checkout::new(
        "pass-env = ['CHOSEN']\nversion.header = 'v.h'\njobs.a.steps = ['env >seen']\n\
         jobs.b = { steps = ['test -z \"${TFCI_CONTAINER-}\"'], host = true }",
    );
    repo.write("v.h", "#define V_MAJOR 1\n#define V_MINOR 2\n#define V_PATCH 3\n");
    let variables = [("CHOSEN", "a $b"), ("PRIVATE", "1"), ("TFCI_UPLOAD_TOKEN", "hunter22")];
    repo.tfci_with(&variables, &["ci"]).success();
    let seen = repo.read("seen");
    assert_mentions(
        &seen,
        &["CHOSEN=a $b\n", "TF_VER_FULL=1.2.3\n", "TFCI_UPLOAD_TOKEN=hunter22\n"],
    );
    assert!(
        !seen.contains("PRIVATE") && !inspect(&repo.container()).to_string().contains("hunter22")
    );
}

fn exec_relays_every_byte() {
    let repo = Checkout::new("");
    let bytes: Vec<u8> = (0..3_000_000_u32).map(|index| (index % 251) as u8).collect();
    repo.write("input", &bytes);
    let mut command =
        repo.command(&["exec", "--", "bash", "-c", "cat; echo \"$0\" >&2; exit 7", "$(x) y"]);
    let output = command.stdin(File::open(repo.path().join("input")).unwrap()).output().unwrap();
    assert!(output.stdout == bytes && output.stderr.ends_with(b"$(x) y\n"));
    assert_eq!(output.status.code(), Some(7));
    repo.tfci(&["exec", "--", "no-such-program"]).failure(127, &["no-such-program"]);
}

fn a_new_checkout_at_an_old_path() {
    let repo = Checkout::new("jobs.a.steps = ['cat marker']");
    repo.write("marker", "old").tfci(&["ci"]).success();
    fs::rename(repo.path(), repo.beside("moved")).unwrap();
    Outcome::of(Command::new("cp").arg("-r").arg(repo.beside("moved")).arg(repo.path())).success();
    repo.write("marker", "new").tfci(&["ci"]).success_saying(&["was replaced", "\nnew\n"]);
}

fn the_images_own_toolchain_comes_first() {
    let repo = Checkout::new("jobs.a = { steps = ['true'], toolchains = ['stable'] }");
    repo.write_script("../tree/usr/bin/rustc", "")
        .write("../tree/usr/bin/rustc", "#!/bin/sh\necho rustc 1.2.3\n");
    repo.make_image(&repo.image);
    assert_eq!(repo.tfci(&["ci", "--json"]).json()["cells"][0]["rustc"], "rustc 1.2.3");
}

fn the_container_command() {
    let repo = Checkout::new("jobs.a.steps = ['mkdir -p \"$CARGO_TARGET_DIR\"']");
    let status = || repo.tfci(&["container", "status", "--json"]).json()["container"].take();
    repo.tfci(&["ci", "--dry-run"]).success();
    assert!(status().is_null());
    repo.tfci(&["container", "up"]).success();
    let id = status()["id"].as_str().unwrap().to_owned();
    docker(&["stop", "--time", "0", &id]);
    repo.tfci(&["ci"]).success();
    assert_eq!((repo.container(), &status()["state"]), (id.clone(), &"running".into()));

    // A real prune would also take the containers of this machine's other lost checkouts.
    let elsewhere = crate::support::Repo::without_git();
    let would_prune =
        || elsewhere.tfci(&["container", "prune", "--dry-run", "--json"]).success().contains(&id);
    assert!(!would_prune());
    fs::rename(repo.path(), repo.beside("moved")).unwrap();
    let is_listed = would_prune();
    fs::rename(repo.beside("moved"), repo.path()).unwrap();
    assert!(is_listed);

    repo.tfci(&["container", "rm"]).success();
    assert!(status().is_null() && repo.has(".tfci/build"));
    repo.tfci(&["container", "rm", "--cache"]).success();
    assert!(!repo.has(".tfci/build"));
}
