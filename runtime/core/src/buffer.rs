//! The memory behind tensors.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use crate::block::Block;
use crate::weights::Weights;
use crate::{ByteString, DeviceMemory, Error, Handle, Item, ItemKind, Result, error};

pub(crate) enum Storage {
    Plain(Block),
    Weights(Box<Weights>),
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
    pub(crate) fn items<T: Item>(&self) -> Result<Option<&[T]>> {
        let vector: &dyn Any = match self {
            Self::Plain(block) => return Ok(block.items()),
            Self::Weights(weights) => return Ok(weights.pin()?.items()),
            Self::Strings(strings) => strings,
            Self::Handles(handles) => handles,
            Self::Device(_) => return Ok(None),
        };
        Ok(vector.downcast_ref::<Vec<T>>().map(Vec::as_slice))
    }

    #[inline]
    pub(crate) fn items_mut<T: Item>(&mut self) -> Option<&mut [T]> {
        let vector: &mut dyn Any = match self {
            Self::Plain(block) => return block.items_mut(),
            Self::Strings(strings) => strings,
            Self::Handles(handles) => handles,
            Self::Weights(_) | Self::Device(_) => return None,
        };
        vector.downcast_mut::<Vec<T>>().map(Vec::as_mut_slice)
    }
}

pub(crate) fn out_of_memory(count: usize) -> Error {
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
    /// An arena made it, and any arena may take it back.
    pub(crate) is_recycled: bool,
    pub(crate) derived: Mutex<Vec<Derived>>,
}

impl Buffer {
    pub(crate) fn new(storage: Storage) -> Self {
        Self { storage, exposed: false, is_recycled: false, derived: Mutex::default() }
    }

    #[inline]
    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The only way to write, so that nothing derived outlives the contents it came from.
    pub(crate) fn storage_mut(&mut self) -> Result<&mut Storage> {
        if let Storage::Weights(weights) = &mut self.storage {
            self.storage = Storage::Plain(weights.take()?);
        }
        self.derived.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
        Ok(&mut self.storage)
    }

    /// Lets a packed form take the place of the plain bytes.
    pub(crate) fn allow_repacking(&mut self) {
        self.storage = match std::mem::replace(&mut self.storage, Storage::Handles(vec![])) {
            Storage::Plain(block) => Storage::Weights(Box::new(Weights::new(block))),
            other => other,
        };
        self.is_recycled = false;
    }
}
