//! What was found of CUDA, and where we looked, as JSON.

use std::fmt::Write;
use std::path::Path;

use crate::api::search::Finding;
use crate::platform::Platform;
use crate::settings::switch;

/// Looks for CUDA, whether or not it has been asked for. docs/cuda.md lists the keys.
pub fn report() -> String {
    let platform = Platform::get();
    let versions = [
        platform.driver.map(|it| format!("{}.{}", it.version / 1000, it.version % 1000 / 10)),
        platform.compiler.as_ref().map(|it| format!("{}.{}", it.version[0], it.version[1])),
        (platform.blas.as_ref().map(|blas| blas.version()))
            .map(|it| format!("{}.{}.{}", it / 10000, it / 100 % 100, it % 100)),
    ];
    let gpus = platform.gpus.iter().enumerate().map(|(number, gpu)| {
        object([
            ("name", string(&gpu.name)),
            ("capability", string(&format!("{}.{}", gpu.capability / 10, gpu.capability % 10))),
            ("memory_bytes", gpu.memory_bytes.to_string()),
            ("problem", optional(platform.obstacle(number))),
        ])
    });
    object([
        ("enabled", (switch() == Ok(Some(true))).to_string()),
        ("gpus", array(gpus)),
        ("problem", optional(platform.failure.as_deref())),
        ("libraries", array(platform.findings.iter().zip(versions).map(library))),
        ("searched", array(platform.places.folders.iter().map(|folder| place(folder)))),
        ("warnings", strings(&platform.places.warnings)),
    ])
}

fn library((finding, version): (&Finding, Option<String>)) -> String {
    object([
        ("name", string(finding.library)),
        ("files", strings(&finding.names)),
        ("path", optional(finding.found.as_ref().map(|path| path.to_string_lossy()).as_deref())),
        ("version", optional(version.as_deref())),
        ("rejected", strings(&finding.rejected)),
    ])
}

fn place(folder: &Path) -> String {
    match &*folder.to_string_lossy() {
        "" => string("the dynamic linker's path"),
        folder => string(folder),
    }
}

// A JSON crate would be a large dependency for these few lines.

fn object<const N: usize>(fields: [(&str, String); N]) -> String {
    format!("{{{}}}", fields.map(|(key, value)| format!("\"{key}\":{value}")).join(","))
}

fn array(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(","))
}

fn strings(texts: &[String]) -> String {
    array(texts.iter().map(|text| string(text)))
}

fn optional(text: Option<&str>) -> String {
    text.map_or("null".into(), string)
}

fn string(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' | ..' ' => _ = write!(quoted, "\\u{:04x}", letter as u32),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}
