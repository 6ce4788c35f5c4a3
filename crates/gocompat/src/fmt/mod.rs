//! Text as Go's `fmt` and `strconv` write it.
#![allow(unused)]

/// A float as `%v` shows it: `1e+06` for a million.
pub fn float(number: f64) -> String { todo!() }
/// A value as `%v` shows it: `map[a:[1 2] b:<nil>]`.
pub fn data(data: &crate::Data) -> String { todo!() }
/// A string as `%q` shows it.
pub fn quote(text: &str) -> String { todo!() }
/// A time in Go's `RFC3339Nano` layout, which is how JSON and YAML hold it.
pub fn rfc3339(time: &jiff::Zoned) -> String { todo!() }
pub(crate) fn quote_char(c: char, ascii: bool) -> String { todo!() }
