//! TensorFlow's grammar for an op's inputs, outputs and attributes, with its checks.
//!
//! Built-in ops use a stricter cousin, whose defaults are not in protobuf's text format.

use std::collections::HashSet;

use runnel::internal::core::{AttrValue, Schema, ensure, invalid};
use runnel::internal::proto::op_def::{ArgDef, AttrDef};
use runnel::internal::proto::{self, OpDef, text};
use runnel::{DType, Result};

use crate::messages::decode;

/// Each kind of attribute, and its field in an `AttrValue`.
const KINDS: [(&str, &str); 8] = [
    ("string", "s"),
    ("int", "i"),
    ("float", "f"),
    ("bool", "b"),
    ("type", "type"),
    ("shape", "shape"),
    ("tensor", "tensor"),
    ("func", "func"),
];

#[derive(Default)]
pub(super) struct Specs {
    pub(super) attrs: Vec<String>,
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
}

impl Specs {
    /// Adds the parsed specs to `def`, and checks the whole.
    pub(super) fn complete(&self, mut def: OpDef) -> Result<OpDef> {
        let is_name_part = |it: char| it.is_ascii_alphanumeric() || "_>".contains(it);
        ensure!(
            def.name.starts_with(|it: char| it.is_ascii_uppercase() || it == '_')
                && def.name.chars().all(is_name_part),
            "an op's name must be in CamelCase"
        );
        let blame =
            |what, spec: &str, error: runnel::Error| error.context(format!("{what} \"{spec}\""));
        for spec in &self.attrs {
            def.attr.push(attr(spec).map_err(|error| blame("attribute", spec, error))?);
        }
        for spec in &self.inputs {
            let input = arg(spec, &mut def.attr).map_err(|error| blame("input", spec, error))?;
            def.input_arg.push(input);
        }
        for spec in &self.outputs {
            let output = arg(spec, &mut def.attr).map_err(|error| blame("output", spec, error))?;
            def.output_arg.push(output);
        }

        let args = || def.input_arg.iter().chain(&def.output_arg);
        let mut seen = HashSet::new();
        for name in def.attr.iter().map(|attr| &attr.name).chain(args().map(|arg| &arg.name)) {
            ensure!(seen.insert(name), "the name '{name}' is used twice");
        }
        for attr in Schema::from_proto(&def)?.attrs {
            let checked = attr.default.as_ref().map_or(Ok(()), |default| attr.check(default));
            checked.map_err(|error| error.context("a default is not allowed"))?;
        }
        def.is_stateful |= args().any(|arg| arg.r#type == DType::Resource as i32);
        Ok(def)
    }
}

/// `name: kind`, then optionally `>= minimum`, then optionally `= default`.
fn attr(spec: &str) -> Result<AttrDef> {
    let mut text = Cursor(spec);
    let name = text.name()?;
    ensure!(name.starts_with(|it: char| it.is_ascii_alphabetic()), "a name starts with a letter");
    ensure!(dtype(name).is_none(), "'{name}' is the name of a type");

    let is_list = text.eat_call("list");
    let (kind, allowed) = kind(&mut text)?;
    if is_list {
        text.expect(")")?;
    }
    let mut def = AttrDef {
        name: name.into(),
        r#type: if is_list { format!("list({kind})") } else { kind.into() },
        allowed_values: allowed.into(),
        ..AttrDef::default()
    };
    if text.eat(">=") {
        ensure!(is_list || kind == "int", "only an int or a list can have a minimum");
        let sign = if text.eat("-") { -1 } else { 1 };
        let minimum = text.word().parse::<i64>().map_err(|_| invalid!("expected a minimum"))?;
        ensure!(!is_list || sign > 0, "a list's least length cannot be negative");
        (def.has_minimum, def.minimum) = (true, sign * minimum);
    }
    if text.eat("=") {
        def.default_value = value(kind, is_list, text.0.trim())?.into();
    } else {
        text.expect_end()?;
    }
    Ok(def)
}

/// A kind of attribute, or the strings or types that it may be.
fn kind(text: &mut Cursor) -> Result<(&'static str, Option<proto::AttrValue>)> {
    let of_types = |types| Ok(("type", Some(AttrValue::Types(types).to_proto()?)));
    if !text.eat("{") {
        let word = text.word();
        return match (KINDS.iter().find(|(kind, _)| *kind == word), type_class(word)) {
            (Some((kind, _)), _) => Ok((kind, None)),
            (_, Some(types)) => of_types(types),
            _ => Err(invalid!("'{word}' is not a kind of attribute")),
        };
    }
    let (mut strings, mut types) = (vec![], vec![]);
    loop {
        if let Some(string) = text.quoted() {
            strings.push(string);
        } else {
            let word = text.word();
            let named = type_class(word).or_else(|| Some(vec![dtype(word)?]));
            types.extend(named.ok_or_else(|| invalid!("'{word}' is not a type"))?);
        }
        let has_comma = text.eat(",");
        if text.eat("}") {
            break;
        }
        ensure!(has_comma, "expected ',' or '}}' at '{}'", text.0);
    }
    if strings.is_empty() {
        return of_types(types);
    }
    ensure!(types.is_empty(), "a set cannot hold both strings and types");
    Ok(("string", Some(value("string", true, &format!("[{}]", strings.join(",")))?)))
}

fn value(kind: &str, is_list: bool, literal: &str) -> Result<proto::AttrValue> {
    let field = KINDS.iter().find(|(other, _)| *other == kind).map_or(kind, |(_, field)| field);
    ensure!(!is_list || literal.starts_with('['), "a list's default must be in square brackets");
    let source = match is_list {
        true => format!("list {{ {field}: {literal} }}"),
        false => format!("{field}: {literal}"),
    };
    let bytes = text::to_binary(&source, "AttrValue");
    decode(&bytes.map_err(|why| invalid!("{literal} is not a valid {kind}: {why}"))?, "default")
}

/// `name: T`, `name: N * T` or either in `Ref()`. A list has one tensor at least, unless its
/// attribute says otherwise.
fn arg(spec: &str, attrs: &mut [AttrDef]) -> Result<ArgDef> {
    let mut text = Cursor(spec);
    let name = text.name()?;
    ensure!(
        name.starts_with(|it: char| it.is_ascii_lowercase()) && name == name.to_ascii_lowercase(),
        "the name of an input or output must be in lower case"
    );
    let mut def = ArgDef { name: name.into(), is_ref: text.eat_call("Ref"), ..ArgDef::default() };
    let mut element = text.word();
    if text.eat("*") {
        def.number_attr = std::mem::replace(&mut element, text.word()).into();
    }
    if def.is_ref {
        text.expect(")")?;
    }
    text.expect_end()?;

    let kind_of = |name: &str| attrs.iter().find(|it| it.name == name).map(|it| &*it.r#type);
    match (dtype(element), kind_of(element)) {
        (Some(dtype), _) => def.r#type = dtype as i32,
        (_, Some("type")) => def.type_attr = element.into(),
        (_, Some("list(type)")) if def.number_attr.is_empty() => {
            def.type_list_attr = element.into()
        }
        _ => return Err(invalid!("'{element}' is neither a type nor a type attribute")),
    }
    let count = &def.number_attr;
    ensure!(count.is_empty() || kind_of(count) == Some("int"), "'{count}' is not an int attribute");
    for attr in attrs.iter_mut().filter(|it| [count, &def.type_list_attr].contains(&&it.name)) {
        if !attr.has_minimum {
            (attr.has_minimum, attr.minimum) = (true, 1);
        }
        ensure!(attr.minimum >= 0, "'{}' must have a minimum of 0 or more", attr.name);
    }
    Ok(def)
}

fn dtype(name: &str) -> Option<DType> {
    DType::from_name(match name {
        "float16" => "half",
        "float32" => "float",
        "float64" => "double",
        name => name,
    })
}

fn type_class(name: &str) -> Option<Vec<DType>> {
    use DType::*;
    let real = [F32, F64, I32, U8, I16, I8, I64, BF16, U16, F16, U32, U64];
    let quantized = [QI8, QU8, QI32, QI16, QU16];
    match name {
        "realnumbertype" | "realnumerictype" => Some(real.into()),
        "quantizedtype" => Some(quantized.into()),
        "numbertype" | "numerictype" => {
            Some([&real[..], &quantized, &[Complex64, Complex128]].concat())
        }
        _ => None,
    }
}

/// The rest of a spec. Every method skips the spaces before what it takes.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        ensure!(self.eat(token), "expected '{token}' at '{}'", self.0);
        Ok(())
    }

    fn expect_end(self) -> Result<()> {
        ensure!(self.0.trim().is_empty(), "'{}' is left over", self.0.trim());
        Ok(())
    }

    /// Takes `name(`, or nothing.
    fn eat_call(&mut self, name: &str) -> bool {
        let mut ahead = *self;
        (ahead.word() == name && ahead.eat("(")).then(|| *self = ahead).is_some()
    }

    fn word(&mut self) -> &'a str {
        let text = self.0.trim_start();
        let end = text.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        word
    }

    /// Takes `name:`.
    fn name(&mut self) -> Result<&'a str> {
        let name = self.word();
        ensure!(self.eat(":"), "it must start with a name and a colon");
        Ok(name)
    }

    /// A string together with its quotes.
    fn quoted(&mut self) -> Option<&'a str> {
        let text = self.0.trim_start();
        let mut characters = text.char_indices();
        let (_, quote) = characters.next().filter(|(_, first)| "'\"".contains(*first))?;
        while let Some((at, character)) = characters.next() {
            if character == quote {
                self.0 = &text[at + 1..];
                return Some(&text[..=at]);
            } else if character == '\\' {
                characters.next();
            }
        }
        None
    }
}
