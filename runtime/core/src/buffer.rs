//! The memory behind tensors.

use std::alloc::{self, Layout};
use std::any::Any;
use std::ptr::NonNull;
use std::slice;
use std::sync::{Arc, Mutex, PoisonError};

use crate::{ByteString, DeviceMemory, Error, Handle, Item, ItemKind, Result, error};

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
    fn zeroed(len: usize) -> Option<Self> {
        let layout =
            Layout::from_size_align(len.checked_add(ALIGNMENT)?, ALLOCATOR_ALIGNMENT).ok()?;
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
    fn holds<T: Item>(&self) -> bool {
        matches!(T::KIND, ItemKind::Bytes(_)) && T::admits(self.bytes())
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

pub(crate) enum Storage {
    Plain(Block),
    Strings(Vec<ByteString>),
    Handles(Vec<Handle>),
    Device(Box<dyn DeviceMemory>),
}

impl Storage {
    /// `count` zeros, empty strings or null handles.
    pub(crate) fn zeroed(kind: ItemKind, count: usize) -> Result<Self> {
        fn defaults<T: Item>(count: usize) -> Option<Vec<T>> {
            let mut items = Vec::new();
            items.try_reserve_exact(count).ok()?;
            items.resize(count, T::default());
            Some(items)
        }
        match kind {
            ItemKind::Bytes(size) => {
                count.checked_mul(size).and_then(Block::zeroed).map(Self::Plain)
            }
            ItemKind::String => defaults(count).map(Self::Strings),
            ItemKind::Handle => defaults(count).map(Self::Handles),
        }
        .ok_or_else(|| out_of_memory(count))
    }

    #[inline]
    pub(crate) fn items<T: Item>(&self) -> Option<&[T]> {
        let vector: &dyn Any = match self {
            Self::Plain(block) if block.holds::<T>() => {
                let count = block.len / size_of::<T>();
                // SAFETY: `Item` is sealed, and its plain types need no more than `ALIGNMENT`;
                // `holds` has checked the one type for which not every bit pattern is valid.
                return Some(unsafe { slice::from_raw_parts(block.address().cast(), count) });
            }
            Self::Strings(strings) => strings,
            Self::Handles(handles) => handles,
            Self::Plain(_) | Self::Device(_) => return None,
        };
        vector.downcast_ref::<Vec<T>>().map(Vec::as_slice)
    }

    #[inline]
    pub(crate) fn items_mut<T: Item>(&mut self) -> Option<&mut [T]> {
        let vector: &mut dyn Any = match self {
            Self::Plain(block) if block.holds::<T>() => {
                let count = block.len / size_of::<T>();
                // SAFETY: as in `items`; plain types have no padding, so writes leave every
                // byte initialized.
                return Some(unsafe { slice::from_raw_parts_mut(block.address().cast(), count) });
            }
            Self::Strings(strings) => strings,
            Self::Handles(handles) => handles,
            Self::Plain(_) | Self::Device(_) => return None,
        };
        vector.downcast_mut::<Vec<T>>().map(Vec::as_mut_slice)
    }
}

fn out_of_memory(count: usize) -> Error {
    error!(ResourceExhausted, "out of memory for a tensor of {count} elements")
}

/// Something computed from a buffer's contents, such as packed weights.
pub(crate) struct Derived {
    pub(crate) key: Vec<usize>,
    pub(crate) value: Arc<dyn Any + Send + Sync>,
}

pub(crate) struct Buffer {
    storage: Storage,
    /// Foreign code holds the address, and may write between runs without our knowing.
    pub(crate) exposed: bool,
    pub(crate) derived: Mutex<Vec<Derived>>,
}

impl Buffer {
    pub(crate) fn new(storage: Storage) -> Self {
        Self { storage, exposed: false, derived: Mutex::default() }
    }

    #[inline]
    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The only way to write, so that nothing derived outlives the contents it came from.
    pub(crate) fn storage_mut(&mut self) -> &mut Storage {
        self.derived.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
        &mut self.storage
    }
}
