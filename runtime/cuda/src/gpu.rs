//! `/device:GPU:n`: a pool of memory and a queue of work on one card.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use runnel_core::{Device, Result, Stream, Tensor};

use crate::card::Card;
use crate::pool::Pool;
use crate::queue::Queue;
use crate::settings::Settings;
use crate::{GPU, kernels, lock};

pub(crate) struct Gpu {
    pub this: Weak<Self>,
    pub card: &'static Card,
    ordinal: usize,
    /// The most bytes that tensors may take.
    pub limit: usize,
    pub uses_tf32: bool,
    /// Whoever locks both locks the pool first.
    pub pool: Mutex<Pool>,
    queue: Mutex<Queue>,
}

impl Gpu {
    /// `share` is the size of a virtual GPU.
    pub fn new(
        card: &'static Card,
        ordinal: usize,
        share: Option<usize>,
        settings: &Settings,
    ) -> Result<Arc<Self>> {
        let queue = Mutex::new(Queue::new(card)?);
        let limit = match (share, settings.memory_fraction) {
            (Some(bytes), _) => bytes,
            (None, Some(fraction)) => (card.properties.memory_bytes as f64 * fraction) as usize,
            (None, None) => {
                // The driver needs room too, for the kernels and graphs that are yet to be loaded.
                let free = card.context.enter()?.free_bytes()?;
                free - (free / 8).min(2 << 30)
            }
        };
        let pool = Mutex::new(Pool::new(limit, settings.growth));
        let uses_tf32 = settings.allows_tf32 && card.has_tf32();
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            card,
            ordinal,
            limit,
            uses_tf32,
            pool,
            queue,
        }))
    }

    pub fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }

    fn copy_of(&self, tensor: &Tensor) -> Result<Tensor> {
        let copy = self.allocate(tensor.dtype(), tensor.shape())?;
        let (to, bytes) = (self.address(&copy)?, tensor.as_bytes()?);
        // SAFETY: the copy has room for the bytes, and outlives the call.
        unsafe { self.queue().upload(to, bytes) }?;
        Ok(copy)
    }
}

/// It keeps its GPU alive, so no other can take that GPU's address.
struct KeptCopy(Tensor);

impl Drop for Gpu {
    fn drop(&mut self) {
        self.release_idle_regions(&mut lock(&self.pool));
    }
}

impl Device for Gpu {
    fn device_type(&self) -> &str {
        GPU
    }

    fn ordinal(&self) -> usize {
        self.ordinal
    }

    fn memory_limit(&self) -> Option<u64> {
        Some(self.limit as u64)
    }

    fn stream(&self) -> Option<&dyn Stream> {
        Some(self)
    }
}

impl Stream for Gpu {
    /// A tensor that something else holds too, such as a constant or a loop's weights, is likely to
    /// come again. Its copy is kept with it, for as long as it lives unchanged.
    fn upload(&self, tensor: &Tensor) -> Result<Tensor> {
        if tensor.is_empty() {
            return Ok(tensor.clone());
        }
        if tensor.is_unique() {
            return self.copy_of(tensor);
        }
        let key = [std::ptr::from_ref(self).addr()];
        Ok(tensor.derived(&key, || self.copy_of(tensor).map(KeptCopy))?.0.clone())
    }

    fn download(&self, tensor: &Tensor) -> Result<Tensor> {
        let mut copy = Tensor::for_overwrite(tensor.dtype(), tensor.shape())?;
        if !copy.is_empty() {
            let (from, bytes) = (self.address(tensor)?, copy.as_mut_bytes()?);
            // SAFETY: the tensor has as many bytes, and outlives the call.
            unsafe { self.queue().download(bytes, from) }?;
        }
        Ok(copy)
    }

    fn synchronize(&self) -> Result<()> {
        self.queue().wait()
    }

    fn cut(&self, tensor: &Tensor, start: usize, dims: &[usize]) -> Option<Result<Tensor>> {
        Some(self.view(tensor, start, dims))
    }

    fn join(&self, parts: &[&Tensor], dims: &[usize]) -> Option<Result<Tensor>> {
        kernels::unless_declined(kernels::join_in_order(self, parts, dims))
    }
}
