//! How long to keep trying when the API server is throttling or briefly gone.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// Pauses that double, up to a few seconds, until they add up to a budget.
#[derive(Clone, Debug)]
pub struct Backoff {
    next: Duration,
    left: Duration,
}

impl Backoff {
    /// The budget for a server that has answered before.
    pub const PATIENCE: Duration = Duration::from_secs(45);

    /// Pauses for at most `budget` in all.
    pub fn new(budget: Duration) -> Self {
        Self {
            next: FIRST_PAUSE,
            left: budget,
        }
    }
}

impl Iterator for Backoff {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        let pause = self.next;
        self.left = self.left.checked_sub(pause)?;
        self.next = (pause * 2).min(LONGEST_PAUSE);
        Some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_and_stay_within_the_budget() {
        let pauses: Vec<u128> = Backoff::new(Duration::from_secs(12))
            .map(|pause| pause.as_millis())
            .collect();
        assert_eq!(pauses, [250, 500, 1000, 2000, 4000, 4000]);
    }
}
