//! Chooses how to write a string: bare, in quotes or as a block.

use super::cursor::is_break;
use super::{Dialect, Style, resolve, timestamp};

/// What in a string rules out a style.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    has_newline: bool,
    pub(super) has_break: bool,
    pub(super) has_special: bool,
    has_tab: bool,
    /// `: ` or ` #`, or a final colon.
    has_indicator: bool,
    space_before_break: bool,
    space_after_break: bool,
}

impl Traits {
    pub(super) fn of(text: &str) -> Self {
        let mut traits = Self {
            has_indicator: text.ends_with(':'),
            ..Self::default()
        };
        let bytes = text.as_bytes();
        for (at, byte) in bytes.iter().enumerate() {
            match byte {
                b':' => traits.has_indicator |= bytes.get(at + 1) == Some(&b' '),
                b'#' => traits.has_indicator |= bytes[..at].ends_with(b" "),
                b'\t' => traits.has_tab = true,
                b' '..=b'~' | 0x80..=0xBF => {}
                _ => {
                    let c = text[at..].chars().next().unwrap_or_default();
                    traits.has_special |= !is_printable(c);
                    if is_break(c) {
                        traits.has_break = true;
                        traits.has_newline |= c == '\n';
                        traits.space_before_break |= bytes[..at].ends_with(b" ");
                        traits.space_after_break |= bytes.get(at + c.len_utf8()) == Some(&b' ');
                    }
                }
            }
        }
        traits
    }

    pub(super) fn style(self, text: &str, dialect: Dialect) -> Style {
        let tab_needs_escape = self.has_tab && !(self.has_newline && dialect == Dialect::Helmfile);
        if self.has_special || self.space_before_break || tab_needs_escape {
            Style::DoubleQuoted
        } else if self.has_newline {
            if text.ends_with(' ') {
                Style::DoubleQuoted
            } else {
                Style::Literal
            }
        } else if self.space_after_break || reads_as_another_type(text) {
            Style::DoubleQuoted
        } else if self.has_break
            || self.has_indicator
            || text.ends_with(' ')
            || starts_like_syntax(text)
        {
            Style::SingleQuoted
        } else {
            Style::Plain
        }
    }
}

/// Go leaves out tabs, and everything beyond the basic plane, such as emoji.
pub(super) fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{A0}'..='\u{FEFE}' | '\u{FF00}'..='\u{FFFD}')
}

fn starts_like_syntax(text: &str) -> bool {
    match text.as_bytes() {
        [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        [b'-' | b'?' | b':'] | [b'-' | b'?' | b':', b' ', ..] => true,
        [first, ..] => !first.is_ascii_alphanumeric() && b" #,[]{}&*!|>'\"%@`".contains(first),
        [] => false,
    }
}

fn reads_as_another_type(text: &str) -> bool {
    resolve::plain(text, Dialect::Kubernetes).is_some()
        || text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-')
            && (is_sexagesimal(text) || timestamp::parse(text).is_some())
}

/// Whether YAML 1.1 would read a number in base 60, such as `1:30`.
fn is_sexagesimal(text: &str) -> bool {
    let is_digits = |part: &str| {
        part.bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'_')
    };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.split_once(':').is_some_and(|(first, others)| {
        first.starts_with(|c: char| c.is_ascii_digit())
            && is_digits(first)
            && is_digits(fraction)
            && others
                .split(':')
                .all(|part| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']))
    })
}
