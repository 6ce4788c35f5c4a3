//! The tallies in the one bin that is being filled.

use typed_index_collections::TiVec;

use crate::index::CounterId;
use crate::tallies::{Tallies, Tally};

/// A sum of tallies that is quick to read, and can be taken back to an earlier state.
pub(super) struct BinCounters {
    /// The tally of each counter.
    tallies: TiVec<CounterId, Tally>,
    /// What each change has overwritten.
    history: Vec<Tally>,
}

impl BinCounters {
    /// The counters of an empty bin, with a place for each counter of `all`.
    pub(super) fn new<'a>(all: impl Iterator<Item = &'a Tallies>) -> Self {
        let ends = all
            .flat_map(Tallies::iter)
            .map(|tally| usize::from(tally.counter) + 1);
        Self {
            tallies: (0..ends.max().unwrap_or(0))
                .map(CounterId::from)
                .map(Tally::blank)
                .collect(),
            history: Vec::new(),
        }
    }

    /// How many items with these tallies may join.
    pub(super) fn room(&self, tallies: &Tallies) -> u32 {
        let room = |tally: Tally| tally.room(self.tallies[tally.counter], 0);
        tallies.iter().map(room).min().unwrap_or(u32::MAX)
    }

    /// Whether everything added so far may go into a bin that already holds `present`.
    pub(super) fn goes_with(&self, present: &Tallies) -> bool {
        present.iter().all(|tally| {
            let own = self.tallies[tally.counter];
            own == Tally::blank(tally.counter) || own.room(tally, 0) > 0
        })
    }

    pub(super) fn add(&mut self, tallies: &Tallies, times: u32) {
        for tally in tallies.iter() {
            self.history.push(self.tallies[tally.counter]);
            self.tallies[tally.counter].absorb(tally, times);
        }
    }

    /// Names the current state for [`rewind`](Self::rewind). The empty bin's state is zero.
    pub(super) fn state(&self) -> usize {
        self.history.len()
    }

    pub(super) fn rewind(&mut self, state: usize) {
        for tally in self.history.drain(state..).rev() {
            self.tallies[tally.counter] = tally;
        }
    }
}
