//! Matching one name against a pattern with `*`, `?`, `[a-z]`, `[^a-z]` and `\`.

pub(super) fn has_wildcard(pattern: &[u8]) -> bool {
    pattern.iter().any(|byte| b"*?[\\".contains(byte))
}

pub(super) fn matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (Vec::from_iter(pattern.chars()), Vec::from_iter(name.chars()));
    let (mut pattern, mut name) = (&pattern[..], &name[..]);
    // Only the last star ever has to take more.
    let mut last_star: Option<(&[char], &[char])> = None;
    while let Some((&letter, rest)) = name.split_first() {
        if let ['*', after @ ..] = pattern {
            (pattern, last_star) = (after, Some((after, name)));
        } else if let Some(after) = accept(pattern, letter) {
            (pattern, name) = (after, rest);
        } else if let Some((after, [_, untaken @ ..])) = last_star {
            (pattern, name, last_star) = (after, untaken, Some((after, untaken)));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&it| it == '*')
}

/// The rest of `pattern`, if its first term matches `letter`.
fn accept(pattern: &[char], letter: char) -> Option<&[char]> {
    match pattern {
        ['?', rest @ ..] => Some(rest),
        ['[', '^' | '!', set @ ..] => search(set, letter).filter(|it| !it.0).map(|it| it.1),
        ['[', set @ ..] => search(set, letter).filter(|it| it.0).map(|it| it.1),
        _ => literal(pattern).filter(|it| it.0 == letter).map(|it| it.1),
    }
}

/// Whether the set holds `letter`, and what follows its closing bracket.
fn search(mut set: &[char], letter: char) -> Option<(bool, &[char])> {
    let mut is_held = false;
    loop {
        let (low, rest) = literal(set)?;
        let (high, rest) = match rest {
            ['-', range @ ..] if !range.starts_with(&[']']) => literal(range)?,
            _ => (low, rest),
        };
        is_held |= (low..=high).contains(&letter);
        match rest {
            [']', after @ ..] => return Some((is_held, after)),
            _ => set = rest,
        }
    }
}

fn literal(pattern: &[char]) -> Option<(char, &[char])> {
    match pattern {
        ['\\', letter, rest @ ..] | [letter, rest @ ..] => Some((*letter, rest)),
        [] => None,
    }
}

#[test]
fn patterns_match_as_in_the_shell() {
    let yes = [("*", ""), ("a*b*c", "aXbbYc"), ("?é", "ñé"), ("[a-c]x", "bx"), (r"\*", "*")];
    let no = [("a*b", "abc"), ("?", ""), ("[^a-c]", "b"), ("[ab", "a"), (r"\*", "a"), ("", "a")];
    yes.iter().for_each(|(pattern, name)| assert!(matches(pattern, name), "{pattern}"));
    no.iter().for_each(|(pattern, name)| assert!(!matches(pattern, name), "{pattern}"));
}
