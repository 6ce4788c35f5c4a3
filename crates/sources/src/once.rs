//! Doing each piece of work once, and waiting for several pieces side by side.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::Result;

/// Results by key. Callers that ask for the same key at the same time share one computation.
///
/// The work must not ask for its own key, and must not enter rayon, which could run such a request
/// on the same thread.
pub struct OnceMap<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

/// Failures are remembered too, so a dead server is waited for once.
pub(crate) type Outcomes<K, V> = OnceMap<K, Result<V>>;

impl<K, V> Default for OnceMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> OnceMap<K, V> {
    /// The result for `key`, which `work` computes if nobody has yet.
    pub fn get(&self, key: K, work: impl FnOnce() -> V) -> V {
        let slot = Arc::clone(self.0.lock().entry(key).or_default());
        slot.get_or_init(work).clone()
    }

    /// Forgets every result.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Whether anyone has asked for `key` yet.
    pub(crate) fn contains(&self, key: &K) -> bool {
        self.0.lock().contains_key(key)
    }
}

/// How many downloads or programs are waited for at once, unless the caller asks for fewer.
const MOST_AT_ONCE: usize = 16;

/// Maps `work` over `items` on up to `limit` threads (0 for the default), keeping the order.
///
/// This is for work that waits for the network, where one thread for each core is too few.
pub fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    limit: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let threads = if limit == 0 { MOST_AT_ONCE } else { limit }.min(items.len());
    if threads <= 1 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let done = Mutex::new(Vec::with_capacity(items.len()));
    let drain = || {
        loop {
            let position = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(position) else {
                break;
            };
            let outcome = work(item);
            done.lock().push((position, outcome));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // Where no more threads are to be had, this one does their share.
            let _ = std::thread::Builder::new()
                .stack_size(8 << 20)
                .spawn_scoped(scope, drain);
        }
        drain();
    });
    let mut done = done.into_inner();
    done.sort_by_key(|(position, _)| *position);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}
