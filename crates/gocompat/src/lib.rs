//! The Go behaviour that charts rest on: values, text/template, Sprig, YAML and version ranges.

pub mod bytes;
mod data;
mod data_serde;
pub mod fmt;
pub mod json;
pub mod semver;
pub mod template;
pub mod text;
mod value;
pub mod yaml;

pub use data::{Data, Map, Text};
