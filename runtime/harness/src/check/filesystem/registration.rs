//! What `TF_InitPlugin` must fill in.

use anyhow::{Context, Result, ensure};

use crate::check::Subject;
use crate::check::report::Finding;
use crate::check::table::Table;

const INFO: &str = "num_schemes ops plugin_memory_allocate plugin_memory_free";
const SCHEME: &str = "scheme 12";

/// Each table comes with its two versions and its size.
const ENTRY: &str = "versions size table";

/// As far as TensorFlow 2.20 and 2.22 agree. Five functions follow, or eleven in the older one.
const FILESYSTEM: &str = "init cleanup new_random_access_file new_writable_file \
    new_appendable_file new_read_only_memory_region_from_file create_dir recursively_create_dir \
    delete_file delete_dir delete_recursively rename_file copy_file path_exists paths_exist stat \
    is_directory get_file_size translate_name get_children get_matching_paths flush_caches 5";
const OLDER_FILESYSTEM_SIZE: usize = 264;

/// Name, fields, and the fields that are required.
const TABLES: [(&str, &str, &str); 4] = [
    ("TF_FilesystemOps", FILESYSTEM, "init cleanup"),
    ("TF_RandomAccessFileOps", "cleanup read", "cleanup read"),
    ("TF_WritableFileOps", "cleanup append tell flush sync close", "cleanup append close"),
    ("TF_ReadOnlyMemoryRegionOps", "cleanup data length", "cleanup data length"),
];

/// A table that the plugin leaves out has no functions.
#[derive(Clone)]
pub struct Scheme {
    pub name: String,
    pub info: Table,
    pub ops: Table,
    pub reader: Table,
    pub writer: Table,
    pub region: Table,
}

/// Learns the schemes.
pub fn check(subject: Subject) -> Result<(Finding, Vec<String>)> {
    let mut warnings = Vec::new();
    let names = Vec::from_iter(schemes(subject, &mut warnings)?.into_iter().map(|it| it.name));
    for (index, name) in names.iter().enumerate() {
        ensure!(!names[..index].contains(name), "it registers the scheme '{name}' twice");
        let is_valid = name.starts_with(|it: char| it.is_ascii_alphabetic())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '.');
        ensure!(is_valid, "no path can have the scheme '{name}'; use [a-zA-Z][0-9a-zA-Z.]*");
    }
    let summary = Vec::from_iter(names.iter().map(|name| format!("{name}://"))).join(", ");
    Ok((Finding::from_warnings(warnings, summary), names))
}

pub fn schemes(subject: Subject, warnings: &mut Vec<String>) -> Result<Vec<Scheme>> {
    let (info, entry_points) =
        (Table::new("TF_FilesystemPluginInfo", INFO), subject.plugin.entry_points()?);
    // SAFETY: the signature is that of the header.
    unsafe { call!(entry_points, "TF_InitPlugin", (info.address))? };
    info.require(INFO)?;
    let size = Table::size_of(SCHEME);
    let read = |index| {
        // SAFETY: the plugin says that it has that many schemes, and we never free them.
        unsafe {
            let ops =
                Table::at("TF_FilesystemPluginOps", SCHEME, info.get("ops") + index * size, size);
            let name = ops.text("scheme")?;
            let tables =
                tables(ops, warnings).with_context(|| format!("for the scheme '{name}'"))?;
            let [ops, reader, writer, region] = tables;
            Ok(Scheme { name, info, ops, reader, writer, region })
        }
    };
    (0..info.get("num_schemes")).map(read).collect()
}

/// # Safety
/// `scheme` is a `TF_FilesystemPluginOps` that a plugin filled in.
unsafe fn tables(scheme: Table, warnings: &mut Vec<String>) -> Result<[Table; 4]> {
    let mut tables = TABLES.map(|(name, fields, _)| Table::new(name, fields));
    for (index, (name, fields, required)) in TABLES.into_iter().enumerate() {
        let entry_size = Table::size_of(ENTRY);
        // SAFETY: the four entries follow the scheme's name.
        let entry = unsafe {
            Table::at(
                name,
                ENTRY,
                scheme.address + size_of::<usize>() + index * entry_size,
                entry_size,
            )
        };
        if !entry.has("table") {
            ensure!(index > 0, "filesystem_ops is null");
            continue;
        }
        let (abi, api, size) =
            (entry.get("versions") as i32, (entry.get("versions") >> 32) as i32, entry.get("size"));
        ensure!(size > 0, "the size of {name} is 0; call TF_SetFilesystemVersionMetadata");
        ensure!(abi == 0, "{name} has ABI version {abi}, but the library has 0");
        if api != 0 {
            warnings.push(format!("{name} has API version {api}, but the library has 0"));
        }
        let wanted = Table::size_of(fields);
        if size != wanted && (index, size) != (0, OLDER_FILESYSTEM_SIZE) {
            warnings.push(format!("the size of {name} is {size}, but the header says {wanted}"));
        }
        // SAFETY: the plugin says that the table is that large.
        tables[index] = unsafe { Table::at(name, fields, entry.get("table"), size) };
        tables[index].require(required)?;
    }
    let openers = [
        "new_random_access_file",
        "new_writable_file",
        "new_appendable_file",
        "new_read_only_memory_region_from_file",
    ];
    for (opener, index) in openers.into_iter().zip([1, 2, 2, 3]) {
        let is_usable = !tables[0].has(opener) || tables[index].has("cleanup");
        ensure!(is_usable, "it has {opener}, but no {}", TABLES[index].0);
    }
    Ok(tables)
}
