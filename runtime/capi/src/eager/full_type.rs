//! A handle's full type, which TensorFlow offers only to C++.

use runnel::DType;
use runnel::internal::core::ensure;
use runnel::internal::proto::write_varint;

use super::handle::with_handle;
use crate::boundary::required;
use crate::messages::{field, fill_bytes};
use crate::{TF_Buffer, TF_Status, TFE_TensorHandle};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_TensorHandleFullType(
    handle: *mut TFE_TensorHandle,
    output: *mut TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_handle(handle, status, (), |handle| match handle.full_type().get() {
            Some(given) => fill_bytes(output, given),
            None => fill_bytes(output, &tensor_type(handle.dtype())),
        });
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn RNL_TensorHandleSetFullType(
    handle: *mut TFE_TensorHandle,
    full_type: *const TF_Buffer,
    status: *mut TF_Status,
) {
    // SAFETY: the caller vouches for non-null pointers.
    unsafe {
        with_handle(handle, status, (), |handle| {
            let bytes = required(TF_Buffer::contents(full_type, "full_type")?, "full_type")?;
            let kept = handle.full_type().get_or_init(|| bytes.into());
            ensure!(**kept == *bytes, "the handle has been given another full type already");
            Ok(())
        });
    }
}

/// The serialized `FullTypeDef` of a tensor of `dtype`; empty, which is unset, if it has none.
fn tensor_type(dtype: DType) -> Vec<u8> {
    const TENSOR: u64 = 1000;
    const ARGUMENTS: u32 = 2;
    let type_id = |id| {
        let mut bytes = vec![1 << 3];
        write_varint(id, &mut bytes);
        bytes
    };
    let element = match dtype {
        DType::Bool => 200,
        DType::U8 => 201,
        DType::U16 => 202,
        DType::U32 => 203,
        DType::U64 => 204,
        DType::I8 => 205,
        DType::I16 => 206,
        DType::I32 => 207,
        DType::I64 => 208,
        DType::F16 => 209,
        DType::F32 => 210,
        DType::F64 => 211,
        DType::Complex64 => 212,
        DType::Complex128 => 213,
        DType::String => 214,
        DType::BF16 => 215,
        _ => return vec![],
    };
    [type_id(TENSOR), field(ARGUMENTS, &type_id(element))].concat()
}
