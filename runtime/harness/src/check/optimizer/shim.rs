//! A shared library with no code, whose symbols are addresses in this process.
//!
//! TensorFlow takes a plugin only as a file, and users should not need a compiler to check one.

use std::io::{self, Write};

use object::elf;
use tempfile::NamedTempFile;

const MACHINE: u16 = if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 };

const HEADER_SIZE: u64 = 64;
const SEGMENT_SIZE: u64 = 56;
const SYMBOL_SIZE: u64 = 24;
const SEGMENTS: u64 = 3;
const DYNAMIC_SIZE: u64 = 6 * 16;

/// The largest page of any system that we run on.
const ALIGNMENT: u64 = 0x10000;

/// Writes each value as so many bytes, little-endian.
fn record(bytes: &mut Vec<u8>, fields: &[(usize, u64)]) {
    fields.iter().for_each(|&(size, value)| bytes.extend(&value.to_le_bytes()[..size]));
}

pub fn write(symbols: &[(&str, usize)]) -> io::Result<NamedTempFile> {
    // Entry 0 of each table stands for none. The hash table has one bucket, with one long chain.
    let count = symbols.len() as u64;
    let (mut table, mut hash, mut names) = (vec![0; SYMBOL_SIZE as usize], Vec::new(), vec![0]);
    record(&mut hash, &[(4, 1), (4, count + 1), (4, count), (4, 0)]);
    for (previous, (name, address)) in (0..).zip(symbols) {
        let kind = u64::from(elf::STB_GLOBAL << 4 | elf::STT_FUNC);
        let start = names.len() as u64;
        record(
            &mut table,
            &[(4, start), (2, kind), (2, elf::SHN_ABS.into()), (8, *address as u64), (8, 0)],
        );
        record(&mut hash, &[(4, previous)]);
        names.extend(name.bytes().chain([0]));
    }
    let dynamic_at = HEADER_SIZE + SEGMENTS * SEGMENT_SIZE;
    let table_at = dynamic_at + DYNAMIC_SIZE;
    let hash_at = table_at + table.len() as u64;
    let names_at = hash_at + hash.len() as u64;

    let mut bytes =
        [&elf::ELFMAG[..], &[elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EV_CURRENT], &[0; 9]].concat();
    record(
        &mut bytes,
        &[(2, elf::ET_DYN.into()), (2, MACHINE.into()), (4, elf::EV_CURRENT.into())],
    );
    // No entry point, sections or flags; the segments follow the header.
    record(&mut bytes, &[(8, 0), (8, HEADER_SIZE), (8, 0), (4, 0)]);
    record(&mut bytes, &[(2, HEADER_SIZE), (2, SEGMENT_SIZE), (2, SEGMENTS), (6, 0)]);
    for (kind, start, size, alignment) in [
        (elf::PT_LOAD, 0, names_at + names.len() as u64, ALIGNMENT),
        (elf::PT_DYNAMIC, dynamic_at, DYNAMIC_SIZE, 8),
        // Without this, the loader would make the stack executable.
        (elf::PT_GNU_STACK, 0, 0, 16),
    ] {
        record(&mut bytes, &[(4, kind.into()), (4, (elf::PF_R | elf::PF_W).into())]);
        record(&mut bytes, &[start, start, start, size, size, alignment].map(|value| (8, value)));
    }
    for (tag, value) in [
        (elf::DT_HASH, hash_at),
        (elf::DT_SYMTAB, table_at),
        (elf::DT_SYMENT, SYMBOL_SIZE),
        (elf::DT_STRTAB, names_at),
        (elf::DT_STRSZ, names.len() as u64),
        (elf::DT_NULL, 0),
    ] {
        record(&mut bytes, &[(8, tag.into()), (8, value)]);
    }
    let mut file = NamedTempFile::with_suffix(".so")?;
    file.write_all(&[bytes, table, hash, names].concat())?;
    Ok(file)
}
