//! What every call passes first: mishaps, planned or by chance, and EC2's rate limits.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::{Config, Mishap};

#[derive(Default)]
pub(super) struct Gate {
    calls: BTreeMap<&'static str, usize>,
    scripted: BTreeMap<String, VecDeque<Mishap>>,
    /// The tokens left for each action, and when that was.
    buckets: BTreeMap<&'static str, (f64, Duration)>,
}

impl Gate {
    pub(super) fn calls(&self, action: &str) -> usize {
        self.calls.get(action).copied().unwrap_or(0)
    }

    pub(super) fn script(&mut self, action: &str, mishap: Mishap) {
        let queue = self.scripted.entry(action.into()).or_default();
        queue.push_back(mishap);
    }

    /// Counts a call, and says what goes wrong with it.
    pub(super) fn pass(
        &mut self,
        action: &'static str,
        now: Duration,
        config: &Config,
        rng: &mut ChaCha8Rng,
    ) -> Option<Mishap> {
        *self.calls.entry(action).or_default() += 1;
        if let Some(mishap) = self.scripted.get_mut(action).and_then(VecDeque::pop_front) {
            return Some(mishap);
        }
        let faults = &config.faults;
        if happens(rng, faults.throttled) || (config.rate_limits && !self.take_token(action, now)) {
            Some(Mishap::Refused("RequestLimitExceeded".into()))
        } else if happens(rng, faults.internal_error) {
            Some(Mishap::Refused("InternalError".into()))
        } else {
            happens(rng, faults.lost_reply).then_some(Mishap::ReplyLost)
        }
    }

    fn take_token(&mut self, action: &'static str, now: Duration) -> bool {
        let (burst, per_second) = match action {
            "TerminateInstances" => (100.0, 5.0),
            _ if action.starts_with("Describe") || action.starts_with("Get") => (100.0, 20.0),
            _ => (50.0, 5.0),
        };
        let (tokens, counted) = self.buckets.entry(action).or_insert((burst, now));
        let earned = now.saturating_sub(*counted).as_secs_f64() * per_second;
        *tokens = (*tokens + earned).min(burst);
        *counted = now;
        // Rounding must not throttle a caller that keeps exactly to the rate.
        let allowed = *tokens > 0.999;
        if allowed {
            *tokens -= 1.0;
        }
        allowed
    }
}

pub(super) fn happens(rng: &mut ChaCha8Rng, chance: f64) -> bool {
    chance > 0.0 && rng.random::<f64>() < chance
}
