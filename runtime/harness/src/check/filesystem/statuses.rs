//! The status that the interface demands of each operation, for each kind of path.

use anyhow::{Result, anyhow};

use super::behaviour;
use super::mount::Mount;
use crate::check::report::{Finding, Verdict};
use crate::client::Code;

/// What the path is, its name in the fixture, the status, and what it is to give another.
/// Two names are a source and a target.
pub struct Case(&'static str, &'static str, Code, Verdict);

// Programs branch on the firm statuses. The others mostly tell files from folders, which many
// stores cannot, so that they are only warned of.
const fn firm(what: &'static str, name: &'static str, code: Code) -> Case {
    Case(what, name, code, Verdict::Failed)
}

const fn loose(what: &'static str, name: &'static str, code: Code) -> Case {
    Case(what, name, code, Verdict::Warning)
}

const FILE: Case = firm("a file", "file", Code::OK);
const FOLDER: Case = firm("a folder", "folder", Code::OK);
const NEW: Case = firm("a new path", "new", Code::OK);
const MISSING: Case = firm("a missing path", "missing", Code::NOT_FOUND);
const NO_PARENT: Case = loose("a path in a missing folder", "missing/new", Code::NOT_FOUND);
const NOT_A_FILE: Case = loose("a folder", "folder", Code::FAILED_PRECONDITION);
const NOT_A_FOLDER: Case = loose("a file", "file", Code::FAILED_PRECONDITION);
const IN_A_FILE: Case = loose("a path through a file", "file/new", Code::FAILED_PRECONDITION);

const WRITING: &[Case] = &[NEW, FILE, NO_PARENT, NOT_A_FILE, IN_A_FILE];
const LOOKING: &[Case] = &[FILE, FOLDER, MISSING, IN_A_FILE];
const TRANSFER: &[Case] = &[
    firm("a new target", "file new", Code::OK),
    firm("a target that exists", "file empty", Code::OK),
    firm("a missing source", "missing new", Code::NOT_FOUND),
    loose("a target in a missing folder", "file missing/new", Code::NOT_FOUND),
    loose("a source that is a folder", "folder new", Code::FAILED_PRECONDITION),
    loose("a target through a file", "file empty/new", Code::FAILED_PRECONDITION),
];

pub const OPERATIONS: [(&str, &[Case]); 16] = [
    ("new_random_access_file", &[FILE, MISSING, NOT_A_FILE, IN_A_FILE]),
    ("new_writable_file", WRITING),
    ("new_appendable_file", WRITING),
    (
        "new_read_only_memory_region_from_file",
        &[
            FILE,
            MISSING,
            NOT_A_FILE,
            IN_A_FILE,
            loose("an empty file", "empty", Code::INVALID_ARGUMENT),
        ],
    ),
    (
        "create_dir",
        &[
            NEW,
            firm("a folder that exists", "folder", Code::ALREADY_EXISTS),
            loose("a file", "file", Code::ALREADY_EXISTS),
            NO_PARENT,
            IN_A_FILE,
        ],
    ),
    (
        "recursively_create_dir",
        &[firm("new folders", "a/b/c", Code::OK), FOLDER, NOT_A_FOLDER, IN_A_FILE],
    ),
    ("delete_file", &[FILE, MISSING, NOT_A_FILE, IN_A_FILE]),
    (
        "delete_dir",
        &[
            FOLDER,
            MISSING,
            firm("a folder that is not empty", "full", Code::FAILED_PRECONDITION),
            NOT_A_FOLDER,
            IN_A_FILE,
        ],
    ),
    (
        "delete_recursively",
        &[firm("a folder that is not empty", "full", Code::OK), MISSING, IN_A_FILE],
    ),
    ("rename_file", TRANSFER),
    ("copy_file", TRANSFER),
    ("path_exists", LOOKING),
    ("stat", LOOKING),
    ("is_directory", &[loose("a file", "file", Code::OK), FOLDER, MISSING, IN_A_FILE]),
    ("get_file_size", &[FILE, MISSING, NOT_A_FILE, IN_A_FILE]),
    ("get_children", &[FOLDER, MISSING, NOT_A_FOLDER, IN_A_FILE]),
];

/// Checks the statuses, and then what the operation does. Without `can_write`, only
/// missing paths can be tried.
pub fn check(mount: &Mount, operation: &str, cases: &[Case], can_write: bool) -> Result<Finding> {
    mount.scheme.ops.function(operation)?;
    let cases =
        Vec::from_iter(cases.iter().filter(|case| can_write || case.1.starts_with("missing")));
    let fresh = || if can_write { mount.with_fixture() } else { Ok(mount.clone()) };
    let (mut warnings, mut place) = (Vec::new(), fresh()?);
    for &Case(what, name, wanted, verdict) in cases.iter().copied() {
        let got = Code::of(attempt(&place, operation, name))?;
        if got == Code::OK && !only_looks(operation) {
            place = fresh()?;
        }
        let complaint = format!("for {what} it gives {got}, not {wanted}");
        match verdict {
            _ if got == wanted => {}
            Verdict::Warning => warnings.push(complaint),
            _ => return Err(anyhow!(complaint)),
        }
    }
    if can_write {
        behaviour::check(&place, operation)?;
    }
    Ok(Finding::from_warnings(warnings, format!("{} statuses", cases.len())))
}

fn only_looks(operation: &str) -> bool {
    ["new_r", "path_", "stat", "is_", "get_"].iter().any(|start| operation.starts_with(start))
}

fn attempt(mount: &Mount, operation: &str, name: &str) -> Result<()> {
    match (operation, name.split_once(' ')) {
        (_, Some((from, to))) => mount.transfer(operation, from, to),
        ("new_writable_file" | "new_appendable_file", _) => mount.write(operation, name, &[]),
        _ if operation.starts_with("new_") => mount.open(operation, name).map(drop),
        ("delete_recursively", _) => mount.delete_recursively(name, &mut [0; 2]),
        ("stat", _) => mount.stat(name).map(drop),
        ("is_directory", _) => mount.ask::<u8>(operation, name).map(drop),
        ("get_file_size", _) => mount.ask::<i64>(operation, name).map(drop),
        ("get_children", _) => mount.list(operation, name).map(drop),
        _ => mount.act(operation, name),
    }
}
