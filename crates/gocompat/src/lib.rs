//! The Go behaviour that charts rest on: values, text/template, Sprig, YAML and version ranges.

pub mod bytes;
pub mod confine;
mod data;
mod data_serde;
pub mod fmt;
mod functions;
pub mod json;
mod limits;
pub mod semver;
mod strconv;
pub mod suggest;
pub mod template;
pub mod text;
mod time;
mod value;
pub mod yaml;

pub use data::{Data, Map, Text};
pub use functions::crypto::slow::make_ahead;
pub use functions::regexp;
pub use strconv::parse_bool;
