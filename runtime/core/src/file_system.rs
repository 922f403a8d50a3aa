//! File access. The runtime reads and writes models, checkpoints and assets through this alone.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::{Code, Error, Result, error};

pub trait FileSystem: Send + Sync {
    fn open(&self, path: &Path) -> Result<Box<dyn RandomAccessFile>>;

    /// Whether there is a file or a folder at `path`.
    fn exists(&self, path: &Path) -> bool;

    /// The names of the entries of a folder, sorted.
    fn list(&self, folder: &Path) -> Result<Vec<OsString>>;

    /// Creates or replaces a file, and the folders above it. It is on the disk when this returns.
    fn write(&self, path: &Path, chunks: &[&[u8]]) -> Result<()>;

    /// Moves a file in one step, replacing any at `to`.
    fn rename(&self, from: &Path, to: &Path) -> Result<()>;

    /// Removes a file, or a folder that is empty.
    fn remove(&self, path: &Path) -> Result<()>;

    /// The whole of a file.
    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let file = self.open(path)?;
        let size = usize::try_from(file.size()).unwrap_or(usize::MAX);
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).map_err(|_| {
            error!(ResourceExhausted, "{}: out of memory for its {size} bytes", path.display())
        })?;
        bytes.resize(size, 0);
        file.read_at(0, &mut bytes)?;
        Ok(bytes)
    }
}

pub trait RandomAccessFile: Send + Sync {
    fn size(&self) -> u64;

    /// Fills `into`. A read past the end is `OUT_OF_RANGE`.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()>;
}

/// The operating system's files.
pub struct LocalFileSystem;

struct LocalFile {
    path: PathBuf,
    file: File,
    size: u64,
}

impl FileSystem for LocalFileSystem {
    fn open(&self, path: &Path) -> Result<Box<dyn RandomAccessFile>> {
        let metadata = path.metadata().map_err(|cause| io_error(path, &cause))?;
        // Opening a named pipe would wait for a writer for ever.
        if !metadata.is_file() {
            return Err(error!(FailedPrecondition, "{} is not a regular file", path.display()));
        }
        let file = File::open(path).map_err(|cause| io_error(path, &cause))?;
        Ok(Box::new(LocalFile { path: path.into(), file, size: metadata.len() }))
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn list(&self, folder: &Path) -> Result<Vec<OsString>> {
        let names =
            folder.read_dir().and_then(|it| it.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = names.map_err(|cause| io_error(folder, &cause))?;
        names.sort();
        Ok(names)
    }

    fn write(&self, path: &Path, chunks: &[&[u8]]) -> Result<()> {
        let write = || {
            path.parent().map(fs::create_dir_all).transpose()?;
            let mut file = io::BufWriter::new(File::create(path)?);
            chunks.iter().try_for_each(|chunk| file.write_all(chunk))?;
            file.into_inner()?.sync_all()
        };
        write().map_err(|cause| io_error(path, &cause))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        fs::rename(from, to).map_err(|cause| io_error(to, &cause))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        let removed = if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) };
        removed.map_err(|cause| io_error(path, &cause))
    }
}

impl RandomAccessFile for LocalFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(into, offset).map_err(|cause| io_error(&self.path, &cause))
    }
}

fn io_error(path: &Path, cause: &io::Error) -> Error {
    let code = match cause.kind() {
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::PermissionDenied => Code::PermissionDenied,
        ErrorKind::UnexpectedEof => Code::OutOfRange,
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Code::ResourceExhausted,
        ErrorKind::NotADirectory | ErrorKind::IsADirectory | ErrorKind::AlreadyExists => {
            Code::FailedPrecondition
        }
        ErrorKind::InvalidInput | ErrorKind::InvalidFilename => Code::InvalidArgument,
        _ => Code::Unknown,
    };
    Error::new(code, format!("{}: {cause}", path.display()))
}
