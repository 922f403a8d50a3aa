//! Allocation that fails with an error instead of aborting the process.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::{fmt, slice};

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// A working buffer could not be allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    /// The size asked for, or `usize::MAX` if that overflows.
    pub bytes: usize,
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot allocate {} bytes of working memory", self.bytes)
    }
}

impl std::error::Error for OutOfMemory {}

pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>, OutOfMemory> {
    let mut values = Vec::new();
    match values.try_reserve_exact(len) {
        Ok(()) => Ok(values),
        Err(_) => Err(OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) }),
    }
}

/// Values that start on a cache line. Many of them lie on huge pages if the system offers those,
/// which are quicker both to fill for the first time and to stream through.
pub(crate) struct Floats {
    start: NonNull<f32>,
    layout: Layout,
}

// SAFETY: it owns its values, as a `Box<[f32]>` does.
unsafe impl Send for Floats {}
// SAFETY: likewise.
unsafe impl Sync for Floats {}

impl Floats {
    pub(crate) fn zeros(len: usize) -> Result<Self, OutOfMemory> {
        if len == 0 {
            return Ok(Self::default());
        }
        let bytes = len.saturating_mul(size_of::<f32>());
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
        let layout = Layout::from_size_align(bytes, alignment).or(Err(OutOfMemory { bytes }))?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or(OutOfMemory { bytes })?;
        #[cfg(target_os = "linux")]
        if bytes >= HUGE_PAGE {
            let whole_pages = bytes - bytes % HUGE_PAGE;
            // SAFETY: the range is ours. The advice changes no contents, so a refusal is harmless.
            unsafe { libc::madvise(start.as_ptr().cast(), whole_pages, libc::MADV_HUGEPAGE) };
        }
        // SAFETY: these are the bytes just allocated.
        unsafe { start.write_bytes(0, bytes) };
        Ok(Self { start: start.cast(), layout })
    }
}

impl Default for Floats {
    fn default() -> Self {
        Self { start: NonNull::dangling(), layout: Layout::new::<()>() }
    }
}

impl Deref for Floats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: the allocation is this long, and `zeros` initialized it.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.layout.size() / size_of::<f32>()) }
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: as for `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len()) }
    }
}

impl Drop for Floats {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: `zeros` allocated it with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr().cast(), self.layout) };
        }
    }
}

/// The product of `dims`, saturating at a length that no slice has.
pub(crate) fn volume(dims: &[usize]) -> usize {
    dims.iter().fold(1, |product, &dim| product.saturating_mul(dim))
}
