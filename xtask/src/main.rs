//! The `tfci` binary.

fn main() -> std::process::ExitCode {
    xtask::run(std::env::args_os()).into()
}
