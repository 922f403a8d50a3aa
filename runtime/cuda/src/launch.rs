//! One launch of a kernel: its `Args`, laid out field by field as C++ does it, and its grid.

use std::marker::PhantomData;

use runnel_core::{Result, Tensor, ensure};

use crate::api::Address;
use crate::gpu::Gpu;
use crate::source::Source;

/// The size of a block, for every kernel but the convolution.
pub(crate) const THREADS: usize = 256;
/// Kernels index with 32 bits, and may count a block or a tile past the end.
pub(crate) const MAX_LEN: usize = (1 << 31) - (1 << 16);
const MAX_ARGUMENT_BYTES: usize = 4096;
const MAX_GRID: [usize; 3] = [(1 << 31) - 1, 65535, 65535];

/// It borrows its tensors, so none can be freed before the launch is queued.
pub(crate) struct Launch<'a> {
    gpu: &'a Gpu,
    arguments: Vec<u8>,
    tensors: PhantomData<&'a Tensor>,
}

impl<'a> Launch<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, arguments: Vec::with_capacity(128), tensors: PhantomData }
    }

    pub fn tensor(&mut self, tensor: &'a Tensor) -> Result<&mut Self> {
        ensure!(tensor.len() <= MAX_LEN, "{tensor:?} is too large for the GPU's kernels");
        Ok(self.pointer(self.gpu.address(tensor)?))
    }

    /// A null pointer if there is none.
    pub fn optional(&mut self, tensor: Option<&'a Tensor>) -> Result<&mut Self> {
        match tensor {
            Some(tensor) => self.tensor(tensor),
            None => Ok(self.pointer(0)),
        }
    }

    /// The caller keeps alive the tensor that this points into.
    pub fn pointer(&mut self, address: Address) -> &mut Self {
        self.field(address.to_ne_bytes())
    }

    /// Each is an `int` or an `unsigned`.
    pub fn sizes(&mut self, sizes: impl IntoIterator<Item = usize>) -> Result<&mut Self> {
        self.ints(sizes.into_iter().map(|size| size.try_into().unwrap_or(isize::MAX)))
    }

    pub fn ints(&mut self, values: impl IntoIterator<Item = isize>) -> Result<&mut Self> {
        for value in values {
            ensure!(value.unsigned_abs() <= MAX_LEN, "{value} is too large for the GPU's kernels");
            self.field((value as i32).to_ne_bytes());
        }
        Ok(self)
    }

    pub fn float(&mut self, value: f32) -> &mut Self {
        self.field(value.to_ne_bytes())
    }

    fn field<const N: usize>(&mut self, bytes: [u8; N]) -> &mut Self {
        self.arguments.resize(self.arguments.len().next_multiple_of(N), 0);
        self.arguments.extend_from_slice(&bytes);
        self
    }

    /// Queues enough blocks of [`THREADS`] for `count` threads.
    ///
    /// # Safety
    /// As for [`Self::run_grid`].
    pub unsafe fn run(&mut self, source: &Source, count: usize) -> Result<()> {
        // SAFETY: the caller vouches for it.
        unsafe { self.run_grid(source, [count.div_ceil(THREADS), 1, 1], THREADS) }
    }

    /// # Safety
    /// The arguments are those of the kernel's `Args`, and keep it within their tensors.
    pub unsafe fn run_grid(
        &mut self,
        source: &Source,
        grid: [usize; 3],
        threads: usize,
    ) -> Result<()> {
        let mut arguments = std::mem::take(&mut self.arguments);
        // Every `Args` has a pointer, and so a size that is a multiple of a pointer's.
        arguments.resize(arguments.len().next_multiple_of(size_of::<Address>()), 0);
        let fits = grid.iter().zip(MAX_GRID).all(|(size, max)| (1..=max).contains(size));
        ensure!(
            fits && arguments.len() <= MAX_ARGUMENT_BYTES,
            "the launch is beyond CUDA's limits"
        );
        let (function, grid) = (self.gpu.card.function(source)?, grid.map(|size| size as u32));
        // SAFETY: the caller vouches for the arguments, whose tensors we still borrow.
        unsafe { self.gpu.queue().launch(function, grid, threads as u32, arguments) }
    }
}
