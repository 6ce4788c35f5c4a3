//! Lets charts share what is made from equal files.

use std::hash::BuildHasher;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Things made from a file, by the hash of its content and then the content itself.
pub(super) struct ByContent<T>(Mutex<FxHashMap<u64, Vec<Entry<T>>>>);

type Entry<T> = (Arc<[u8]>, Arc<T>);

impl<T> Default for ByContent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> ByContent<T> {
    /// `make` runs under the lock, so it must be cheap.
    pub(super) fn get_or(&self, content: &Arc<[u8]>, make: impl FnOnce() -> T) -> Arc<T> {
        let hash = FxBuildHasher.hash_one(content);
        let mut known = self.0.lock();
        let alike = known.entry(hash).or_default();
        if let Some((_, made)) = alike.iter().find(|(other, _)| other == content) {
            return made.clone();
        }
        let made = Arc::new(make());
        alike.push((content.clone(), made.clone()));
        made
    }
}
