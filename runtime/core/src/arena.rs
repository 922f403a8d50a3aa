//! Memory that one run's tensors hand on to the next ones, so that a repeated run allocates only
//! what it returns.

use std::cell::RefCell;
use std::sync::Arc;

use crate::buffer::{Buffer, Storage};
use crate::{ItemKind, Result};

/// The list is searched from end to end, so it stays short.
const MAX_SPARES: usize = 128;
/// A tensor takes a buffer up to this many times its size. More would let a small result walk off
/// with a large buffer.
const MAX_WASTE: usize = 4;
/// Past this many spare bytes, a new buffer replaces spares that were too small for it. This is
/// what bounds a loop whose tensors keep growing.
const GENEROUS_BYTES: usize = 32 << 20;
/// A buffer that this many runs in a row had no use for is freed.
const MAX_IDLE_RUNS: u64 = 16;

thread_local! {
    static ACTIVE: RefCell<Option<Arena>> = const { RefCell::new(None) };
}

/// Spare buffers. It serves the tensors that a thread makes and drops inside [`Arena::serve`].
#[derive(Default)]
pub struct Arena {
    /// Most recently used last.
    spares: Vec<Spare>,
    run: u64,
}

struct Spare {
    buffer: Arc<Buffer>,
    capacity: usize,
    last_run: u64,
}

impl Arena {
    pub fn serve<R>(&mut self, run: impl FnOnce() -> R) -> R {
        /// Swaps back even if `run` panics.
        struct Lent<'a>(&'a mut Arena, Option<Arena>);
        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                *self.0 = swap_active(self.1.take()).unwrap_or_default();
            }
        }
        self.run += 1;
        let oldest = self.run.saturating_sub(MAX_IDLE_RUNS);
        self.spares.retain(|spare| spare.last_run >= oldest);
        let outer = swap_active(Some(std::mem::take(self)));
        let _lent = Lent(self, outer);
        run()
    }

    /// The bytes that it holds for later tensors.
    pub fn spare_bytes(&self) -> usize {
        self.spares.iter().map(|spare| spare.capacity).sum()
    }

    /// The best fit, and among equals the one most likely to be in a cache.
    fn take(&mut self, len: usize) -> Option<Arc<Buffer>> {
        let fitting = len..=len.max(64).saturating_mul(MAX_WASTE);
        let spares = self.spares.iter().enumerate().rev();
        let best = spares.filter(|(_, spare)| fitting.contains(&spare.capacity));
        if let Some((index, _)) = best.min_by_key(|(_, spare)| spare.capacity) {
            return Some(self.spares.remove(index).buffer);
        }
        if self.spare_bytes() > GENEROUS_BYTES {
            let outgrown = len / MAX_WASTE..len;
            self.spares.retain(|spare| !outgrown.contains(&spare.capacity));
        }
        None
    }
}

fn swap_active(arena: Option<Arena>) -> Option<Arena> {
    ACTIVE.try_with(|active| active.replace(arena)).ok().flatten()
}

fn with_active<R>(act: impl FnOnce(&mut Arena) -> R) -> Option<R> {
    ACTIVE.try_with(|active| active.try_borrow_mut().ok()?.as_mut().map(act)).ok().flatten()
}

/// A buffer of `count` items. Unless `clear` is set, plain bytes may be an earlier tensor's.
pub(crate) fn allocate(kind: ItemKind, count: usize, clear: bool) -> Result<Arc<Buffer>> {
    let mut is_recycled = false;
    if let ItemKind::Bytes(size) = kind {
        let len = count.saturating_mul(size);
        let spare = with_active(|arena| arena.take(len));
        is_recycled = spare.is_some();
        if let Some(mut buffer) = spare.flatten()
            && let Some(Ok(Storage::Plain(block))) =
                Arc::get_mut(&mut buffer).map(Buffer::storage_mut)
        {
            block.set_len(len);
            if clear {
                block.bytes_mut().fill(0);
            }
            return Ok(buffer);
        }
    }
    let mut buffer = Buffer::new(Storage::zeroed(kind, count)?);
    buffer.is_recycled = is_recycled;
    Ok(Arc::new(buffer))
}

/// A tensor's share of a buffer. The last share goes to the thread's arena, if it has one.
#[derive(Clone, Default)]
pub(crate) struct Share(pub(crate) Option<Arc<Buffer>>);

impl Drop for Share {
    #[inline]
    fn drop(&mut self) {
        if let Some(buffer) = self.0.take() {
            release(buffer);
        }
    }
}

fn release(mut buffer: Arc<Buffer>) {
    if !buffer.is_recycled || buffer.exposed || Arc::strong_count(&buffer) > 1 {
        return;
    }
    let Some(Ok(Storage::Plain(block))) = Arc::get_mut(&mut buffer).map(Buffer::storage_mut) else {
        return;
    };
    let capacity = block.capacity();
    with_active(|arena| {
        if arena.spares.len() == MAX_SPARES {
            arena.spares.remove(0);
        }
        arena.spares.push(Spare { buffer, capacity, last_run: arena.run });
    });
}
