//! Upper case, lower case and the naming conventions. As in Go, one character always maps to one.

use std::sync::LazyLock;

use crate::template::Param::Str;
use crate::template::{Fault, Function, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("upper", &[Str], |a, _| {
        Ok(convert(a.str(0), |_, c| upper(c)))
    }),
    Function::new("lower", &[Str], |a, _| {
        Ok(convert(a.str(0), |_, c| lower(c)))
    }),
    Function::new("title", &[Str], |a, _| {
        Ok(convert(a.str(0), |before, c| {
            if ends_word(before) { upper(c) } else { c }
        }))
    }),
    Function::new("untitle", &[Str], |a, _| {
        Ok(convert(a.str(0), |before, c| {
            if before.is_whitespace() { lower(c) } else { c }
        }))
    }),
    Function::new("swapcase", &[Str], |a, _| {
        Ok(convert(a.str(0), |_, c| {
            if c.is_uppercase() { lower(c) } else { upper(c) }
        }))
    }),
    Function::new("camelcase", &[Str], |a, _| Ok(pascal_case(a.str(0)).into())),
    Function::new("snakecase", &[Str], |a, _| {
        Ok(delimited(a.str(0), '_')?.into())
    }),
    Function::new("kebabcase", &[Str], |a, _| {
        Ok(delimited(a.str(0), '-')?.into())
    }),
];

fn upper(c: char) -> char {
    let mut mapped = c.to_uppercase();
    if mapped.len() == 1 {
        mapped.next().unwrap_or(c)
    } else {
        c
    }
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

/// Maps each character, given the one before it.
fn convert(text: &str, map: impl Fn(char, char) -> char) -> Value {
    let mut before = ' ';
    let valid = text
        .chars()
        .map(|c| crate::bytes::raw_byte(c).map_or(c, |_| char::REPLACEMENT_CHARACTER));
    valid
        .map(|c| map(std::mem::replace(&mut before, c), c))
        .collect::<String>()
        .into()
}

fn ends_word(c: char) -> bool {
    if c.is_ascii() {
        !c.is_ascii_alphanumeric() && c != '_'
    } else {
        c.is_whitespace()
    }
}

fn is_connector(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

/// Drops the connector before each word but the first, and starts each word with one capital.
fn pascal_case(text: &str) -> String {
    let body = text.trim_start_matches(is_connector);
    let mut out = text[..text.len() - body.len()].to_owned();
    if body.is_empty() {
        // Sprig repeats the last character of a string that has only connectors.
        out.extend(text.chars().last());
    }
    let mut at_word_start = true;
    let mut in_leading_capitals = false;
    let mut chars = body.chars().peekable();
    while let Some(c) = chars.next() {
        if is_connector(c) {
            if chars.peek().is_none_or(|next| is_connector(*next)) {
                out.push(c);
            }
            at_word_start = true;
        } else if std::mem::take(&mut at_word_start) {
            in_leading_capitals = c.is_uppercase();
            out.push(upper(c));
        } else {
            in_leading_capitals &= c.is_uppercase();
            out.push(if in_leading_capitals { lower(c) } else { c });
        }
    }
    out
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Connector,
    Punctuation,
    Upper,
    Lower,
    Digit,
    Other,
}

fn class(c: char) -> Class {
    static PUNCTUATION: LazyLock<Option<regex::Regex>> =
        LazyLock::new(|| regex::Regex::new(r"\p{P}").ok());
    let is_ideograph =
        matches!(c, '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}');
    match c {
        _ if is_connector(c) => Class::Connector,
        _ if c.is_numeric() => Class::Digit,
        _ if c.is_uppercase() => Class::Upper,
        _ if c.is_alphabetic() && !is_ideograph => Class::Lower,
        _ if c.is_ascii() && c.is_ascii_punctuation() && !"$+<=>^`|~".contains(c) => {
            Class::Punctuation
        }
        _ if !c.is_ascii()
            && PUNCTUATION
                .as_ref()
                .is_some_and(|p| p.is_match(c.encode_utf8(&mut [0; 4]))) =>
        {
            Class::Punctuation
        }
        _ => Class::Other,
    }
}

/// Splits into words, each with the class of its first character: `HTTPServer2` is `HTTP`, `Server`, `2`.
fn words(chars: &[char]) -> Vec<(Class, &[char])> {
    let classes: Vec<_> = chars.iter().copied().map(class).collect();
    let mut words = Vec::new();
    let mut start = 0;
    while let Some(&first) = classes.get(start) {
        let run = |from: usize, of: Class| {
            let belongs = |at: &usize| {
                classes[*at] == of || (of == Class::Punctuation && "-_".contains(chars[*at]))
            };
            (from..chars.len()).take_while(belongs).count()
        };
        let mut end = start + run(start, first);
        if first == Class::Upper && classes.get(end) == Some(&Class::Lower) {
            end = if end - start > 1 {
                end - 1
            } else {
                end + run(end, Class::Lower)
            };
        }
        words.push((first, &chars[start..end]));
        start = end;
    }
    words
}

/// Lower-case words with a connector between them. Digits join the letters after them, or else those before.
fn delimited(text: &str, connector: char) -> Result<String, Fault> {
    crate::limits::afford(text.len() * 2)?;
    let chars: Vec<_> = text.chars().collect();
    let words = words(&chars);
    let mut out = String::new();
    let mut before = Class::Connector;
    let mut in_numbered_word = false;
    for (index, &(class, word)) in words.iter().enumerate() {
        let is_separator = |class| matches!(class, Class::Connector | Class::Punctuation);
        let continues = in_numbered_word && matches!(class, Class::Lower | Class::Digit);
        let lower_follows = words
            .get(index + 1)
            .is_some_and(|(next, _)| *next == Class::Lower);
        let is_suffix = class == Class::Digit && !lower_follows;
        if !(is_separator(before) || is_separator(class) || continues || is_suffix) {
            out.push(connector);
        }
        out.extend(word.iter().map(|&c| {
            if class == Class::Connector {
                connector
            } else {
                lower(c)
            }
        }));
        in_numbered_word = continues || class == Class::Digit;
        before = class;
    }
    Ok(out)
}
