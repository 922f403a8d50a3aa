//! Compiled kernels on disk: `NAME-HASH.cu` is a source, and `NAME-HASH.bin` its image.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub(crate) struct Cache(PathBuf);

impl Cache {
    /// `None` if `RUNNEL_CUDA_CACHE` is empty, or there is no home folder.
    pub fn from_environment() -> Option<Self> {
        if let Some(folder) = env::var_os("RUNNEL_CUDA_CACHE") {
            return (!folder.is_empty()).then(|| Self(folder.into()));
        }
        let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        Some(Self(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("runnel/cuda")))
    }

    /// The image of exactly this source, unless its file is missing or damaged.
    pub fn read(&self, name: &str, source: &str) -> Option<Vec<u8>> {
        let mut image = fs::read(self.path(name, source, "bin")).ok()?;
        let stored = image.split_off(image.len().checked_sub(size_of::<u64>())?);
        let is_ours = fs::read(self.path(name, source, "cu")).ok()? == source.as_bytes();
        (is_ours && stored == checksum(source, &image)).then_some(image)
    }

    pub fn write(&self, name: &str, source: &str, image: &[u8]) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        replace(&self.path(name, source, "cu"), source.as_bytes())?;
        replace(&self.path(name, source, "bin"), &[image, &checksum(source, image)].concat())
    }

    fn path(&self, name: &str, source: &str, extension: &str) -> PathBuf {
        self.0.join(format!("{name}-{:016x}.{extension}", hash(source)))
    }
}

/// Another release of Rust may hash otherwise, which only makes the cache miss.
fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn checksum(source: &str, image: &[u8]) -> [u8; 8] {
    hash((source, image)).to_le_bytes()
}

/// Other processes see the old file or the new one, and never a part.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let unfinished = path.with_extension(format!("{:x}.tmp", RandomState::new().hash_one(path)));
    let result = fs::write(&unfinished, contents).and_then(|()| fs::rename(&unfinished, path));
    result.inspect_err(|_| _ = fs::remove_file(&unfinished))
}
