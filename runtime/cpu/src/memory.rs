//! Allocation that fails with an error instead of aborting the process.

use std::fmt;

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

pub(crate) fn zeros<T: Clone + Default>(len: usize) -> Result<Vec<T>, OutOfMemory> {
    let mut values = with_capacity(len)?;
    values.resize(len, T::default());
    Ok(values)
}

/// The product of `dims`, saturating at a length that no slice has.
pub(crate) fn volume(dims: &[usize]) -> usize {
    dims.iter().fold(1, |product, &dim| product.saturating_mul(dim))
}
