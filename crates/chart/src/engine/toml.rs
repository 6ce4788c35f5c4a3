//! TOML, laid out as Go's `BurntSushi/toml` does.

use std::fmt::Write;

use davit_gocompat::yaml::{self, Dialect};
use davit_gocompat::{Data, Map, fmt};

/// Writes a document, or a lone value. The error is helm's own text, which `toToml` prints.
pub(super) fn encode(data: &Data, exponents: bool) -> Result<String, &'static str> {
    check_lists(data)?;
    let mut writer = Writer {
        out: String::new(),
        exponents,
    };
    match data {
        Data::Map(map) => writer.table(map, "", 0),
        _ if is_section(data) => return Err("toml: top-level values must be Go maps or structs"),
        _ => writer.inline(data),
    }
    Ok(writer.out)
}

fn check_lists(data: &Data) -> Result<(), &'static str> {
    match data {
        Data::List(items) if items.iter().any(Data::is_null) => {
            Err("toml: cannot encode array with nil element")
        }
        Data::List(items) => items.iter().try_for_each(check_lists),
        Data::Map(map) => map.values().try_for_each(check_lists),
        _ => Ok(()),
    }
}

/// Whether a value gets `[headers]`: a map, or a list of nothing but maps.
fn is_section(data: &Data) -> bool {
    match data {
        Data::List(items) => !items.is_empty() && items.iter().all(|item| item.as_map().is_some()),
        _ => data.as_map().is_some(),
    }
}

/// The plain values, and then the sections.
fn in_order(map: &Map) -> impl Iterator<Item = (&str, &Data)> {
    let of_kind = |sections| {
        map.iter()
            .filter(move |(_, value)| is_section(value) == sections)
    };
    of_kind(false)
        .chain(of_kind(true))
        .map(|(key, value)| (&**key, value))
}

struct Writer {
    out: String,
    exponents: bool,
}

impl Writer {
    fn table(&mut self, map: &Map, prefix: &str, depth: usize) {
        let indent = "  ".repeat(depth);
        for (key, value) in in_order(map).filter(|(_, value)| !value.is_null()) {
            let key = spell_key(key);
            if !is_section(value) {
                self.out.extend([&indent, &key, " = "]);
                self.inline(value);
                self.out.push('\n');
                continue;
            }
            let (open, close) = if value.as_list().is_some() {
                ("[[", "]]\n")
            } else {
                ("[", "]\n")
            };
            let tables = value.as_list().unwrap_or(std::slice::from_ref(value));
            for table in tables.iter().filter_map(Data::as_map) {
                if !self.out.is_empty() && (depth == 0 || value.as_list().is_some()) {
                    self.out.push('\n');
                }
                self.out.extend([&indent, open, prefix, &key, close]);
                self.table(table, &format!("{prefix}{key}."), depth + 1);
            }
        }
    }

    fn inline(&mut self, data: &Data) {
        match data {
            Data::Str(text) => self.out.push_str(&quote(text)),
            Data::Float(number) => self.float(*number),
            Data::Time(time) => self.out.push_str(&fmt::rfc3339(time)),
            Data::List(items) => {
                self.out.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.out.push_str(if index > 0 { ", " } else { "" });
                    self.inline(item);
                }
                self.out.push(']');
            }
            Data::Map(map) => {
                self.out.push('{');
                // A null is left out, but counts for the comma before it.
                for (index, (key, value)) in in_order(map)
                    .enumerate()
                    .filter(|(_, (_, value))| !value.is_null())
                {
                    self.out.extend([&spell_key(key), " = "]);
                    self.inline(value);
                    self.out
                        .push_str(if index + 1 < map.len() { ", " } else { "" });
                }
                self.out.push('}');
            }
            _ => self.out.push_str(&fmt::data(data)),
        }
    }

    fn float(&mut self, number: f64) {
        let text = if self.exponents && number.is_finite() {
            fmt::float(number)
        } else {
            number.to_string().to_lowercase()
        };
        self.out.push_str(&text);
        if number.is_finite() && !text.contains(['.', 'e']) {
            self.out.push_str(".0");
        }
    }
}

fn spell_key(key: &str) -> String {
    let is_bare = !key.is_empty()
        && key
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { key.into() } else { quote(key) }
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' | '\t' | '\n' | '\r' => write!(quoted, "{}", c.escape_default()),
            '\x08' => write!(quoted, "\\b"),
            '\x0C' => write!(quoted, "\\f"),
            _ if c.is_ascii_control() => write!(quoted, "\\u{:04x}", u32::from(c)),
            _ => quoted.write_char(c),
        };
    }
    quoted + "\""
}

pub(super) fn decode(text: &str) -> Result<Data, String> {
    let table = text.parse::<toml::Table>().map_err(|error| {
        let before = error
            .span()
            .and_then(|span| text.get(..span.start))
            .unwrap_or_default();
        format!(
            "toml: line {}: {}",
            before.matches('\n').count() + 1,
            error.message()
        )
    })?;
    Ok(convert(toml::Value::Table(table)))
}

fn convert(value: toml::Value) -> Data {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => {
            // A time without a zone or without a date is taken as UTC, on the first day of year 0.
            let date = time
                .date
                .map_or_else(|| "0000-01-01".into(), |date| date.to_string());
            let clock = time
                .time
                .map_or_else(|| "00:00:00".into(), |clock| clock.to_string());
            let zone = time
                .offset
                .map_or_else(|| "Z".into(), |offset| offset.to_string());
            yaml::parse(&format!("{date}T{clock}{zone}"), Dialect::Helmfile).unwrap_or_default()
        }
        toml::Value::Array(items) => items.into_iter().map(convert).collect::<Vec<_>>().into(),
        toml::Value::Table(table) => table
            .into_iter()
            .map(|(key, value)| (key.into(), convert(value)))
            .collect::<Map>()
            .into(),
    }
}
