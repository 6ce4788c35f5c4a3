//! Parsed and rendered files, kept for reuse. An entry is found by the text that it came from, or
//! records what it depended on, so that a file which a hook rewrites is never served stale.

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use davit_gocompat::template::Template;
use davit_gocompat::yaml::{self, Dialect};
use davit_gocompat::{Data, Text};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::environment::RenderedValues;
use crate::template::Helpers;

#[derive(Default)]
pub(crate) struct Caches {
    yaml: Slots<Text, Option<Data>>,
    /// How much text [`Self::parse_generated`] has added to `yaml`.
    generated_bytes: AtomicUsize,
    /// By source.
    pub(crate) templates: Slots<Text, Option<Template>>,
    /// By folder.
    pub(crate) helpers: Slots<PathBuf, Option<Arc<Helpers>>>,
    /// By the path of a templated environment values file.
    pub(crate) rendered_values: Slots<PathBuf, Vec<RenderedValues>>,
}

impl Caches {
    /// Parses the first document of a text, once for each text.
    pub(crate) fn parse(&self, text: &Text, dialect: Dialect) -> Result<Data, yaml::Error> {
        self.remembered(text, || yaml::parse(text, dialect))
    }

    fn remembered(
        &self,
        text: &Text,
        parse: impl FnOnce() -> Result<Data, yaml::Error>,
    ) -> Result<Data, yaml::Error> {
        self.yaml.with(text.clone(), |slot| match slot {
            Some(data) => Ok(data.clone()),
            None => Ok(slot.insert(parse()?).clone()),
        })
    }

    /// The same for a text that a template made. A loop can make any number, so only the first few megabytes are kept.
    pub(crate) fn parse_generated(
        &self,
        text: &Text,
        dialect: Dialect,
    ) -> Result<Data, yaml::Error> {
        const KEPT_BYTES: usize = 4 << 20;
        const BYTES_PER_ENTRY: usize = 64;
        let is_known = self.yaml.0.lock().contains_key(text);
        let size = text.len() + BYTES_PER_ENTRY;
        let parse = || yaml::parse_go_string(text, dialect);
        if is_known || self.generated_bytes.fetch_add(size, Relaxed) < KEPT_BYTES {
            return self.remembered(text, parse);
        }
        parse()
    }
}

/// A map with a lock for each key, so that of two threads that want one result, one waits.
pub(crate) struct Slots<K, V>(Mutex<FxHashMap<K, Arc<Mutex<V>>>>);

impl<K, V> Default for Slots<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Default> Slots<K, V> {
    /// `work` must not use rayon: a thread that waits there may take up a job that wants this key.
    pub(crate) fn with<T>(&self, key: K, work: impl FnOnce(&mut V) -> T) -> T {
        let slot = self.0.lock().entry(key).or_default().clone();
        work(&mut slot.lock())
    }
}
