//! Scans tokens: scalars in each of the five styles, anchors and tags.

use std::borrow::Cow;

use super::cursor::{Cursor, Fault, Scan};
use super::resolve::Tag;

const MAY_END_PLAIN: u8 = 1;
const ENDS_PLAIN_IN_FLOW: u8 = 2;
const MAY_END_QUOTED: u8 = 4;

static CLASSES: [u8; 256] = {
    const fn mark(classes: &mut [u8; 256], bytes: &[u8], class: u8) {
        let mut index = 0;
        while index < bytes.len() {
            classes[bytes[index] as usize] |= class;
            index += 1;
        }
    }
    let mut classes = [0; 256];
    mark(&mut classes, b":#\n\r\xC2\xE2", MAY_END_PLAIN);
    mark(&mut classes, b",?[]{}", ENDS_PLAIN_IN_FLOW);
    mark(&mut classes, b"'\"\\\n\r\xC2\xE2", MAY_END_QUOTED);
    classes
};

/// The line breaks between two lines of a scalar.
#[derive(Default)]
struct Gap<'a> {
    first: &'a str,
    others: String,
}

impl<'a> Gap<'a> {
    fn push(&mut self, line_break: &'a str) {
        if self.first.is_empty() {
            self.first = line_break;
        } else {
            self.others.push_str(line_break);
        }
    }

    /// One line break becomes a space; of several, the first is dropped.
    fn fold_into(&self, text: &mut String) {
        if self.first != "\n" {
            text.push_str(self.first);
        } else if self.others.is_empty() {
            text.push(' ');
        }
        text.push_str(&self.others);
    }
}

fn trim_blanks(text: &str) -> &str {
    let blanks = text
        .bytes()
        .rev()
        .take_while(|byte| matches!(byte, b' ' | b'\t'));
    &text[..text.len() - blanks.count()]
}

impl<'a> Cursor<'a> {
    #[inline]
    fn skip_to_class(&mut self, class: u8) {
        let rest = self.rest();
        let found = rest
            .iter()
            .position(|byte| CLASSES[usize::from(*byte)] & class != 0);
        self.offset += found.unwrap_or(rest.len());
    }

    /// Scans `&name` or `*name`.
    pub(super) fn anchor_name(&mut self) -> Scan<&'a str> {
        let name = self.word(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if name.is_empty() || !self.separator_at(self.offset) && !b"?:,]}%@`".contains(&self.peek())
        {
            return self.fail("did not find expected alphabetic or numeric character");
        }
        Ok(name)
    }

    pub(super) fn tag(&mut self) -> Scan<Tag> {
        let name = self.word(|byte| byte.is_ascii_graphic() && !b"\"#\\^`{|}".contains(&byte));
        if !self.separator_at(self.offset) {
            return self.fail("did not find expected whitespace or line break");
        }
        Ok(Tag::named(name))
    }

    /// Passes an indicator, and returns the run of `allowed` bytes after it.
    fn word(&mut self, allowed: fn(u8) -> bool) -> &'a str {
        self.offset += 1;
        let start = self.offset;
        while allowed(self.peek()) {
            self.offset += 1;
        }
        &self.text[start..self.offset]
    }

    #[inline]
    pub(super) fn at_plain(&self) -> bool {
        match self.peek() {
            b'-' => !self.separator_at(self.offset + 1),
            b'?' | b':' => !self.in_flow && !self.separator_at(self.offset + 1),
            0 | b'\t' | b',' | b'[' | b']' | b'{' | b'}' | b'#' | b'&' | b'*' | b'!' | b'|'
            | b'>' | b'\'' | b'"' | b'%' | b'@' | b'`' => false,
            _ => true,
        }
    }

    /// Scans a plain scalar inside a collection at column `indent`, and the white space after it.
    #[inline]
    pub(super) fn plain(&mut self, indent: isize) -> Scan<Cow<'a, str>> {
        let mut text = Cow::Borrowed(self.plain_line());
        self.key_allowed = false;
        while self.break_at(self.offset) > 0 {
            let mut gap = Gap::default();
            while let Some(line_break) = self.take_break() {
                gap.push(line_break);
                self.offset += self.spaces_ahead();
                if self.peek() == b'\t' {
                    if self.column() <= indent && !self.tab_is_harmless() {
                        return self.fail("found a tab character that violates indentation");
                    }
                    self.skip_blanks();
                }
            }
            self.key_allowed = true;
            if !self.in_flow && self.column() <= indent || self.at_document_marker() {
                break;
            }
            let line = self.plain_line();
            if line.is_empty() {
                break;
            }
            self.key_allowed = false;
            gap.fold_into(text.to_mut());
            text.to_mut().push_str(line);
        }
        Ok(text)
    }

    #[inline]
    fn plain_line(&mut self) -> &'a str {
        let start = self.offset;
        let class = MAY_END_PLAIN | if self.in_flow { ENDS_PLAIN_IN_FLOW } else { 0 };
        loop {
            self.skip_to_class(class);
            let ends = match self.peek() {
                b':' => self.separator_at(self.offset + 1),
                b'#' => {
                    self.offset == start || matches!(self.byte_at(self.offset - 1), b' ' | b'\t')
                }
                0xC2 | 0xE2 => self.break_at(self.offset) > 0,
                _ => true,
            };
            if ends {
                return trim_blanks(&self.text[start..self.offset]);
            }
            self.offset += 1;
        }
    }

    /// Scans a scalar in either kind of quotes.
    pub(super) fn quoted(&mut self) -> Scan<Cow<'a, str>> {
        let (opening, quote) = (self.mark(), self.peek());
        self.offset += 1;
        let mut text = String::new();
        let mut start = self.offset;
        loop {
            self.skip_to_class(MAY_END_QUOTED);
            let (byte, run) = (self.peek(), &self.text[start..self.offset]);
            if byte == 0 {
                let problem = "found unexpected end of stream: this quote is never closed";
                return Err(Fault::new(opening, problem));
            } else if quote == b'\'' && self.rest().starts_with(b"''") {
                text.push_str(run);
                text.push('\'');
                self.offset += 2;
            } else if byte == quote {
                self.offset += 1;
                self.key_allowed = false;
                return Ok(if text.is_empty() {
                    run.into()
                } else {
                    (text + run).into()
                });
            } else if byte == b'\\' && quote == b'"' {
                text.push_str(run);
                self.offset += 1;
                if self.take_break().is_some() {
                    let gap = self.quoted_gap()?;
                    text.extend([gap.first, &gap.others]);
                } else {
                    text.push(self.escape()?);
                }
            } else if self.break_at(self.offset) > 0 {
                text.push_str(trim_blanks(run));
                self.quoted_gap()?.fold_into(&mut text);
            } else {
                self.offset += 1;
                continue;
            }
            start = self.offset;
        }
    }

    fn quoted_gap(&mut self) -> Scan<Gap<'a>> {
        let mut gap = Gap::default();
        loop {
            if self.at_document_marker() {
                return self.fail("found unexpected document indicator");
            }
            self.offset += self.spaces_ahead();
            self.skip_blanks();
            match self.take_break() {
                Some(line_break) => gap.push(line_break),
                None => return Ok(gap),
            }
        }
    }

    /// Scans what follows a backslash.
    fn escape(&mut self) -> Scan<char> {
        let meaning = match self.peek() {
            b'x' => return self.hex_escape(2),
            b'u' => return self.hex_escape(4),
            b'U' => return self.hex_escape(8),
            byte @ (b'\t' | b' ' | b'"' | b'\'' | b'\\') => char::from(byte),
            letter => match NAMED_ESCAPES.iter().find(|(name, _)| *name == letter) {
                Some((_, meaning)) => *meaning,
                None => return self.fail("found unknown escape character"),
            },
        };
        self.offset += 1;
        Ok(meaning)
    }

    fn hex_escape(&mut self, digits: usize) -> Scan<char> {
        let mut code = 0;
        for index in 1..=digits {
            match char::from(self.byte_at(self.offset + index)).to_digit(16) {
                Some(digit) => code = code << 4 | digit,
                None => return self.fail("did not find expected hexdecimal number"),
            }
        }
        let Some(meaning) = char::from_u32(code) else {
            return self.fail("found invalid Unicode character escape code");
        };
        self.offset += 1 + digits;
        Ok(meaning)
    }

    /// Scans a `|` or `>` scalar inside a collection at column `parent`.
    pub(super) fn block_scalar(&mut self, parent: isize) -> Scan<String> {
        let folded = self.peek() == b'>';
        let (chomping, step) = self.block_header()?;
        let mut indent = step.map(|step| parent.max(0) + step);
        let mut empty_lines = String::new();
        let widest = self.block_gap(indent, &mut empty_lines)?;
        let indent = *indent.get_or_insert(widest.max(parent + 1).max(1));

        let mut text = String::new();
        let mut line_end = "";
        let mut was_indented = false;
        while self.column() == indent && self.peek() != 0 {
            let indented = matches!(self.peek(), b' ' | b'\t');
            if !folded || was_indented || indented || line_end != "\n" {
                text.push_str(line_end);
            } else if empty_lines.is_empty() {
                text.push(' ');
            }
            text.push_str(&empty_lines);
            empty_lines.clear();
            was_indented = indented;
            text.push_str(self.take_line());
            line_end = self.take_break().unwrap_or_default();
            self.block_gap(Some(indent), &mut empty_lines)?;
        }
        match chomping {
            Some(b'-') => {}
            Some(_) => text.extend([line_end, &empty_lines]),
            None => text.push_str(line_end),
        }
        self.key_allowed = true;
        Ok(text)
    }

    /// The chomping indicator and the indentation step, which come in either order.
    fn block_header(&mut self) -> Scan<(Option<u8>, Option<isize>)> {
        let (mut chomping, mut step) = (None, None);
        loop {
            self.offset += 1;
            match self.peek() {
                sign @ (b'+' | b'-') if chomping.is_none() => chomping = Some(sign),
                b'0' if step.is_none() => {
                    return self.fail("found an indentation indicator equal to 0");
                }
                digit @ b'1'..=b'9' if step.is_none() => step = Some(isize::from(digit - b'0')),
                _ => break,
            }
        }
        self.skip_blanks();
        if self.peek() == b'#' {
            self.take_line();
        }
        if self.take_break().is_none() && self.peek() != 0 {
            return self.fail("did not find expected comment or line break");
        }
        Ok((chomping, step))
    }

    /// Passes empty lines and the next line's indentation. Returns the widest indentation met.
    #[inline]
    fn block_gap(&mut self, indent: Option<isize>, breaks: &mut String) -> Scan<isize> {
        let limit = indent.unwrap_or(isize::MAX);
        let mut widest = 0;
        loop {
            self.offset += self.spaces_ahead().min(limit as usize);
            widest = widest.max(self.column());
            if self.peek() == b'\t' && self.column() < limit {
                return self.fail("found a tab character where an indentation space is expected");
            }
            match self.take_break() {
                Some(line_break) => breaks.push_str(line_break),
                None => return Ok(widest),
            }
        }
    }
}

/// The letters that follow a backslash, and the characters that they stand for.
pub(super) const NAMED_ESCAPES: [(u8, char); 15] = [
    (b'n', '\n'),
    (b'"', '"'),
    (b'\\', '\\'),
    (b't', '\t'),
    (b'r', '\r'),
    (b'0', '\0'),
    (b'a', '\x07'),
    (b'b', '\x08'),
    (b'v', '\x0B'),
    (b'f', '\x0C'),
    (b'e', '\x1B'),
    (b'N', '\u{85}'),
    (b'_', '\u{A0}'),
    (b'L', '\u{2028}'),
    (b'P', '\u{2029}'),
];
