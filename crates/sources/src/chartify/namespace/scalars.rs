//! Scalars in the style that they had, or the nearest that `yaml.v3` allows for their text.

use std::fmt::Write;

use granit_parser::ScalarStyle;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Block,
    Key,
    Flow,
    FlowKey,
}

/// `indent` is that of the scalar's later lines. A block scalar has no final line break here,
/// unless that makes an empty line.
pub(super) fn written(text: &str, style: ScalarStyle, place: Place, indent: usize) -> String {
    let has_break = text.contains('\n');
    let is_odd = text.contains(|c| !is_printable(c) && c != '\t') || text.contains(" \n");
    let needs_escapes = is_odd
        || text.contains('\t')
        || text.contains("\n ")
        || (has_break && place != Place::Block);
    let fits_block = place == Place::Block && !is_odd && !text.is_empty() && !text.ends_with(' ');
    let in_flow = matches!(place, Place::Flow | Place::FlowKey);
    match style {
        ScalarStyle::Folded if fits_block => block('>', text, indent),
        ScalarStyle::Literal if fits_block => block('|', text, indent),
        ScalarStyle::Plain if fits_block && has_break => block('|', text, indent),
        ScalarStyle::Plain | ScalarStyle::SingleQuoted if !needs_escapes => {
            let is_ambiguous = (text.is_empty() && place != Place::Block)
                || (in_flow && text.contains([':', '?']));
            if style == ScalarStyle::Plain
                && !has_break
                && !is_ambiguous
                && !text.starts_with("---")
                && !text.starts_with("...")
            {
                text.to_owned()
            } else {
                single_quoted(text, indent)
            }
        }
        _ => double_quoted(text),
    }
}

fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{2027}' | '\u{202a}'..='\u{fefe}' | '\u{ff00}'..='\u{fffd}')
}

fn block(indicator: char, text: &str, indent: usize) -> String {
    let mut out = String::from(indicator);
    if text.starts_with([' ', '\n']) {
        out.push('2');
    }
    match text.strip_suffix('\n') {
        None => out.push('-'),
        Some(rest) if rest.is_empty() || rest.ends_with('\n') => out.push('+'),
        Some(_) => {}
    }
    out.push('\n');
    // Go decides by the start of the text, and not by the next line, whether a fold needs an empty line.
    let folds = indicator == '>' && !text.trim_start_matches('\n').starts_with([' ', '\t']);
    for line in text.split_inclusive('\n') {
        let _ = write!(
            out,
            "{:1$}{line}",
            "",
            if line == "\n" { 0 } else { indent }
        );
        if folds && line.ends_with('\n') && !line.starts_with([' ', '\t', '\n']) {
            out.push('\n');
        }
    }
    out
}

fn single_quoted(text: &str, indent: usize) -> String {
    let mut out = String::from('\'');
    let mut after_break = false;
    for c in text.chars().map(Some).chain([None]) {
        match (c == Some('\n'), after_break) {
            (true, false) => out.push('\n'),
            (false, true) if c.is_some() => out.extend(std::iter::repeat_n(' ', indent)),
            _ => {}
        }
        after_break = c == Some('\n');
        out.extend(c.into_iter().chain(c.filter(|c| *c == '\'')));
    }
    out + "'"
}

fn double_quoted(text: &str) -> String {
    const NAMED: [(char, char); 14] = [
        ('\0', '0'),
        ('\x07', 'a'),
        ('\x08', 'b'),
        ('\t', 't'),
        ('\n', 'n'),
        ('\x0b', 'v'),
        ('\x0c', 'f'),
        ('\r', 'r'),
        ('\x1b', 'e'),
        ('"', '"'),
        ('\\', '\\'),
        ('\u{85}', 'N'),
        ('\u{2028}', 'L'),
        ('\u{2029}', 'P'),
    ];
    let mut out = String::from('"');
    for c in text.chars() {
        let _ = match (NAMED.iter().find(|(named, _)| *named == c), u32::from(c)) {
            (Some((_, name)), _) => write!(out, "\\{name}"),
            _ if is_printable(c) => out.write_char(c),
            (_, code @ ..=0xff) => write!(out, "\\x{code:02X}"),
            (_, code @ ..=0xffff) => write!(out, "\\u{code:04X}"),
            (_, code) => write!(out, "\\U{code:08X}"),
        };
    }
    out + "\""
}
