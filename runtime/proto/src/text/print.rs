//! Turning protobuf's binary format into text, for people to read.

use buffa::{UnknownField, UnknownFieldData as Wire, UnknownFields};

use super::schema::SCHEMA;
use crate::read_varint;

/// Deeper messages are shown as bytes. It is the limit of protobuf's own parsers.
const MAX_DEPTH: usize = 100;

/// Describes one of TensorFlow's messages, such as `GraphDef`. Unknown fields go by number.
pub fn from_binary(bytes: &[u8], message: &str) -> Option<String> {
    let mut text = String::new();
    write_fields(&mut text, UnknownFields::decode_from_slice(bytes).ok()?, message, 0);
    Some(text)
}

fn write_fields(text: &mut String, fields: UnknownFields, message: &str, depth: usize) {
    let indent = "  ".repeat(depth);
    for UnknownField { number, data } in fields {
        let field = SCHEMA.messages[message].iter().find(|field| field.number == number);
        let name = field.map_or_else(|| number.to_string(), |field| field.name.into());
        let kind = field.map_or("bytes", |field| field.kind);
        if let Wire::LengthDelimited(bytes) = &data
            && SCHEMA.messages.contains_key(kind)
            && depth < MAX_DEPTH
            && let Ok(inner) = UnknownFields::decode_from_slice(bytes)
        {
            *text += &format!("{indent}{name} {{\n");
            write_fields(text, inner, kind, depth + 1);
            *text += &format!("{indent}}}\n");
            continue;
        }
        for value in unpack(&data, kind).unwrap_or_else(|| vec![data]) {
            *text += &format!("{indent}{name}: {}\n", scalar(&value, kind));
        }
    }
}

/// The numbers in a packed list.
fn unpack(data: &Wire, kind: &str) -> Option<Vec<Wire>> {
    let Wire::LengthDelimited(bytes) = data else { return None };
    if matches!(kind, "string" | "bytes") || SCHEMA.messages.contains_key(kind) {
        return None;
    }
    let (mut rest, mut values) = (&bytes[..], Vec::new());
    while !rest.is_empty() {
        values.push(match kind {
            "float" => Wire::Fixed32(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?)),
            "double" | "fixed64" => {
                Wire::Fixed64(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?))
            }
            _ => Wire::Varint(read_varint(&mut rest)?),
        });
    }
    Some(values)
}

fn scalar(data: &Wire, kind: &str) -> String {
    match (data, kind) {
        (Wire::LengthDelimited(bytes), _) => format!("\"{}\"", bytes.escape_ascii()),
        (Wire::Group(_), _) => "{}".into(),
        (&Wire::Fixed32(bits), "float") => format!("{:?}", f32::from_bits(bits)),
        (&Wire::Fixed64(bits), "double") => format!("{:?}", f64::from_bits(bits)),
        (Wire::Fixed32(bits), _) => bits.to_string(),
        (Wire::Fixed64(value), _) | (Wire::Varint(value), "uint64") => value.to_string(),
        (&Wire::Varint(value), "bool") => (value != 0).to_string(),
        (&Wire::Varint(value), "sint64") => {
            ((value >> 1) as i64 ^ -((value & 1) as i64)).to_string()
        }
        (&Wire::Varint(value), _) => {
            let value = value.cast_signed();
            let mut names = SCHEMA.enums.get(kind).into_iter().flatten();
            let name = names.find(|&(_, &number)| i64::from(number) == value);
            name.map_or_else(|| value.to_string(), |(name, _)| name.to_string())
        }
    }
}
