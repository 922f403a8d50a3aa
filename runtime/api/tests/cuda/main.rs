//! The CUDA device, on an emulated GPU, and its kernels under the real NVRTC. See docs/cuda.md.
//!
//! A process finds CUDA once, so each scenario runs in a child with an environment of its own.

mod compare;
mod device;
mod discovery;
mod emulator;
mod kernels;
mod models;
mod nvrtc;

use std::process::{Command, ExitCode};
use std::{env, iter};

use libtest_mimic::{Arguments, Failed, Trial};

const CHOSEN: &str = "RUNNEL_TEST_SCENARIO";

/// Settings of the user's that would change what a scenario sees.
const CLEARED: [&str; 6] = [
    "CUDA_VISIBLE_DEVICES",
    "NVIDIA_TF32_OVERRIDE",
    "RUNNEL_CUDA",
    "TF_FORCE_GPU_ALLOW_GROWTH",
    "TF_GPU_ALLOCATOR",
    "CUDNN_INSTALL_PATH",
];

type Variables = &'static [(&'static str, &'static str)];

/// Products in full precision, as on the CPU.
const EXACT: (&str, &str) = ("NVIDIA_TF32_OVERRIDE", "0");

#[derive(Clone, Copy)]
struct Scenario {
    name: &'static str,
    run: fn(),
    /// In a value, `{}` stands for the emulator's folder.
    variables: Variables,
    outcome: Outcome,
}

#[derive(Clone, Copy)]
enum Outcome {
    /// It passes, and writes exactly this to stderr. The emulator complains there of each mistake.
    Passes(&'static str),
    /// It fails, and says this.
    Fails(&'static str),
}

impl Scenario {
    const fn new(name: &'static str, run: fn()) -> Self {
        Self { name, run, variables: &[], outcome: Outcome::Passes("") }
    }

    const fn with(self, variables: Variables) -> Self {
        Self { variables, ..self }
    }

    const fn ending(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }

    fn check(self) -> Result<(), Failed> {
        let folder = emulator::folder().to_str().unwrap();
        let usual = [
            ("RUNNEL_TEST_EMULATOR", "{}"),
            ("TF_CUDA_PATHS", "{}"),
            ("RUNNEL_CUDA_CACHE", "{}/cache"),
        ];
        let mut child = Command::new(env::current_exe()?);
        CLEARED.iter().fold(&mut child, Command::env_remove);
        for (name, value) in iter::once(&(CHOSEN, self.name)).chain(&usual).chain(self.variables) {
            child.env(name, value.replace("{}", folder));
        }
        let output = child.output()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        let is_expected = match self.outcome {
            Outcome::Passes(text) => output.status.success() && stderr == text,
            Outcome::Fails(text) => !output.status.success() && stderr.contains(text),
        };
        is_expected.then_some(()).ok_or_else(|| format!("{}\n{stderr}", output.status).into())
    }
}

fn main() -> ExitCode {
    let all =
        [discovery::SCENARIOS, device::SCENARIOS, kernels::SCENARIOS, models::SCENARIOS].concat();
    if let Ok(name) = env::var(CHOSEN) {
        (all.iter().find(|scenario| scenario.name == name).expect("a scenario").run)();
        return ExitCode::SUCCESS;
    }
    let lacks_compiler = Command::new("g++").arg("--version").output().is_err();
    let trials = all.into_iter().map(|it| {
        Trial::test(format!("emulated::{}", it.name), move || it.check())
            .with_ignored_flag(lacks_compiler)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.chain(nvrtc::trials()).collect()).exit_code()
}
