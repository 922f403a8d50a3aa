//! Finds the bytes of a header that spell its version, and what they become.
//!
//! Only literals change; a computed macro follows by itself. The caller reads the result again, so
//! a header that is too clever for this module is refused rather than left half changed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

use super::Reading;
use super::family::Member;
use super::names::{self, Meaning, Role};
use super::packing::Packing;
use crate::error::failure;
use crate::version::Version;
use crate::version::bump::Stage;
use crate::version::number::{pep440_ending, split_numbers};
use crate::version::preprocessor::{self, Kind, Macro, Place, Token};

/// For each file, the ranges to replace.
pub(super) type Pieces = BTreeMap<Rc<Path>, Vec<(Range<usize>, String)>>;

const MAX_ALIASES: usize = 64;

/// A smaller number in a macro such as `LIB_VERSION` counts something else.
const SMALLEST_PACKED: u64 = 100;

pub(super) fn pieces(
    reading: &Reading,
    new: &Version,
    packing: Option<&Packing>,
) -> Result<Pieces> {
    let mut rewriter =
        Rewriter { reading, old: &reading.version, new, kin: kin(reading), pieces: Pieces::new() };
    rewriter.numbers()?;
    rewriter.labels()?;
    rewriter.level()?;
    rewriter.strings()?;
    rewriter.packed(packing)?;
    Ok(rewriter.pieces)
}

/// The macros that the version was read from, then those that named ones had displaced.
fn kin(reading: &Reading) -> Vec<Member<'_>> {
    let macros = &reading.macros;
    let read =
        reading.meanings.iter().filter_map(|(name, meaning)| Some((macros.get(name)?, *meaning)));
    let others =
        macros.iter().filter(|it| it.is_constant() && !reading.values.contains_key(&it.name));
    let others = others.filter_map(|definition| {
        let (family, meaning) = names::classify(&definition.name)?;
        (family == reading.family).then_some((definition, meaning))
    });
    read.chain(others)
        .map(|(definition, meaning)| Member::new(definition, meaning, macros))
        .collect()
}

struct Rewriter<'a> {
    reading: &'a Reading,
    old: &'a Version,
    new: &'a Version,
    kin: Vec<Member<'a>>,
    pieces: Pieces,
}

impl<'a> Rewriter<'a> {
    fn meaning(&self, meaning: Meaning) -> Vec<Member<'a>> {
        self.kin.iter().filter(|member| member.meaning == meaning).cloned().collect()
    }

    fn numbers(&mut self) -> Result<()> {
        for (index, role) in Role::NUMBERS.into_iter().enumerate() {
            let (old, new) = (self.old.numbers[index], self.new.numbers[index]);
            let may_play = |member: &Member| {
                member.plays(role)
                    || (role == Role::Patch && member.meaning == Meaning::PerhapsPatch)
            };
            let mut holders = self.kin.clone();
            holders.retain(|member| old != new && may_play(member) && member.number() == Some(old));
            // A fourth number may equal the third by chance, but has another word in its name.
            let Some(first) = holders.first().map(|it| it.definition) else { continue };
            for member in
                holders.iter().filter(|it| names::are_synonyms(&it.definition.name, &first.name))
            {
                self.set_number(member, new)?;
            }
        }
        Ok(())
    }

    /// The suffix and the build metadata.
    fn labels(&mut self) -> Result<()> {
        let builds = self.meaning(Meaning::Plays(Role::Build));
        let parts = |version: &Version| {
            let mut suffix = version.ending();
            let plus = suffix.find('+').filter(|_| !builds.is_empty());
            let build = suffix.split_off(plus.unwrap_or(suffix.len()));
            [suffix, build]
        };
        let changes = parts(self.old).into_iter().zip(parts(self.new));
        for ((old, new), role) in changes.zip([Role::Suffix, Role::Build]) {
            let mut holders = self.meaning(Meaning::Plays(role));
            let holds =
                |text: Option<String>| text.is_some_and(|it| it.is_empty() == old.is_empty());
            holders.retain(|member| old != new && member.label().is_ok_and(holds));
            holders.truncate(if old.is_empty() { 1 } else { usize::MAX });
            for member in &holders {
                let (holder, token) = self.literal(member)?;
                if token.kind == Kind::String {
                    let is_bare = content(token).starts_with(char::is_alphanumeric);
                    let text = if is_bare { new.trim_start_matches(['-', '+']) } else { &new };
                    self.replace(holder, token, text)?;
                } else if old.is_empty() {
                    self.replace(holder, token, &format!("\"{new}\""))?;
                } else {
                    return Err(self.cannot(member, "it is not in quotes"));
                }
            }
        }
        Ok(())
    }

    /// CPython's level and serial.
    fn level(&mut self) -> Result<()> {
        let (levels, serials) = (self.meaning(Meaning::Level), self.meaning(Meaning::Serial));
        let (Some(level), Some(serial)) = (levels.first(), serials.first()) else { return Ok(()) };
        let rank = self.new.rank();
        let wanted = match rank.stage {
            Stage::Alpha => 0xA,
            Stage::Beta => 0xB,
            Stage::Candidate => 0xC,
            Stage::Final => 0xF,
            Stage::Snapshot => return Err(self.cannot(level, "no level stands for a snapshot")),
        };
        self.set_number(serial, rank.serial)?;
        let [name @ Token { kind: Kind::Name, .. }] = bare(level.definition)[..] else {
            return self.set_number(level, wanted);
        };
        let macros = &self.reading.macros;
        let constant = macros.iter().find(|it| {
            it.name.strip_prefix(&*level.definition.name).is_some_and(|rest| rest.starts_with('_'))
                && Member::new(it, Meaning::Level, macros).number() == Some(wanted)
        });
        let constant = constant.ok_or_else(|| self.cannot(level, "no constant names the level"))?;
        self.replace(level.definition, name, &constant.name)
    }

    fn strings(&mut self) -> Result<()> {
        for member in self.meaning(Meaning::Plays(Role::String)) {
            let holder = self.holder(member.definition);
            for token in &holder.body {
                let text = content(token);
                let (prefix, text) = text.split_at(usize::from(text.starts_with('v')));
                let (mut numbers, rest) = split_numbers(text);
                if numbers.len() < 2 || numbers.iter().zip(self.old.numbers).any(|(a, b)| *a != b) {
                    continue;
                }
                numbers.iter_mut().zip(self.new.numbers).for_each(|(it, new)| *it = new);
                // A date or a name may follow the version.
                let (ending, tail) = rest.split_at(rest.find(' ').unwrap_or(rest.len()));
                let is_whole =
                    numbers.len() == 3 && token.kind == Kind::String && self.is_whole(holder);
                // A lone separator joins this literal to the next macro.
                let takes_ending = ending.contains(char::is_alphanumeric) || is_whole;
                let ending =
                    if takes_ending { self.ending_like(ending) } else { ending.to_owned() };
                let numbers: Vec<String> = numbers.iter().map(u64::to_string).collect();
                self.replace(
                    holder,
                    token,
                    &format!("{prefix}{}{ending}{tail}", numbers.join(".")),
                )?;
            }
        }
        Ok(())
    }

    /// Whether a string without a suffix would have one, if the version had.
    fn is_whole(&self, string: &Macro) -> bool {
        let is_full = |it: &Macro| it.name.contains("FULL");
        let is_longer = |other: &Macro| {
            let extends = bare(other).len() > 1 && other.body.iter().any(|it| it.is(&string.name));
            extends
                || (is_full(other) && !is_full(string) && self.holder(other).name != string.name)
        };
        let strings = self.meaning(Meaning::Plays(Role::String));
        // Bazel files split their version at the dots, and get the suffix from the build.
        let is_bazel =
            matches!(&string.place, Place::Line(file, _) if preprocessor::is_bazel(file));
        self.old.ending().is_empty()
            && bare(string).len() == 1
            && !is_bazel
            && !strings.iter().any(|other| is_longer(other.definition))
    }

    /// The new ending, spelled as the old one was.
    fn ending_like(&self, old: &str) -> String {
        let is_pep440 = match old.chars().next() {
            Some(first) => !matches!(first, '-' | '+'),
            None => !self.meaning(Meaning::Level).is_empty(),
        };
        let ending = self.new.ending();
        pep440_ending(&ending).filter(|_| is_pep440).unwrap_or(ending)
    }

    fn packed(&mut self, stated: Option<&Packing>) -> Result<()> {
        if self.old.numbers == self.new.numbers {
            return Ok(());
        }
        for member in self.kin.clone() {
            let is_named = member.plays(Role::Packed);
            let is_lone = bare(self.holder(member.definition)).len() == 1;
            let (Some(old), true) =
                (member.number(), is_named || (member.plays(Role::String) && is_lone))
            else {
                continue;
            };
            let Ok((_, token)) = self.literal(&member) else { continue };
            let packings = match stated.filter(|_| is_named) {
                Some(packing) => vec![*packing],
                None => Packing::that_give(old, self.old.numbers, is_hex(content(token))),
            };
            let mut values: Vec<_> = packings.iter().map(|it| it.pack(self.new.numbers)).collect();
            values.dedup();
            match values[..] {
                [Some(new)] => self.set_number(&member, new)?,
                [None] => return Err(self.cannot(&member, "a number is too large for its digits")),
                [] if !is_named && old < SMALLEST_PACKED => {}
                _ => {
                    let name = &member.definition.name;
                    return Err(failure(
                        format!(
                            "{}, and nothing says how the numbers are packed",
                            member.describe()
                        ),
                        format!(
                            "state it, as in `--macro packed={name} --packing \
                             'major*10000 + minor*100 + patch'`, or under [version]"
                        ),
                    ));
                }
            }
        }
        Ok(())
    }

    /// Keeps the base, the case, the width of hexadecimal digits and a `U` or `L`.
    fn set_number(&mut self, member: &Member<'a>, number: u64) -> Result<()> {
        if member.number() == Some(number) {
            return Ok(());
        }
        let (holder, token) = self.literal(member)?;
        let old = content(token);
        let (digits, kind) = old.split_at(old.trim_end_matches(['u', 'U', 'l', 'L']).len());
        let new = if is_hex(digits) {
            let ((base, digits), width) = (digits.split_at(2), digits.len() - 2);
            let new = format!("{number:0width$x}");
            let is_upper = digits.contains(|c: char| c.is_ascii_uppercase());
            format!("{base}{}{kind}", if is_upper { new.to_uppercase() } else { new })
        } else {
            format!("{number}{kind}")
        };
        self.replace(holder, token, &new)
    }

    /// The macro at the end of a chain of aliases.
    fn holder(&self, mut definition: &'a Macro) -> &'a Macro {
        for _ in 0..MAX_ALIASES {
            let [name] = bare(definition)[..] else { break };
            let Some(next) = self.reading.macros.get(&name.text) else { break };
            definition = next;
        }
        definition
    }

    /// The one token that holds a macro's value, past any cast or wrapper such as `UINT32_C`.
    fn literal(&self, member: &Member<'a>) -> Result<(&'a Macro, &'a Token)> {
        let holder = self.holder(member.definition);
        let mut tokens = bare(holder);
        if tokens.len() > 1 {
            tokens.retain(|token| token.kind != Kind::Name);
        }
        match tokens[..] {
            [token] => Ok((holder, token)),
            _ => Err(self.cannot(member, "it is not a plain literal")),
        }
    }

    /// Replaces a token, or what lies between its quotes.
    fn replace(&mut self, holder: &Macro, token: &Token, text: &str) -> Result<()> {
        if content(token) == text {
            return Ok(());
        }
        let Place::Line(file, _) = &holder.place else {
            let cause = format!("{} comes from `-D`, so no file can be changed", holder.name);
            return Err(failure(cause, "change the value where the build sets it"));
        };
        let start = token.offset + usize::from(token.kind == Kind::String);
        let piece = (start..start + content(token).len(), text.to_owned());
        self.pieces.entry(file.clone()).or_default().push(piece);
        Ok(())
    }

    fn cannot(&self, member: &Member, reason: &str) -> anyhow::Error {
        let cause = format!("{}, and cannot be set for {}: {reason}", member.describe(), self.new);
        failure(cause, "choose another version, or change the header yourself")
    }
}

/// A macro's tokens, without parentheses.
fn bare(definition: &Macro) -> Vec<&Token> {
    definition.body.iter().filter(|token| !token.is("(") && !token.is(")")).collect()
}

fn content(token: &Token) -> &str {
    if token.kind == Kind::String { &token.text[1..token.text.len() - 1] } else { &token.text }
}

fn is_hex(number: &str) -> bool {
    number.starts_with("0x") || number.starts_with("0X")
}
