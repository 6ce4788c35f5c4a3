//! When a step is taken again.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;

/// When a claim is looked at again, besides when it or its Node changes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Requeue {
    OnChange,
    At(Timestamp),
}

/// Pauses that double with each failure, and are spread at random so that claims which failed
/// together do not all try again together.
pub(crate) struct Backoff {
    next_seed: AtomicU64,
}

impl Backoff {
    /// Jitter adds up to as much again, so the means are half a second and half a minute.
    const SHORTEST: Duration = Duration::from_millis(333);
    const LONGEST: Duration = Duration::from_secs(20);

    /// The jitter follows from the replica's identity, so replicas differ and a simulation repeats.
    pub(crate) fn new(identity: &str) -> Self {
        let fold = |seed: u64, byte: u8| seed.wrapping_mul(257).wrapping_add(byte.into());
        Self {
            next_seed: AtomicU64::new(identity.bytes().fold(0, fold)),
        }
    }

    /// The pause after so many failures in a row: about half a second at first, and about half
    /// a minute in the end.
    pub(crate) fn after(&self, failures: u32) -> Duration {
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Self::SHORTEST)
            .with_max_delay(Self::LONGEST)
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(self.next_seed.fetch_add(1, Ordering::Relaxed))
            .build();
        pauses
            .nth(failures.clamp(1, 16) as usize - 1)
            .unwrap_or(Self::LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_half_a_minute_and_repeat_only_under_one_identity() {
        let pauses = |identity| {
            let backoff = Backoff::new(identity);
            [1, 3, 1000, 1000].map(|failures| backoff.after(failures).as_millis())
        };
        let [first, third, late, later] = pauses("a");
        assert!((333..=666).contains(&first) && (1332..=2664).contains(&third));
        assert!((20_000..=40_000).contains(&late) && late != later);
        assert_eq!(pauses("a"), pauses("a"));
        assert_ne!(pauses("a"), pauses("b"));
    }
}
