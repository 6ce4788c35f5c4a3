//! Host ports, anti-affinity and spread, all as counts with limits.
//!
//! A counter counts the pods that some rule is about. A pod adds to the counters that select it,
//! and puts a limit on the counters of its own rules. Pods may share a place as long as no count
//! there passes the lowest limit there, which makes every rule symmetric and free of order.

use smallvec::SmallVec;

pub(crate) const NO_LIMIT: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mark {
    pub(crate) counter: usize,
    pub(crate) count: u32,
    pub(crate) limit: u32,
}

impl Mark {
    /// What a place holds that nothing has marked.
    pub(crate) fn blank(counter: usize) -> Self {
        Self::limit(counter, NO_LIMIT)
    }

    pub(crate) fn count(counter: usize) -> Self {
        Self {
            counter,
            count: 1,
            limit: NO_LIMIT,
        }
    }

    pub(crate) fn limit(counter: usize, limit: u32) -> Self {
        Self {
            counter,
            count: 0,
            limit,
        }
    }

    /// How many pods with this mark may join a place that holds `present`. Limits count from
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

/// The marks of a pod, or the sum of those in one place. Ordered by counter.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Marks(SmallVec<[Mark; 2]>);

impl Clone for Marks {
    /// Copies in one piece, where the derived clone goes item by item.
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Marks {
    pub(crate) fn get(&self, counter: usize) -> Mark {
        match self.0.binary_search_by_key(&counter, |mark| mark.counter) {
            Ok(at) => self.0[at],
            Err(_) => Mark::blank(counter),
        }
    }

    pub(crate) fn put(&mut self, mark: Mark, times: u32) {
        let at = self
            .0
            .binary_search_by_key(&mark.counter, |mark| mark.counter)
            .unwrap_or_else(|at| {
                self.0.insert(at, Mark::blank(mark.counter));
                at
            });
        self.0[at].absorb(mark, times);
    }

    pub(crate) fn add(&mut self, other: &Self, times: u32) {
        other.iter().for_each(|mark| self.put(mark, times));
    }

    /// How many pods with these marks may join a place that holds `present`. `floors` is indexed
    /// by counter, and may be empty.
    pub(crate) fn room(&self, present: &Self, floors: &[u32]) -> u32 {
        let room = |mark: Mark| {
            mark.room(
                present.get(mark.counter),
                floors.get(mark.counter).copied().unwrap_or(0),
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

    pub(crate) fn iter(&self) -> impl Iterator<Item = Mark> {
        self.0.iter().copied()
    }
}

impl FromIterator<Mark> for Marks {
    fn from_iter<I: IntoIterator<Item = Mark>>(marks: I) -> Self {
        let mut sum = Self::default();
        marks.into_iter().for_each(|mark| sum.put(mark, 1));
        sum
    }
}
