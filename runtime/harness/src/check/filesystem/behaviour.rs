//! What each operation must do, besides setting its status. All but the first start from the fixture.

use std::thread;

use anyhow::{Result, anyhow, ensure};

use super::mount::{CONTENTS, Mount};
use crate::check::report::Finding;
use crate::client::{Code, bytes_at};

type Check = fn(&Mount) -> Result<()>;

pub const OTHERS: [(&str, Check); 6] = [
    ("read", check_reads),
    ("reads from several threads", check_threads),
    ("tell", check_tell),
    ("paths_exist", check_paths_exist),
    ("get_matching_paths", check_matching),
    ("translate_name", check_translation),
];

/// The other checks rely on this much.
pub fn check_writing(mount: &Mount) -> Result<Finding> {
    ["new_writable_file", "create_dir"]
        .iter()
        .try_for_each(|it| mount.scheme.ops.function(it).map(drop))?;
    let mount = mount.with_fixture()?;
    let file = mount.open("new_writable_file", "new")?;
    for (chunk, operation) in [(&b"one "[..], "flush"), (b"", "sync"), (b"two", "close")] {
        file.append(chunk)?;
        file.act(operation)?;
    }
    drop(file);
    expect_contents(&mount, "new", b"one two", "three calls of append")
        .map(|()| Finding::passed(""))
}

fn expect_contents(mount: &Mount, name: &str, wanted: &[u8], after: &str) -> Result<()> {
    if !mount.scheme.ops.has("new_random_access_file") {
        return Ok(());
    }
    let got = mount.read(name).map_err(|error| anyhow!("after {after}, {error:#}"))?;
    let (shown, expected) = (got.escape_ascii(), wanted.escape_ascii());
    ensure!(got == wanted, "after {after}, read gives \"{shown}\", not \"{expected}\"");
    Ok(())
}

fn expect_presence(mount: &Mount, name: &str, is_wanted: bool, after: &str) -> Result<()> {
    if mount.scheme.ops.has("path_exists") {
        let is_there = mount.act("path_exists", name).is_ok();
        let state = if is_there { "still there" } else { "not there" };
        ensure!(is_there == is_wanted, "after {after}, path_exists says that '{name}' is {state}");
    }
    Ok(())
}

/// For an operation whose statuses are right.
pub fn check(mount: &Mount, operation: &str) -> Result<()> {
    let size = CONTENTS.len() as i64;
    match operation {
        "new_writable_file" => {
            mount.write(operation, "file", &[b"new"])?;
            expect_contents(mount, "file", b"new", "writing over a longer file")?;
        }
        "new_appendable_file" => {
            mount.write(operation, "full/child", &[b"ren"])?;
            expect_contents(mount, "full/child", b"children", "appending to a file")?;
        }
        "new_read_only_memory_region_from_file" => {
            let region = mount.open(operation, "file")?;
            // SAFETY: the signatures are those of the header, and the region is open.
            let bytes = unsafe {
                let length = call!(region.ops, "length", (region.this) -> i64)?;
                ensure!(length == size, "length gives {length} for a file of {size} bytes");
                bytes_at(call!(region.ops, "data", (region.this) -> *const u8)?, CONTENTS.len())
            };
            ensure!(bytes == CONTENTS, "data does not point to the file's bytes");
        }
        "create_dir" | "recursively_create_dir" => {
            let name = if operation == "create_dir" { "new" } else { "new/inner" };
            mount.act(operation, name)?;
            expect_presence(mount, name, true, operation)?;
        }
        "delete_file" | "delete_dir" => {
            let name = if operation == "delete_file" { "file" } else { "folder" };
            mount.act(operation, name)?;
            expect_presence(mount, name, false, operation)?;
        }
        "delete_recursively" => {
            for (name, wanted) in [("full", [0, 0]), ("missing", [0, 1])] {
                let mut counts = [7, 7];
                _ = mount.delete_recursively(name, &mut counts);
                ensure!(
                    counts == wanted,
                    "for '{name}', its counts of what is left are {counts:?}, not {wanted:?}"
                );
            }
            expect_presence(mount, "full", false, operation)?;
        }
        "rename_file" | "copy_file" => {
            mount.transfer(operation, "full/child", "file")?;
            expect_contents(mount, "file", b"child", &format!("{operation} onto a longer file"))?;
            expect_presence(mount, "full/child", operation == "copy_file", operation)?;
            _ = mount.transfer(operation, "missing", "file");
            expect_contents(
                mount,
                "file",
                b"child",
                &format!("{operation} from a missing source"),
            )?;
        }
        "stat" => {
            let (file, folder) = (mount.stat("file")?, mount.stat("folder")?);
            ensure!(
                file.length == size,
                "it gives length {} for a file of {size} bytes",
                file.length
            );
            ensure!(
                file.is_directory == 0 && folder.is_directory != 0,
                "it sets is_directory wrongly"
            );
        }
        "is_directory" => {
            let says = |name| mount.ask::<u8>(operation, name).is_ok_and(|answer| answer != 0);
            ensure!(says("folder") && !says("file"), "it does not tell a folder from a file");
        }
        "get_file_size" => {
            let given: i64 = mount.ask(operation, "file")?;
            ensure!(given == size, "it gives {given} for a file of {size} bytes");
        }
        "get_children" => {
            let (names, wanted) = (mount.list(operation, "")?, ["empty", "file", "folder", "full"]);
            let bare = Vec::from_iter(names.iter().map(|name| name.trim_end_matches('/')));
            ensure!(bare == wanted, "it gives {names:?} for a folder that holds {wanted:?}");
        }
        _ => {}
    }
    Ok(())
}

fn check_reads(mount: &Mount) -> Result<()> {
    let (file, length) = (mount.open("new_random_access_file", "file")?, CONTENTS.len());
    for (offset, size) in [(0, length), (6, 3), (1, 2), (8, 5), (length, 1), (length + 50, 4)] {
        let rest = CONTENTS.get(offset..).unwrap_or_default();
        let wanted = &rest[..size.min(rest.len())];
        let code = if wanted.len() < size { Code::OUT_OF_RANGE } else { Code::OK };
        let (buffer, count, status) = file.read(offset as u64, size);
        let (got, what) =
            (Code::of(status)?, format!("for {size} bytes at {offset} of a file of {length}"));
        ensure!(got == code, "{what}, it gives {got}, not {code}");
        ensure!(count == wanted.len() as i64, "{what}, it returns {count}, not {}", wanted.len());
        ensure!(buffer.starts_with(wanted), "{what}, it reads the wrong bytes");
        ensure!(buffer[size..].iter().all(|&byte| byte == 0), "{what}, it writes past its buffer");
    }
    Ok(())
}

fn check_threads(mount: &Mount) -> Result<()> {
    const PART: usize = 4096;
    let parts = [1, 2, 3, 4].map(|byte| [byte; PART]);
    mount.write("new_writable_file", "large", &parts.each_ref().map(|part| &part[..]))?;
    let file = mount.open("new_random_access_file", "large")?;
    let reads_right = |index: usize| {
        (0..50).all(|_| file.read((index * PART) as u64, PART).0[..PART] == parts[index])
    };
    ensure!((0..parts.len()).all(reads_right), "it reads the wrong bytes, even from one thread");
    let are_right = thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|index| scope.spawn(move || reads_right(index)));
        threads.map(|thread| thread.join().unwrap_or(false))
    });
    ensure!(
        !are_right.contains(&false),
        "read gives one thread another's bytes; it must be thread safe"
    );
    Ok(())
}

fn check_tell(mount: &Mount) -> Result<()> {
    let file = mount.open("new_writable_file", "new")?;
    file.append(b"12345")?;
    // SAFETY: the signature is that of the header.
    let position = unsafe { call!(mount.library => file.ops, "tell", (file.this) -> i64) };
    file.act("close")?;
    let position = position?;
    ensure!(position == 5, "it gives {position} after 5 bytes were appended");
    Ok(())
}

fn check_paths_exist(mount: &Mount) -> Result<()> {
    for (names, wanted) in
        [(["file", "folder"], true), (["missing", "file"], false), (["file", "missing"], false)]
    {
        let paths = [mount.path(names[0])?, mount.path(names[1])?];
        let pointers = paths.each_ref().map(|path| path.as_ptr());
        // SAFETY: the signature is that of the header, which allows no statuses.
        let answer = unsafe {
            call!(mount.scheme.ops, "paths_exist", (mount.this, pointers.as_ptr(), 2_i32, 0_usize) -> u8)?
        };
        ensure!((answer != 0) == wanted, "it does not return {wanted} for {names:?}");
    }
    Ok(())
}

fn check_matching(mount: &Mount) -> Result<()> {
    let cases: [(&str, &[&str]); 4] = [
        ("f*l*", &["file", "folder", "full"]),
        ("[d-e]mpt?", &["empty"]),
        ("*/c*", &["full/child"]),
        ("x*", &[]),
    ];
    for (pattern, wanted) in cases {
        let paths = mount.list("get_matching_paths", pattern)?;
        let ends_right = |(path, name): (&String, &&str)| {
            path.trim_end_matches('/').ends_with(&format!("/{name}"))
        };
        let is_right = paths.len() == wanted.len() && paths.iter().zip(wanted).all(ends_right);
        ensure!(is_right, "for {pattern} it gives {paths:?}, not the paths of {wanted:?}");
    }
    Ok(())
}

/// Names need not be cleaned, as an object store's are not; but they must be stable and distinct.
fn check_translation(mount: &Mount) -> Result<()> {
    mount.scheme.ops.function("translate_name")?;
    ensure!(mount.path("file")? == mount.path("file")?, "it gives two names for one path");
    ensure!(mount.path("file")? != mount.path("full/file")?, "it gives one name for two paths");
    Ok(())
}
