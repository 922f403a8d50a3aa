//! Compiles patterns in the syntax of RE2, which TensorFlow uses, with the `regex` crate.
//!
//! The two agree on how a pattern matches, but not on how it is written. In RE2, `\d`, `\s`, `\w`
//! and `\b` know only ASCII, classes have no nesting or operators, and a stray brace is itself.

use regex::bytes::Regex;
use runnel_core::{Result, ensure, invalid};

const MAX_REPEATS: u32 = 1000;

/// With `whole`, the pattern matches a string only from its start to its end.
pub(super) fn compile(pattern: &[u8], whole: bool) -> Result<Regex> {
    let build = || {
        let rest = str::from_utf8(pattern).map_err(|_| invalid!("it is not UTF-8"))?;
        let translated = Translator { rest }.pattern()?;
        let translated = if whole { format!(r"\A(?:{translated})\z") } else { translated };
        // The lines before the last show the translated pattern, which the user never wrote.
        Regex::new(&translated)
            .map_err(|cause| invalid!("{}", cause.to_string().lines().last().unwrap_or_default()))
    };
    build().map_err(|error| {
        error.context(format_args!("invalid pattern '{}'", String::from_utf8_lossy(pattern)))
    })
}

fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

struct Translator<'a> {
    rest: &'a str,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Result<char> {
        let character = self.rest.chars().next().ok_or_else(|| invalid!("it ends too early"))?;
        self.take(character.len_utf8());
        Ok(character)
    }

    fn take(&mut self, len: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// What comes before `end`, which is consumed too.
    fn until(&mut self, end: &str) -> Result<&'a str> {
        let taken;
        (taken, self.rest) =
            self.rest.split_once(end).ok_or_else(|| invalid!("'{end}' is missing"))?;
        Ok(taken)
    }

    fn pattern(mut self) -> Result<String> {
        let (mut output, mut depth, mut after_repetition) = (String::new(), 0_usize, false);
        while !self.rest.is_empty() {
            if let Some(repetition) = self.repetition()? {
                ensure!(!after_repetition, "'{repetition}' follows another repetition");
                output.extend([repetition, if self.eat("?") { "?" } else { "" }]);
                after_repetition = true;
                continue;
            }
            after_repetition = false;
            if let Some(class) = self.named_class()? {
                output += &class;
                continue;
            }
            match self.next()? {
                '\\' => output += &self.escape()?,
                '[' => output += &self.class()?,
                '{' => output += r"\{",
                '(' => {
                    depth += 1;
                    output += self.group()?;
                }
                ')' => {
                    depth = depth.checked_sub(1).ok_or_else(|| invalid!("a ')' has no '('"))?;
                    output.push(')');
                }
                other => output.push(other),
            }
        }
        Ok(output)
    }

    /// Opens a group. The `regex` crate has flags that RE2 does not.
    fn group(&mut self) -> Result<&'static str> {
        if !self.eat("?") {
            return Ok("(");
        }
        let after_flags = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
        ensure!(after_flags.starts_with([':', ')', 'P', '<']), "RE2 has no such group or flag");
        Ok("(?")
    }

    fn repetition(&mut self) -> Result<Option<&'a str>> {
        if self.rest.starts_with(['*', '+', '?']) {
            return Ok(Some(self.take(1)));
        }
        let Some(inner) = self.rest.strip_prefix('{') else { return Ok(None) };
        let len = inner.bytes().take_while(|&byte| byte.is_ascii_digit() || byte == b',').count();
        let bounds = &inner[..len];
        let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
        let most = if most.is_empty() { least } else { most };
        let (Ok(_), Ok(most), true) =
            (least.parse::<u32>(), most.parse::<u32>(), inner[len..].starts_with('}'))
        else {
            return Ok(None);
        };
        ensure!(most <= MAX_REPEATS, "it repeats something more than {MAX_REPEATS} times");
        Ok(Some(self.take(len + 2)))
    }

    /// A class such as `\d` or `\p{Greek}`, in a form that is valid within brackets too.
    fn named_class(&mut self) -> Result<Option<String>> {
        let &[b'\\', letter, ..] = self.rest.as_bytes() else { return Ok(None) };
        let members = match letter.to_ascii_lowercase() {
            b'd' => "0-9",
            b's' => r"\t\n\f\r ",
            b'w' => "0-9A-Za-z_",
            b'p' => "",
            _ => return Ok(None),
        };
        self.take(2);
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        if !members.is_empty() {
            return Ok(Some(format!("[{negation}{members}]")));
        }
        let name = if self.eat("{") { self.until("}")?.into() } else { self.next()?.to_string() };
        let (letter, name) = name.strip_prefix('^').map_or(('p', &name[..]), |name| ('P', name));
        Ok(Some(format!(r"[{negation}\{letter}{{{name}}}]")))
    }

    /// What follows a backslash outside brackets.
    fn escape(&mut self) -> Result<String> {
        let fixed =
            [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)"), ("C", "(?s-u:.)")];
        if let Some((_, translated)) = fixed.into_iter().find(|(letter, _)| self.eat(letter)) {
            return Ok(translated.into());
        }
        if self.eat("Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|_| self.take(self.rest.len()));
            return Ok(regex::escape(quoted));
        }
        self.escaped_character().map(literal)
    }

    fn escaped_character(&mut self) -> Result<char> {
        let code = |digits: &str, radix| {
            let code = u32::from_str_radix(digits, radix).ok().and_then(char::from_u32);
            code.ok_or_else(|| invalid!("'{digits}' is not the code of a character"))
        };
        // A lone digit other than zero would be a backreference, which RE2 does not have.
        let octal =
            self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        if octal > 1 || self.rest.starts_with('0') {
            return code(self.take(octal), 8);
        }
        Ok(match self.next()? {
            'x' if self.eat("{") => code(self.until("}")?, 16)?,
            'x' => code(&String::from_iter([self.next()?, self.next()?]), 16)?,
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other if other.is_ascii() && !other.is_ascii_alphanumeric() => other,
            other => return Err(invalid!(r"'\{other}' is not an escape that RE2 knows")),
        })
    }

    /// What follows an opening bracket.
    fn class(&mut self) -> Result<String> {
        let mut output = String::from(if self.eat("^") { "[^" } else { "[" });
        // A closing bracket that comes first is a member.
        loop {
            output += &self.class_member()?;
            if self.eat("]") {
                return Ok(output + "]");
            }
        }
    }

    fn class_member(&mut self) -> Result<String> {
        if self.rest.strip_prefix("[:").is_some_and(|rest| rest.contains(":]")) {
            self.take(2);
            let name = self.until(":]")?;
            let known = "alnum alpha ascii blank cntrl digit graph lower print punct space upper \
                         word xdigit";
            let plain = name.strip_prefix('^').unwrap_or(name);
            ensure!(known.split(' ').any(|known| known == plain), "there is no class [:{name}:]");
            return Ok(format!("[:{name}:]"));
        }
        if let Some(class) = self.named_class()? {
            return Ok(class);
        }
        let first = self.class_character()?;
        if !self.rest.starts_with("-]") && self.eat("-") {
            return Ok(format!("{first}-{}", self.class_character()?));
        }
        Ok(first)
    }

    fn class_character(&mut self) -> Result<String> {
        if self.eat(r"\") { self.escaped_character() } else { self.next() }.map(literal)
    }
}
