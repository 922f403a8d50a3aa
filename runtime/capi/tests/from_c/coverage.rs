//! Generates docs/coverage.md from the op registry and the library's exports.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use libtest_mimic::Failed;
use runnel::internal::core::Op;
use runnel::internal::{exec, registry};

const COMMAND: &str = "UPDATE_GENERATED=1 cargo test -p runnel-capi --test from_c coverage";

/// Lines of a group's name and then its functions: TensorFlow's whole C API.
const TENSORFLOW_FUNCTIONS: &str = include_str!("tensorflow_functions.txt");

/// Exported so that programs link, though they can only give `TF_UNIMPLEMENTED` or a blank.
fn only_refuses(group: &str, function: &str) -> bool {
    group == "server" || function.ends_with("NoSerialization")
}

pub fn check(exports: &BTreeSet<String>) -> Result<(), Failed> {
    let fresh = format!(
        "# What works\n\nThis page is generated: `{COMMAND}`.\n\n{}\n{}",
        ops()?,
        functions(exports)
    );
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/coverage.md");
    if env::var_os("UPDATE_GENERATED").is_some() {
        fs::write(&path, &fresh)?;
    }
    let is_fresh = fs::read_to_string(&path).is_ok_and(|page| page == fresh);
    if is_fresh { Ok(()) } else { Err(format!("it is stale; run `{COMMAND}`").into()) }
}

fn ops() -> Result<String, Failed> {
    let all: Vec<_> = registry()?.ops().collect();
    let row = |status: &str, is_chosen: fn(&Op) -> bool| {
        let names: BTreeSet<_> =
            all.iter().filter(|op| is_chosen(op)).map(|op| op.name()).collect();
        format!("| {status} | {} | {} |\n", names.len(), Vec::from_iter(names).join(", "))
    };
    Ok([
        "## Ops\n\nAny other op of TensorFlow 2.22 loads unchecked, and gives `UNIMPLEMENTED` in a \
         run that needs it.\n\n| Status | Count | Ops |\n|---|---:|---|\n",
        &row("Runs, with a gradient rule", |op| {
            exec::can_run(op) && exec::gradient::has_gradient(op)
        }),
        &row("Runs, without one", |op| exec::can_run(op) && !exec::gradient::has_gradient(op)),
        &row("Loads, but does not run", |op| !exec::can_run(op)),
    ]
    .concat())
}

fn functions(exports: &BTreeSet<String>) -> String {
    let mut page = String::from(
        "## C functions\n\nA program that calls an absent function fails to link. \
         [The C API](c-api.md) says where one that works\ndiffers from TensorFlow's.\n\n\
         | Group | Work | Only refuse | Absent | Which |\n|---|---:|---:|---:|---|\n",
    );
    for line in TENSORFLOW_FUNCTIONS.lines() {
        let (group, names) = line.split_once(' ').expect("a group and its functions");
        let (present, absent): (Vec<_>, Vec<_>) =
            names.split(' ').partition(|&it| exports.contains(it));
        let (refuse, work): (Vec<_>, Vec<_>) =
            present.into_iter().partition(|it| only_refuses(group, it));
        // The longest list follows from the others.
        let mut lists = [("Work", &work), ("Only refuse", &refuse), ("Absent", &absent)];
        lists.sort_by_key(|(_, names)| names.len());
        let shorter = lists[..2].iter().filter(|(_, names)| !names.is_empty());
        let which: Vec<_> =
            shorter.map(|(status, names)| format!("{status}: {}.", names.join(", "))).collect();
        let (counts, which) =
            ([&work, &refuse, &absent].map(|it| it.len().to_string()), which.join(" "));
        page += &format!("| {group} | {} | {which} |\n", counts.join(" | "));
    }
    page
}
