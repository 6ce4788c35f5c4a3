//! The Go behaviour that charts rest on: values, text/template, Sprig, YAML and version ranges.

mod data;
pub mod text;
pub mod yaml;

pub use data::{Data, Map, Text};
