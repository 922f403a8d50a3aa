//! What kernels compute once from a tensor's elements, such as packed weights.

use std::any::Any;
use std::sync::{Arc, PoisonError};

use super::{Tensor, unreadable};
use crate::buffer::{Derived, Storage};
use crate::{DType, Result};

/// Smaller weights are not worth a lock and a second allocation.
const MIN_REPACKED_LEN: usize = 2048;

impl Tensor {
    /// Returns `build`'s result, computing it once for as long as the elements stay unchanged.
    ///
    /// This is how kernels keep packed weights. The result lives with the elements, so it is
    /// shared by every kernel and plan that reads the same constant or variable, and any write
    /// discards it. Results are told apart by `T`, the shape and `key`.
    pub fn derived<T: Any + Send + Sync>(
        &self,
        key: &[usize],
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let Some(buffer) = self.buffer.0.as_ref().filter(|buffer| !buffer.exposed) else {
            return build().map(Arc::new);
        };
        let header = [self.dtype as usize, self.rank()];
        let full_key = || header.iter().chain(self.shape.iter()).chain(key);
        let find = |entries: &[Derived]| {
            let mut matching = entries.iter().filter(|entry| entry.key.iter().eq(full_key()));
            matching.find_map(|entry| entry.value.clone().downcast::<T>().ok())
        };
        let lock = || buffer.derived.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = find(&lock()) {
            return Ok(found);
        }
        // Built without the lock, so that `build` may itself derive from this tensor.
        let value = Arc::new(build()?);
        let mut entries = lock();
        Ok(find(&entries).unwrap_or_else(|| {
            entries.push(Derived { key: full_key().copied().collect(), value: value.clone() });
            value
        }))
    }

    /// Like [`Self::derived`], for a form from which `unpack` can write the floats again bit for
    /// bit. It takes their place in memory, if they are [weights](Self::into_weights).
    pub fn repacked<T: Any + Send + Sync>(
        &self,
        key: &[usize],
        pack: impl FnOnce(&[f32]) -> Result<T>,
        unpack: impl Fn(&T, &mut [f32]) + Send + Sync + 'static,
    ) -> Result<Arc<T>> {
        let mut is_new = false;
        let packed = self.derived(key, || {
            is_new = true;
            self.peek_floats(pack)
        })?;
        if is_new && let Some(Storage::Weights(weights)) = self.storage() {
            let packed = packed.clone();
            weights.replace_with(Box::new(move |floats| unpack(&packed, floats)));
        }
        Ok(packed)
    }

    /// Reads floats that may have been [repacked](Self::repacked), where [`Self::as_slice`] would
    /// bring them back for good. `look` must not read this tensor in another way.
    pub fn peek_floats<R>(&self, look: impl FnOnce(&[f32]) -> Result<R>) -> Result<R> {
        self.expect_dtype(DType::F32)?;
        match self.storage() {
            Some(Storage::Weights(weights)) => {
                weights.peek(|block| look(block.items().ok_or_else(|| unreadable(self.dtype))?))?
            }
            _ => look(self.as_slice()?),
        }
    }

    /// Marks a tensor that was loaded from a file as one that kernels may repack.
    pub fn into_weights(mut self) -> Self {
        if self.dtype == DType::F32
            && self.len() >= MIN_REPACKED_LEN
            && self.is_unique()
            && let Some(buffer) = self.buffer.0.as_mut().and_then(Arc::get_mut)
        {
            buffer.allow_repacking();
        }
        self
    }
}
