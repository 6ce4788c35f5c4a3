//! The packing problem, and the measures that every method shares.

use std::cell::{Cell, RefCell, RefMut};

use super::bin_counters::BinCounters;
use crate::bits::BitSet;
use crate::tallies::Tallies;
use crate::vector::Vector;

/// A packing this close to a lower bound is not worth improving.
pub(super) const GOOD_ENOUGH: f64 = 1.003;

/// Equal things to pack, with their number.
#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) need: Vector,
    pub(crate) tallies: Tallies,
    /// Which bins take it: see [`Bin::accepts`].
    pub(crate) class: usize,
    /// Equal for items of the same need and class.
    pub(crate) shape: usize,
    pub(crate) count: u32,
}

/// A size of bin, of which any number may be used.
#[derive(Clone)]
pub(crate) struct Bin<'a> {
    pub(crate) room: Vector,
    /// What an empty bin already holds.
    pub(crate) tallies: &'a Tallies,
    pub(crate) accepts: &'a BitSet,
    /// Above zero.
    pub(crate) cost: f64,
}

/// How hard to search.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Effort {
    #[default]
    Full,
    /// Enough to compare problems by.
    Quick,
}

/// Item indexes with their counts.
pub(crate) type Contents = Vec<(usize, u32)>;

/// The contents of one bin, and how many bins are packed that way.
#[derive(Clone, Debug)]
pub(crate) struct Load {
    pub(crate) contents: Contents,
    /// Of one bin.
    pub(crate) cost: f64,
    pub(crate) copies: u32,
}

/// The items and bins of one packing, and the work spent on it so far.
pub(super) struct Problem<'a> {
    pub(super) items: &'a [Item],
    /// Ordered by cost, without those that another makes pointless.
    pub(super) bins: Vec<Bin<'a>>,
    /// The bins that the heuristics try.
    pub(super) sampled_bins: Vec<usize>,
    /// By bin: the most room in each dimension that it or a cheaper one has.
    pub(super) most_room_so_far: Vec<Vector>,
    /// The dimensions in which some bin can run out.
    pub(super) tight: Vec<usize>,
    pub(super) effort: Effort,
    /// Steps taken so far.
    pub(super) work: Cell<u64>,
    pub(super) bin_counters: RefCell<BinCounters>,
}

pub(super) fn cost(loads: &[Load]) -> f64 {
    loads
        .iter()
        .map(|load| load.cost * f64::from(load.copies))
        .sum()
}

pub(super) fn worth(contents: &[(usize, u32)], values: &[f64]) -> f64 {
    contents
        .iter()
        .map(|(item, count)| values[*item] * f64::from(*count))
        .sum()
}

impl Problem<'_> {
    /// The part of a step's full work that the effort allows.
    pub(super) fn allowed(&self, work: u64) -> u64 {
        if self.effort == Effort::Quick {
            work / 40
        } else {
            work
        }
    }

    pub(super) fn spend(&self, steps: usize) {
        self.work.set(self.work.get() + steps as u64);
    }

    /// The counters of an empty bin. They must be dropped before they are asked for again.
    pub(super) fn bin_counters(&self) -> RefMut<'_, BinCounters> {
        let mut bin_counters = self.bin_counters.borrow_mut();
        bin_counters.rewind(0);
        bin_counters
    }

    pub(super) fn need(&self, contents: &[(usize, u32)]) -> Vector {
        let mut need = Vector::default();
        for (item, count) in contents {
            need.add(&self.items[*item].need, f64::from(*count));
        }
        need
    }

    /// The cost of the cheapest bin that holds all of `contents`.
    pub(super) fn cheapest(&self, contents: &[(usize, u32)]) -> Option<f64> {
        let mut bin_counters = self.bin_counters();
        for (item, count) in contents {
            self.spend(4);
            let tallies = &self.items[*item].tallies;
            if bin_counters.room(tallies) < *count {
                return None;
            }
            bin_counters.add(tallies, *count);
        }
        let need = self.need(contents);
        let first = self
            .most_room_so_far
            .partition_point(|most| self.tight.iter().any(|at| need[*at] > most[*at]));
        let found = (first..self.bins.len()).find(|index| {
            let bin = &self.bins[*index];
            self.tight.iter().all(|at| need[*at] <= bin.room[*at])
                && contents
                    .iter()
                    .all(|(item, _)| bin.accepts.contains(self.items[*item].class))
                && bin_counters.goes_with(bin.tallies)
        });
        self.spend(8 + found.unwrap_or(self.bins.len()) - first);
        found.map(|bin| self.bins[bin].cost)
    }
}
