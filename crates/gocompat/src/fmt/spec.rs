//! One `%` directive, applied to a number or a string.

use std::fmt::Write;

use super::{float, quote};
use crate::bytes;

/// A directive's flags, width, precision and verb.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Spec {
    pub(super) verb: char,
    pub(super) width: usize,
    pub(super) precision: Option<usize>,
    pub(super) minus: bool,
    pub(super) plus: bool,
    pub(super) space: bool,
    pub(super) sharp: bool,
    pub(super) zero: bool,
    /// `%#v`.
    pub(super) go_syntax: bool,
    /// `%+v`.
    pub(super) field_names: bool,
}

impl Spec {
    /// A bare `%v`.
    pub(super) const VALUE: Self = Self {
        verb: 'v',
        width: 0,
        precision: None,
        minus: false,
        plus: false,
        space: false,
        sharp: false,
        zero: false,
        go_syntax: false,
        field_names: false,
    };

    fn fills_with_zeros(&self) -> bool {
        self.zero && !self.minus
    }

    /// Appends text, filled up to the width.
    pub(super) fn pad(&self, out: &mut String, text: &str) {
        self.pad_with(out, text, if self.fills_with_zeros() { '0' } else { ' ' });
    }

    fn pad_with(&self, out: &mut String, text: &str, filler: char) {
        if self.width == 0 {
            return out.push_str(text);
        }
        let fill = std::iter::repeat_n(filler, self.width.saturating_sub(text.chars().count()));
        if self.minus {
            out.push_str(text);
            out.extend(fill);
        } else {
            out.extend(fill);
            out.push_str(text);
        }
    }

    fn sign(&self, negative: bool) -> &'static str {
        match (negative, self.plus, self.space) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (.., true) => " ",
            _ => "",
        }
    }

    /// Appends an integer, or returns false if the verb is not for integers.
    pub(super) fn integer(&self, out: &mut String, number: i128, unsigned: bool) -> bool {
        let magnitude = number.unsigned_abs() as u64;
        let character = || u32::try_from(number).ok().and_then(char::from_u32);
        let (digits, prefix) = match self.verb {
            'v' if self.go_syntax && unsigned => {
                return Self {
                    verb: 'x',
                    sharp: true,
                    ..*self
                }
                .integer(out, number, unsigned);
            }
            'v' | 'd' => (magnitude.to_string(), ""),
            'b' => (format!("{magnitude:b}"), "0b"),
            'o' | 'O' => (format!("{magnitude:o}"), "0"),
            'x' => (format!("{magnitude:x}"), "0x"),
            'X' => (format!("{magnitude:X}"), "0X"),
            'c' | 'q' => {
                let c = character().unwrap_or(char::REPLACEMENT_CHARACTER);
                self.pad(
                    out,
                    &if self.verb == 'c' {
                        c.to_string()
                    } else {
                        quote::quote_char(c, self.plus)
                    },
                );
                return true;
            }
            'U' => {
                let digits = format!("{:04X}", number as u64);
                let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));
                let shown = character().filter(|c| self.sharp && quote::is_printable(*c));
                let shown = shown.map(|c| format!(" '{c}'")).unwrap_or_default();
                self.pad_with(out, &format!("U+{zeros}{digits}{shown}"), ' ');
                return true;
            }
            _ => return false,
        };
        if self.precision == Some(0) && number == 0 {
            self.pad_with(out, "", ' ');
            return true;
        }
        let sign = self.sign(number < 0);
        let least_digits = match self.precision {
            None if self.fills_with_zeros() => self.width.saturating_sub(sign.len()),
            precision => precision.unwrap_or(0),
        };
        let zeros = "0".repeat(least_digits.saturating_sub(digits.len()));
        let leads_with_zero = !zeros.is_empty() || number == 0;
        let prefix = if !self.sharp || (prefix == "0" && leads_with_zero) {
            ""
        } else {
            prefix
        };
        let octal = if self.verb == 'O' { "0o" } else { "" };
        self.pad_with(out, &[sign, octal, prefix, &zeros, &digits].concat(), ' ');
        true
    }

    /// Appends a float, or returns false if the verb is not for floats.
    pub(super) fn float(&self, out: &mut String, number: f64) -> bool {
        if !"vbeEfFgGxX".contains(self.verb) {
            return false;
        }
        if !number.is_finite() {
            let signed = Self {
                plus: self.plus || (number.is_infinite() && !self.space),
                ..*self
            };
            let name = if number.is_nan() { "NaN" } else { "Inf" };
            self.pad_with(out, &[signed.sign(number < 0.0), name].concat(), ' ');
            return true;
        }
        let magnitude = number.abs();
        let mut digits = match self.verb {
            'b' => float::binary(magnitude),
            'e' | 'E' => float::scientific(magnitude, self.precision.unwrap_or(6), self.sharp),
            'f' | 'F' => float::fixed(magnitude, self.precision.unwrap_or(6), self.sharp),
            'x' | 'X' => self.hex_float(magnitude),
            _ => float::general(magnitude, self.precision, self.sharp),
        };
        if self.verb.is_ascii_uppercase() {
            digits.make_ascii_uppercase();
        }
        let sign = self.sign(number.is_sign_negative());
        if self.fills_with_zeros() {
            out.push_str(sign);
            Self {
                width: self.width.saturating_sub(sign.len()),
                ..*self
            }
            .pad(out, &digits);
        } else {
            digits.insert_str(0, sign);
            self.pad(out, &digits);
        }
        true
    }

    /// With `#`, Go keeps the point, and for `%x` fills up with zeros, counting the `x` as a digit.
    fn hex_float(&self, magnitude: f64) -> String {
        let text = float::hexadecimal(magnitude, self.precision);
        let Some((mantissa, exponent)) = text.split_once('p').filter(|_| self.sharp) else {
            return text;
        };
        let point = if mantissa.contains('.') { "" } else { "." };
        let wanted = if self.verb == 'x' {
            self.precision.unwrap_or(6)
        } else {
            0
        };
        let zeros = "0".repeat(wanted.saturating_sub(mantissa.len() + point.len() - 2));
        format!("{mantissa}{point}{zeros}p{exponent}")
    }

    /// Appends a string, or returns false if the verb is not for strings.
    pub(super) fn string(&self, out: &mut String, text: &str) -> bool {
        let end = self
            .precision
            .and_then(|precision| text.char_indices().nth(precision));
        let cut = end.map_or(text, |(end, _)| &text[..end]);
        match self.verb {
            'v' if !self.go_syntax => self.pad(out, cut),
            's' => self.pad(out, cut),
            'q' if self.sharp && quote::can_backquote(cut) => self.pad(out, &format!("`{cut}`")),
            'q' | 'v' => {
                let mut quoted = String::new();
                quote::write_quoted(&mut quoted, cut, self.plus);
                self.pad(out, &quoted);
            }
            'x' | 'X' => self.pad(out, &self.hex_bytes(&bytes::from_text(text))),
            _ => return false,
        }
        true
    }

    fn hex_bytes(&self, bytes: &[u8]) -> String {
        let mut text = String::new();
        for (index, byte) in bytes
            .iter()
            .take(self.precision.unwrap_or(usize::MAX))
            .enumerate()
        {
            if self.space && index > 0 {
                text.push(' ');
            }
            if self.sharp && (self.space || index == 0) {
                text.push_str("0x");
            }
            _ = write!(text, "{byte:02x}");
        }
        if self.verb == 'X' {
            text.make_ascii_uppercase();
        }
        text
    }
}
