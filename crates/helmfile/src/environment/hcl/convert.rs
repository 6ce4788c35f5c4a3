//! HCL's conversions between types. Every number is a float.

use davit_gocompat::{Data, Map, Text};

/// Messages name types and never values, which may be secret.
pub(super) type Checked<T> = Result<T, String>;

fn wrong<T>(wanted: &str, found: &Data) -> Checked<T> {
    let found = match found {
        Data::Null => "null",
        Data::Bool(_) => "a boolean",
        Data::Str(_) | Data::Time(_) => "a string",
        Data::List(_) => "a list",
        Data::Map(_) => "a map",
        _ => "a number",
    };
    Err(format!("{wanted} is needed, and this is {found}"))
}

pub(super) fn text(value: &Data) -> Checked<Text> {
    match value {
        Data::Str(text) => Ok(text.clone()),
        Data::Bool(flag) => Ok(flag.to_string().into()),
        Data::Float(number) => Ok(number.to_string().into()),
        _ => wrong("a string", value),
    }
}

pub(super) fn number(value: &Data) -> Checked<f64> {
    match value {
        Data::Float(number) => Ok(*number),
        Data::Str(text) => text.parse().or_else(|_| wrong("a number", value)),
        _ => wrong("a number", value),
    }
}

pub(super) fn integer(value: &Data) -> Checked<i64> {
    let number = number(value)?;
    match number.fract() == 0.0 {
        true => Ok(number as i64),
        false => Err("a whole number is needed".to_owned()),
    }
}

pub(super) fn count(value: &Data) -> Checked<usize> {
    usize::try_from(integer(value)?).map_err(|_| "the number must not be negative".to_owned())
}

pub(super) fn flag(value: &Data) -> Checked<bool> {
    match value {
        Data::Bool(flag) => Ok(*flag),
        Data::Str(text) => text.parse().or_else(|_| wrong("a boolean", value)),
        _ => wrong("a boolean", value),
    }
}

pub(super) fn list(value: &Data) -> Checked<&[Data]> {
    value.as_list().map_or_else(|| wrong("a list", value), Ok)
}

pub(super) fn texts(value: &Data) -> Checked<Vec<Text>> {
    list(value)?.iter().map(text).collect()
}

pub(super) fn map(value: &Data) -> Checked<&Map> {
    value.as_map().map_or_else(|| wrong("a map", value), Ok)
}

pub(super) fn from_count(count: usize) -> Data {
    Data::Float(count as f64)
}

pub(super) fn from_items<T: Into<Data>>(items: impl IntoIterator<Item = T>) -> Data {
    items.into_iter().map(Into::into).collect::<Vec<_>>().into()
}

/// Decoded YAML with only the types that HCL has.
pub(super) fn from_yaml(data: &Data) -> Data {
    match data {
        Data::Int(number) => Data::Float(*number as f64),
        Data::Uint(number) => Data::Float(*number as f64),
        Data::List(items) => from_items(items.iter().map(from_yaml)),
        Data::Map(map) => map
            .iter()
            .map(|(key, value)| (key.clone(), from_yaml(value)))
            .collect::<Map>()
            .into(),
        other => other.clone(),
    }
}
