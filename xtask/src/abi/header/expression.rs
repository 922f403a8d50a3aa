//! Integer constant expressions, with C's widths and signs, casts, `sizeof` and `offsetof`.

use super::parser::{Parser, Scope};
use crate::abi::types::{Type, scalar_size};
use crate::version::preprocessor::Macros;
use crate::version::preprocessor::lex::{self, Kind, Token};

#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub(super) value: i128,
    bits: u32,
    is_unsigned: bool,
}

impl Integer {
    /// `value`, wrapped into a type and then promoted as C promotes an operand.
    fn new(value: i128, bits: u32, is_unsigned: bool) -> Integer {
        let top = value << (128 - bits);
        let value = match is_unsigned {
            true => (top.cast_unsigned() >> (128 - bits)).cast_signed(),
            false => top >> (128 - bits),
        };
        Integer { value, bits: bits.max(32), is_unsigned: is_unsigned && bits >= 32 }
    }

    /// In the first of `int`, `unsigned`, `long` and `unsigned long` that holds it.
    pub(super) fn fitting(value: i128) -> Integer {
        let types = [(32, false), (32, true), (64, false)].into_iter();
        let mut candidates = types.map(|(bits, unsigned)| Integer::new(value, bits, unsigned));
        candidates.find(|it| it.value == value).unwrap_or(Integer::new(value, 64, true))
    }

    fn with(self, value: i128) -> Integer {
        Integer::new(value, self.bits, self.is_unsigned)
    }

    /// Both in the type that C computes with.
    fn balanced(self, other: Integer) -> (Integer, Integer) {
        let wider = |it: Integer| (it.bits, it.is_unsigned);
        let common = if wider(self) > wider(other) { self } else { other };
        (common.with(self.value), common.with(other.value))
    }
}

/// The truth of an `#if`. As for a compiler, an unknown name is 0, and so is a call of one.
pub(super) fn condition(tokens: &[Token], macros: &Macros) -> Option<bool> {
    let expanded = macros.expand(tokens)?;
    let mut scope = Scope::default();
    let mut parser = Parser::new(&expanded, &mut scope);
    let mut numbers = Vec::new();
    while let Some(token) = parser.next() {
        if token.kind != Kind::Name {
            numbers.push(token.clone());
            continue;
        }
        let operand = match parser.peek(0) {
            "(" => parser.group()?.first(),
            _ if token.is("defined") => parser.next(),
            _ => None,
        };
        let holds = token.is("defined") && macros.get(&operand?.text).is_some();
        numbers.extend(lex::tokens(if holds { "1" } else { "0" }));
    }
    let mut parser = Parser::new(&numbers, &mut scope);
    parser.in_condition = true;
    parser.evaluate(&numbers).map(|result| result.value != 0)
}

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | ">" | "<=" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub(super) fn evaluate(&mut self, tokens: &'a [Token]) -> Option<Integer> {
        self.within(tokens, Self::choice)
    }

    pub(super) fn count(&mut self, tokens: &'a [Token]) -> Option<u64> {
        self.evaluate(tokens)?.value.try_into().ok()
    }

    fn int(&self, value: impl Into<i128>) -> Integer {
        Integer::new(value.into(), if self.in_condition { 64 } else { 32 }, false)
    }

    fn choice(&mut self) -> Option<Integer> {
        let test = self.operations(0)?;
        if !self.eat("?") {
            return Some(test);
        }
        let yes = self.nested(Self::choice)?;
        self.expect(":")?;
        let (yes, no) = yes.balanced(self.nested(Self::choice)?);
        Some(if test.value == 0 { no } else { yes })
    }

    fn operations(&mut self, above: u8) -> Option<Integer> {
        let mut left = self.operand()?;
        while let Some(level) = precedence(self.peek(0)).filter(|&level| level > above) {
            let operator = self.next()?;
            let right = self.operations(level)?;
            left = self.apply(&operator.text, left, right)?;
        }
        Some(left)
    }

    fn apply(&self, operator: &str, left: Integer, right: Integer) -> Option<Integer> {
        let (common, Integer { value: b, .. }) = left.balanced(right);
        let a = common.value;
        let shift = || u32::try_from(right.value).ok().filter(|&count| count < 64);
        Some(match operator {
            "<<" => left.with(left.value << shift()?),
            ">>" => left.with(left.value >> shift()?),
            "+" => common.with(a + b),
            "-" => common.with(a - b),
            "*" => common.with(a.wrapping_mul(b)),
            // Valid code divides by zero only in an operand that is not evaluated.
            "/" => common.with(a.checked_div(b).unwrap_or(0)),
            "%" => common.with(a.checked_rem(b).unwrap_or(0)),
            "|" => common.with(a | b),
            "^" => common.with(a ^ b),
            "&" => common.with(a & b),
            "||" => self.int(a != 0 || b != 0),
            "&&" => self.int(a != 0 && b != 0),
            "!=" => self.int(a != b),
            _ if a == b => self.int(operator.contains('=')),
            _ => self.int(operator.starts_with(if a < b { '<' } else { '>' })),
        })
    }

    fn operand(&mut self) -> Option<Integer> {
        let token = self.next()?;
        match &*token.text {
            "+" | "__extension__" => self.nested(Self::operand),
            "-" => self.nested(Self::operand).map(|it| it.with(-it.value)),
            "~" => self.nested(Self::operand).map(|it| it.with(!it.value)),
            "!" => self.nested(Self::operand).map(|it| self.int(it.value == 0)),
            "(" if self.starts_type(0) => {
                let target = self.type_name()?;
                self.expect(")")?;
                let value = self.nested(Self::operand)?;
                self.cast(value, &target)
            }
            "(" => self.nested(Self::choice).filter(|_| self.eat(")")),
            // The classic spelling of `offsetof` takes an address at a null pointer.
            "&" => self.nested(Self::member).map(|(_, offset)| size(offset)),
            "sizeof" | "_Alignof" | "alignof" | "__alignof__" => {
                let ty = if self.peek(0) == "(" && self.starts_type(1) {
                    let inside = self.group()?;
                    self.within(inside, Self::type_name).inspect(|ty| self.measure(ty))?
                } else {
                    self.nested(Self::member)?.0
                };
                let layout = self.scope.layout(&ty)?;
                Some(size(if token.is("sizeof") { layout.size } else { layout.align }))
            }
            "offsetof" | "__builtin_offsetof" => {
                self.expect("(")?;
                let record = self.type_name()?;
                self.expect(",")?;
                let first = self.field(&record, 0)?;
                self.selectors(first).filter(|_| self.eat(")")).map(|(_, offset)| size(offset))
            }
            text if token.kind == Kind::Number => self.literal(text),
            text if text.starts_with('\'') => character(text).map(|value| self.int(value)),
            name => self.scope.values.get(name).copied(),
        }
    }

    pub(super) fn cast(&self, from: Integer, target: &Type) -> Option<Integer> {
        if matches!(target.unqualified(), Type::Pointer(_)) {
            return Some(Integer::new(from.value, 64, false));
        }
        let name = self.scope.interface.enums.get(target.name()?).unwrap_or(target).name()?;
        let bits = u32::try_from(scalar_size(name)? * 8).ok()?;
        match name {
            "bool" => Some(self.int(from.value != 0)),
            _ if name.starts_with('f') || bits > 64 => None,
            _ => Some(Integer::new(from.value, bits, name.starts_with('u'))),
        }
    }

    fn measure(&mut self, ty: &Type) {
        let name = ty.name().filter(|name| self.scope.interface.records.contains_key(*name));
        self.measured = self.measured.take().or(name.map(str::to_owned));
    }

    /// The type and the offset of something like `((T*)0)->a.b[1]`.
    fn member(&mut self) -> Option<(Type, u64)> {
        self.expect("(")?;
        if self.starts_type(0) {
            let pointer = self.type_name().filter(|_| self.eat(")"))?;
            return self.operand().map(|_| (pointer, 0));
        }
        let inner = self.nested(Self::member).filter(|_| self.eat(")"))?;
        self.selectors(inner)
    }

    fn selectors(&mut self, (mut ty, mut offset): (Type, u64)) -> Option<(Type, u64)> {
        loop {
            (ty, offset) = match (self.peek(0), self.peek(1), ty.unqualified()) {
                ("-", ">", Type::Pointer(record)) => {
                    self.at += 2;
                    self.field(record, 0)?
                }
                (".", _, record) => {
                    self.at += 1;
                    self.field(record, offset)?
                }
                ("[", _, Type::Array(_, element)) => {
                    let index = self.group().and_then(|index| self.count(index))?;
                    let step = index.checked_mul(self.scope.layout(element)?.size)?;
                    ((**element).clone(), offset.checked_add(step)?)
                }
                _ => return Some((ty, offset)),
            };
        }
    }

    fn field(&mut self, record: &Type, base: u64) -> Option<(Type, u64)> {
        self.measure(record);
        let name = self.name()?;
        let fields = &self.scope.interface.records.get(record.name()?)?.fields;
        let field = fields.iter().find(|field| field.name == name)?;
        Some((field.ty.clone(), base.checked_add(field.offset?)?))
    }

    fn literal(&self, text: &str) -> Option<Integer> {
        let text = text.replace('\'', "").to_lowercase();
        let (digits, suffix) = text.split_at(text.find(['u', 'l']).unwrap_or(text.len()));
        let prefixes = [("0x", 16), ("0b", 2), ("0", 8), ("", 10)].into_iter();
        let (digits, radix) = prefixes
            .filter_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)))
            .find(|(digits, _)| !digits.is_empty())?;
        let value = u64::from_str_radix(digits, radix).ok()?;
        let (is_unsigned, is_long) = (suffix.contains('u'), suffix.contains('l'));
        let most = if is_unsigned || radix != 10 { u32::MAX } else { i32::MAX.cast_unsigned() };
        let bits = if is_long || self.in_condition || value > most.into() { 64 } else { 32 };
        Some(Integer::new(value.into(), bits, is_unsigned || value >> (bits - 1) != 0))
    }
}

fn size(bytes: u64) -> Integer {
    Integer::new(bytes.into(), 64, true)
}

fn character(literal: &str) -> Option<i8> {
    let text = literal.strip_prefix('\'')?.strip_suffix('\'')?;
    let byte = match text.as_bytes() {
        [b'\\', b'x', ..] => u8::from_str_radix(&text[2..], 16).ok()?,
        [b'\\', b'0'..=b'7', ..] => u8::from_str_radix(&text[1..], 8).ok()?,
        // These seven escapes stand for the codes 7 to 13.
        [b'\\', letter] => {
            (7..).zip(b"abtnvfr").find(|it| it.1 == letter).map_or(*letter, |it| it.0)
        }
        [byte] => *byte,
        _ => return None,
    };
    Some(byte.cast_signed())
}
