//! The names that a shared library is installed under.

use std::path::Path;

use anyhow::Result;

use super::file_name;
use super::tree::{Content, Entry};
use crate::elf::Dynamic;
use crate::error::failure;

/// The library's file, its links, and the same links under each alias. `name` is as in `-lNAME`.
pub(super) fn entries(
    built: &Path,
    name: &str,
    version: &str,
    aliases: &[String],
) -> Result<Vec<Entry>> {
    let names = chain(&file_name(built), soname(built)?.as_deref(), version);
    let mut entries = Vec::new();
    let mut add_chain = |names: Vec<String>, mut content| {
        for name in names {
            entries.push(Entry { path: Path::new("lib").join(&name), content });
            content = Content::Link(name);
        }
    };
    add_chain(names.clone(), Content::Executable(built.to_owned()));
    // The loader knows a file by its inode, so all these names give a process one library.
    for alias in aliases {
        let aliased = names.iter().filter_map(|it| it.strip_prefix("lib")?.strip_prefix(name));
        let aliased = aliased.map(|ending| format!("lib{alias}{ending}"));
        add_chain(aliased.collect(), Content::Link(names[0].clone()));
    }
    Ok(entries)
}

/// The name that programs linked against `library` will ask the loader for, if it states one.
fn soname(library: &Path) -> Result<Option<String>> {
    match Dynamic::read(library)?.and_then(|dynamic| dynamic.exports.soname) {
        Some(name) if Path::new(&name).file_name() != Some(name.as_ref()) => Err(failure(
            format!("the SONAME of {} is `{name}`, which is not a file name", library.display()),
            "link it with a name such as `-Wl,-soname,libname.so.1`",
        )),
        soname => Ok(soname),
    }
}

/// The real file's name, then each link, which points at the name before it.
pub(super) fn chain(linker_name: &str, soname: Option<&str>, version: &str) -> Vec<String> {
    let soname = soname.unwrap_or(linker_name);
    let numbers = version.split(['-', '+']).next().unwrap_or(version);
    let real = match soname.rsplit_once(".so.") {
        Some((stem, abi)) if format!("{numbers}.").starts_with(&format!("{abi}.")) => {
            format!("{stem}.so.{numbers}")
        }
        // ldconfig and people both expect the real name to start with the SONAME.
        Some(_) => format!("{soname}.{numbers}"),
        None => soname.to_owned(),
    };
    let mut names = vec![real, soname.to_owned(), linker_name.to_owned()];
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(soname: Option<&str>, version: &str, expected: &str) {
        assert_eq!(chain("libx.so", soname, version).join(" "), expected);
    }

    #[test]
    fn the_real_name_extends_the_soname() {
        check(Some("libx.so.2"), "2.22.0-rc1", "libx.so.2.22.0 libx.so.2 libx.so");
        check(Some("libx.so.0.3"), "0.3.1", "libx.so.0.3.1 libx.so.0.3 libx.so");
        check(Some("libx.so.2"), "21.0.0", "libx.so.2.21.0.0 libx.so.2 libx.so");
        check(Some("libx.so.1.2.3"), "1.2.3", "libx.so.1.2.3 libx.so");
        check(Some("libx-1.so"), "1.2.3", "libx-1.so libx.so");
        check(Some("libx.so"), "1.2.3", "libx.so");
        check(None, "1.2.3", "libx.so");
    }
}
