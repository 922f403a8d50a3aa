//! Turning protobuf's text format into the binary one. An unknown name is an error.

mod print;
mod schema;

use buffa::text::{ParseError, ScalarKind, Token, TokenKind, Tokenizer, unescape};
use buffa::{UnknownField, UnknownFieldData as Wire};
pub use print::from_binary;
use schema::{Field, SCHEMA};

const ANY: &str = "google.protobuf.Any";

/// Encodes `text`, which describes one of TensorFlow's messages, such as `GraphDef`.
pub fn to_binary(text: &str, message: &str) -> Result<Vec<u8>, String> {
    // The tokenizer limits nesting, and so the depth of our recursion.
    Reader(Tokenizer::new(text.trim_start_matches('\u{feff}'))).message(message)
}

struct Reader<'a>(Tokenizer<'a>);

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Token<'a>, String> {
        self.0.read().map_err(syntax_error)
    }

    fn error_at(&self, token: &Token, what: &str) -> String {
        let (line, column) = self.0.line_col(token.pos);
        format!("line {line}, column {column}: {what}")
    }

    /// The fields up to the closing bracket, or the end of the text.
    fn message(&mut self, message: &str) -> Result<Vec<u8>, String> {
        let fields = &SCHEMA.messages[message];
        let (mut bytes, mut given) = (Vec::new(), Vec::new());
        loop {
            let name = self.next()?;
            if name.kind != TokenKind::Name {
                return Ok(bytes);
            }
            if message == ANY && name.raw.starts_with('[') {
                self.expanded_any(&name, &mut bytes)?;
                continue;
            }
            let Some(field) = fields.iter().find(|field| field.name == name.raw) else {
                let known = Vec::from_iter(fields.iter().map(|field| field.name)).join(", ");
                let what = format!("{message} has no field '{}'; it has {known}", name.raw);
                return Err(self.error_at(&name, &what));
            };
            if !field.is_repeated {
                if given.contains(&field.number) {
                    return Err(self.error_at(&name, &format!("'{}' is given twice", field.name)));
                }
                given.push(field.number);
            }
            self.values(field, &mut bytes)?;
        }
    }

    /// One value, or a list of them in square brackets.
    fn values(&mut self, field: &Field, bytes: &mut Vec<u8>) -> Result<(), String> {
        let first = self.next()?;
        if first.kind != TokenKind::ListOpen || !field.is_repeated {
            put(bytes, field.number, self.value(&first, field.kind)?);
            return Ok(());
        }
        loop {
            match self.next()? {
                Token { kind: TokenKind::ListClose, .. } => return Ok(()),
                token => put(bytes, field.number, self.value(&token, field.kind)?),
            }
        }
    }

    fn value(&mut self, token: &Token, kind: &str) -> Result<Wire, String> {
        let value = match (token.kind, SCHEMA.messages.contains_key(kind)) {
            (TokenKind::MessageOpen, true) => Some(Wire::LengthDelimited(self.message(kind)?)),
            (TokenKind::Scalar, false) => scalar(token, kind),
            _ => None,
        };
        value.ok_or_else(|| {
            self.error_at(token, &format!("{:.40} is not a valid {kind}", token.raw))
        })
    }

    /// `[type.googleapis.com/tensorflow.AssetFileDef] { ... }`
    fn expanded_any(&mut self, name: &Token, bytes: &mut Vec<u8>) -> Result<(), String> {
        let url = name.raw.trim_matches(['[', ']']).trim();
        let message = url.rsplit_once("/tensorflow.").map(|(_, message)| message);
        let message = message.filter(|message| SCHEMA.messages.contains_key(message));
        let message = message.ok_or_else(|| self.error_at(name, &format!("unknown type {url}")))?;
        let open = self.next()?;
        put(bytes, 1, Wire::LengthDelimited(url.into()));
        put(bytes, 2, self.value(&open, message)?);
        Ok(())
    }
}

fn syntax_error(error: ParseError) -> String {
    format!("line {}, column {}: {}", error.line, error.col, error.kind)
}

fn put(bytes: &mut Vec<u8>, number: u32, data: Wire) {
    UnknownField { number, data }.write_to(bytes);
}

fn scalar(token: &Token, kind: &str) -> Option<Wire> {
    let text = token.raw;
    Some(match kind {
        "string" | "bytes" if token.scalar_kind != ScalarKind::String => return None,
        "string" | "bytes" => Wire::LengthDelimited(unescape(text).ok()?),
        "float" => Wire::Fixed32((float(text)? as f32).to_bits()),
        "double" => Wire::Fixed64(float(text)?.to_bits()),
        "bool" => match text {
            "true" | "True" | "t" | "1" => Wire::Varint(1),
            "false" | "False" | "f" | "0" => Wire::Varint(0),
            _ => return None,
        },
        "int32" => signed(integer::<i32>(text)?.into()),
        "int64" => signed(integer(text)?),
        "sint64" => integer(text).map(|value: i64| signed((value << 1) ^ (value >> 63)))?,
        "uint32" => Wire::Varint(integer::<u32>(text)?.into()),
        "uint64" => Wire::Varint(integer(text)?),
        "fixed64" => Wire::Fixed64(integer(text)?),
        _ => signed(SCHEMA.enums.get(kind)?.get(text).copied().or_else(|| integer(text))?.into()),
    })
}

fn signed(value: i64) -> Wire {
    Wire::Varint(value.cast_unsigned())
}

/// Decimal, or hexadecimal or octal as in C.
fn integer<T: TryFrom<i128>>(text: &str) -> Option<T> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest.trim_start()));
    let magnitude = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', ..] => u64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    T::try_from(sign * i128::from(magnitude.ok()?)).ok()
}

/// A final `f` is allowed, but is part of `inf`.
fn float(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| text.strip_suffix(['f', 'F'])?.parse().ok())
}
