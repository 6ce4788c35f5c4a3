//! Decides what a scalar means: null, a boolean, a number, a time or a string.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;

use super::cursor::{Fault, Mark, Scan};
use super::{Dialect, Style, timestamp};
use crate::{Data, Text, fmt};

/// A scalar as it was written, with escapes and folding undone.
#[derive(Clone)]
pub(super) struct RawScalar<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) style: Style,
    pub(super) tag: Option<Tag>,
    pub(super) start: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tag {
    Null,
    Bool,
    Int,
    Float,
    Timestamp,
    Binary,
    Merge,
    /// A lone `!`.
    NonSpecific,
    /// `!!str`, and every tag that Go does not know.
    Str,
}

impl Tag {
    /// The tag whose text after the first `!` is `name`.
    pub(super) fn named(name: &str) -> Self {
        let verbatim = || name.strip_prefix("<tag:yaml.org,2002:")?.strip_suffix('>');
        match name.strip_prefix('!').or_else(verbatim) {
            Some("null") => Self::Null,
            Some("bool") => Self::Bool,
            Some("int") => Self::Int,
            Some("float") => Self::Float,
            Some("timestamp") => Self::Timestamp,
            Some("binary") => Self::Binary,
            Some("merge") => Self::Merge,
            None if name.is_empty() => Self::NonSpecific,
            _ => Self::Str,
        }
    }
}

impl RawScalar<'_> {
    pub(super) fn is_merge_key(&self) -> bool {
        self.text == "<<"
            && (self.tag == Some(Tag::Merge) || self.tag.is_none() && self.style == Style::Plain)
    }

    /// The value, or `None` if it is the text itself. Integers stay integers.
    #[inline]
    pub(super) fn typed(&self, dialect: Dialect) -> Scan<Option<Data>> {
        match self.tag {
            None if self.style == Style::Plain => Ok(plain(&self.text, dialect)),
            None => Ok(None),
            Some(tag) => self.tagged(tag, dialect),
        }
    }

    fn tagged(&self, tag: Tag, dialect: Dialect) -> Scan<Option<Data>> {
        let value = plain(&self.text, dialect);
        match (tag, &value) {
            (Tag::NonSpecific, _) if dialect == Dialect::Helmfile && self.style == Style::Plain => {
                Ok(value)
            }
            (Tag::Str | Tag::Merge | Tag::NonSpecific, _) => Ok(None),
            (Tag::Null, Some(Data::Null))
            | (Tag::Bool, Some(Data::Bool(_)))
            | (Tag::Int, Some(Data::Int(_) | Data::Uint(_)))
            | (Tag::Float, Some(Data::Float(_))) => Ok(value),
            (Tag::Float, Some(Data::Int(number))) => Ok(Some(Data::Float(*number as f64))),
            (Tag::Timestamp, _) if timestamp::parse(&self.text).is_some() => Ok(value),
            (Tag::Binary, _) => base64::engine::general_purpose::STANDARD
                .decode(self.text.replace(['\n', '\r'], ""))
                .map(|bytes| Some(String::from_utf8_lossy(&bytes).as_ref().into()))
                .map_err(|_| Fault::new(self.start, "!!binary value contains invalid base64 data")),
            _ => {
                let tag = format!("{tag:?}").to_lowercase();
                Err(Fault::new(
                    self.start,
                    format!("cannot decode this value as a !!{tag}"),
                ))
            }
        }
    }

    /// As [`Self::typed`], after the trip through JSON that helm's dialect makes.
    #[inline]
    pub(super) fn typed_value(&self, dialect: Dialect) -> Scan<Option<Data>> {
        let value = self.typed(dialect)?;
        match value {
            _ if dialect != Dialect::Helm => Ok(value),
            Some(Data::Int(number)) => Ok(Some(Data::Float(number as f64))),
            Some(Data::Uint(number)) => Ok(Some(Data::Float(number as f64))),
            Some(Data::Float(number)) if !number.is_finite() => Err(Fault::new(
                self.start,
                "unsupported value: JSON has no infinity or NaN",
            )),
            _ => Ok(value),
        }
    }

    pub(super) fn value(&self, dialect: Dialect) -> Scan<Data> {
        Ok(self
            .typed_value(dialect)?
            .unwrap_or_else(|| self.text.as_ref().into()))
    }

    /// The string that this scalar becomes as a key, or `None` if that is its text.
    #[inline]
    pub(super) fn respelled_key(&self, dialect: Dialect) -> Scan<Option<Text>> {
        let lenient = dialect == Dialect::Helmfile;
        Ok(Some(match self.typed(dialect)? {
            Some(Data::Bool(flag)) => flag.to_string().into(),
            Some(Data::Int(number)) => number.to_string().into(),
            Some(Data::Str(text)) => text,
            Some(Data::Float(number)) if !lenient => float32_text(number).into(),
            Some(Data::Null | Data::Uint(_)) if !lenient => {
                return Err(Fault::new(self.start, "unsupported map key: quote it"));
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn key(&self, dialect: Dialect) -> Scan<Text> {
        Ok(self
            .respelled_key(dialect)?
            .unwrap_or_else(|| self.text.as_ref().into()))
    }
}

/// What a plain scalar means, or `None` for a string.
#[inline]
pub(super) fn plain(text: &str, dialect: Dialect) -> Option<Data> {
    match text.as_bytes().first() {
        None => Some(Data::Null),
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => numeric(text, dialect),
        _ if text.len() > 5 => None,
        _ => match text {
            "~" | "null" | "Null" | "NULL" => Some(Data::Null),
            "true" | "True" | "TRUE" => Some(Data::Bool(true)),
            "false" | "False" | "FALSE" => Some(Data::Bool(false)),
            _ if dialect == Dialect::Helmfile => None,
            _ => old_bool(text).map(Data::Bool),
        },
    }
}

/// The booleans of YAML 1.1 that YAML 1.2 dropped.
pub(super) fn old_bool(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

fn numeric(text: &str, dialect: Dialect) -> Option<Data> {
    match text {
        ".nan" | ".NaN" | ".NAN" => return Some(Data::Float(f64::NAN)),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => {
            return Some(Data::Float(f64::INFINITY));
        }
        "-.inf" | "-.Inf" | "-.INF" => return Some(Data::Float(f64::NEG_INFINITY)),
        _ => {}
    }
    if dialect == Dialect::Helmfile
        && let Some(time) = timestamp::parse(text)
    {
        return Some(Data::Time(Arc::new(time)));
    }
    // After a leading point, an underscore must stand between two digits.
    let is_digit = |c: char| c.is_ascii_digit();
    let separates =
        |(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    let digits = if text.bytes().any(|byte| byte == b'_')
        && (!text.starts_with('.') || text.match_indices('_').all(separates))
    {
        Cow::Owned(text.replace('_', ""))
    } else {
        Cow::Borrowed(text)
    };
    // Rust reads the same decimal forms as Go, and also words for the values refused here.
    let float = || {
        digits
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    };
    integer(&digits).or_else(|| float().map(Data::Float))
}

/// Reads an integer with Go's prefixes: `0x`, `0o`, `0b`, and `0` for octal.
fn integer(text: &str) -> Option<Data> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        return 0_i64.checked_sub_unsigned(magnitude).map(Data::Int);
    }
    match i64::try_from(magnitude) {
        Ok(number) => Some(Data::Int(number)),
        Err(_) => (unsigned.len() == text.len()).then_some(Data::Uint(magnitude)),
    }
}

/// A float as Go's YAML writes it.
pub(super) fn float_text(number: f64) -> String {
    match number {
        f64::INFINITY => ".inf".into(),
        f64::NEG_INFINITY => "-.inf".into(),
        _ if number.is_nan() => ".nan".into(),
        _ => fmt::float(number),
    }
}

/// A float as helm's dialect spells it where a string is wanted: rounded to 32 bits.
pub fn float32_text(number: f64) -> String {
    float_text(format!("{:e}", number as f32).parse().unwrap_or(number))
}
