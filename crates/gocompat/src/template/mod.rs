//! Go's text/template with Sprig 3.
//!
//! A host (helm's or helmfile's dialect) makes one [`Library`] with the signatures of its own
//! functions, parses each file once into a [`Template`], gathers templates in a [`Set`], and
//! renders them in a [`Run`]. All but the run and its [`Value`]s can be shared between threads.
#![allow(unused)]
use std::collections::BTreeMap;
use std::sync::Arc;
use crate::Text;
pub use crate::value::{Dict, List, MapMethod, MapType, Object, Value};

/// The Go type of a parameter. Arguments are checked by Go's rules before a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Param {
    /// `interface{}`.
    Any,
    /// `string`: arrives as [`Value::Str`].
    Str,
    /// `bool`.
    Bool,
    /// `int`: arrives as [`Value::Int`].
    Int,
    /// `map[string]interface{}`: arrives as [`Value::Dict`].
    Dict,
    /// `[]interface{}`: arrives as [`Value::List`].
    List,
}

/// The name and parameters of a host's function.
#[derive(Clone, Copy, Debug)]
pub struct Signature { name: &'static str, params: &'static [Param], rest: Option<Param> }
impl Signature {
    /// A function with a fixed number of parameters.
    pub const fn new(name: &'static str, params: &'static [Param]) -> Self { Self { name, params, rest: None } }
    /// Lets any number of `rest` follow.
    pub const fn variadic(mut self, rest: Param) -> Self { self.rest = Some(rest); self }
}

/// The functions that templates may name, and a cache of the strings that `tpl` has parsed.
pub struct Library;
impl Library {
    /// Go's builtins and Sprig, without `env`, `expandenv` and `getHostByName`.
    pub fn new() -> Self { todo!() }
    /// Adds functions that go to [`Host::call`]. They replace those of the same name.
    pub fn with(self, functions: &[Signature]) -> Self { todo!() }
    /// Adds `env` and `expandenv`, which read [`Host::env`].
    pub fn with_env(self) -> Self { todo!() }
    /// Offers what is now called `name` as `alias` too.
    pub fn with_alias(self, alias: &'static str, name: &str) -> Self { todo!() }
    /// The names of all functions, sorted.
    pub fn names(&self) -> Vec<&'static str> { todo!() }
    /// Parses a file. `name` is only for the error; [`Set::add`] names the template.
    pub fn parse(&self, name: &str, source: &str) -> Result<Template, Error> { todo!() }
}

/// A parsed file with its definitions. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Template;

/// Templates that can name each other.
#[derive(Clone, Debug, Default)]
pub struct Set;
impl Set {
    /// An empty set.
    pub fn new() -> Self { todo!() }
    /// Adds a file under `name`, and its definitions. As in Go, the last one that is not blank wins.
    pub fn add(&mut self, name: impl Into<Text>, template: &Template) { todo!() }
    /// Whether a file or definition has this name.
    pub fn contains(&self, name: &str) -> bool { todo!() }
}

/// What reading a key that a map lacks gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingKey {
    /// Go's default: no value, on which further keys give no value too.
    Invalid,
    /// `nil`, on which a further key is an error.
    Zero,
    /// An error.
    Error,
}

/// The program that runs templates.
pub trait Host {
    /// Runs a function given to [`Library::with`]. The arguments fit its signature.
    fn call(&self, name: &str, args: &[Value], run: &mut Run<'_>) -> Result<Value, Fault>;
    /// An environment variable, for `env` and `expandenv`.
    fn env(&self, _name: &str) -> Option<String> { None }
}

/// A host with no functions of its own.
impl Host for () {
    fn call(&self, name: &str, _: &[Value], _: &mut Run<'_>) -> Result<Value, Fault> { todo!() }
}

/// What made a run's output differ from that of the next run.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// Whether randomness was used.
    pub random: bool,
    /// Whether the clock was read.
    pub clock: bool,
    /// The passwords, keys, certificates and salted hashes that were generated, in order.
    pub generated: Vec<Text>,
}

/// Renders that share limits and [`Effects`]: one release, or one state file.
pub struct Run<'a>(&'a ());
impl<'a> Run<'a> {
    /// Prepares to render templates of `set`, which were parsed by `library`.
    pub fn new(library: &'a Library, set: &'a Set, host: &'a dyn Host, missing_key: MissingKey) -> Self { todo!() }
    /// Renders a file or definition. Host functions may call it too, as `include` does.
    ///
    /// `nil` is printed as `<no value>`, as in Go.
    pub fn render(&mut self, name: &str, dot: &Value) -> Result<String, Error> { todo!() }
    /// Renders `source`, as `tpl` does. Its definitions lie over the set until it ends.
    pub fn render_source(&mut self, name: &str, source: &str, dot: &Value) -> Result<String, Error> { todo!() }
    /// What the renders so far depended on besides their input.
    pub fn effects(&self) -> Effects { todo!() }
}

/// A failure that has no place yet: what a function returns. `?` makes one of an [`Error`].
#[derive(Debug)]
pub struct Fault;
impl Fault {
    /// A failure with a message, which must not hold values that may be secret.
    pub fn new(message: impl Into<String>) -> Self { todo!() }
    /// A host's own error, which comes back as [`Cause::Host`].
    pub fn host(error: impl std::error::Error + Send + Sync + 'static) -> Self { todo!() }
}
impl From<Error> for Fault { fn from(_: Error) -> Self { todo!() } }
impl std::fmt::Display for Fault { fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { todo!() } }

/// A place in a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file, as named in [`Set::add`] or [`Run::render_source`].
    pub file: Text,
    /// The enclosing `define`, if any.
    pub definition: Option<Text>,
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
}

/// Why a template could not be parsed or rendered.
#[derive(Clone, Debug, thiserror::Error)]
#[error("template")]
pub struct Error;
impl Error {
    /// Where it went wrong. None only if the template asked for does not exist.
    pub fn place(&self) -> Option<&Place> { todo!() }
    /// The `include`, `tpl` and `template` calls that led there, innermost first.
    pub fn callers(&self) -> &[Place] { todo!() }
    /// What went wrong.
    pub fn cause(&self) -> &Cause { todo!() }
}

/// What went wrong in a template.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The text is not a template.
    #[error("{0}")]
    Syntax(String),
    /// A map lacks this key, under [`MissingKey::Error`].
    #[error("map has no entry for key {0:?}")]
    MissingKey(Text),
    /// The template called `fail` with this message.
    #[error("{0}")]
    Fail(String),
    /// An expression or a function failed.
    #[error("{0}")]
    Evaluation(String),
    /// A stated limit was passed.
    #[error("{0}")]
    Limit(String),
    /// What a host's function gave to [`Fault::host`].
    #[error("{0}")]
    Host(Arc<dyn std::error::Error + Send + Sync>),
}
