//! `json.Marshal`.

use std::fmt::Write;

use crate::{Data, bytes};

/// A float that JSON cannot hold: NaN or an infinity.
#[derive(Clone, Debug, thiserror::Error)]
#[error("json: unsupported value: {}", crate::fmt::float(*.0))]
pub struct UnsupportedNumber(f64);

/// `json.Marshal`: compact, with sorted keys, and `<`, `>` and `&` escaped.
pub fn to_string(data: &Data) -> Result<String, UnsupportedNumber> {
    Writer::run(data, None, true)
}

/// As [`to_string`], but leaves `<`, `>` and `&` as they are.
pub fn to_string_raw(data: &Data) -> Result<String, UnsupportedNumber> {
    Writer::run(data, None, false)
}

/// `json.MarshalIndent` with no prefix.
pub fn to_string_pretty(data: &Data, indent: &str) -> Result<String, UnsupportedNumber> {
    Writer::run(data, Some(indent), true)
}

struct Writer<'a> {
    out: String,
    indent: Option<&'a str>,
    escape_html: bool,
}

impl<'a> Writer<'a> {
    fn run(
        data: &Data,
        indent: Option<&'a str>,
        escape_html: bool,
    ) -> Result<String, UnsupportedNumber> {
        let mut writer = Self {
            out: String::new(),
            indent,
            escape_html,
        };
        writer.value(data, 0)?;
        Ok(writer.out)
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
            Data::List(items) => {
                self.members(['[', ']'], depth, items.iter().map(|item| (None, item)))?
            }
            Data::Map(map) => {
                self.members(
                    ['{', '}'],
                    depth,
                    map.iter().map(|(key, value)| (Some(&**key), value)),
                )?;
            }
        }
        Ok(())
    }

    fn members<'d>(
        &mut self,
        [open, close]: [char; 2],
        depth: usize,
        members: impl Iterator<Item = (Option<&'d str>, &'d Data)>,
    ) -> Result<(), UnsupportedNumber> {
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
                    .push_str(if self.indent.is_some() { ": " } else { ":" });
            }
            crate::limits::with_stack(|| self.value(value, depth + 1))?;
        }
        if any {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = self.indent {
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
                '<' | '>' | '&' if !self.escape_html => self.out.push(c),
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
