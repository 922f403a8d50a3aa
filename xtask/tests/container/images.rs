//! Building, pushing and pulling, against a real registry on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::rig::{Checkout, docker, unique_name};
use crate::support::{Outcome, Repo, assert_mentions, wait_until};
use crate::{Needs, Test};

pub const TESTS: &[Test] = &[
    (
        "a_build_sees_the_files_that_docker_would_send",
        Needs::Nothing,
        a_build_sees_the_files_that_docker_would_send,
    ),
    (
        "push_and_pull_use_dockers_credentials",
        Needs::Registry,
        push_and_pull_use_dockers_credentials,
    ),
    ("a_refused_pull_falls_back", Needs::Nothing, a_refused_pull_falls_back),
];

const DOCKERIGNORE: &str = "\u{feff}# comment\r\n*.log\r\n/secret\r\n**/*.tmp\r\nbig\r\n!big/keep/*.txt\r\n./docs/../notes\r\nDockerfile\r\n";

fn a_build_sees_the_files_that_docker_would_send() {
    let repo = Checkout::new("jobs.a.steps = ['cat /word; ls -RAn --time-style=+ /context >seen']");
    let dockerfile = "ARG BASE\nFROM $BASE AS wanted\nARG WORD\nRUN echo $WORD >/word\nCOPY . /context\nFROM wanted\nRUN exit 3\n";
    repo.write("image/Dockerfile", dockerfile)
        .write("image/.dockerignore", DOCKERIGNORE)
        .write_script("image/run", "");
    for file in "a.log sub/b.log secret/key sub/secret c.tmp sub/d.tmp big/x big/keep/y.txt big/keep/z notes kept".split(' ') {
        repo.write(&format!("image/{file}"), "");
    }
    let [ours, theirs] = ["ours", "theirs"].map(|tag| format!("{}:{tag}", unique_name()));
    [&ours, &theirs].into_iter().for_each(|image| repo.own_image(image));
    let flags =
        format!("--build-arg BASE={} --build-arg=WORD=built --network none image", repo.image);
    let run = |flags: &str| {
        let rebuild = [
            ("TFCI_DOCKER_REBUILD_ENABLE", "1"),
            ("TFCI_DOCKER_REBUILD_ARGS", flags),
            ("TFCI_DOCKER_IMAGE", &ours),
        ];
        repo.tfci_with(&rebuild, &["ci"])
    };
    run(&format!("--target=wanted {flags}")).success_saying(&["\nbuilt\n"]);
    let (seen, container) = (repo.read("seen"), repo.container());
    run(&format!("--target=wanted {flags}")).success();
    assert_eq!(repo.container(), container, "an unchanged build gives the same image");
    run(&flags).failure(1, &["cannot build", "exit 3"]);
    run("--squish image").failure(2, &["--squish"]);

    let mut build = repo.program("docker");
    build.args(["build", "--no-cache", "--target=wanted", "-t", &theirs]).args(flags.split(' '));
    Outcome::of(&mut build).success();
    repo.tfci_with(&[("TFCI_DOCKER_IMAGE", &theirs)], &["ci"]).success();
    assert_mentions(&seen, &["y.txt", "b.log"]);
    assert_eq!(seen, repo.read("seen"));
}

/// Its base64 holds `+` or `/`, which the engine does not take in a header.
const PASSWORD: &str = "???>>>~~~secret";

struct Registry {
    process: Child,
    address: String,
}

impl Registry {
    fn start(repo: &Repo) -> Self {
        let (address, folder) = (free_address(), repo.beside("").display().to_string());
        repo.write(
            "../users",
            Outcome::of(Command::new("htpasswd").args(["-Bbn", "builder", PASSWORD])).success(),
        );
        let settings = format!(
            "version: 0.1\nhttp: {{addr: '{address}'}}\nstorage: {{filesystem: {{rootdirectory: '{folder}/store'}}}}\n\
             auth: {{htpasswd: {{realm: test, path: '{folder}/users'}}}}\n"
        );
        repo.write("../registry.yml", settings);
        let mut command = Command::new("docker-registry");
        command
            .arg("serve")
            .arg(repo.beside("registry.yml"))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let registry = Self { process: command.spawn().unwrap(), address };
        wait_until("the registry listens", || TcpStream::connect(&registry.address).is_ok());
        registry
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn push_and_pull_use_dockers_credentials() {
    let repo = Checkout::new("jobs.a.steps = ['cat /pushed']");
    let registry = Registry::start(&repo);
    let image = format!("{}/{}", registry.address, unique_name());
    repo.own_image(&image);
    repo.write("image/Dockerfile", format!("FROM {}\nCOPY pushed /\n", repo.image))
        .write("image/pushed", "it came back");
    let settings = repo.beside("docker").display().to_string();
    let path = format!("{}:{}", repo.beside("bin").display(), std::env::var("PATH").unwrap());
    let run = |extra: &[(&str, &str)]| {
        let common =
            [("DOCKER_CONFIG", &*settings), ("TFCI_DOCKER_IMAGE", &image), ("PATH", &path)];
        repo.tfci_with(&[&common, extra].concat(), &["ci"])
    };
    let push = [
        ("TFCI_DOCKER_REBUILD_ENABLE", "1"),
        ("TFCI_DOCKER_REBUILD_ARGS", "image"),
        ("TFCI_DOCKER_REBUILD_UPLOAD_ENABLE", "1"),
    ];
    run(&push).failure(1, &["cannot push"]);
    docker(&[
        "--config",
        &settings,
        "login",
        "--username",
        "builder",
        "--password",
        PASSWORD,
        &registry.address,
    ]);
    run(&push).success_saying(&["digest: sha256:"]);

    repo.tfci(&["container", "rm"]).success();
    docker(&["image", "rm", &image]);
    let pull = [("TFCI_DOCKER_PULL_ENABLE", "1")];
    repo.write("../docker/config.json", "{}");
    run(&pull).failure(1, &["cannot pull"]);
    repo.write(
        "../docker/config.json",
        format!(r#"{{"credHelpers": {{"{}": "test"}}}}"#, registry.address),
    );
    let helper = format!(
        r#"[[ $1 == get && $(cat) == {} ]] && echo '{{"Username": "builder", "Secret": "{PASSWORD}"}}'"#,
        registry.address
    );
    repo.write_script("../bin/docker-credential-test", &helper);
    run(&pull).success_saying(&["pulling", "it came back"]);
}

fn a_refused_pull_falls_back() {
    let repo = Checkout::new("jobs.a.steps = ['true']");
    let image = format!("{}/{}:1", free_address(), unique_name());
    let outcome = repo.tfci_with(
        &[
            ("TFCI_DOCKER_IMAGE", &image),
            ("TFCI_DOCKER_ENABLE", ""),
            ("TFCI_DOCKER_PULL_ENABLE", ""),
        ],
        &["ci"],
    );
    assert_eq!(
        outcome.stderr.lines().filter(|line| line.contains(&image)).count(),
        1,
        "{}",
        outcome.stderr
    );
    outcome.success_saying(&["running on the host"]);

    docker(&["tag", &repo.image, &image]);
    let outcome =
        repo.tfci_with(&[("TFCI_DOCKER_IMAGE", &image), ("TFCI_DOCKER_PULL_ENABLE", "1")], &["ci"]);
    outcome.success_saying(&["trying again", "warning:", "using the local copy"]);
    assert!(!repo.container().is_empty());
}
