//! The protocol buffer messages that TensorFlow's files and C API use.
//!
//! This crate is internal to Runnel: its API may change in any release.

#[allow(clippy::all, unused_imports, unused_qualifications, non_camel_case_types, rustdoc::all)]
mod generated {
    include!("generated/tensorflow.rs");
}

pub mod diagnosis;
pub mod model_file;
mod text;

pub use buffa::bytes::Bytes;
pub use buffa::{DecodeError, Message, UnknownFields};
pub use generated::*;

/// How many bytes of decoded elements one byte of input may become. It admits a file of
/// nothing but sizes or attributes, but not one of empty nodes that was made to exhaust memory.
const MAX_EXPANSION: usize = 32;

/// Decodes a message. Large `bytes` fields share `bytes` instead of being copied.
///
/// buffa's fixed limits refuse big models, so these grow with the input.
pub fn decode<M: Message>(mut bytes: Bytes) -> Result<M, DecodeError> {
    let memory = bytes.len().saturating_mul(MAX_EXPANSION);
    buffa::DecodeOptions::new()
        .with_element_memory_limit(memory.max(buffa::DEFAULT_ELEMENT_MEMORY_LIMIT))
        .with_unknown_field_limit((bytes.len() / 4).max(buffa::DEFAULT_UNKNOWN_FIELD_LIMIT))
        .decode(&mut bytes)
}

/// Takes one varint off the front of `bytes`.
pub fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    buffa::encoding::decode_varint(bytes).ok()
}

/// Appends one varint to `bytes`.
pub fn write_varint(value: u64, bytes: &mut Vec<u8>) {
    buffa::encoding::encode_varint(value, bytes);
}

/// Whether two messages encode to the same bytes.
pub fn same_encoding<M: Message>(a: &M, b: &M) -> bool {
    a.try_encode_to_vec().is_ok_and(|a| b.try_encode_to_vec().is_ok_and(|b| a == b))
}

/// The fields of a node that the schema leaves out.
pub fn unknown_fields(node: &NodeDef) -> &UnknownFields {
    &node.__buffa_unknown_fields
}
