//! The names and numbers of every field that a `SavedModel` or `ApiDefs` can hold.
//!
//! The generated messages have only the fields that the runtime reads, so they cannot tell a
//! misspelt name from one that they leave out. `scripts/record_text_fields.py` records the table.

use std::collections::HashMap;
use std::sync::LazyLock;

pub(super) struct Field {
    pub name: &'static str,
    pub number: u32,
    /// A scalar type's keyword, or the name of a message or an enum.
    pub kind: &'static str,
    pub is_repeated: bool,
}

#[derive(Default)]
pub(super) struct Schema {
    pub messages: HashMap<&'static str, Vec<Field>>,
    pub enums: HashMap<&'static str, HashMap<&'static str, i32>>,
}

pub(super) static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let mut schema = Schema::default();
    for line in include_str!("fields.txt").lines() {
        match &line.split(' ').collect::<Vec<_>>()[..] {
            ["enum", name, values @ ..] => {
                schema.enums.insert(name, values.iter().filter_map(|it| enum_value(it)).collect());
            }
            [_, name, fields @ ..] => {
                schema.messages.insert(name, fields.iter().filter_map(|it| field(it)).collect());
            }
            _ => {}
        }
    }
    schema
});

/// From `NAME:NUMBER`.
fn enum_value(word: &'static str) -> Option<(&'static str, i32)> {
    let (name, number) = word.split_once(':')?;
    Some((name, number.parse().ok()?))
}

/// From `NAME:NUMBER:KIND`, with a `*` after it if it is repeated.
fn field(word: &'static str) -> Option<Field> {
    let (head, kind) = word.rsplit_once(':')?;
    let (name, number) = enum_value(head)?;
    let is_repeated = kind.ends_with('*');
    Some(Field {
        name,
        number: number.cast_unsigned(),
        kind: kind.trim_end_matches('*'),
        is_repeated,
    })
}
