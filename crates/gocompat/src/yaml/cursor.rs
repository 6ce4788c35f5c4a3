//! A position in YAML text, and the white space between tokens.

use super::{Dialect, Error, Position};
use crate::bytes;

/// Where a token starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub(super) offset: usize,
    pub(super) line: usize,
}

/// An [`Error`] whose column has not been counted yet. Boxed, to keep results small.
#[derive(Debug)]
pub(super) struct Fault(Box<(Mark, String)>);

impl Fault {
    #[cold]
    pub(super) fn new(mark: Mark, problem: impl Into<String>) -> Self {
        Self(Box::new((mark, problem.into())))
    }

    pub(super) fn locate(self, text: &str) -> Error {
        let (mark, mut problem) = *self.0;
        let before = &text[..text.floor_char_boundary(mark.offset)];
        let column = before.chars().rev().take_while(|c| !is_break(*c)).count() + 1;
        let line = mark.line;
        // It looks like a space, and the error comes on its line or the next. A number would be wrong
        // where the text is a part of a file.
        let mut nearby = before.rsplit('\n').zip(["this line", "the line before"]);
        if let Some((_, which)) = nearby.find(|(text, _)| text.contains('\u{A0}')) {
            problem += &format!(" ({which} has a no-break space)");
        } else if text.trim_start().starts_with("//") {
            problem += " (a comment starts with #, not with //)";
        }
        Error {
            position: Position { line, column },
            problem,
        }
    }
}

pub(super) type Scan<T> = Result<T, Fault>;

/// YAML 1.1 also ends lines at NEL and at Unicode's line and paragraph separators.
pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether Go's parser takes the character anywhere in its input.
pub(super) fn is_readable(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='~' | '\u{85}' | '\u{A0}'..='\u{FFFD}' | '\u{10000}'..)
}

pub(super) struct Cursor<'a> {
    pub(super) text: &'a str,
    pub(super) offset: usize,
    pub(super) line: usize,
    line_start: usize,
    /// Whether a block collection may start here: first on a line, or after `-` or `?`.
    pub(super) key_allowed: bool,
    pub(super) in_flow: bool,
    unicode_breaks: bool,
    /// Whether a line that holds no token may be indented by tabs.
    lenient_tabs: bool,
}

impl<'a> Cursor<'a> {
    /// Refuses control characters, so that a zero byte can stand for the end of the text.
    pub(super) fn new(text: &'a str, dialect: Dialect) -> Scan<Self> {
        let start = if text.starts_with('\u{feff}') { 3 } else { 0 };
        Ok(Self {
            text,
            offset: start,
            line: 1,
            line_start: start,
            key_allowed: true,
            in_flow: false,
            unicode_breaks: check_characters(text)?,
            lenient_tabs: dialect == Dialect::Helmfile,
        })
    }

    #[inline]
    pub(super) fn byte_at(&self, offset: usize) -> u8 {
        self.text.as_bytes().get(offset).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn peek(&self) -> u8 {
        self.byte_at(self.offset)
    }

    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    #[inline]
    pub(super) fn column(&self) -> isize {
        (self.offset - self.line_start) as isize
    }

    #[inline]
    pub(super) fn mark(&self) -> Mark {
        Mark {
            offset: self.offset,
            line: self.line,
        }
    }

    pub(super) fn fail<T>(&self, problem: &str) -> Scan<T> {
        Err(Fault::new(self.mark(), problem))
    }

    /// The length of the line break at `offset`, or zero.
    #[inline]
    pub(super) fn break_at(&self, offset: usize) -> usize {
        match self.byte_at(offset) {
            b'\n' => 1,
            b'\r' => 1 + usize::from(self.byte_at(offset + 1) == b'\n'),
            0xC2 | 0xE2 if self.unicode_breaks => match self.text.as_bytes()[offset..] {
                [0xC2, 0x85, ..] => 2,
                [0xE2, 0x80, 0xA8 | 0xA9, ..] => 3,
                _ => 0,
            },
            _ => 0,
        }
    }

    /// Whether white space or the end of the text is at `offset`.
    #[inline]
    pub(super) fn separator_at(&self, offset: usize) -> bool {
        matches!(self.byte_at(offset), b' ' | b'\t' | 0) || self.break_at(offset) > 0
    }

    #[inline]
    pub(super) fn at_indicator(&self, indicator: u8) -> bool {
        self.peek() == indicator && self.separator_at(self.offset + 1)
    }

    /// Whether `---` or `...` starts here.
    #[inline]
    pub(super) fn at_document_marker(&self) -> bool {
        self.column() == 0
            && matches!(self.rest(), [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..])
            && self.separator_at(self.offset + 3)
    }

    #[inline]
    pub(super) fn at_document_end(&self) -> bool {
        self.peek() == 0 || self.column() == 0 && (self.peek() == b'%' || self.at_document_marker())
    }

    /// Steps over a line break, and returns what it stands for inside a scalar.
    #[inline]
    pub(super) fn take_break(&mut self) -> Option<&'a str> {
        let length = self.break_at(self.offset);
        let meaning = match length {
            0 => return None,
            3 => &self.text[self.offset..self.offset + 3],
            _ => "\n",
        };
        self.offset += length;
        self.line += 1;
        self.line_start = self.offset;
        Some(meaning)
    }

    /// Moves to the end of the line, and returns what was passed.
    #[inline]
    pub(super) fn take_line(&mut self) -> &'a str {
        let rest = &self.text[self.offset..];
        let length = if self.unicode_breaks {
            rest.find(is_break)
        } else {
            memchr::memchr2(b'\n', b'\r', rest.as_bytes())
        };
        let line = &rest[..length.unwrap_or(rest.len())];
        self.offset += line.len();
        line
    }

    /// The number of spaces ahead, counted eight at a time: indentation is half of a manifest.
    #[inline]
    pub(super) fn spaces_ahead(&self) -> usize {
        let mut rest = self.rest();
        let mut count = 0;
        while let Some((word, tail)) = rest.split_first_chunk() {
            let others = u64::from_le_bytes(*word) ^ u64::from_le_bytes([b' '; 8]);
            if others != 0 {
                return count + others.trailing_zeros() as usize / 8;
            }
            count += 8;
            rest = tail;
        }
        count + rest.iter().take_while(|byte| **byte == b' ').count()
    }

    #[inline]
    pub(super) fn skip_blanks(&mut self) {
        while matches!(self.peek(), b' ' | b'\t') {
            self.offset += 1;
        }
    }

    /// Moves to the next token, over blanks, comments and line breaks.
    #[inline]
    pub(super) fn skip_to_token(&mut self) {
        if !matches!(self.peek(), b'$'..=b'~') {
            self.skip_white_space();
        }
    }

    fn skip_white_space(&mut self) {
        loop {
            self.offset += self.spaces_ahead();
            match self.peek() {
                b'#' => drop(self.take_line()),
                b'\t' if self.in_flow || !self.key_allowed || self.tab_is_harmless() => {
                    self.skip_blanks();
                }
                _ if self.take_break().is_some() => self.key_allowed = true,
                _ => return,
            }
        }
    }

    pub(super) fn tab_is_harmless(&self) -> bool {
        let next = || {
            self.rest()
                .iter()
                .find(|byte| !matches!(byte, b' ' | b'\t'))
        };
        self.lenient_tabs && matches!(next(), None | Some(b'#' | b'\n' | b'\r'))
    }
}

/// Refuses control characters, and says whether the text has line breaks beyond ASCII's.
fn check_characters(text: &str) -> Scan<bool> {
    const BLOCK: usize = 64;
    let mut unicode_breaks = false;
    for (index, block) in text.as_bytes().chunks(BLOCK).enumerate() {
        // No early exit, so that the compiler can use vector instructions.
        let unusual = |byte: &u8| u8::from(!(0x20..0x7F).contains(byte) & (*byte != b'\n'));
        if block.iter().fold(0, |any, byte| any | unusual(byte)) == 0 {
            continue;
        }
        let start = text.ceil_char_boundary(index * BLOCK);
        let end = text.ceil_char_boundary(index * BLOCK + block.len());
        for (at, c) in text[start..end].char_indices() {
            if !is_readable(c) || bytes::raw_byte(c).is_some() {
                let offset = start + at;
                let line = memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1;
                return Err(Fault::new(
                    Mark { offset, line },
                    match bytes::raw_byte(c) {
                        Some(_) => "found a byte that is not UTF-8",
                        None if c == '\0' => {
                            "control characters are not allowed; save the file as UTF-8"
                        }
                        None => "control characters are not allowed",
                    },
                ));
            }
            unicode_breaks |= !c.is_ascii() && is_break(c);
        }
    }
    Ok(unicode_breaks)
}
