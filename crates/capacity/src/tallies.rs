//! Host ports, anti-affinity and spread, all as counts with limits.
//!
//! A counter counts the pods that some constraint is about. A pod adds to the counters that select
//! it, and puts a limit on the counters of its own constraints. Pods may share a node or a domain
//! as long as no count there passes the lowest limit there. That makes every constraint symmetric
//! and free of order.

use crate::index::CounterId;

use smallvec::SmallVec;
use typed_index_collections::TiSlice;

pub(crate) const NO_LIMIT: u32 = u32::MAX;

/// One counter's count on a node or in a domain, and the lowest limit that a pod there sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tally {
    pub(crate) counter: CounterId,
    pub(crate) count: u32,
    pub(crate) limit: u32,
}

impl Tally {
    /// The tally of a place with no pod.
    pub(crate) fn blank(counter: CounterId) -> Self {
        Self::limit(counter, NO_LIMIT)
    }

    pub(crate) fn count(counter: CounterId) -> Self {
        Self {
            counter,
            count: 1,
            limit: NO_LIMIT,
        }
    }

    pub(crate) fn limit(counter: CounterId, limit: u32) -> Self {
        Self {
            counter,
            count: 0,
            limit,
        }
    }

    /// How many pods with this tally may join a place that holds `present`. Limits count from
    /// `floor`, which is the emptiest domain's count for a spread and zero otherwise.
    pub(crate) fn room(&self, present: Self, floor: u32) -> u32 {
        match self.limit.min(present.limit) {
            NO_LIMIT => u32::MAX,
            limit => match limit.saturating_add(floor).checked_sub(present.count) {
                Some(left) => left.checked_div(self.count).unwrap_or(u32::MAX),
                None => 0,
            },
        }
    }

    pub(crate) fn absorb(&mut self, other: Self, times: u32) {
        self.count = self.count.saturating_add(other.count.saturating_mul(times));
        self.limit = self.limit.min(other.limit);
    }
}

/// The tallies of a pod, or the sum of those in one place. Ordered by counter.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Tallies(SmallVec<[Tally; 2]>);

impl Clone for Tallies {
    /// Copies in one piece, where the derived clone goes item by item.
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Tallies {
    pub(crate) fn get(&self, counter: CounterId) -> Tally {
        match self.0.binary_search_by_key(&counter, |tally| tally.counter) {
            Ok(at) => self.0[at],
            Err(_) => Tally::blank(counter),
        }
    }

    pub(crate) fn put(&mut self, tally: Tally, times: u32) {
        let at = self
            .0
            .binary_search_by_key(&tally.counter, |tally| tally.counter)
            .unwrap_or_else(|at| {
                self.0.insert(at, Tally::blank(tally.counter));
                at
            });
        self.0[at].absorb(tally, times);
    }

    pub(crate) fn add(&mut self, other: &Self, times: u32) {
        other.iter().for_each(|tally| self.put(tally, times));
    }

    /// How many pods with these tallies may join a place that holds `present`.
    pub(crate) fn room(&self, present: &Self) -> u32 {
        self.room_above(present, TiSlice::from_ref(&[]))
    }

    /// As [`room`](Self::room), with each limit measured from its counter's entry in `floors`.
    pub(crate) fn room_above(&self, present: &Self, floors: &TiSlice<CounterId, u32>) -> u32 {
        let room = |tally: Tally| {
            tally.room(
                present.get(tally.counter),
                floors.get(tally.counter).copied().unwrap_or(0),
            )
        };
        self.iter().map(room).min().unwrap_or(u32::MAX)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Becomes a copy of `other`, and keeps its memory.
    pub(crate) fn reset_to(&mut self, other: &Self) {
        self.0.clear();
        self.0.extend_from_slice(&other.0);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Tally> {
        self.0.iter().copied()
    }
}

impl FromIterator<Tally> for Tallies {
    fn from_iter<I: IntoIterator<Item = Tally>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.into_iter().for_each(|tally| sum.put(tally, 1));
        sum
    }
}
