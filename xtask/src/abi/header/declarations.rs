//! The top level of a header.

use anyhow::Result;

use super::declarators::Declarator;
use super::parser::{Parser, Scope, canonical, fingerprint};
use super::preprocess::Output;
use super::specifiers::Specifiers;
use crate::error::usage;
use crate::version::preprocessor::Place;
use crate::version::preprocessor::lex::Kind;

/// Adds the declarations to `scope`, and returns the places of those that are not understood.
pub(super) fn parse(output: &Output, scope: &mut Scope) -> Result<Vec<Place>> {
    let place_of = |index: usize| {
        let after = output.places.partition_point(|(from, _)| *from <= index);
        output.places[after.saturating_sub(1)].1.clone()
    };
    let mut parser = Parser::new(&output.tokens, scope);
    parser.packs = &output.packs;
    let mut unread = Vec::new();
    let mut open_blocks = 0;
    while !parser.is_done() {
        let start = parser.at;
        let is_linkage = parser.peek(0) == "extern"
            && output.tokens.get(start + 1).is_some_and(|token| token.kind == Kind::String);
        if is_linkage {
            parser.at += 2;
            open_blocks += usize::from(parser.eat("{"));
        } else if open_blocks > 0 && parser.eat("}") {
            open_blocks -= 1;
        } else if parser.declaration().is_none() {
            parser.at = start;
            parser.skip_declaration().ok_or_else(|| {
                let cause = format!("{}: this is not a whole declaration", place_of(start));
                usage(
                    cause,
                    "check its brackets and its `;`, or name only the headers that stand alone",
                )
            })?;
            let tokens = &output.tokens[start..parser.at];
            let beginning: String = canonical(tokens).chars().take(60).collect();
            parser.scope.interface.unread.insert(format!("{beginning} #{}", fingerprint(tokens)));
            unread.push(place_of(start));
        }
    }
    Ok(unread)
}

impl Parser<'_> {
    fn skip_declaration(&mut self) -> Option<()> {
        let head = self.until(&[";", "{"])?;
        if self.peek(0) == "{" {
            self.group()?;
            if head.iter().any(|token| token.is("typedef")) {
                self.until(&[";"])?;
            }
        }
        self.eat(";");
        Some(())
    }

    fn declaration(&mut self) -> Option<()> {
        if self.skip_assertion()? {
            return Some(());
        }
        let is_tagged = (0..2).any(|ahead| matches!(self.peek(ahead), "struct" | "union"));
        let specifiers = self.specifiers()?;
        if is_tagged && (specifiers.is_typedef || self.peek(0) == ";") {
            self.scope.interface.opaque.extend(specifiers.ty.name().map(str::to_owned));
        }
        if self.eat(";") {
            return Some(());
        }
        loop {
            let declarator = self.declarator(&specifiers)?;
            let name = declarator.name?.to_owned();
            self.christen(&specifiers.ty, None, &name);
            match self.peek(0) {
                "{" => {
                    let code = fingerprint(self.group()?);
                    self.scope.interface.inline.insert(name, code);
                    return Some(());
                }
                "=" => {
                    self.at += 1;
                    let tokens = self.until(&[",", ";"])?;
                    self.typed_constant(name, &declarator.ty, tokens);
                }
                "," | ";" => self.declare(name, &specifiers, declarator),
                _ => return None,
            }
            if !self.eat(",") {
                return self.expect(";");
            }
        }
    }

    fn declare(&mut self, name: String, specifiers: &Specifiers, declarator: Declarator) {
        let Declarator { ty, attributes, .. } = declarator;
        let interface = &mut self.scope.interface;
        if specifiers.is_typedef {
            interface.typedefs.insert(name.clone(), ty.clone());
            self.scope.typedefs.insert(name, (ty, attributes.align));
        } else if !specifiers.is_local {
            interface.declarations.insert(attributes.label.unwrap_or(name), ty);
        }
    }
}
