//! Gives the library the name and the symbol versions that TensorFlow's clients ask the loader for.

use std::env;
use std::process::{Command, Stdio};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=versions.map");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        return;
    }
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtensorflow.so.2");

    // `-Wl,` would split the path at any comma in it.
    let script = format!("--version-script={}/versions.map", variable("CARGO_MANIFEST_DIR"));
    let arguments = ["-Xlinker", &script];
    if linker_accepts(&arguments) {
        arguments.iter().for_each(|word| println!("cargo::rustc-cdylib-link-arg={word}"));
    } else {
        println!("cargo::rustc-env=RUNNEL_LINKER_REFUSED_VERSIONS=1");
        println!(
            "cargo::warning=this linker cannot add symbol versions, so the loader will warn \
             programs that were linked against TensorFlow's own library; lld can"
        );
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Links an empty library as Cargo will link ours. rustc passes a version script of its own, and
/// GNU ld refuses a second one; only trying tells which linker the flags and the toolchain choose.
fn linker_accepts(arguments: &[&str]) -> bool {
    let linker = env::var("RUSTC_LINKER").ok().map(|linker| format!("-Clinker={linker}"));
    Command::new(variable("RUSTC"))
        .args(["-", "--crate-type=cdylib", "--cap-lints=allow", "--target", &variable("TARGET")])
        .args(["--out-dir", &variable("OUT_DIR")])
        .args(linker)
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()))
        .args(arguments.iter().map(|word| format!("-Clink-arg={word}")))
        .stdin(Stdio::null())
        .output()
        .is_ok_and(|output| output.status.success())
}
