//! Go's text/template with Sprig 3.
//!
//! A host (helm's or helmfile's dialect) makes one [`Library`] with the signatures of its own
//! functions, parses each file once into a [`Template`], gathers templates in a [`Set`], and
//! renders them in a [`Run`]. All but the run and its [`Value`]s can be shared between threads.
//!
//! ```
//! use davit_gocompat::json;
//! use davit_gocompat::template::{Library, MissingKey, Run, Set};
//!
//! let library = Library::new();
//! let mut set = Set::new();
//! set.add("hello", &library.parse("hello", "Hello, {{ .name | title }}")?);
//! let dot = json::parse(r#"{"name": "world"}"#)?.into();
//! let text = Run::new(&library, &set, &(), MissingKey::Error).render("hello", &dot)?;
//! assert_eq!(text, "Hello, World");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod ast;
mod effects;
mod error;
mod eval;
mod function;
mod keys;
mod library;
mod parse;
mod reads;
mod repeatable;
mod run;
mod secrets;
mod set;

pub use effects::Effects;
pub(crate) use effects::Recorder;
pub use error::{Cause, Error, Fault, Place};
pub(crate) use function::{Args, Body, Function};
pub use function::{Param, Signature};
pub use keys::{Keys, SlowCall};
pub use library::Library;
pub use reads::{Flow, KeyPath, ReadFinder, ReadKeys, Reads};
pub use run::{Host, MissingKey, Piece, Run};
pub use secrets::{Secrets, follow_secrets};
pub use set::{Set, Template};

pub use crate::limits::afford;
pub use crate::value::{Dict, List, MapMethod, MapType, Object, Value};
