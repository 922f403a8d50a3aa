//! Finds the functions that preprocessed C expects a library to define.

use std::collections::BTreeSet;

pub fn functions(preprocessed: &str) -> BTreeSet<String> {
    let (mut names, mut statement, mut depth) = (BTreeSet::new(), String::new(), 0);
    for character in outside_system_headers(preprocessed).chars() {
        match character {
            '{' => depth += 1,
            '}' => {
                depth -= 1;
                // A function's body ends it without a semicolon.
                if depth == 0 && statement.trim_end().ends_with(')') {
                    statement.clear();
                }
            }
            _ if depth > 0 => {}
            ';' => {
                names.extend(function_name(&statement).map(String::from));
                statement.clear();
            }
            _ => statement.push(character),
        }
    }
    names
}

fn function_name(statement: &str) -> Option<&str> {
    let (head, _) = statement.split_once('(')?;
    let words: Vec<_> = head.split([' ', '*']).filter(|word| !word.is_empty()).collect();
    words.last().copied().filter(|_| !["typedef", "static"].contains(&words[0]))
}

/// The preprocessor writes `# LINE "FILE" FLAGS`, where the flag 3 marks a system header.
fn outside_system_headers(preprocessed: &str) -> String {
    let (mut kept, mut is_system) = (String::new(), false);
    for line in preprocessed.lines() {
        if line.starts_with('#') {
            is_system = line.rsplit_once('"').map_or(is_system, |(_, flags)| flags.contains('3'));
        } else if !is_system {
            kept.extend([line, " "]);
        }
    }
    kept
}

pub fn check_the_reader() {
    let source = r#"# 1 "/usr/include/stdlib.h" 1 3 4
void* malloc(unsigned long size);
# 3 "a 3/ours.h" 2
typedef void (*Visitor)(int);
typedef struct Buffer { void (*release)(void*); } Buffer;
static inline int helper(void) { if (1) { return abs(1); } return 0; }
const char*
    first(void (*callback)(int));
static int private_one(void);
enum { SIZE = (1) };
extern Buffer second (void);
# 9 "a 3/ours.h" 3 4
_Bool
# 9 "a 3/ours.h"
third(void);
"#;
    assert_eq!(Vec::from_iter(functions(source)), ["first", "second", "third"]);
}
