//! Text as Go's `fmt` and `strconv` write it.

mod float;
mod printf;
mod quote;
mod spec;
mod value;

use std::fmt::Write;

pub(crate) use printf::sprintf;
pub(crate) use quote::{is_printable, quote_char, write_quoted};

use crate::Data;
use crate::limits::Walk;
use crate::template::{Fault, Value};

/// A float as `%v` shows it: `1e+06` for a million.
pub fn float(number: f64) -> String {
    let mut out = String::new();
    spec::Spec::VALUE.float(&mut out, number);
    out
}

/// A value as `%v` shows it: `map[a:[1 2] b:<nil>]`. One that passes the limits is cut short.
pub fn data(data: &Data) -> String {
    let mut out = String::new();
    if write_value(&mut out, &data.clone().into()).is_err() {
        out.push_str("...");
    }
    out
}

/// A string as `%q` shows it.
pub fn quote(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    write_quoted(&mut out, text, false);
    out
}

/// A time in Go's `RFC3339Nano` layout, which is how JSON and YAML hold it.
pub fn rfc3339(time: &jiff::Zoned) -> String {
    crate::time::format(time, "2006-01-02T15:04:05.999999999Z07:00")
}

/// Appends a value as `%v` shows it.
pub(crate) fn write_value(out: &mut String, value: &Value) -> Result<(), Fault> {
    match value {
        Value::Str(text) => out.push_str(text),
        Value::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
        Value::Int(number) | Value::Int64(number) => _ = write!(out, "{number}"),
        _ => return value::write(out, value, &spec::Spec::VALUE, &mut Walk::default()),
    }
    crate::limits::check_text(out.len())
}

/// `fmt.Sprint`, which puts a space between two values only if neither is a string.
pub(crate) fn sprint(values: &[Value]) -> Result<String, Fault> {
    let mut out = String::new();
    let mut after_string = true;
    for value in values {
        let is_string = value.kind() == "string";
        if !after_string && !is_string {
            out.push(' ');
        }
        write_value(&mut out, value)?;
        after_string = is_string;
    }
    Ok(out)
}
