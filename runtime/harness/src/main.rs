//! The runnel command, a client of any library with TensorFlow's C API. See docs/runnel.md.

mod inspect;
mod library;
mod model;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::library::Library;

/// Look at TensorFlow models through a library with TensorFlow's C API
#[derive(Parser)]
#[command(name = "runnel", version)]
struct Cli {
    /// The library to load [default: libtensorflow.so beside this program, or in ../lib]
    #[arg(long, global = true, value_name = "FILE")]
    lib: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Load a model and count its ops
    Inspect(inspect::Args),
}

fn main() -> ExitCode {
    match run(&Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With stderr gone, the exit status is all that can be said.
            _ = writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: &Cli) -> Result<()> {
    let library = Library::open(cli.lib.as_deref())?;
    let report = match &cli.command {
        Command::Inspect(args) => inspect::run(args, &library)?,
    };
    match writeln!(io::stdout(), "{report}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the report"),
    }
}

/// Escapes control characters, so that a name from a model cannot steer the terminal.
fn printable(text: &str) -> String {
    let escape =
        |it: char| if it.is_control() { it.escape_debug().collect() } else { it.to_string() };
    text.chars().map(escape).collect()
}
