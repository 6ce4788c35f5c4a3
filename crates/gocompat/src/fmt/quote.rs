//! Go's quoted literals.

use std::fmt::Write;

use crate::bytes;

/// `unicode.IsPrint`: letters, marks, numbers, punctuation, symbols and the plain space.
pub(crate) fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_control();
    }
    // Rust escapes the same classes, except that it also escapes a mark at the start of a string.
    String::from_iter(['a', c]).escape_debug().count() == 2
}

fn write_escaped(out: &mut String, c: char, quote: char, ascii: bool) {
    match c {
        '\u{7}' => out.push_str("\\a"),
        '\u{8}' => out.push_str("\\b"),
        '\u{c}' => out.push_str("\\f"),
        '\n' => out.push_str("\\n"),
        '\r' => out.push_str("\\r"),
        '\t' => out.push_str("\\t"),
        '\u{b}' => out.push_str("\\v"),
        _ if c == quote || c == '\\' => out.extend(['\\', c]),
        _ if (c.is_ascii() || !ascii) && is_printable(c) => out.push(c),
        _ if c.is_ascii() => _ = write!(out, "\\x{:02x}", u32::from(c)),
        ..='\u{ffff}' => _ = write!(out, "\\u{:04x}", u32::from(c)),
        _ => _ = write!(out, "\\U{:08x}", u32::from(c)),
    }
}

/// Appends `strconv.Quote` of the text, or with `ascii`, `strconv.QuoteToASCII`.
pub(crate) fn write_quoted(out: &mut String, text: &str, ascii: bool) {
    out.push('"');
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && byte != b'"' && byte != b'\\';
    let (plain, rest) = text.split_at(text.bytes().take_while(|byte| is_plain(*byte)).count());
    out.push_str(plain);
    for c in rest.chars() {
        match bytes::raw_byte(c) {
            Some(byte) => _ = write!(out, "\\x{byte:02x}"),
            None => write_escaped(out, c, '"', ascii),
        }
    }
    out.push('"');
}

/// `strconv.QuoteRune`, or with `ascii`, `strconv.QuoteRuneToASCII`.
pub(crate) fn quote_char(c: char, ascii: bool) -> String {
    let mut out = String::from('\'');
    write_escaped(&mut out, c, '\'', ascii);
    out.push('\'');
    out
}

/// Whether the text can stand between backquotes as it is.
pub(super) fn can_backquote(text: &str) -> bool {
    !text.contains(|c: char| {
        (c.is_ascii_control() && c != '\t')
            || c == '`'
            || c == '\u{feff}'
            || bytes::raw_byte(c).is_some()
    })
}
