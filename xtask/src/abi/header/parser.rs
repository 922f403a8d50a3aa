//! A cursor over tokens, and what the declarations before it have introduced.
//!
//! Every parsing method returns `None` for text that it does not understand.

use std::collections::HashMap;

use super::expression::Integer;
use crate::abi::interface::Interface;
use crate::abi::types::Type;
use crate::version::preprocessor::lex::{Kind, Token};

const MAX_DEPTH: usize = 100;

#[derive(Default)]
pub(super) struct Scope {
    pub(super) interface: Interface,
    /// With the alignment that an attribute gave the typedef.
    pub(super) typedefs: HashMap<String, (Type, Option<u64>)>,
    pub(super) values: HashMap<String, Integer>,
    /// For each type without a tag: the record that it is a member of, and its first declarator,
    /// which is empty for an anonymous member.
    pub(super) untagged: HashMap<String, Option<(Option<String>, String)>>,
}

pub(super) struct Parser<'a> {
    pub(super) tokens: &'a [Token],
    pub(super) at: usize,
    pub(super) scope: &'a mut Scope,
    pub(super) packs: &'a [(usize, Option<u64>)],
    /// The last record that `sizeof` or `offsetof` was applied to.
    pub(super) measured: Option<String>,
    /// In `#if`, every integer has 64 bits.
    pub(super) in_condition: bool,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(tokens: &'a [Token], scope: &'a mut Scope) -> Self {
        Parser { tokens, at: 0, scope, packs: &[], measured: None, in_condition: false, depth: 0 }
    }

    /// The text of the token so far ahead; empty past the end.
    pub(super) fn peek(&self, ahead: usize) -> &'a str {
        self.tokens.get(self.at + ahead).map_or("", |token| &token.text)
    }

    pub(super) fn is_name(&self, ahead: usize) -> bool {
        self.tokens.get(self.at + ahead).is_some_and(|token| token.kind == Kind::Name)
    }

    pub(super) fn is_done(&self) -> bool {
        self.at >= self.tokens.len()
    }

    pub(super) fn next(&mut self) -> Option<&'a Token> {
        self.tokens.get(self.at).inspect(|_| self.at += 1)
    }

    pub(super) fn name(&mut self) -> Option<&'a str> {
        if self.is_name(0) { self.next().map(|token| &*token.text) } else { None }
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        self.peek(0) == text && self.next().is_some()
    }

    pub(super) fn expect(&mut self, text: &str) -> Option<()> {
        self.eat(text).then_some(())
    }

    /// The tokens up to one of `ends` that is outside brackets, which is not consumed.
    pub(super) fn until(&mut self, ends: &[&str]) -> Option<&'a [Token]> {
        let (start, mut nesting) = (self.at, 0_usize);
        while nesting > 0 || !ends.contains(&self.peek(0)) {
            match &*self.next()?.text {
                "(" | "[" | "{" => nesting += 1,
                ")" | "]" | "}" => nesting = nesting.checked_sub(1)?,
                _ => {}
            }
        }
        Some(&self.tokens[start..self.at])
    }

    /// Consumes an opening bracket and its partner, and returns what is between them.
    pub(super) fn group(&mut self) -> Option<&'a [Token]> {
        self.next()?;
        self.until(&[")", "]", "}"]).inspect(|_| self.at += 1)
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = if self.depth <= MAX_DEPTH { parse(self) } else { None };
        self.depth -= 1;
        result
    }

    /// Parses all of `tokens` in this scope, and leaves the cursor where it is.
    pub(super) fn within<T>(
        &mut self,
        tokens: &'a [Token],
        parse: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let outer = (std::mem::replace(&mut self.tokens, tokens), std::mem::take(&mut self.at));
        let result = self.nested(parse).filter(|_| self.is_done());
        (self.tokens, self.at) = outer;
        result
    }
}

/// Tokens in one spelling, however they were spaced.
pub(super) fn canonical(tokens: &[Token]) -> String {
    let mut text = String::new();
    let mut after_word = false;
    for token in tokens {
        let is_word = matches!(token.kind, Kind::Name | Kind::Number);
        if is_word && after_word {
            text.push(' ');
        }
        text.push_str(&token.text);
        after_word = is_word;
    }
    text
}

pub(super) fn fingerprint(tokens: &[Token]) -> String {
    crate::digest::short(&crate::digest::of(canonical(tokens))).to_owned()
}
