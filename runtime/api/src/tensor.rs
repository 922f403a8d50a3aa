use std::fmt;

use crate::{DType, Element, Result};

/// A dense, row-major array. Clones are cheap: they share their elements.
#[derive(Clone)]
pub struct Tensor(pub(crate) runnel_core::Tensor);

impl Tensor {
    /// Copies `values`, whose number must be the product of `shape`. A scalar has shape `[]`.
    pub fn new<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        runnel_core::Tensor::from_slice(shape, values).map(Self)
    }

    /// Like [`Self::new`], for text or bytes. Read them back with `as_slice::<Vec<u8>>()`.
    pub fn from_strings(shape: &[usize], values: &[impl AsRef<[u8]>]) -> Result<Self> {
        Self::new(shape, &Vec::from_iter(values.iter().map(|value| value.as_ref().to_vec())))
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The elements. It is an error if `T` does not match [`Self::dtype`].
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.0.as_slice()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
