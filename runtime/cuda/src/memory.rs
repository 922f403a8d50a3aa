//! Tensors in a GPU's memory.
//!
//! A block goes back to the pool as soon as its last tensor is dropped, though queued work may still
//! read it. That is safe because all work on the block is in one queue: the next owner's comes later.

use std::any::Any;
use std::sync::Arc;

use runnel_core::{
    Code, DType, Device, DeviceMemory, Result, Shape, Stream, Tensor, ensure, error, invalid,
};

use crate::api::Address;
use crate::gpu::Gpu;
use crate::lock;
use crate::pool::{Growth, Pool};

struct Block {
    gpu: Arc<Gpu>,
    start: Address,
    size: usize,
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut pool = lock(&self.gpu.pool);
        pool.give_back(self.start, self.size);
        if pool.growth == Growth::PerTensor {
            self.gpu.release_idle_regions(&mut pool);
        }
    }
}

/// A tensor's elements, which may be part of another's. They are written once, when it is made.
struct Elements {
    block: Arc<Block>,
    address: Address,
}

impl DeviceMemory for Elements {
    fn stream(&self) -> &dyn Stream {
        &*self.block.gpu
    }
}

pub(crate) fn element_size(dtype: DType) -> Result<usize> {
    dtype.size().ok_or_else(|| invalid!("a {dtype} tensor cannot be in a GPU's memory"))
}

impl Gpu {
    /// A tensor with at least one element, which the caller is to write.
    pub(crate) fn allocate(&self, dtype: DType, dims: &[usize]) -> Result<Tensor> {
        let shape = Shape::new(dims)?;
        let bytes = shape.element_count().saturating_mul(element_size(dtype)?);
        ensure!(bytes > 0, "a tensor with no elements is never on the GPU");
        let gpu = self.this.upgrade().ok_or_else(|| error!(Internal, "the GPU is closed"))?;

        let mut pool = lock(&self.pool);
        let size = pool.block_size(bytes);
        let Some(start) = self.take(&mut pool, size)? else {
            return Err(error!(
                ResourceExhausted,
                "{} is out of memory for a {dtype} tensor of shape {shape} ({bytes} bytes): {} of \
                 its {} bytes are in use. Use a smaller batch, or raise the memory limit",
                self.name(),
                pool.used,
                self.limit
            ));
        };
        let elements = Elements { block: Arc::new(Block { gpu, start, size }), address: start };
        Ok(Tensor::on_device(dtype, shape, Box::new(elements)))
    }

    fn take(&self, pool: &mut Pool, size: usize) -> Result<Option<Address>> {
        if let Some(start) = pool.take(size) {
            return Ok(Some(start));
        }
        // Regions that are too small may be what stands in the way.
        if size <= self.limit && !self.grow(pool, size)? {
            self.release_idle_regions(pool);
            self.grow(pool, size)?;
        }
        Ok(pool.take(size))
    }

    /// Tells whether the driver gave a region of at least `size`.
    fn grow(&self, pool: &mut Pool, size: usize) -> Result<bool> {
        let context = self.card.context.enter()?;
        for region_size in pool.region_sizes(size) {
            match context.allocate(region_size) {
                Ok(start) => {
                    pool.add_region(start, region_size);
                    return Ok(true);
                }
                Err(error) if error.code() == Code::ResourceExhausted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }

    pub(crate) fn release_idle_regions(&self, pool: &mut Pool) {
        // The queue keeps a failure, and reports it to the next run.
        _ = self.synchronize();
        let Ok(context) = self.card.context.enter() else { return };
        for start in pool.remove_idle_regions() {
            self.queue().forget_graphs(&context);
            // SAFETY: no tensor is in the region, and the work that used it has ended.
            unsafe { context.free(start) };
        }
    }

    fn elements<'a>(&self, tensor: &'a Tensor) -> Result<&'a Elements> {
        let memory = tensor.device_memory().map(|memory| memory as &dyn Any);
        let elements = memory.and_then(|memory| memory.downcast_ref::<Elements>());
        (elements.filter(|elements| std::ptr::eq(&*elements.block.gpu, self)))
            .ok_or_else(|| invalid!("the tensor {tensor:?} is not on {}", self.name()))
    }

    /// Valid for as long as the tensor is, so work that uses it must be queued before then.
    pub(crate) fn address(&self, tensor: &Tensor) -> Result<Address> {
        Ok(self.elements(tensor)?.address)
    }

    /// The elements of `tensor` from `start` on, under another shape, without a copy.
    pub(crate) fn view(&self, tensor: &Tensor, start: usize, dims: &[usize]) -> Result<Tensor> {
        let (whole, shape) = (self.elements(tensor)?, Shape::new(dims)?);
        let end = start.saturating_add(shape.element_count());
        ensure!(end <= tensor.len(), "{tensor:?} has no elements {start} to {end}");
        let address = whole.address + (start * element_size(tensor.dtype())?) as Address;
        let part = Elements { block: whole.block.clone(), address };
        Ok(Tensor::on_device(tensor.dtype(), shape, Box::new(part)))
    }
}
