//! What a child is in the middle of, kept in memory that its parent can still read after a crash.

use std::ptr;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

const SIZE: usize = 256;

/// Text that ends with a NUL. The parent makes it, with its first note.
static STEP: LazyLock<&[AtomicU8]> = LazyLock::new(|| {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is zeroed, and never removed.
    unsafe {
        match libc::mmap(ptr::null_mut(), SIZE, access, kind, -1, 0) {
            libc::MAP_FAILED => &[],
            page => &*page.cast::<[AtomicU8; SIZE]>(),
        }
    }
});

pub fn note(step: &str) {
    STEP.iter().zip(step.bytes().chain([0])).for_each(|(place, byte)| place.store(byte, Relaxed));
}

/// Has a death inside `work` blamed on `step`.
pub fn during<T>(step: &str, work: impl FnOnce() -> T) -> T {
    note(step);
    let result = work();
    note("");
    result
}

pub fn last() -> String {
    let bytes = STEP.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
}
