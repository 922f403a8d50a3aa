//! Reads parts of a log file, which may be far larger than memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::console::plain;

/// How much is searched at each end of a log.
const SEARCHED: u64 = 2 << 20;
/// The most that an excerpt takes, for each line asked for.
const BYTES_PER_LINE: u64 = 200;

/// The log as plain text, or both ends of a huge one; and whether that is all of it.
pub(super) fn searchable(path: &Path) -> (String, bool) {
    let length = length(path);
    if length <= 2 * SEARCHED {
        return (part(path, 0, length), true);
    }
    (part(path, 0, SEARCHED) + "\n" + &part(path, length - SEARCHED, SEARCHED), false)
}

pub(super) fn end(path: &Path, lines: usize) -> String {
    let most = BYTES_PER_LINE * lines as u64;
    let text = part(path, length(path).saturating_sub(most), most);
    let text = text.trim_end();
    let start = text.rmatch_indices('\n').nth(lines - 1).map_or(0, |(at, _)| at + 1);
    text[start..].to_owned()
}

pub(super) fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

/// A log that cannot be read has nothing to show, which must not hide the result of the run.
fn part(path: &Path, start: u64, length: u64) -> String {
    let read = || -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(start))?;
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    plain(&String::from_utf8_lossy(&read().unwrap_or_default()))
}
