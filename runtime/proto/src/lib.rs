//! The protocol buffer messages that TensorFlow's files and C API use.
//!
//! This crate is internal to Runnel: its API may change in any release.

#[allow(clippy::all, unused_imports, unused_qualifications, non_camel_case_types, rustdoc::all)]
mod generated {
    include!("generated/tensorflow.rs");
}

pub mod diagnosis;
pub mod model_file;
pub mod text;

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

pub fn set_unknown_fields(node: &mut NodeDef, fields: UnknownFields) {
    node.__buffa_unknown_fields = fields;
}

/// Makes `bytes` the only value of the field `number`.
pub fn set_field(fields: &mut UnknownFields, number: u32, bytes: &[u8]) {
    fields.retain(|field| field.number != number);
    let data = buffa::UnknownFieldData::LengthDelimited(bytes.into());
    fields.push(buffa::UnknownField { number, data });
}

/// Adds the unknown fields of a graph, and of its library, to those of another.
pub fn move_unknown_fields(mut from: GraphDef, to: &mut GraphDef) {
    for field in from.library.take().unwrap_or_default().__buffa_unknown_fields {
        to.library.get_or_insert_default().__buffa_unknown_fields.push(field);
    }
    for field in from.__buffa_unknown_fields {
        to.__buffa_unknown_fields.push(field);
    }
}
