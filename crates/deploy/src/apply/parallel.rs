//! Blocking work on several threads.

use std::num::NonZeroUsize;

pub(super) fn processors() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

/// Maps items in their order. The work waits on programs and servers as well as computing, so a
/// `concurrency` of 0 gives more threads than there are processors.
pub(super) fn map<T: Sync, R: Send>(
    items: &[T],
    concurrency: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let threads = match concurrency {
        0 => (processors().get() * 2).clamp(4, 32),
        chosen => chosen,
    };
    davit_sources::side_by_side(items, threads, work)
}

/// A thread with as much stack as the main one, since it may render charts.
pub(super) fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(8 << 20)
}
