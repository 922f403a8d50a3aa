//! Copying arrays to and from the library's tensors.

use std::ptr;

use anyhow::{Result, ensure};

use super::library::{Handle, Library, TString, bytes_at};
use crate::array::{Array, DType, Kind, element_count};

pub struct Tensor<'a> {
    library: &'a Library,
    pub handle: Handle,
    /// How many strings we put in it, which are ours to free.
    own_strings: usize,
}

impl<'a> Tensor<'a> {
    /// # Safety
    /// `handle` is a tensor that the library handed over.
    pub unsafe fn fetched(library: &'a Library, handle: Handle) -> Self {
        Self { library, handle, own_strings: 0 }
    }

    pub fn new(library: &'a Library, array: &Array) -> Result<Self> {
        let dims =
            array.shape.iter().map(|&size| size.try_into()).collect::<Result<Vec<i64>, _>>()?;
        let size = array.bytes.len() + array.strings.len() * size_of::<TString>();
        // SAFETY: the tensor is allocated with room for the bytes or the strings.
        unsafe {
            let handle = (library.TF_AllocateTensor)(
                array.dtype.0,
                dims.as_ptr(),
                dims.len().try_into()?,
                size,
            );
            ensure!(!handle.is_null(), "the library cannot allocate {}", array.describe());
            let data = (library.TF_TensorData)(handle);
            ptr::copy_nonoverlapping(array.bytes.as_ptr(), data, array.bytes.len());
            for (index, text) in array.strings.iter().enumerate() {
                let string = data.cast::<TString>().add(index);
                (library.TF_StringInit)(string);
                (library.TF_StringCopy)(string, text.as_ptr(), text.len());
            }
            Ok(Self { library, handle, own_strings: array.strings.len() })
        }
    }

    pub fn to_array(&self) -> Result<Array> {
        let Self { library, handle, .. } = *self;
        // SAFETY: the tensor is live, and its size is checked before its elements are read.
        unsafe {
            let dtype = DType((library.TF_TensorType)(handle));
            ensure!(dtype.kind() != Kind::Opaque, "its type, {dtype}, has no values to show");
            let dims = (0..(library.TF_NumDims)(handle))
                .map(|axis| (library.TF_Dim)(handle, axis).try_into());
            let mut array = Array::unfilled(dtype, dims.collect::<Result<_, _>>()?);
            let count = element_count(&array.shape)?;
            let data =
                bytes_at((library.TF_TensorData)(handle), (library.TF_TensorByteSize)(handle));
            let item_size =
                if dtype == DType::STRING { size_of::<TString>() } else { dtype.size() };
            ensure!(
                data.len() / item_size >= count,
                "{} bytes are too few for {}",
                data.len(),
                array.describe()
            );
            if dtype == DType::STRING {
                let strings = (0..count).map(|index| data.as_ptr().cast::<TString>().add(index));
                let text = |it| {
                    bytes_at((library.TF_StringGetDataPointer)(it), (library.TF_StringGetSize)(it))
                };
                array.strings = strings.map(|string| text(string).to_vec()).collect();
            } else {
                array.bytes = data[..count * item_size].to_vec();
            }
            Ok(array)
        }
    }
}

impl Drop for Tensor<'_> {
    fn drop(&mut self) {
        // SAFETY: the tensor and its strings are not used again.
        unsafe {
            for index in 0..self.own_strings {
                let strings = (self.library.TF_TensorData)(self.handle).cast::<TString>();
                (self.library.TF_StringDealloc)(strings.add(index));
            }
            (self.library.TF_DeleteTensor)(self.handle);
        }
    }
}
