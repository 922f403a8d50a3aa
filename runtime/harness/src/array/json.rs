//! Arrays as nested JSON lists.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::{Value, json};

use super::{Array, DType, Element, Kind, element_count};

/// What JSON has no numbers for, as Python spells them.
const SPECIAL_FLOATS: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

/// Nested lists cannot be bounded by the number of elements if there are none.
const MAX_EMPTY_LISTS: usize = 1 << 20;

/// The members of an object, repeated names included; or else the whole document, with no name.
pub fn parse(file: &[u8]) -> Result<Vec<(Option<String>, Value)>> {
    let text = str::from_utf8(file).context("it is not .npy, .npz, or JSON in UTF-8")?;
    let text = quote_special_floats(text.trim_start_matches('\u{feff}'));
    let document: Value =
        serde_json::from_str(&text).context("it is not .npy, .npz or valid JSON")?;
    if !document.is_object() || encoded_bytes(&document).is_some() {
        return Ok(vec![(None, document)]);
    }
    Ok(serde_json::Deserializer::from_str(&text).deserialize_map(Members)?)
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(Option<String>, Value)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut members = Vec::new();
        while let Some((name, value)) = map.next_entry()? {
            members.push((Some(name), value));
        }
        Ok(members)
    }
}

/// Python's `json.dump` writes these bare, which JSON forbids.
fn quote_special_floats(mut rest: &str) -> String {
    let (mut quoted, mut is_in_string) = (String::with_capacity(rest.len()), false);
    while let Some(first) = rest.chars().next() {
        let special =
            SPECIAL_FLOATS.iter().find(|(word, _)| !is_in_string && rest.starts_with(word));
        let (length, quote) = match special {
            Some((word, _)) => (word.len(), "\""),
            None if rest.starts_with("\\\"") || rest.starts_with("\\\\") => (2, ""),
            None => (first.len_utf8(), ""),
        };
        is_in_string ^= first == '"';
        quoted.extend([quote, &rest[..length], quote]);
        rest = &rest[length..];
    }
    quoted
}

/// `{"b64": "..."}`, as TensorFlow Serving writes bytes that are not text.
fn encoded_bytes(value: &Value) -> Option<&str> {
    value.as_object().filter(|object| object.len() == 1)?.get("b64")?.as_str()
}

pub fn read(value: &Value, dtype: DType) -> Result<Array> {
    let (mut shape, mut first) = (Vec::new(), Some(value));
    while let Some(Value::Array(items)) = first {
        shape.push(items.len());
        first = items.first();
    }
    let (mut array, mut position) = (Array::unfilled(dtype, shape), Vec::new());
    fill(&mut array, value, &mut position).with_context(|| format!("at {position:?}"))?;
    Ok(array)
}

/// On failure, `position` is where the fault is.
fn fill(array: &mut Array, value: &Value, position: &mut Vec<usize>) -> Result<()> {
    let (wanted, items) = (array.shape.get(position.len()).copied(), value.as_array());
    let found = items.map(Vec::len);
    let describe = |length: Option<usize>| {
        length.map_or("a single value".into(), |it| format!("a list of {it}"))
    };
    ensure!(
        found == wanted,
        "the lists are ragged: this is {}, but the first at its depth is {}; pad them to one length",
        describe(found),
        describe(wanted)
    );
    let Some(items) = items else { return push(array, value) };
    for (index, item) in items.iter().enumerate() {
        position.push(index);
        fill(array, item, position)?;
        position.pop();
    }
    Ok(())
}

fn push(array: &mut Array, value: &Value) -> Result<()> {
    if let Some(encoded) = encoded_bytes(value) {
        return array
            .push(Element::String(&BASE64_STANDARD.decode(encoded).context("bad base64")?));
    }
    let element = match value {
        Value::Bool(flag) => Element::Bool(*flag),
        Value::Number(number) => match number.as_i128() {
            Some(integer) => Element::Int(integer),
            None => Element::Float(float(value)?),
        },
        Value::String(text) if array.dtype.kind() == Kind::String => {
            Element::String(text.as_bytes())
        }
        Value::String(_) => Element::Float(float(value)?),
        Value::Object(parts) if parts.len() == 2 && parts.contains_key("re") => {
            Element::Complex(float(&value["re"])?, float(&value["im"])?)
        }
        Value::Null => bail!("null is not a {}; fill in the missing value", array.dtype),
        _ => bail!("an object is not a {}; give nested lists of values", array.dtype),
    };
    array.push(element)
}

fn float(value: &Value) -> Result<f64> {
    let special = SPECIAL_FLOATS.iter().find(|(word, _)| value == word).map(|(_, float)| *float);
    let number = value.as_f64().or(special);
    number.with_context(|| {
        format!("{:.60} is not a number; write numbers without quotes", value.to_string())
    })
}

pub fn write(array: &Array) -> Result<Value> {
    let lists = Vec::from_iter(array.shape.iter().copied().take_while(|&size| size > 0));
    ensure!(
        array.count() > 0 || element_count(&lists)? <= MAX_EMPTY_LISTS,
        "{} is too many empty lists for JSON; write a .npz file",
        array.describe()
    );
    Ok(nested(array, &array.shape, 0))
}

fn nested(array: &Array, shape: &[usize], index: usize) -> Value {
    match shape {
        [] => element(array, index),
        [size, inner @ ..] => {
            (0..*size).map(|at| nested(array, inner, index * size + at)).collect()
        }
    }
}

pub fn element(array: &Array, index: usize) -> Value {
    let is_double = array.dtype.size() == if array.dtype.kind() == Kind::Complex { 16 } else { 8 };
    // The fewest digits that read back as the same float32.
    let short = |value: f64| {
        if is_double { value } else { (value as f32).to_string().parse().unwrap_or(value) }
    };
    match array.get(index) {
        Element::Bool(flag) => flag.into(),
        Element::Int(value) => json!(value),
        Element::Float(value) => number(short(value)),
        Element::Complex(re, im) => json!({"re": number(short(re)), "im": number(short(im))}),
        Element::String(bytes) => match str::from_utf8(bytes) {
            Ok(text) => text.into(),
            Err(_) => json!({"b64": BASE64_STANDARD.encode(bytes)}),
        },
    }
}

pub fn number(value: f64) -> Value {
    let special =
        SPECIAL_FLOATS.iter().find(|(_, it)| *it == value || (it.is_nan() && value.is_nan()));
    special.map_or(value.into(), |(word, _)| (*word).into())
}
