//! The block cache, and `ram://`.

use std::path::Path;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use runnel::internal::core::{FileSystem, error};
use runnel::internal::exec::files::{BlockCache, CacheLimits, FileVersion, Schemes};
use runnel::{Code, Result};

use crate::assert_fails;

const BLOCK: usize = 1000;
const FOR_EVER: Duration = Duration::MAX;

/// A file of four and a half blocks, which notes the number of each block that is fetched.
struct Remote {
    cache: BlockCache,
    version: FileVersion,
    bytes: Vec<u8>,
    fetched: Mutex<Vec<usize>>,
}

impl Remote {
    fn new(blocks: usize, max_age: Duration) -> Self {
        Self {
            cache: BlockCache::new(CacheLimits {
                block_size: BLOCK,
                max_bytes: blocks * BLOCK,
                max_age,
            }),
            version: FileVersion { name: "remote".into(), size: 4500, modified: 0 },
            bytes: (0..4500).map(|index| (index % 251) as u8).collect(),
            fetched: Mutex::default(),
        }
    }

    fn read(&self, offset: usize, size: usize) -> Result<()> {
        let mut got = vec![0; size];
        self.cache.read(&self.version, offset as u64, &mut got, &|start, into| {
            self.fetched.lock().unwrap().push(start as usize / BLOCK);
            // Long enough for other readers to arrive.
            thread::sleep(Duration::from_millis(2));
            let rest = self.bytes.get(start as usize..).unwrap_or_default();
            let count = rest.len().min(into.len());
            into[..count].copy_from_slice(&rest[..count]);
            Ok(count)
        })?;
        assert_eq!(got, self.bytes[offset..][..size]);
        Ok(())
    }

    /// The blocks that are fetched for a byte from each of `blocks`.
    fn fetches_for(&self, blocks: &[usize]) -> Vec<usize> {
        blocks.iter().for_each(|block| self.read(block * BLOCK, 1).unwrap());
        std::mem::take(&mut self.fetched.lock().unwrap())
    }
}

#[test]
fn reads_span_blocks_and_stop_at_the_end() {
    for blocks in [0, 1, 9] {
        let remote = Remote::new(blocks, FOR_EVER);
        for (offset, size) in [(0, 4500), (999, 2), (1000, 1000), (4499, 1), (4500, 0)] {
            remote.read(offset, size).unwrap();
        }
        assert_fails(remote.read(4499, 2), Code::OutOfRange, "remote ends");
        assert_fails(remote.read(usize::MAX, 2), Code::OutOfRange, "remote ends");
    }
}

#[test]
fn the_least_recently_used_block_goes_first() {
    assert_eq!(Remote::new(2, FOR_EVER).fetches_for(&[0, 1, 0, 2, 0, 1]), [0, 1, 2, 1]);
}

#[test]
fn stale_changed_and_forgotten_blocks_are_fetched_again() {
    assert_eq!(Remote::new(9, Duration::ZERO).fetches_for(&[0, 0]), [0, 0]);
    let mut remote = Remote::new(9, FOR_EVER);
    assert_eq!(remote.fetches_for(&[0, 0]), [0]);
    remote.version.modified += 1;
    assert_eq!(remote.fetches_for(&[0, 0]), [0]);
    remote.cache.forget("another");
    assert!(remote.fetches_for(&[0]).is_empty());
    remote.cache.forget("remote");
    assert_eq!(remote.fetches_for(&[0]), [0]);
}

#[test]
fn concurrent_readers_share_one_fetch() {
    let (remote, start) = (Remote::new(9, FOR_EVER), Barrier::new(8));
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                start.wait();
                remote.read(500, 2000).unwrap();
            });
        }
    });
    assert_eq!(remote.fetches_for(&[]), [0, 1, 2]);
}

#[test]
fn a_short_block_before_a_cached_one_is_refused() {
    let mut remote = Remote::new(9, FOR_EVER);
    remote.read(3000, 1).unwrap();
    remote.bytes.truncate(1500);
    assert_fails(remote.read(1000, 1), Code::FailedPrecondition, "ends at byte 1500");
    // The later block is gone, so that the file is merely short now.
    remote.read(1000, 500).unwrap();
    assert_fails(remote.read(1000, 501), Code::OutOfRange, "remote ends");
}

#[test]
fn a_failed_fetch_is_tried_again() {
    let remote = Remote::new(9, FOR_EVER);
    let failed =
        remote.cache.read(&remote.version, 0, &mut [0], &|_, _| Err(error!(Unavailable, "down")));
    assert_fails(failed, Code::Unavailable, "down");
    assert_eq!(remote.fetches_for(&[0, 0]), [0]);
}

#[test]
fn ram_has_files_and_folders() {
    let (files, path) = (Schemes::default(), Path::new);
    for name in ["ram://a/b/c", "ram://a/b.txt", "ram://a/./d"] {
        files.write(path(name), &[b"x", b"y"]).unwrap();
    }
    assert_eq!(files.list(path("ram://a")).unwrap(), ["b", "b.txt", "d"]);
    assert_eq!(
        files.matching(path("ram://a/b*")).unwrap(),
        ["ram://a/b", "ram://a/b.txt"].map(path)
    );
    assert_fails(files.read(path("ram://a/b")), Code::FailedPrecondition, "is a folder");
    assert_fails(files.write(path("ram://a/d/e"), &[]), Code::FailedPrecondition, "inside a file");
    assert_fails(files.remove_folder(path("ram://a")), Code::FailedPrecondition, "not empty");

    files.rename(path("ram://a/d"), path("ram://e")).unwrap();
    files.remove_tree(path("ram://a")).unwrap();
    assert_eq!(files.list(path("ram://")).unwrap(), ["e"]);
    assert_eq!(files.read(path("ram://e")).unwrap(), b"xy");
}
