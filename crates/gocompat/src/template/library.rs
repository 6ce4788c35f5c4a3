//! The functions that templates may name.

use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::{Body, Error, Function, Signature, Template};
use crate::{Text, functions};

/// How much source the cache of `tpl` strings holds before it starts afresh.
const CACHE_BYTES: usize = 16 << 20;

/// A function's position in its library.
#[derive(Clone, Copy, Debug)]
pub(super) struct FunctionId(u32);

/// The functions that templates may name, and a cache of the strings that `tpl` has parsed.
pub struct Library {
    functions: Vec<Function>,
    by_name: FxHashMap<&'static str, FunctionId>,
    cache: RwLock<Cache>,
}

#[derive(Default)]
struct Cache {
    templates: FxHashMap<Text, Template>,
    bytes: usize,
}

impl Library {
    /// Go's builtins and Sprig, without `env`, `expandenv` and `getHostByName`.
    pub fn new() -> Self {
        let empty = Self {
            functions: Vec::new(),
            by_name: FxHashMap::default(),
            cache: RwLock::default(),
        };
        let library = empty.with_functions(functions::standard());
        functions::ALIASES
            .iter()
            .fold(library, |library, (alias, name)| {
                library.with_alias(alias, name)
            })
    }

    fn with_functions(mut self, functions: impl Iterator<Item = Function>) -> Self {
        for function in functions {
            self.by_name.insert(
                function.signature.name,
                FunctionId(self.functions.len() as u32),
            );
            self.functions.push(function);
        }
        self
    }

    /// Adds functions that go to [`Host::call`](super::Host::call). They replace those of the same name.
    pub fn with(self, functions: &[Signature]) -> Self {
        self.with_functions(functions.iter().map(|&signature| Function {
            signature,
            body: Body::Host,
        }))
    }

    /// Adds `env` and `expandenv`, which read [`Host::env`](super::Host::env).
    pub fn with_env(self) -> Self {
        self.with_functions(functions::ENVIRONMENT.iter().copied())
    }

    /// Offers what is now called `name`, if anything, as `alias` too.
    pub fn with_alias(mut self, alias: &'static str, name: &str) -> Self {
        if let Some(id) = self.find(name) {
            self.by_name.insert(alias, id);
        }
        self
    }

    /// The names of all functions, sorted.
    pub fn names(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self.by_name.keys().copied().collect();
        names.sort_unstable();
        names
    }

    /// Parses a file. `name` is only for the error; [`Set::add`](super::Set::add) names the template.
    pub fn parse(&self, name: &str, source: &str) -> Result<Template, Error> {
        super::parse::parse(self, name, source).map(Template::new)
    }

    pub(super) fn parse_cached(&self, name: &str, source: &str) -> Result<Template, Error> {
        if let Some(template) = self.cache.read().templates.get(source) {
            return Ok(template.clone());
        }
        let template = self.parse(name, source)?;
        let mut cache = self.cache.write();
        if cache.bytes > CACHE_BYTES {
            *cache = Cache::default();
        }
        cache.bytes += source.len() + size_of::<super::ast::File>();
        cache
            .templates
            .insert(template.file().source.clone(), template.clone());
        Ok(template)
    }

    pub(super) fn find(&self, name: &str) -> Option<FunctionId> {
        self.by_name.get(name).copied()
    }

    pub(super) fn function(&self, id: FunctionId) -> Option<&Function> {
        self.functions.get(id.0 as usize)
    }
}

impl Default for Library {
    fn default() -> Self {
        Self::new()
    }
}
