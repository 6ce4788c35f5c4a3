//! Results of pure work. Each is keyed by the text that it came from, or else by the epoch.

use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use davit_gocompat::template::Template;
use davit_gocompat::yaml::{self, Dialect};
use davit_gocompat::{Data, Text};
use rustc_hash::FxHashMap;

use crate::context::lock;
use crate::environment::RenderedValues;
use crate::template::Helpers;

#[derive(Default)]
pub(crate) struct Caches {
    yaml: Slots<Text, Option<Data>>,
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
        self.yaml.with(text.clone(), |slot| match slot {
            Some(data) => Ok(data.clone()),
            None => Ok(slot.insert(yaml::parse(text, dialect)?).clone()),
        })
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
        let slot = lock(&self.0).entry(key).or_default().clone();
        work(&mut lock(&slot))
    }
}
