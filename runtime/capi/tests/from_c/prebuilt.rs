//! Programs that were linked against TensorFlow's own libraries run against ours as they are.
//!
//! Stubs with the names and the symbol versions of those libraries stand in for them.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use libtest_mimic::{Failed, Trial};

use crate::{C11, include_folder, library, output};

/// Each library's SONAME, with the functions of hello.c that it holds.
type Libraries = &'static [(&'static str, &'static str)];

const CONDA_FORGE: Libraries =
    &[("libtensorflow.so.2", "TF_Version TF_AllocateTensor TF_TensorElementCount TF_DeleteTensor")];
const WHEEL: Libraries = &[
    ("libtensorflow_cc.so.2", "TF_Version"),
    ("libtensorflow_framework.so.2", "TF_AllocateTensor TF_TensorElementCount TF_DeleteTensor"),
];

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (libraries, version) in [(CONDA_FORGE, "VERS_1.0"), (WHEEL, "tensorflow")] {
        let name = format!("a program linked with the symbol version {version}");
        let runs = move || run(libraries, version).map(drop);
        let is_quiet = move || match run(libraries, version)?.as_str() {
            "" => Ok(()),
            warnings => Err(warnings.into()),
        };
        trials.push(Trial::test(format!("{name} runs"), runs));
        let quiet = Trial::test(format!("{name} gets no warning from the loader"), is_quiet);
        trials
            .push(quiet.with_ignored_flag(option_env!("RUNNEL_LINKER_REFUSED_VERSIONS").is_some()));
    }
    trials
}

/// Links hello.c against stubs, runs it against our library, and returns its stderr.
fn run(libraries: Libraries, version: &str) -> Result<String, Failed> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    fs::write(folder.join("stub.map"), format!("{version} {{ global: TF_*; }};"))?;
    for (soname, functions) in libraries {
        let source: String =
            functions.split(' ').map(|it| format!("void {it}(void) {{}}\n")).collect();
        fs::write(folder.join("stub.c"), source)?;
        let mut link = C11.compiler();
        link.current_dir(folder).args(["-shared", "-fPIC", "stub.c", "-o", soname]);
        output(link.arg(format!("-Wl,-soname,{soname},--version-script=stub.map")))?;
    }
    let mut link = C11.compiler();
    link.current_dir(folder).arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hello.c"));
    link.args(["-o", "hello", "-I"]).arg(include_folder());
    output(link.args(libraries.iter().map(|(soname, _)| soname)))?;

    for (soname, _) in libraries {
        fs::remove_file(folder.join(soname))?;
        symlink(library()?, folder.join(soname))?;
    }
    let ran = Command::new(folder.join("hello")).env("LD_LIBRARY_PATH", folder).output()?;
    let [stdout, stderr] = [&ran.stdout, &ran.stderr].map(|it| String::from_utf8_lossy(it));
    if !ran.status.success() || !stdout.starts_with("6 elements from 2.") {
        return Err(format!("hello ended with {}\n{stdout}{stderr}", ran.status).into());
    }
    Ok(stderr.into_owned())
}
