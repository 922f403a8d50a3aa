//! tfci: build, test and release a native library, the same on a laptop and in CI.

mod abi;
mod commands;
mod config;
mod console;
mod container;
mod digest;
mod dist;
mod edits;
mod elf;
mod error;
mod executor;
mod files;
mod git;
mod install;
mod interrupt;
mod lock;
mod notes;
mod pipeline;
mod presets;
mod project;
mod release;
mod report;
mod secrets;
mod toolchain;
mod variables;
mod version;
mod workplace;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let outcome = commands::Cli::parse().run();
    ExitCode::from(match outcome {
        Ok(error::EXIT_FAILED) | Err(_) if interrupt::requested() => {
            console::error("interrupted");
            error::EXIT_INTERRUPTED
        }
        Ok(status) => status,
        Err(error) => {
            console::error(format_args!("{error:#}"));
            error::exit_status(&error)
        }
    })
}
