//! Writes values as block YAML, byte for byte as Go's libraries do.

use std::borrow::Cow;
use std::fmt::Write;

use super::cursor::{is_break, is_readable};
use super::style::{Traits, is_printable};
use super::tokens::NAMED_ESCAPES;
use super::{Dialect, Style, order, resolve};
use crate::{Data, Text, bytes, fmt};

/// The column after which `yaml.v2` breaks a scalar at the next space.
const FOLD_AFTER: usize = 80;

/// A longer key is written after a `?`.
const MAX_SIMPLE_KEY: usize = 128;

/// A value that helm's dialect cannot write, because it passes through JSON on the way.
/// The other dialects write everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    /// Infinity or NaN.
    #[error("error marshaling into JSON: json: unsupported value")]
    NotFinite,
    /// A character that JSON leaves bare and YAML refuses, such as DEL.
    #[error("yaml: control characters are not allowed")]
    ControlCharacter,
}

/// A value whose maps may keep a chosen order, as the fields of a Go struct do.
#[derive(Clone, Debug, PartialEq)]
pub enum Ordered {
    /// Plain data, whose keys are sorted.
    Data(Data),
    /// A list.
    List(Vec<Ordered>),
    /// A map, written in this order.
    Fields(Vec<(Text, Ordered)>),
    /// A map whose keys are any scalars. Numbers and booleans come first, and then the sorted strings.
    AnyKeys(Vec<(Data, Ordered)>),
}

/// Writes one document, with a final line break and no `---`.
pub fn to_string(data: &Data, dialect: Dialect) -> Result<String, WriteError> {
    write(Value::Data(data), dialect)
}

/// As [`to_string`], for maps in a chosen order.
pub fn ordered_to_string(value: &Ordered, dialect: Dialect) -> Result<String, WriteError> {
    write(value.into(), dialect)
}

fn write(value: Value, dialect: Dialect) -> Result<String, WriteError> {
    let mut writer = Writer {
        out: String::with_capacity(128),
        line_start: 0,
        dialect,
    };
    writer.node(value, Place::Root)?;
    writer.start_line(0);
    Ok(writer.out)
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Data(&'a Data),
    List(&'a [Ordered]),
    Fields(&'a [(Text, Ordered)]),
    AnyKeys(&'a [(Data, Ordered)]),
}

impl<'a> From<&'a Ordered> for Value<'a> {
    fn from(value: &'a Ordered) -> Self {
        match value {
            Ordered::Data(data) => Self::Data(data),
            Ordered::List(items) => Self::List(items),
            Ordered::Fields(fields) => Self::Fields(fields),
            Ordered::AnyKeys(entries) => Self::AnyKeys(entries),
        }
    }
}

/// What stands before a node. The number is the column of the collection around it.
#[derive(Clone, Copy)]
enum Place {
    Root,
    /// `key:`.
    AfterKey(usize),
    /// `-`, `?`, or the `:` that goes with a `?`.
    AfterIndicator(usize),
}

impl Place {
    fn inner_indent(self) -> usize {
        match self {
            Self::Root => 0,
            Self::AfterKey(indent) | Self::AfterIndicator(indent) => indent + 2,
        }
    }
}

struct Writer {
    out: String,
    line_start: usize,
    dialect: Dialect,
}

type Written = Result<(), WriteError>;

impl Writer {
    fn node(&mut self, value: Value, place: Place) -> Written {
        match value {
            Value::List(items) if !items.is_empty() => {
                self.list(items.iter().map(Value::from), place)
            }
            Value::Data(Data::List(items)) if !items.is_empty() => {
                self.list(items.iter().map(Value::Data), place)
            }
            Value::Fields(fields) if !fields.is_empty() => {
                let entries: Vec<_> = fields
                    .iter()
                    .map(|(key, value)| (&**key, value.into()))
                    .collect();
                self.map(&[], &entries, place)
            }
            Value::AnyKeys(entries) if !entries.is_empty() => {
                let (mut bare, mut strings) = (Vec::new(), Vec::new());
                for (key, value) in entries {
                    match key.as_str() {
                        Some(text) => strings.push((text, value.into())),
                        None => bare.push((key, value.into())),
                    }
                }
                bare.sort_by(|one, other| {
                    order::magnitude(one.0).total_cmp(&order::magnitude(other.0))
                });
                order::sort(&mut strings, self.dialect);
                self.map(&bare, &strings, place)
            }
            Value::Data(Data::Map(map)) if !map.is_empty() => {
                let mut entries: Vec<_> = map
                    .iter()
                    .map(|(key, value)| (&**key, Value::Data(value)))
                    .collect();
                order::sort(&mut entries, self.dialect);
                self.map(&[], &entries, place)
            }
            _ => {
                if !matches!(place, Place::Root) {
                    self.out.push(' ');
                }
                self.leaf(value, place.inner_indent().max(2))
            }
        }
    }

    fn list<'a>(&mut self, items: impl Iterator<Item = Value<'a>>, place: Place) -> Written {
        let indent = match place {
            Place::AfterKey(indent) if self.dialect != Dialect::Helmfile => indent,
            _ => place.inner_indent(),
        };
        for (index, item) in items.enumerate() {
            self.start_entry(index, indent, place);
            self.out.push('-');
            self.node(item, Place::AfterIndicator(indent))?;
        }
        Ok(())
    }

    /// Writes the entries whose keys are not strings, and then the others.
    fn map(&mut self, bare: &[(&Data, Value)], entries: &[(&str, Value)], place: Place) -> Written {
        let indent = place.inner_indent();
        for (index, (key, value)) in bare.iter().enumerate() {
            self.start_entry(index, indent, place);
            self.leaf(Value::Data(key), indent)?;
            self.out.push(':');
            self.node(*value, Place::AfterKey(indent))?;
        }
        for (index, (key, value)) in entries.iter().enumerate() {
            self.start_entry(bare.len() + index, indent, place);
            let traits = Traits::of(key);
            if key.len() <= MAX_SIMPLE_KEY && !traits.has_break {
                self.styled(key, traits, None)?;
                self.out.push(':');
                self.node(*value, Place::AfterKey(indent))?;
            } else {
                self.out.push_str("? ");
                self.styled(key, traits, Some(indent + 2))?;
                self.start_line(indent);
                self.out.push(':');
                self.node(*value, Place::AfterIndicator(indent))?;
            }
        }
        Ok(())
    }

    fn start_entry(&mut self, index: usize, indent: usize, place: Place) {
        if index == 0 && matches!(place, Place::AfterIndicator(_)) {
            self.out.push(' ');
        } else {
            self.start_line(indent);
        }
    }

    /// Ends the current line unless it is empty, and indents the next.
    fn start_line(&mut self, indent: usize) {
        const SPACES: &str = "                                ";
        if self.out.len() > self.line_start {
            self.line_break('\n');
        }
        for _ in 0..indent / SPACES.len() {
            self.out.push_str(SPACES);
        }
        self.out.push_str(&SPACES[..indent % SPACES.len()]);
    }

    fn line_break(&mut self, line_break: char) {
        self.out.push(line_break);
        self.line_start = self.out.len();
    }

    fn leaf(&mut self, value: Value, indent: usize) -> Written {
        let through_json = self.dialect == Dialect::Helm;
        let word: Cow<str> = match value {
            Value::List(_) | Value::Data(Data::List(_)) => "[]".into(),
            Value::Fields(_) | Value::AnyKeys(_) | Value::Data(Data::Map(_)) => "{}".into(),
            Value::Data(Data::Null) => "null".into(),
            Value::Data(Data::Bool(flag)) => if *flag { "true" } else { "false" }.into(),
            Value::Data(Data::Int(number)) => number.to_string().into(),
            Value::Data(Data::Uint(number)) => number.to_string().into(),
            Value::Data(Data::Float(number)) if through_json => json_float(*number)?.into(),
            Value::Data(Data::Float(number)) => resolve::float_text(*number).into(),
            Value::Data(Data::Time(time)) if through_json => {
                format!("\"{}\"", fmt::rfc3339(time)).into()
            }
            Value::Data(Data::Time(time)) => fmt::rfc3339(time).into(),
            Value::Data(Data::Str(text)) => {
                return self.styled(text, Traits::of(text), Some(indent));
            }
        };
        self.out.push_str(&word);
        Ok(())
    }

    /// Writes a string. `indent` is that of its later lines; a simple key has none.
    fn styled(&mut self, text: &str, traits: Traits, indent: Option<usize>) -> Written {
        if traits.has_special && self.dialect == Dialect::Helm {
            if text.chars().any(|c| c >= ' ' && !is_readable(c)) {
                return Err(WriteError::ControlCharacter);
            }
            let is_raw_byte = |c| bytes::raw_byte(c).is_some();
            if text.contains(|c| c == '\u{85}' || is_raw_byte(c)) {
                let text = fold_next_lines(text).replace(is_raw_byte, "\u{FFFD}");
                return self.styled(&text, Traits::of(&text), indent);
            }
        }
        let fold = indent.filter(|_| self.dialect != Dialect::Helmfile);
        match traits.style(text, self.dialect) {
            Style::Plain => self.words(text, fold),
            Style::SingleQuoted => self.single_quoted(text, fold, indent.unwrap_or_default()),
            Style::DoubleQuoted => self.double_quoted(text, fold),
            Style::Literal | Style::Folded => self.literal(text, indent.unwrap_or_default()),
        }
        Ok(())
    }

    fn is_past_fold(&self) -> bool {
        let line = &self.out[self.line_start..];
        line.len() > FOLD_AFTER && line.chars().nth(FOLD_AFTER).is_some()
    }

    /// Writes text without line breaks. A lone space past the fold becomes one.
    fn words(&mut self, text: &str, fold: Option<usize>) {
        let mut written = 0;
        if let Some(indent) = fold
            && self.out.len() - self.line_start + text.len() > FOLD_AFTER
        {
            let bytes = text.as_bytes();
            let is_word = |at: usize| bytes.get(at).is_some_and(|byte| *byte != b' ');
            for at in memchr::memchr_iter(b' ', bytes) {
                if at > 0 && is_word(at - 1) && is_word(at + 1) {
                    self.out.push_str(&text[written..at]);
                    written = at;
                    if self.is_past_fold() {
                        self.start_line(indent);
                        written += 1;
                    }
                }
            }
        }
        self.out.push_str(&text[written..]);
    }

    fn single_quoted(&mut self, text: &str, fold: Option<usize>, indent: usize) {
        self.out.push('\'');
        let text = text.replace('\'', "''");
        self.lines(&text, indent, fold);
        self.out.push('\'');
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.out.push('|');
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.out.push('2');
        }
        match text.strip_suffix(is_break) {
            None => self.out.push('-'),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.out.push('+'),
            Some(_) => {}
        }
        self.line_break('\n');
        self.lines(text, indent, None);
    }

    /// Writes text with its line breaks, and indents each line that is not empty.
    fn lines(&mut self, mut text: &str, indent: usize, fold: Option<usize>) {
        let is_ascii = text.is_ascii();
        loop {
            let end = if is_ascii {
                memchr::memchr(b'\n', text.as_bytes())
            } else {
                text.find(is_break)
            };
            let (line, rest) = text.split_at(end.unwrap_or(text.len()));
            if !line.is_empty() && self.out.len() == self.line_start {
                self.start_line(indent);
            }
            self.words(line, fold);
            let mut rest = rest.chars();
            let Some(line_break) = rest.next() else {
                return;
            };
            self.line_break(line_break);
            text = rest.as_str();
        }
    }

    fn double_quoted(&mut self, text: &str, fold: Option<usize>) {
        // Go looks for a byte-order mark at the start of the string, whichever character it is at.
        let escape_all = text.starts_with('\u{feff}');
        self.out.push('"');
        let mut after_space = true;
        for (at, c) in text.char_indices() {
            if escape_all || !is_printable(c) || is_break(c) || c == '"' || c == '\\' {
                self.escape(c);
            } else if let Some(indent) = fold
                && c == ' '
                && !after_space
                && at + 1 < text.len()
                && self.is_past_fold()
            {
                self.start_line(indent);
                if text[at + 1..].starts_with(' ') {
                    self.out.push('\\');
                }
            } else {
                self.out.push(c);
            }
            after_space = c == ' ';
        }
        self.out.push('"');
    }

    fn escape(&mut self, c: char) {
        self.out.push('\\');
        let _ = match (
            NAMED_ESCAPES.iter().find(|(_, meaning)| *meaning == c),
            u32::from(c),
        ) {
            (Some((name, _)), _) => self.out.write_char(char::from(*name)),
            (None, code @ ..=0xFF) => write!(self.out, "x{code:02X}"),
            (None, code @ ..=0xFFFF) => write!(self.out, "u{code:04X}"),
            (None, code) => write!(self.out, "U{code:08X}"),
        };
    }
}

/// JSON writes a whole float without a point, so it comes back as an integer if it fits one.
fn json_float(number: f64) -> Result<String, WriteError> {
    if !number.is_finite() {
        return Err(WriteError::NotFinite);
    }
    if number == 0.0 {
        return Ok("0".into());
    }
    let decimal = number.to_string();
    if decimal.parse::<i64>().is_ok() || decimal.parse::<u64>().is_ok() {
        return Ok(decimal);
    }
    Ok(resolve::float_text(number))
}

/// JSON leaves NEL bare, and YAML then folds it like any line break inside quotes.
fn fold_next_lines(mut text: &str) -> String {
    let mut folded = String::new();
    while let Some(at) = text.find('\u{85}') {
        folded.push_str(text[..at].trim_end_matches(' '));
        let rest = text[at..].trim_start_matches([' ', '\u{85}']);
        match text[at..text.len() - rest.len()].matches('\u{85}').count() {
            1 => folded.push(' '),
            breaks => folded.push_str(&"\n".repeat(breaks - 1)),
        }
        text = rest;
    }
    folded + text
}
