//! The values of expanded tokens: integer expressions, conditions and strings.

use std::rc::Rc;

use super::lex::{Kind, Token};

const MAX_DEPTH: usize = 100;

/// Binary operators, loosest first.
const OPERATORS: &[&[&str]] = &[
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// What a condition can know about a name.
pub(super) enum Status {
    Defined,
    Undefined,
    /// Undefined as far as we can see, but a compiler, a flag or a missing include may define it.
    Unsettled,
}

#[derive(Default)]
pub(super) struct Value {
    pub(super) number: i64,
    /// An unsettled name that could change the number.
    pub(super) depends_on: Option<Rc<str>>,
}

impl From<i64> for Value {
    fn from(number: i64) -> Value {
        Value { number, depends_on: None }
    }
}

pub(crate) fn integer(tokens: &[Token]) -> Option<i64> {
    Parser { tokens, status: None, depth: 0 }.whole().map(|value| value.number)
}

pub(super) fn condition(tokens: &[Token], status: &dyn Fn(&str) -> Status) -> Option<Value> {
    Parser { tokens, status: Some(status), depth: 0 }.whole()
}

/// The text of adjacent string literals, with any parentheses around them.
pub(crate) fn string(mut tokens: &[Token]) -> Option<String> {
    while let [open, inner @ .., close] = tokens
        && open.is("(")
        && close.is(")")
    {
        tokens = inner;
    }
    let is_string = !tokens.is_empty() && tokens.iter().all(|token| token.kind == Kind::String);
    is_string.then(|| tokens.iter().map(|token| &token.text[1..token.text.len() - 1]).collect())
}

struct Parser<'a> {
    tokens: &'a [Token],
    /// Present in a condition, where a name counts as zero. Elsewhere a name is no number.
    status: Option<&'a dyn Fn(&str) -> Status>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn whole(mut self) -> Option<Value> {
        self.ternary().filter(|_| self.tokens.is_empty())
    }

    fn next(&mut self) -> Option<&'a Token> {
        self.tokens.split_off_first()
    }

    fn eat(&mut self, text: &str) -> bool {
        self.tokens.first().is_some_and(|token| token.is(text)) && self.next().is_some()
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Option<Value>) -> Option<Value> {
        self.depth += 1;
        let value = if self.depth <= MAX_DEPTH { parse(self) } else { None };
        self.depth -= 1;
        value
    }

    fn ternary(&mut self) -> Option<Value> {
        let test = self.binary(0)?;
        if !self.eat("?") {
            return Some(test);
        }
        let yes = self.nested(Self::ternary).filter(|_| self.eat(":"))?;
        let no = self.nested(Self::ternary)?;
        let chosen = if test.number != 0 { yes } else { no };
        Some(Value { depends_on: test.depends_on.or(chosen.depends_on), ..chosen })
    }

    fn binary(&mut self, loosest: usize) -> Option<Value> {
        let mut left = self.unary()?;
        while let Some(operator) = self.tokens.first()
            && let Some(level) = OPERATORS.iter().position(|level| level.contains(&&*operator.text))
            && level >= loosest
        {
            self.next();
            left = apply(&operator.text, left, self.binary(level + 1)?)?;
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Value> {
        let token = self.next()?;
        let operation: fn(i64) -> i64 = match (token.kind, &*token.text) {
            (Kind::Number, text) => return literal(text).map(Value::from),
            (Kind::Name, _) => return self.name(token),
            (_, "(") if self.eat_cast() => |number| number,
            (_, "(") => return self.nested(Self::ternary).filter(|_| self.eat(")")),
            (_, "+") => |number| number,
            (_, "-") => i64::wrapping_neg,
            (_, "~") => |number| !number,
            (_, "!") => |number| (number == 0).into(),
            _ => return None,
        };
        let operand = self.nested(Self::unary)?;
        Some(Value { number: operation(operand.number), ..operand })
    }

    /// Skips the rest of a cast such as `(unsigned long)` or `(uint8_t)`.
    fn eat_cast(&mut self) -> bool {
        let is_type = |token: &&Token| {
            token.text.ends_with("_t")
                || matches!(&*token.text, "unsigned" | "signed" | "char" | "short" | "int" | "long")
        };
        let words = self.tokens.iter().take_while(is_type).count();
        let is_cast = self.status.is_none()
            && words > 0
            && self.tokens.get(words).is_some_and(|close| close.is(")"));
        if is_cast {
            self.tokens = &self.tokens[words + 1..];
        }
        is_cast
    }

    fn name(&mut self, token: &'a Token) -> Option<Value> {
        // `UINT32_C(1)` and its kin come from <stdint.h>, which is not read.
        if token.text.contains("INT") && token.text.ends_with("_C") {
            return self.nested(Self::unary);
        }
        let status = self.status?;
        let is_test = token.is("defined");
        let name = if is_test {
            let has_parentheses = self.eat("(");
            self.next().filter(|_| !has_parentheses || self.eat(")"))?
        } else {
            self.skip_arguments()?;
            token
        };
        Some(match status(&name.text) {
            Status::Defined => i64::from(is_test).into(),
            _ if name.is("true") || name.is("false") => i64::from(name.is("true")).into(),
            Status::Undefined => 0.into(),
            Status::Unsettled => Value { number: 0, depends_on: Some(name.text.clone()) },
        })
    }

    /// Skips the arguments of a test that only a compiler can answer, such as `__has_include`.
    fn skip_arguments(&mut self) -> Option<()> {
        let mut nesting = usize::from(self.eat("("));
        while nesting > 0 {
            match &*self.next()?.text {
                "(" => nesting += 1,
                ")" => nesting -= 1,
                _ => {}
            }
        }
        Some(())
    }
}

fn apply(operator: &str, left: Value, right: Value) -> Option<Value> {
    let is_surely = |truth: bool| {
        [&left, &right].iter().any(|side| side.depends_on.is_none() && (side.number != 0) == truth)
    };
    let (a, b) = (left.number, right.number);
    let number = match operator {
        "||" if is_surely(true) => return Some(1.into()),
        "&&" if is_surely(false) => return Some(0.into()),
        "||" => (a != 0 || b != 0).into(),
        "&&" => (a != 0 && b != 0).into(),
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        "<<" => a.checked_shl(b.try_into().ok()?)?,
        ">>" => a.checked_shr(b.try_into().ok()?)?,
        "+" => a.checked_add(b)?,
        "-" => a.checked_sub(b)?,
        "*" => a.checked_mul(b)?,
        "/" => a.checked_div(b)?,
        _ => a.checked_rem(b)?,
    };
    Some(Value { number, depends_on: left.depends_on.or(right.depends_on) })
}

fn literal(text: &str) -> Option<i64> {
    let text = text.to_ascii_lowercase().replace('\'', "");
    let text = text.trim_end_matches(['u', 'l']);
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x', ..] => (&text[2..], 16),
        [b'0', b'b', ..] => (&text[2..], 2),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    i64::from_str_radix(digits, radix).ok()
}
