//! The tokens of a template.

use super::{Parsed, syntax};
use crate::template::ast::{Span, Term};
use crate::{Text, strconv};

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

/// A position in the source. It is always at the start of a character.
pub(super) struct Cursor<'a> {
    pub(super) source: &'a str,
    pub(super) at: usize,
    /// Where the current action starts.
    opened_at: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        Self {
            source,
            at: 0,
            opened_at: 0,
        }
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        &self.source.as_bytes()[self.at..]
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token.as_bytes());
        if found {
            self.at += token.len();
        }
        found
    }

    fn eat_while(&mut self, wanted: impl Fn(u8) -> bool) -> bool {
        let count = self.rest().iter().take_while(|byte| wanted(**byte)).count();
        self.at += count;
        count > 0
    }

    /// Skips white space, and says whether there was any.
    pub(super) fn skip_space(&mut self) -> bool {
        self.eat_while(is_space)
    }

    /// Reads text and the `{{` after it. Says whether there was one.
    pub(super) fn text(&mut self) -> (Span, bool) {
        let (start, rest) = (self.at, self.rest());
        let open = memchr::memchr_iter(b'{', rest).find(|at| rest.get(at + 1) == Some(&b'{'));
        let Some(mut length) = open else {
            self.at = self.source.len();
            return (Span::new(start, self.at), false);
        };
        self.opened_at = start + length;
        self.at = self.opened_at + 2;
        if matches!(self.rest(), [b'-', next, ..] if is_space(*next)) {
            self.at += 2;
            length -= rest[..length]
                .iter()
                .rev()
                .take_while(|byte| is_space(**byte))
                .count();
        }
        (Span::new(start, start + length), true)
    }

    /// Reads a comment and its `}}`, if the action that just opened is one.
    pub(super) fn comment(&mut self) -> Parsed<bool> {
        if !self.eat("/*") {
            return Ok(false);
        }
        let rest = self.rest();
        let Some(length) =
            memchr::memchr_iter(b'*', rest).find(|at| rest.get(at + 1) == Some(&b'/'))
        else {
            return syntax(self.opened_at, "unclosed comment");
        };
        self.at += length + 2;
        match self.rest() {
            [b'}', b'}', ..] => {}
            [space, b'-', b'}', b'}', ..] if is_space(*space) => {}
            _ => return syntax(self.at, "comment ends before closing delimiter"),
        }
        Ok(self.try_close())
    }

    /// Whether `}}` or, after white space, `-}}` is next.
    pub(super) fn at_close(&self) -> bool {
        match self.rest() {
            [b'}', b'}', ..] => true,
            [b'-', b'}', b'}', ..] => {
                is_space(self.source.as_bytes()[self.at - 1]) && self.at > self.opened_at + 4
            }
            _ => false,
        }
    }

    pub(super) fn try_close(&mut self) -> bool {
        self.skip_space();
        if !self.at_close() {
            return false;
        }
        let trims = self.eat("-");
        self.at += 2;
        if trims {
            self.skip_space();
        }
        true
    }

    pub(super) fn close(&mut self, context: &str) -> Parsed<()> {
        if self.try_close() {
            Ok(())
        } else {
            self.unexpected(context)
        }
    }

    pub(super) fn unexpected<T>(&self, context: &str) -> Parsed<T> {
        match self.source[self.at..].chars().next() {
            Some(c) => syntax(self.at, format!("unexpected {c:?} in {context}")),
            None => syntax(self.opened_at, "unclosed action"),
        }
    }

    fn skip_word(&mut self) {
        loop {
            self.eat_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if self.rest().first().is_none_or(u8::is_ascii) {
                return;
            }
            match self.source[self.at..].chars().next() {
                Some(c) if c.is_alphanumeric() => self.at += c.len_utf8(),
                _ => return,
            }
        }
    }

    /// Reads letters, digits and underscores, perhaps none, which only some characters may follow.
    pub(super) fn word(&mut self) -> Parsed<&'a str> {
        let start = self.at;
        self.skip_word();
        match self.rest() {
            [] | [b'.' | b',' | b'|' | b':' | b'(' | b')', ..] | [b'}', b'}', ..] => {}
            [byte, ..] if is_space(*byte) => {}
            _ => {
                let c = self.source[self.at..].chars().next().unwrap_or_default();
                return syntax(
                    self.at,
                    format!("bad character U+{:04X} {c:?}", u32::from(c)),
                );
            }
        }
        Ok(&self.source[start..self.at])
    }

    /// Reads a keyword or a function's name, or nothing if none is next.
    pub(super) fn name(&mut self) -> Parsed<&'a str> {
        match self.rest().first() {
            Some(byte) if byte.is_ascii_alphabetic() || *byte == b'_' || !byte.is_ascii() => {
                self.word()
            }
            _ => Ok(""),
        }
    }

    /// Reads `.a.b`, or nothing.
    pub(super) fn fields(&mut self) -> Parsed<Span> {
        let start = self.at;
        while matches!(self.rest(), [b'.', next, ..] if !next.is_ascii_digit()) {
            self.at += 1;
            if self.word()?.is_empty() {
                self.at -= 1;
                break;
            }
        }
        Ok(Span::new(start, self.at))
    }

    /// Reads a literal in which a backslash escapes the quote, and gives what is between the quotes.
    fn quoted(&mut self, quote: u8, what: &str) -> Parsed<&'a str> {
        let start = self.at;
        let mut end = start + 1;
        loop {
            match &self.source.as_bytes()[end..] {
                [] | [b'\n', ..] | [b'\\'] | [b'\\', b'\n', ..] => {
                    return syntax(start, format!("unterminated {what}"));
                }
                [b'\\', ..] => end += 2,
                [byte, ..] if *byte == quote => break,
                _ => end += 1,
            }
        }
        self.at = end + 1;
        Ok(&self.source[start + 1..end])
    }

    /// Reads a string literal, if one is next.
    pub(super) fn string(&mut self) -> Parsed<Option<Text>> {
        let start = self.at;
        match self.rest() {
            [b'"', ..] => match strconv::unquote_string(self.quoted(b'"', "quoted string")?) {
                None => syntax(start, "invalid escape in quoted string"),
                text => Ok(text),
            },
            [b'`', rest @ ..] => {
                let Some(length) = memchr::memchr(b'`', rest) else {
                    return syntax(start, "unterminated raw quoted string");
                };
                self.at += length + 2;
                let raw = &self.source[start + 1..self.at - 1];
                Ok(Some(if raw.contains('\r') {
                    raw.replace('\r', "").into()
                } else {
                    raw.into()
                }))
            }
            _ => Ok(None),
        }
    }

    pub(super) fn character(&mut self) -> Parsed<Term> {
        let start = self.at;
        match strconv::unquote_char(self.quoted(b'\'', "character constant")?) {
            Some(code) => Ok(Term::Int(code.into())),
            None => syntax(start, "malformed character constant"),
        }
    }

    pub(super) fn number(&mut self) -> Parsed<Term> {
        let start = self.at;
        let first = self.number_text();
        let term = if matches!(self.rest(), [b'+' | b'-', ..]) {
            let imaginary = self
                .number_text()
                .strip_suffix('i')
                .and_then(strconv::parse_float);
            strconv::parse_float(first)
                .zip(imaginary)
                .map(|(real, imaginary)| Term::Complex(real, imaginary))
        } else if let Some(imaginary) = first.strip_suffix('i') {
            strconv::parse_float(imaginary).map(|imaginary| Term::Complex(0.0, imaginary))
        } else if let Some(number) = strconv::parse_integer(first) {
            i64::try_from(number)
                .map(Term::Int)
                .or(u64::try_from(number).map(Term::Uint))
                .ok()
        } else {
            strconv::parse_float(first)
                .filter(|_| first.contains(['.', 'e', 'E', 'p', 'P']))
                .map(Term::Float)
        };
        term.map_or_else(
            || {
                syntax(
                    start,
                    format!("bad number syntax: {:?}", &self.source[start..self.at]),
                )
            },
            Ok,
        )
    }

    fn number_text(&mut self) -> &'a str {
        let start = self.at;
        let _ = self.eat("+") || self.eat("-");
        let exponent_marks = if matches!(self.rest(), [b'0', b'x' | b'X', ..]) {
            b"pP"
        } else {
            b"eE"
        };
        self.skip_word();
        if self.eat(".") {
            self.skip_word();
        }
        if exponent_marks.contains(&self.source.as_bytes()[self.at - 1])
            && (self.eat("+") || self.eat("-"))
        {
            self.skip_word();
        }
        &self.source[start..self.at]
    }
}
