//! File locks that make runs in one checkout queue. The system frees them when a process dies.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result};

use crate::{console, interrupt};

/// Held until dropped.
#[derive(Debug)]
pub(crate) struct Lock {
    _file: File,
}

impl Lock {
    pub(crate) fn exclusive(path: &Path, holder: &str) -> Result<Self> {
        Self::acquire(path, holder, File::try_lock)
    }

    pub(crate) fn shared(path: &Path, holder: &str) -> Result<Self> {
        Self::acquire(path, holder, File::try_lock_shared)
    }

    fn acquire(
        path: &Path,
        holder: &str,
        attempt: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Self> {
        let cannot_lock = || format!("cannot lock {}", path.display());
        let file =
            File::options().create(true).append(true).open(path).with_context(cannot_lock)?;
        let mut announced = false;
        loop {
            match attempt(&file) {
                Ok(()) => return Ok(Self { _file: file }),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot_lock),
            }
            if !std::mem::replace(&mut announced, true) {
                console::note(format_args!("waiting for {holder}"));
            }
            interrupt::check()?;
            std::thread::sleep(interrupt::POLL);
        }
    }
}
