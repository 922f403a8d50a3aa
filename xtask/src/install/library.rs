//! The names that a shared library is installed under.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use object::elf::{DT_SONAME, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef};

use crate::error::failure;

/// The name that programs linked against `library` will ask the loader for, if it states one.
pub(super) fn soname(library: &Path) -> Result<Option<String>> {
    let read = || -> Result<Option<String>> {
        let data = &ReadCache::new(File::open(library)?);
        match FileKind::parse(data) {
            Ok(FileKind::Elf32) => elf_soname::<FileHeader32<Endianness>>(data),
            Ok(FileKind::Elf64) => elf_soname::<FileHeader64<Endianness>>(data),
            _ => Ok(None),
        }
    };
    let shown = library.display();
    match read().with_context(|| format!("cannot read the SONAME of {shown}"))? {
        Some(name) if Path::new(&name).file_name() != Some(name.as_ref()) => Err(failure(
            format!("the SONAME of {shown} is `{name}`, which is not a file name"),
            "link it with a name such as `-Wl,-soname,libname.so.1`",
        )),
        soname => Ok(soname),
    }
}

fn elf_soname<'a, Elf: FileHeader>(data: impl ReadRef<'a>) -> Result<Option<String>> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, data)?;
    let Some((entries, strings)) = sections.dynamic(endian, data)? else { return Ok(None) };
    let Some(entry) = entries.iter().find(|entry| entry.tag32(endian) == Some(DT_SONAME)) else {
        return Ok(None);
    };
    let strings = sections.strings(endian, data, strings)?;
    let name = entry.val32(endian).and_then(|offset| strings.get(offset).ok());
    let name = name.context("it lies outside the string table")?;
    Ok(Some(str::from_utf8(name)?.to_owned()))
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
