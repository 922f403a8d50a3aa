//! Aligned bytes, ours or a caller's.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::slice;

use crate::{Item, ItemKind};

/// A cache line, and the widest vector register.
pub(crate) const ALIGNMENT: usize = 64;

/// What `calloc` guarantees. Asking the allocator for more would make it clear the block by hand,
/// touching pages that the kernel hands over zeroed, so blocks are aligned here instead.
const ALLOCATOR_ALIGNMENT: usize = 16;

/// Initialized bytes at an address that is a multiple of [`ALIGNMENT`].
pub(crate) struct Block {
    data: NonNull<u8>,
    len: usize,
    owner: Owner,
}

enum Owner {
    Allocator { base: NonNull<u8>, layout: Layout },
    Foreign { _guard: Box<dyn Send + Sync> },
}

// SAFETY: a block owns its bytes, like a `Box<[u8]>`, and a foreign guard is `Send` itself.
unsafe impl Send for Block {}
// SAFETY: a shared block gives out only shared access.
unsafe impl Sync for Block {}

impl Block {
    pub(crate) fn zeroed(len: usize) -> Option<Self> {
        let size = len.checked_next_multiple_of(ALIGNMENT)?.checked_add(ALIGNMENT)?;
        let layout = Layout::from_size_align(size, ALLOCATOR_ALIGNMENT).ok()?;
        // SAFETY: the layout's size is not zero.
        let base = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        // SAFETY: the padding is less than the `ALIGNMENT` spare bytes of the allocation.
        let data = unsafe { base.add(base.addr().get().wrapping_neg() % ALIGNMENT) };
        Some(Self { data, len, owner: Owner::Allocator { base, layout } })
    }

    /// # Safety
    /// `data` is aligned to [`ALIGNMENT`] and valid for `len` bytes until `guard` is dropped.
    pub(crate) unsafe fn foreign(
        data: NonNull<u8>,
        len: usize,
        guard: Box<dyn Send + Sync>,
    ) -> Self {
        Self { data, len, owner: Owner::Foreign { _guard: guard } }
    }

    /// The greatest length that [`Self::set_len`] accepts.
    pub(crate) fn capacity(&self) -> usize {
        match self.owner {
            Owner::Allocator { layout, .. } => layout.size() - ALIGNMENT,
            Owner::Foreign { .. } => self.len,
        }
    }

    /// Bytes that come into view are whatever was last written there.
    pub(crate) fn set_len(&mut self, len: usize) {
        assert!(len <= self.capacity());
        self.len = len;
    }

    pub(crate) fn address(&self) -> *mut u8 {
        self.data.as_ptr()
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the block owns `len` initialized bytes.
        unsafe { slice::from_raw_parts(self.data.as_ptr(), self.len) }
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the block owns `len` initialized bytes, and is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.data.as_ptr(), self.len) }
    }

    #[inline]
    pub(crate) fn items<T: Item>(&self) -> Option<&[T]> {
        let count = self.count::<T>()?;
        // SAFETY: `Item` is sealed, and its plain types need no more than `ALIGNMENT`; `count`
        // has checked the one type for which not every bit pattern is valid.
        Some(unsafe { slice::from_raw_parts(self.address().cast(), count) })
    }

    #[inline]
    pub(crate) fn items_mut<T: Item>(&mut self) -> Option<&mut [T]> {
        let count = self.count::<T>()?;
        // SAFETY: as in `items`; plain types have no padding, so writes leave every byte
        // initialized.
        Some(unsafe { slice::from_raw_parts_mut(self.address().cast(), count) })
    }

    #[inline]
    fn count<T: Item>(&self) -> Option<usize> {
        let holds = matches!(T::KIND, ItemKind::Bytes(_)) && T::admits(self.bytes());
        holds.then(|| self.len / size_of::<T>())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Owner::Allocator { base, layout } = self.owner {
            // SAFETY: `base` came from the global allocator with this layout.
            unsafe { alloc::dealloc(base.as_ptr(), layout) }
        }
    }
}
