//! `json.Marshal`.

use std::fmt::Write;

use crate::limits::{Walk, with_stack};
use crate::template::{Fault, Value};
use crate::{Data, bytes};

/// A float that JSON cannot hold: NaN or an infinity.
#[derive(Clone, Debug, thiserror::Error)]
#[error("json: unsupported value: {}", crate::fmt::float(*.0))]
pub struct UnsupportedNumber(f64);

/// `json.Marshal`: compact, with sorted keys, and `<`, `>` and `&` escaped.
pub fn to_string(data: &Data) -> Result<String, UnsupportedNumber> {
    Writer::new(Style::Compact).finish(data)
}

/// `json.MarshalIndent` with no prefix.
pub fn to_string_pretty(data: &Data, indent: &str) -> Result<String, UnsupportedNumber> {
    Writer::new(Style::Indented(indent)).finish(data)
}

/// Which of Go's encoders to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style<'a> {
    /// As [`to_string`].
    Compact,
    /// As [`to_string`], but leaves `<`, `>` and `&` as they are.
    Raw,
    /// As [`to_string_pretty`].
    Indented(&'a str),
}

/// Encodes a template's value. Unlike [`Value::to_data`], this keeps the order of a struct's fields.
pub fn encode(value: &Value, style: Style<'_>) -> Result<String, Fault> {
    let mut walk = Walk::default();
    let data = value.pack(&mut walk)?;
    let mut writer = Writer::new(style);
    if !walk.met_object {
        return Ok(writer.finish(&data)?);
    }
    writer.live_value(value, 0)?;
    Ok(writer.out)
}

impl From<UnsupportedNumber> for Fault {
    fn from(error: UnsupportedNumber) -> Self {
        Self::new(error.to_string())
    }
}

struct Writer<'a> {
    out: String,
    style: Style<'a>,
}

impl<'a> Writer<'a> {
    fn new(style: Style<'a>) -> Self {
        Self {
            out: String::new(),
            style,
        }
    }

    fn finish(mut self, data: &Data) -> Result<String, UnsupportedNumber> {
        self.value(data, 0)?;
        Ok(self.out)
    }

    fn value(&mut self, data: &Data, depth: usize) -> Result<(), UnsupportedNumber> {
        match data {
            Data::Null => self.out.push_str("null"),
            Data::Bool(flag) => _ = write!(self.out, "{flag}"),
            Data::Int(number) => _ = write!(self.out, "{number}"),
            Data::Uint(number) => _ = write!(self.out, "{number}"),
            Data::Float(number) => self.float(*number)?,
            Data::Str(text) => self.string(text),
            Data::Time(time) => self.string(&crate::fmt::rfc3339(time)),
            Data::List(items) => self.members(
                ['[', ']'],
                depth,
                items.iter().map(|item| (None, item)),
                Self::value,
            )?,
            Data::Map(map) => {
                self.members(
                    ['{', '}'],
                    depth,
                    map.iter().map(|(key, value)| (Some(&**key), value)),
                    Self::value,
                )?;
            }
        }
        Ok(())
    }

    /// The value must have been packed once, which shows that it is within the limits.
    fn live_value(&mut self, value: &Value, depth: usize) -> Result<(), Fault> {
        let entries = match value {
            Value::List(list) if !list.is_nil() => {
                return self.members(
                    ['[', ']'],
                    depth,
                    list.items().iter().map(|item| (None, item)),
                    Self::live_value,
                );
            }
            Value::Dict(dict) if !dict.is_nil() => dict.entries(),
            Value::Object(object) if let Some(fields) = object.json_fields() => fields
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
            _ => return Ok(self.value(&value.to_data()?, depth)?),
        };
        self.members(
            ['{', '}'],
            depth,
            entries.iter().map(|(key, value)| (Some(&**key), value)),
            Self::live_value,
        )
    }

    fn members<'d, T, E>(
        &mut self,
        [open, close]: [char; 2],
        depth: usize,
        members: impl Iterator<Item = (Option<&'d str>, T)>,
        write: impl Fn(&mut Self, T, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        self.out.push(open);
        let mut any = false;
        for (key, value) in members {
            if any {
                self.out.push(',');
            }
            any = true;
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(key);
                self.out
                    .push_str(if matches!(self.style, Style::Indented(_)) {
                        ": "
                    } else {
                        ":"
                    });
            }
            with_stack(|| write(self, value, depth + 1))?;
        }
        if any {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Style::Indented(indent) = self.style {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(indent, depth));
        }
    }

    fn float(&mut self, number: f64) -> Result<(), UnsupportedNumber> {
        if !number.is_finite() {
            return Err(UnsupportedNumber(number));
        }
        if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
            _ = write!(self.out, "{number}");
        } else if number.abs() < 1.0 {
            _ = write!(self.out, "{number:e}");
        } else {
            self.out.push_str(&format!("{number:e}").replace('e', "e+"));
        }
        Ok(())
    }

    fn string(&mut self, text: &str) {
        self.out.push('"');
        for c in text.chars() {
            match c {
                '"' => self.out.push_str("\\\""),
                '\\' => self.out.push_str("\\\\"),
                '\n' => self.out.push_str("\\n"),
                '\r' => self.out.push_str("\\r"),
                '\t' => self.out.push_str("\\t"),
                '\u{8}' => self.out.push_str("\\b"),
                '\u{c}' => self.out.push_str("\\f"),
                '<' | '>' | '&' if self.style == Style::Raw => self.out.push(c),
                '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                    _ = write!(self.out, "\\u{:04x}", u32::from(c));
                }
                _ if bytes::raw_byte(c).is_some() => self.out.push_str("\\ufffd"),
                _ => self.out.push(c),
            }
        }
        self.out.push('"');
    }
}
