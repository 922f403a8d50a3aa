//! The first half of a declaration: its base type, storage class and attributes.

use super::layout::MAX_SIZE;
use super::parser::{Parser, canonical};
use crate::abi::types::Type;

#[rustfmt::skip]
const SCALAR_WORDS: &[&str] = &[
    "void", "_Bool", "char", "short", "int", "long", "signed", "__signed__", "unsigned", "float",
    "double", "_Complex", "__int128", "_Float16", "_Float128", "__float128",
];
const CONST_WORDS: &[&str] = &["const", "__const", "__const__"];
/// Words that make no difference to a built caller.
#[rustfmt::skip]
const IDLE_WORDS: &[&str] = &[
    "extern", "register", "volatile", "__volatile__", "restrict", "__restrict", "__restrict__",
    "__extension__", "_Noreturn", "_Nullable", "_Nonnull", "_Atomic", "noexcept",
];
const LOCAL_WORDS: &[&str] = &["static", "inline", "__inline", "__inline__", "constexpr"];
const CPP_WORDS: &[&str] = &["class", "namespace", "template", "using", "virtual", "operator"];

#[derive(Clone, Default)]
pub(super) struct Attributes {
    pub(super) is_packed: bool,
    pub(super) align: Option<u64>,
    /// An attribute that makes another type of the type, such as `vector_size(16)`.
    pub(super) variant: Option<String>,
    /// The name for the linker, from `asm("name")`.
    pub(super) label: Option<String>,
}

pub(super) struct Specifiers {
    pub(super) ty: Type,
    pub(super) is_typedef: bool,
    /// No symbol stands behind the declaration.
    pub(super) is_local: bool,
    pub(super) attributes: Attributes,
}

/// Whether `name` is spelled as macros are. One from a header that is not read stays in the text.
pub(super) fn looks_like_macro(name: &str) -> bool {
    name.starts_with("__") || !name.contains(char::is_lowercase)
}

impl Parser<'_> {
    pub(super) fn starts_type(&self, ahead: usize) -> bool {
        let word = self.peek(ahead);
        matches!(word, "struct" | "union" | "enum" | "volatile")
            || SCALAR_WORDS.contains(&word)
            || CONST_WORDS.contains(&word)
            || self.scope.typedefs.contains_key(word)
    }

    pub(super) fn specifiers(&mut self) -> Option<Specifiers> {
        let (mut words, mut base) = (Vec::new(), None);
        let (mut is_const, mut is_typedef, mut is_local) = (false, false, false);
        let mut attributes = Attributes::default();
        loop {
            is_const |= self.qualifiers(&mut attributes)?;
            let word = self.peek(0);
            match word {
                "typedef" => is_typedef = true,
                _ if LOCAL_WORDS.contains(&word) => is_local = true,
                _ if SCALAR_WORDS.contains(&word) => words.push(word),
                "complex" if words.contains(&"float") || words.contains(&"double") => {
                    words.push("_Complex");
                }
                _ if base.is_some() || !words.is_empty() || !self.is_name(0) => break,
                _ if CPP_WORDS.contains(&word) => return None,
                _ => {
                    base = self.nested(|parser| parser.named_type(&mut attributes))?;
                    continue;
                }
            }
            self.at += 1;
        }
        let ty = base.or_else(|| scalar(&words))?;
        let ty = if is_const { ty.constant() } else { ty };
        Some(Specifiers { ty, is_typedef, is_local, attributes })
    }

    /// A type that starts with a tag or a name; or nothing, past a macro that is not defined here.
    fn named_type(&mut self, attributes: &mut Attributes) -> Option<Option<Type>> {
        let name = self.name()?;
        if let Some((ty, align)) = self.scope.typedefs.get(name) {
            attributes.align = attributes.align.max(*align);
            return Some(Some(ty.clone()));
        }
        let past_const = usize::from(CONST_WORDS.contains(&self.peek(0)));
        let type_follows = self.is_name(past_const)
            && (self.starts_type(past_const) && self.peek(past_const) != "volatile"
                || looks_like_macro(name)
                    && (self.is_name(past_const + 1) || self.peek(past_const + 1) == "*"));
        Some(match name {
            "struct" | "union" => Some(self.record(name == "union")?),
            "enum" => Some(self.enumeration()?),
            _ if self.peek(0) == "(" && self.peek(1) != "*" => {
                // Either `DEPRECATED("why") int f()` or `EXPORT(int) f()`.
                let argument = self.group()?;
                let type_follows = self.starts_type(0) || self.peek(0) == "extern";
                if type_follows { None } else { Some(self.within(argument, Self::type_name)?) }
            }
            _ if type_follows || self.peek(0) == "extern" => None,
            _ => Some(Type::named(name)),
        })
    }

    /// Consumes qualifiers and attributes, and returns whether `const` is among them.
    pub(super) fn qualifiers(&mut self, attributes: &mut Attributes) -> Option<bool> {
        let mut is_const = false;
        loop {
            let word = self.peek(0);
            match word {
                "_Atomic" if self.peek(1) == "(" => return None,
                "[" if self.peek(1) == "[" => {
                    let inside = self.group()?;
                    self.within(inside, |parser| parser.attribute_list(attributes))?;
                }
                "__attribute__" | "__attribute" => {
                    self.at += 1;
                    let inside = self.group()?;
                    self.within(inside, |parser| parser.attribute_list(attributes))?;
                }
                "_Alignas" | "alignas" => {
                    self.at += 1;
                    attributes.align = attributes.align.max(Some(self.alignment()?));
                }
                "__asm__" | "__asm" | "asm" => {
                    self.at += 1;
                    attributes.label = Some(canonical(self.group()?).replace('"', ""));
                }
                "__declspec" => {
                    self.at += 1;
                    self.group()?;
                }
                "_Thread_local" | "thread_local" | "__thread" => {
                    self.at += 1;
                    attributes.variant = Some("thread_local".to_owned());
                }
                _ if CONST_WORDS.contains(&word) || IDLE_WORDS.contains(&word) => {
                    self.at += 1;
                    is_const |= CONST_WORDS.contains(&word);
                }
                _ => return Some(is_const),
            }
        }
    }

    fn attribute_list(&mut self, attributes: &mut Attributes) -> Option<()> {
        while let Some(token) = self.next() {
            let name = token.text.trim_matches('_');
            let has_arguments =
                self.peek(0) == "(" && token.text.starts_with(|c| c != '(' && c != '[');
            match name {
                "packed" => attributes.is_packed = true,
                "aligned" => {
                    let align = if has_arguments { self.alignment()? } else { 16 };
                    attributes.align = attributes.align.max(Some(align));
                }
                "ms_abi" => attributes.variant = Some(name.to_owned()),
                "vector_size" | "ext_vector_type" | "mode" => {
                    let argument = canonical(self.group()?).replace(['(', ')', ','], "");
                    attributes.variant = Some(format!("{name}={argument}"));
                }
                _ if has_arguments => drop(self.group()?),
                _ => {}
            }
        }
        Some(())
    }

    fn alignment(&mut self) -> Option<u64> {
        let is_type = self.starts_type(1);
        let inside = self.group()?;
        let align = match is_type {
            true => {
                self.within(inside, Self::type_name).and_then(|ty| self.scope.layout(&ty))?.align
            }
            false => self.count(inside)?.max(1),
        };
        (align < MAX_SIZE).then_some(align)
    }
}

/// Names a scalar by its width and sign, so that `long` and `long long` are one type.
fn scalar(words: &[&str]) -> Option<Type> {
    let has = |word| words.contains(&word);
    let sign = if has("unsigned") { 'u' } else { 'i' };
    let name = match words {
        [] => return None,
        ["void" | "char"] => words[0].to_owned(),
        ["_Bool"] => "bool".to_owned(),
        _ if has("_Float16") => "f16".to_owned(),
        _ if has("_Float128") || has("__float128") => "f128".to_owned(),
        _ if has("float") => "f32".to_owned(),
        _ if has("double") => if has("long") { "f80" } else { "f64" }.to_owned(),
        _ if has("char") => format!("{sign}8"),
        _ if has("short") => format!("{sign}16"),
        _ if has("long") => format!("{sign}64"),
        _ if has("__int128") => format!("{sign}128"),
        _ => format!("{sign}32"),
    };
    Some(Type::Named(if has("_Complex") { format!("complex {name}") } else { name }))
}
