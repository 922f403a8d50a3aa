//! Parses the text in which an [`crate::Op`] declares its inputs, outputs and attributes.
//! docs/adding-an-op.md has the grammar.

use crate::schema::sorted;
use crate::{Arg, ArgType, AttrKind, AttrSpec, AttrValue, DType, Result, invalid};

const REAL_NUMBER_TYPES: &str =
    "half, bfloat16, float, double, int8, int16, int32, int64, uint8, uint16, uint32, uint64";
const QUANTIZED_TYPES: &str = "qint8, quint8, qint16, quint16, qint32";
const NUMBER_TYPES: &str = "realnumbertype, quantizedtype, complex64, complex128";

/// The `x` of `name(x)`.
pub(crate) fn unwrap_call<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.strip_prefix(name)?.strip_prefix('(')?.strip_suffix(')')
}

/// Parses `name: T`, `name: N * T` or `name: Ref(T)`.
pub(crate) fn parse_arg(text: &str, attrs: &[AttrSpec]) -> Result<Arg> {
    let (name, rest) = split_name(text)?;
    let referent = unwrap_call(rest, "Ref");
    let rest = referent.unwrap_or(rest);
    let (count, element) = rest.split_once(" * ").map_or((None, rest), |(n, t)| (Some(n), t));
    let find = |name: &str, kind| attrs.iter().find(|attr| attr.name == name && attr.kind == kind);

    let dtype = match find(element, AttrKind::Type) {
        Some(attr) if attr.is_list => ArgType::ListAttr(element.into()),
        Some(_) => ArgType::Attr(element.into()),
        None => ArgType::Fixed(parse_dtype(element)?),
    };
    if let Some(count) = count {
        find(count, AttrKind::Int).ok_or_else(|| invalid!("'{count}' is not an int attribute"))?;
    }
    Ok(Arg {
        name: name.into(),
        dtype,
        count_attr: count.map(Into::into),
        is_ref: referent.is_some(),
    })
}

/// Parses `name: kind`, then optionally ` >= minimum`, then optionally ` = default`.
pub(crate) fn parse_attr(text: &str) -> Result<AttrSpec> {
    let (name, rest) = split_name(text)?;
    let (rest, default) = rest.split_once(" = ").map_or((rest, None), |(a, b)| (a, Some(b)));
    let (rest, minimum) = rest.split_once(" >= ").map_or((rest, None), |(a, b)| (a, Some(b)));
    let element = unwrap_call(rest, "list");
    let (kind, allowed) = parse_kind(element.unwrap_or(rest))?;
    let parse_default = if element.is_some() { parse_list } else { parse_value };
    Ok(AttrSpec {
        name: name.into(),
        kind,
        is_list: element.is_some(),
        allowed: allowed.map(sorted),
        minimum: minimum.map(parse).transpose()?,
        default: default.map(|text| parse_default(kind, text)).transpose()?,
    })
}

fn split_name(text: &str) -> Result<(&str, &str)> {
    text.split_once(": ").ok_or_else(|| invalid!("'{text}' must start with 'name: '"))
}

fn parse_kind(text: &str) -> Result<(AttrKind, Option<AttrValue>)> {
    if let Ok(kind) = AttrKind::from_name(text) {
        return Ok((kind, None));
    }
    let members = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    Ok(if members.starts_with('\'') {
        (AttrKind::String, Some(AttrValue::Strings(each(members, parse_string)?)))
    } else {
        (AttrKind::Type, Some(AttrValue::Types(parse_type_set(members)?)))
    })
}

fn parse_type_set(members: &str) -> Result<Vec<DType>> {
    let sets = each(members, |member| match member {
        "numbertype" => parse_type_set(NUMBER_TYPES),
        "realnumbertype" => parse_type_set(REAL_NUMBER_TYPES),
        "quantizedtype" => parse_type_set(QUANTIZED_TYPES),
        name => Ok(vec![parse_dtype(name)?]),
    });
    Ok(sets?.concat())
}

fn parse_value(kind: AttrKind, text: &str) -> Result<AttrValue> {
    Ok(match kind {
        AttrKind::String => AttrValue::String(parse_string(text)?),
        AttrKind::Int => AttrValue::Int(parse(text)?),
        AttrKind::Float => AttrValue::Float(parse(text)?),
        AttrKind::Bool => AttrValue::Bool(parse(text)?),
        AttrKind::Type => AttrValue::Type(parse_dtype(text)?),
        AttrKind::Shape => AttrValue::Shape(text.parse()?),
        AttrKind::Tensor | AttrKind::Function => return Err(no_default(text)),
    })
}

fn parse_list(kind: AttrKind, text: &str) -> Result<AttrValue> {
    let members = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let members = members.ok_or_else(|| invalid!("'{text}' is not a list"))?;
    Ok(match kind {
        _ if members.is_empty() => AttrValue::EmptyList,
        AttrKind::String => AttrValue::Strings(each(members, parse_string)?),
        AttrKind::Int => AttrValue::Ints(each(members, parse)?),
        AttrKind::Float => AttrValue::Floats(each(members, parse)?),
        AttrKind::Bool => AttrValue::Bools(each(members, parse)?),
        AttrKind::Type => AttrValue::Types(each(members, parse_dtype)?),
        AttrKind::Shape | AttrKind::Tensor | AttrKind::Function => return Err(no_default(text)),
    })
}

fn no_default(text: &str) -> crate::Error {
    invalid!("this kind of attribute cannot have the default '{text}'")
}

fn each<T>(members: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
    members.split(',').map(|member| parse(member.trim())).collect()
}

fn parse<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| invalid!("'{text}' is not a valid {}", std::any::type_name::<T>()))
}

fn parse_dtype(name: &str) -> Result<DType> {
    DType::from_name(name).ok_or_else(|| invalid!("'{name}' is not a type"))
}

fn parse_string(text: &str) -> Result<Vec<u8>> {
    let inner = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    inner.map(Into::into).ok_or_else(|| invalid!("{text} must be in single quotes"))
}
