//! The memory behind a `TF_Tensor`, and its way into and out of the runtime.

use std::ffi::c_void;
use std::sync::Arc;
use std::{ptr, slice};

use runnel::internal::core::{ByteString, ItemKind, Shape, Tensor, ensure, invalid};
use runnel::{DType, Result};

use crate::TF_TString;

/// The runtime uses memory in place only at multiples of this.
pub(crate) const ALIGNMENT: usize = 64;

pub type Deallocator = unsafe extern "C" fn(data: *mut c_void, len: usize, argument: *mut c_void);

/// Bytes at a fixed address, which the C caller may write between calls.
pub(crate) struct Memory {
    data: *mut u8,
    len: usize,
    owner: Owner,
}

enum Owner {
    Caller {
        deallocator: Option<Deallocator>,
        argument: *mut c_void,
    },
    Runtime(Tensor),
    /// Numbers that the runtime goes on using.
    Shared(Tensor),
    /// Strings that the library made. Those that a caller puts in its own tensor stay the
    /// caller's to free, as in TensorFlow: it may have copied the structs from elsewhere.
    Strings {
        _cells: Tensor,
    },
}

// SAFETY: the C API lets any thread use a tensor and run its deallocator.
unsafe impl Send for Memory {}
// SAFETY: the library only reads the bytes.
unsafe impl Sync for Memory {}

impl Memory {
    pub(crate) fn zeroed(len: usize) -> Result<Self> {
        Self::of_result(Tensor::zeros(DType::U8, &[len])?)
    }

    /// # Safety
    /// `data` is null, or valid for `len` bytes until `deallocator` is called with `argument`.
    pub(crate) unsafe fn borrowed(
        data: *mut c_void,
        len: usize,
        deallocator: Option<Deallocator>,
        argument: *mut c_void,
    ) -> Self {
        Self { data: data.cast(), len, owner: Owner::Caller { deallocator, argument } }
    }

    /// This memory, or a copy if the runtime could not use it in place.
    pub(crate) fn into_aligned(self) -> Result<Self> {
        if self.len == 0 || self.is_aligned() {
            return Ok(self);
        }
        // SAFETY: null is aligned, so the address is valid for `len` bytes.
        let bytes = unsafe { slice::from_raw_parts(self.data, self.len) };
        Self::of_result(Tensor::from_bytes(DType::U8, &[self.len], bytes)?)
    }

    /// Elements that nothing else sees, in the form that C expects.
    pub(crate) fn of_result(tensor: Tensor) -> Result<Self> {
        match ItemKind::of(tensor.dtype()) {
            ItemKind::Bytes(size) => {
                let mut tensor = tensor.into_private()?;
                let data = address(&mut tensor)?;
                Ok(Self { data, len: tensor.len() * size, owner: Owner::Runtime(tensor) })
            }
            ItemKind::String => Self::of_strings(tensor.as_slice()?),
            ItemKind::Handle => {
                Ok(Self { data: ptr::null_mut(), len: 0, owner: Owner::Runtime(tensor) })
            }
        }
    }

    pub(crate) fn view_of(tensor: Tensor) -> Result<Self> {
        if tensor.dtype().size().is_none() || tensor.is_empty() {
            return Self::of_result(tensor);
        }
        let data = match tensor.device_memory() {
            Some(memory) => memory.address().unwrap_or_default().cast(),
            None => tensor.as_bytes()?.as_ptr().cast_mut(),
        };
        let len = tensor.len() * tensor.dtype().size().unwrap_or(0);
        Ok(Self { data, len, owner: Owner::Shared(tensor) })
    }

    fn of_strings(strings: &[ByteString]) -> Result<Self> {
        let mut cells = Tensor::zeros(DType::U8, &[strings.len(), size_of::<TF_TString>()])?;
        let (data, len) = (address(&mut cells)?, cells.len());
        let memory = Self { data, len, owner: Owner::Strings { _cells: cells } };
        for (index, string) in strings.iter().enumerate() {
            let string = TF_TString::copy_of(string)?;
            // SAFETY: the memory is aligned and has a cell for each string.
            unsafe { data.cast::<TF_TString>().add(index).write(string) };
        }
        Ok(memory)
    }

    pub(crate) fn data(&self) -> *mut u8 {
        self.data
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_aligned(&self) -> bool {
        self.data.addr().is_multiple_of(ALIGNMENT)
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        matches!(self.owner, Owner::Caller { .. } | Owner::Shared(_))
    }

    /// Checks that there is room for a tensor of this type and shape.
    pub(crate) fn expect_room(&self, dtype: DType, shape: &Shape) -> Result<()> {
        let size = match ItemKind::of(dtype) {
            ItemKind::Bytes(size) => size,
            ItemKind::String => size_of::<TF_TString>(),
            ItemKind::Handle => 0,
        };
        let needed = shape.element_count().saturating_mul(size);
        // Some devices' memory has no address.
        let is_absent = self.data.is_null() && !matches!(self.owner, Owner::Shared(_));
        let len = if is_absent { 0 } else { self.len };
        ensure!(needed <= len, "shape {shape} of {dtype} needs {needed} bytes, but has {len}");
        Ok(())
    }

    /// The runtime's view of the memory. Only strings are copied.
    pub(crate) fn to_tensor(self: &Arc<Self>, dtype: DType, shape: &Shape) -> Result<Tensor> {
        self.expect_room(dtype, shape)?;
        match (ItemKind::of(dtype), &self.owner) {
            (_, Owner::Shared(tensor)) if (tensor.dtype(), tensor.shape()) == (dtype, shape) => {
                Ok(tensor.clone())
            }
            (_, Owner::Shared(tensor)) if !tensor.is_on(None) => {
                tensor.clone().bitcast(dtype, shape)
            }
            // SAFETY: the clone keeps the bytes alive, and callers may not write during a call.
            (ItemKind::Bytes(_), _) => unsafe {
                Tensor::from_foreign(dtype, shape, self.data, self.len, Box::new(self.clone()))
            },
            (ItemKind::String, _) => self.to_strings(shape),
            (ItemKind::Handle, Owner::Runtime(tensor)) if tensor.dtype() == dtype => {
                tensor.clone().reshape(shape)
            }
            (ItemKind::Handle, _) => Err(invalid!("a {dtype} tensor must come from a fetch")),
        }
    }

    fn to_strings(&self, shape: &Shape) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(DType::String, shape)?;
        let cells = self.data.cast::<TF_TString>();
        ensure!(cells.is_aligned() || tensor.is_empty(), "the TF_TString array is misaligned");
        for (index, string) in tensor.as_mut_slice::<ByteString>()?.iter_mut().enumerate() {
            // SAFETY: there is room for this cell, and the C caller vouches for its contents.
            string.extend_from_slice(unsafe { (*cells.add(index)).bytes() });
        }
        Ok(tensor)
    }
}

/// Never null, since clients pass even an empty tensor's address to `memcpy` and the like.
fn address(tensor: &mut Tensor) -> Result<*mut u8> {
    if tensor.is_empty() { Ok(ptr::without_provenance_mut(ALIGNMENT)) } else { tensor.expose() }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match self.owner {
            // SAFETY: this is the one call that the caller asked for.
            Owner::Caller { deallocator: Some(deallocator), argument } => unsafe {
                deallocator(self.data.cast(), self.len, argument);
            },
            Owner::Strings { .. } => {
                let cells = self.data.cast::<TF_TString>();
                for index in 0..self.len / size_of::<TF_TString>() {
                    // SAFETY: each cell holds a string, since zeros are the empty one.
                    unsafe { (*cells.add(index)).replace(TF_TString::default()) };
                }
            }
            Owner::Caller { deallocator: None, .. } | Owner::Runtime(_) | Owner::Shared(_) => {}
        }
    }
}
