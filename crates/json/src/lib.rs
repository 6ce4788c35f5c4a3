//! Reads JSON into types, with errors in the words of the file.
//!
//! serde says `invalid type: string "7", expected u32`. This says `must be a whole number, 0 or more,
//! not a string`, names the field, and quotes no value, which may be a secret.

use serde::Deserialize;
use serde_json::error::Category;

/// Why JSON could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {}", self.cause())]
pub struct Error {
    /// The line, from 1. It is 1 too if what was read was not text.
    pub line: usize,
    /// The field, such as `Tags[0].Key`. It is empty for the whole document.
    pub path: String,
    /// What is wrong with that field.
    pub problem: String,
}

impl Error {
    /// The field and the problem, without the line.
    pub fn cause(&self) -> String {
        match self.path.as_str() {
            "" => self.problem.clone(),
            path => format!("{path}: {}", self.problem),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        let message = error.to_string();
        let place = format!(" at line {} column {}", error.line(), error.column());
        let message = message.strip_suffix(&place).unwrap_or(&message);
        Self {
            line: error.line().max(1),
            path: String::new(),
            problem: match error.classify() {
                Category::Eof => "the JSON ends too early".to_owned(),
                Category::Syntax | Category::Io => format!("this is not JSON: {}", syntax(message)),
                Category::Data => reworded(message),
            },
        }
    }
}

impl From<serde_path_to_error::Error<serde_json::Error>> for Error {
    fn from(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let has_path = error.inner().is_data() && error.path().iter().next().is_some();
        let path = match has_path {
            true => error.path().to_string(),
            false => String::new(),
        };
        Self {
            path,
            ..error.into_inner().into()
        }
    }
}

/// Reads a whole text.
pub fn from_str<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Error> {
    // Tracking the path takes time, so only a failure is read again with it.
    serde_json::from_str(text).map_err(|error| {
        let tracked =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        tracked.err().map_or_else(|| error.into(), Error::from)
    })
}

/// Reads JSON that is parsed already.
pub fn from_value<'a, T: Deserialize<'a>>(value: &'a serde_json::Value) -> Result<T, Error> {
    Ok(serde_path_to_error::deserialize(value)?)
}

fn syntax(message: &str) -> &str {
    match message {
        "expected value" | "expected ident" => "a value should stand here",
        "trailing characters" => "more text follows its end",
        "trailing comma" => "a comma stands before a closing bracket",
        "key must be a string" => "a key must be in double quotes",
        other => other,
    }
}

/// serde's errors come only as text, in the few forms that `serde::de::Error` defines.
fn reworded(message: &str) -> String {
    let (found, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
    if let Some(found) = found.strip_prefix("invalid type: ") {
        format!(
            "must be {}, not {}",
            plain_type(expected),
            found_type(found)
        )
    } else if found.starts_with("invalid value: integer")
        && plain_type(expected) == "a whole number"
    {
        "is out of range".to_owned()
    } else if let Some(number) = found.strip_prefix("invalid value: integer `") {
        if number.starts_with('-') {
            "must be 0 or more"
        } else {
            "is too large"
        }
        .to_owned()
    } else if found.starts_with("invalid value: ") {
        format!("must be {}", plain_type(expected))
    } else if found.starts_with("invalid length ") {
        format!("must be {}, not this list", plain_type(expected))
    } else if let Some(word) = found.strip_prefix("unknown variant ") {
        format!("must be {expected}, not {word}")
    } else if let Some(key) = found.strip_prefix("unknown field ") {
        format!("{key} is unknown; it may be {expected}")
    } else if let Some(key) = message.strip_prefix("missing field ") {
        format!("{key} is missing")
    } else if let Some(key) = message.strip_prefix("duplicate field ") {
        format!("{key} is given twice")
    } else if message.starts_with("data did not match any variant") {
        "has none of the forms that are allowed here".to_owned()
    } else if message.starts_with("invalid IP") {
        "is not an IPv4 address or range, such as 10.0.0.0/24".to_owned()
    } else {
        message.to_owned()
    }
}

fn found_type(found: &str) -> &'static str {
    match found.split(' ').next().unwrap_or_default() {
        "boolean" => "true or false",
        "integer" => "a number",
        "floating" => "a fraction",
        "map" => "a map",
        "null" | "unit" => "null",
        "sequence" => "a list",
        _ => "a string",
    }
}

fn plain_type(expected: &str) -> &str {
    match expected {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, 0 or more",
        "i8" | "i16" | "i32" | "i64" | "isize" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => "a list",
        "a borrowed string" | "string or map" | "variant identifier" => "a string",
        "IntOrString" => "a number or a string",
        "Quantity" => "a quantity such as 250m or 512Mi",
        "Time" | "MicroTime" => "a time such as 2025-01-31T12:00:00Z",
        "IPv4 address" | "IPv4 network address" => "an IPv4 address or range in a string",
        _ if expected.starts_with("enum ") => "a string",
        // k8s-openapi expects an object by the bare name of its type.
        _ if expected.starts_with("struct ") || !expected.contains(' ') => "a map",
        phrase => phrase,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code, reason = "only the errors of reading it matter")]
    struct Subnet {
        free: u32,
        tags: Option<Vec<Subnet>>,
        state: Option<State>,
    }

    #[derive(Debug, Deserialize)]
    enum State {
        Ready,
        Pending,
    }

    #[test]
    fn no_error_has_a_type_of_rust_or_a_value() {
        for (text, expected) in [
            (
                "{\n\"free\": \"hunter2\"}",
                "line 2: free: must be a whole number, 0 or more, not a string",
            ),
            (r#"{"free": -1}"#, "line 1: free: must be 0 or more"),
            (r#"{"free": 5000000000}"#, "line 1: free: is too large"),
            (
                r#"{"free": 1.5}"#,
                "line 1: free: must be a whole number, 0 or more, not a fraction",
            ),
            (
                r#"{"free": 1, "tags": {}}"#,
                "line 1: tags: must be a list, not a map",
            ),
            (
                r#"{"free": 1, "tags": [true]}"#,
                "line 1: tags[0]: must be a map, not true or false",
            ),
            (
                r#"{"free": 1, "tags": [{}]}"#,
                "line 1: tags[0]: `free` is missing",
            ),
            (r#"{"free": 1, "free": 2}"#, "line 1: `free` is given twice"),
            (
                r#"{"state": "Gone"}"#,
                "line 1: state: must be `Ready` or `Pending`, not `Gone`",
            ),
            (
                r#"{"fre": 1}"#,
                "line 1: fre: `fre` is unknown; it may be one of `free`, `tags`, `state`",
            ),
            ("[]", "line 1: must be a map, not this list"),
            ("{\n\"free\": 1,", "line 2: the JSON ends too early"),
            (
                r#"{"free": 1,}"#,
                "line 1: this is not JSON: a comma stands before a closing bracket",
            ),
            (
                r#"{"free": 1} x"#,
                "line 1: this is not JSON: more text follows its end",
            ),
        ] {
            assert_eq!(from_str::<Subnet>(text).unwrap_err().to_string(), expected);
        }
    }
}
