//! Hashes, and the names and tokens made from them.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

use sha2::{Digest, Sha256};

pub(crate) fn of(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub(crate) fn of_file(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

/// The first twelve digits of a hash or of a Docker id.
pub(crate) fn short(id: &str) -> &str {
    let id = id.trim_start_matches("sha256:");
    id.get(..12).unwrap_or(id)
}

/// `name` as a file or container name. Different names give different slugs.
pub(crate) fn slug(name: &str) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let safe: String = name.chars().map(|c| if is_safe(c) { c } else { '_' }).take(48).collect();
    if safe == name && !name.starts_with('.') && !name.is_empty() {
        return safe;
    }
    format!("{}-{}", safe.trim_start_matches('.'), short(&of(name)))
}

/// A number that no step can predict; the standard library keys its hasher from the system.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

pub(crate) fn token() -> String {
    format!("tfci-{:016x}{:016x}", random(), random())
}
