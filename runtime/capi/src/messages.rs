//! Protocol buffers as arguments and results.

use std::any::type_name;
use std::ffi::c_void;

use runnel::Result;
use runnel::internal::core::{error, invalid};
use runnel::internal::proto::{self, Bytes, Message};

use crate::TF_Buffer;
use crate::boundary::{array, new_handle, required};

pub(crate) fn decode<M: Message>(bytes: &[u8], name: &str) -> Result<M> {
    proto::decode(Bytes::copy_from_slice(bytes)).map_err(|cause| {
        let kind = type_name::<M>().rsplit("::").next().unwrap_or_default();
        invalid!("`{name}` is not a serialized {kind}: {cause}")
    })
}

/// # Safety
/// `data` is null or points to `len` bytes.
pub(crate) unsafe fn decode_bytes<M: Message>(
    data: *const c_void,
    len: usize,
    name: &str,
) -> Result<M> {
    // SAFETY: the contract is the same.
    decode(unsafe { array(data.cast(), len, name) }?, name)
}

/// # Safety
/// `buffer` is null or live.
pub(crate) unsafe fn decode_buffer<M: Message>(buffer: *const TF_Buffer, name: &str) -> Result<M> {
    // SAFETY: the contract is the same.
    decode(required(unsafe { TF_Buffer::contents(buffer, name) }?, name)?, name)
}

pub(crate) fn encode(message: &impl Message) -> Result<Vec<u8>> {
    let too_big = |cause| error!(ResourceExhausted, "the result cannot be serialized: {cause}");
    message.try_encode_to_vec().map_err(too_big)
}

/// The field `number` of a message that is only ever written, with a message as its value.
pub(crate) fn field(number: u32, value: &[u8]) -> Vec<u8> {
    const LENGTH_DELIMITED: u64 = 2;
    let mut bytes = Vec::new();
    proto::write_varint(u64::from(number) << 3 | LENGTH_DELIMITED, &mut bytes);
    proto::write_varint(value.len() as u64, &mut bytes);
    [&bytes, value].concat()
}

/// A buffer that the caller deletes.
pub(crate) fn new_buffer(message: &impl Message) -> Result<*mut TF_Buffer> {
    TF_Buffer::copy_of(&encode(message)?).map(new_handle)
}

/// Puts a result in the caller's empty buffer.
///
/// # Safety
/// `buffer` is null or live.
pub(crate) unsafe fn fill_buffer(buffer: *mut TF_Buffer, message: &impl Message) -> Result<()> {
    // SAFETY: the contract is the same.
    unsafe { fill_bytes(buffer, &encode(message)?) }
}

/// # Safety
/// As for [`fill_buffer`].
pub(crate) unsafe fn fill_bytes(buffer: *mut TF_Buffer, bytes: &[u8]) -> Result<()> {
    // SAFETY: the caller vouches for a non-null pointer.
    let buffer = required(unsafe { buffer.as_mut() }, "output")?;
    buffer.expect_empty("output")?;
    *buffer = TF_Buffer::copy_of(bytes)?;
    Ok(())
}
