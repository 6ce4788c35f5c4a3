//! Blocking work on several threads.

use std::num::NonZeroUsize;
use std::sync::Mutex;

use super::locked;

pub(super) fn processors() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

/// Maps items in their order. The work waits on programs and servers as well as computing, so a
/// `concurrency` of 0 gives more threads than there are processors.
pub(super) fn map<T: Send, R: Send>(
    items: Vec<T>,
    concurrency: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let threads = match concurrency {
        0 => (processors().get() * 2).clamp(4, 32),
        chosen => chosen,
    };
    let threads = threads.min(items.len());
    let results = Mutex::new(Vec::with_capacity(items.len()));
    let queue = Mutex::new(items.into_iter().enumerate());
    let next = || locked(&queue).next();
    let drain = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            locked(&results).push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // If the system has no more threads to give, those we have do the work.
            let _ = thread().spawn_scoped(scope, drain);
        }
        drain();
    });
    let mut results = std::mem::take(&mut *locked(&results));
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// A thread with as much stack as the main one, since it may render charts.
pub(super) fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(8 << 20)
}
