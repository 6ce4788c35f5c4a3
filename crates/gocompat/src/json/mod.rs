//! JSON as Go's `encoding/json` reads and writes it.

mod read;
mod write;

pub use read::{ParseError, parse};
pub use write::{Style, UnsupportedNumber, encode, to_string, to_string_pretty};
