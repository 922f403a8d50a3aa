//! tfci against the real Docker engine. What cannot run on this machine is reported as ignored.

mod images;
mod lifecycle;
mod rig;
mod scenarios;
#[path = "../support/mod.rs"]
mod support;

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};

/// What a test needs besides an engine.
#[derive(Clone, Copy)]
enum Needs {
    Nothing,
    /// `docker-registry` and `htpasswd`.
    Registry,
    /// An image with a C compiler and git.
    BuildImage,
    /// The test is about an engine without the NVIDIA Container Toolkit.
    NoToolkit,
}

type Test = (&'static str, Needs, fn());

impl Needs {
    fn unmet(self) -> Option<String> {
        let works = |words: &[&str]| {
            Command::new(words[0]).args(&words[1..]).output().is_ok_and(|o| o.status.success())
        };
        let exists = |program: &str| works(&["bash", "-c", "command -v $0", program]);
        let image = rig::build_image();
        match self {
            Self::Registry if !(exists("docker-registry") && exists("htpasswd")) => {
                Some("needs docker-registry and htpasswd".to_owned())
            }
            Self::BuildImage if !works(&["docker", "image", "inspect", &image]) => {
                Some(format!("needs the image {image}"))
            }
            Self::NoToolkit if exists("nvidia-ctk") => {
                Some("needs an engine without GPUs".to_owned())
            }
            _ => None,
        }
    }
}

fn main() -> ExitCode {
    let no_engine =
        rig::engine_socket().is_none().then(|| "needs a local Docker engine".to_owned());
    let trial = |&(name, needs, test): &Test| {
        let unmet = no_engine.clone().or_else(|| needs.unmet());
        let run = move || {
            test();
            Ok(())
        };
        Trial::test(name, run)
            .with_ignored_flag(unmet.is_some())
            .with_kind(unmet.unwrap_or_default())
    };
    let tests = [scenarios::TESTS, lifecycle::TESTS, images::TESTS].concat();
    libtest_mimic::run(&Arguments::from_args(), tests.iter().map(trial).collect()).exit_code()
}
