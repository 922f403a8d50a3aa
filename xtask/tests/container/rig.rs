//! Images, containers and a relay that belong to one test, and go when it ends.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::ops::Deref;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::{Outcome, Repo};

/// The least that tfci promises to work in: this machine's bash and some of its coreutils.
const PACK_SMALL_IMAGE: &str = r#"
mkdir -p tree/bin tree/tmp
chmod 1777 tree/tmp
for name in bash cat cksum env head id ls mkdir rm sleep sort tail touch; do
  program=$(type -P "$name")
  cp "$program" tree/bin/
  for library in $(ldd "$program" | grep -o '/[^ ]*'); do cp -u --parents "$library" tree/; done
done
ln -sf bash tree/bin/sh
echo "$RANDOM$RANDOM" >tree/unique
tar -C tree -c . | docker import - "$1""#;

#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    Outcome::of(Command::new("docker").args(arguments)).success().trim().to_owned()
}

pub fn inspect(object: &str) -> Value {
    serde_json::from_str::<Value>(&docker(&["inspect", object])).unwrap()[0].take()
}

pub fn engine_socket() -> Option<PathBuf> {
    let run = |arguments: &[&str]| {
        Command::new("docker").args(arguments).output().ok().filter(|o| o.status.success())
    };
    run(&["version"]).filter(|_| cfg!(target_os = "linux"))?;
    let address = run(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"])?.stdout;
    Some(String::from_utf8(address).ok()?.trim().strip_prefix("unix://")?.into())
}

pub fn build_image() -> String {
    std::env::var("RUNNEL_TEST_IMAGE").unwrap_or_else(|_| "runnel-build:bookworm".to_owned())
}

pub fn unique_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("tfci-test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// A repository whose default preset demands a container.
pub struct Checkout {
    repo: Repo,
    pub image: String,
    own_images: Mutex<Vec<String>>,
}

impl Deref for Checkout {
    type Target = Repo;

    fn deref(&self) -> &Repo {
        &self.repo
    }
}

impl Checkout {
    pub fn new(config: &str) -> Self {
        let checkout =
            Self::in_image(Repo::named("a repo: é"), &format!("{}:small", unique_name()), config);
        checkout.make_image(&checkout.image);
        checkout
    }

    pub fn in_image(repo: Repo, image: &str, config: &str) -> Self {
        let preset =
            format!("TFCI_DOCKER_ENABLE=1\nTFCI_DOCKER_PULL_ENABLE=0\nTFCI_DOCKER_IMAGE={image}\n");
        repo.write("ci/tfci.toml", config).write("ci/envs/ci_default", preset);
        Self { repo, image: image.to_owned(), own_images: Mutex::default() }
    }

    /// Each call makes an image with a new id.
    pub fn make_image(&self, name: &str) {
        let mut bash = self.program("bash");
        bash.args(["-euo", "pipefail", "-c", PACK_SMALL_IMAGE, "bash", name])
            .current_dir(self.beside(""));
        let id = Outcome::of(&mut bash).success();
        self.own_image(id.trim());
    }

    pub fn own_image(&self, name: &str) {
        self.own_images.lock().unwrap().push(name.to_owned());
    }

    /// The container of the last run's first cell.
    #[track_caller]
    pub fn container(&self) -> String {
        self.report()["cells"][0]["container"].as_str().unwrap().to_owned()
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        let _ = self.command(&["container", "rm"]).output();
        for image in self.own_images.lock().unwrap().iter().rev() {
            let _ = Command::new("docker").args(["image", "rm", "--force", image]).output();
        }
    }
}

/// A second socket for the real engine. It can answer one kind of request itself, as an engine
/// that we do not have would, and it can be cut, as when an engine dies.
pub struct Relay {
    socket: PathBuf,
    connections: Arc<Mutex<Vec<UnixStream>>>,
}

/// Part of a request line, and the status and JSON with which to answer it.
pub type StandIn = (&'static str, u16, &'static str);

impl Relay {
    pub fn start(socket: &Path, stand_in: Option<StandIn>) -> Self {
        let (listener, engine) = (UnixListener::bind(socket).unwrap(), engine_socket().unwrap());
        let connections = Arc::<Mutex<Vec<UnixStream>>>::default();
        let accepted = Arc::clone(&connections);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let engine = UnixStream::connect(&engine).unwrap();
                accepted.lock().unwrap().extend([&client, &engine].map(|s| s.try_clone().unwrap()));
                let back = (engine.try_clone().unwrap(), client.try_clone().unwrap());
                std::thread::spawn(move || forward(client, engine, stand_in));
                std::thread::spawn(move || forward(back.0, back.1, None));
            }
        });
        Self { socket: socket.to_owned(), connections }
    }

    pub fn address(&self) -> String {
        format!("unix://{}", self.socket.display())
    }

    pub fn was_used(&self) -> bool {
        !self.connections.lock().unwrap().is_empty()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.socket);
        for connection in self.connections.lock().unwrap().iter() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}

fn forward(mut from: UnixStream, mut to: UnixStream, stand_in: Option<StandIn>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let text = String::from_utf8_lossy(&buffer[..length]);
        let sent = match stand_in
            .filter(|(part, ..)| text.lines().next().unwrap_or("").contains(part))
        {
            Some((_, status, json)) => {
                let head =
                    format!("Content-Type: application/json\r\nContent-Length: {}", json.len());
                from.write_all(format!("HTTP/1.1 {status} X\r\n{head}\r\n\r\n{json}").as_bytes())
            }
            None => to.write_all(&buffer[..length]),
        };
        if sent.is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}
