//! Packs counted items into bins of many sizes, for the lowest price.
//!
//! Nothing here knows pods or nodes. The unit of work is a load: one bin's contents, repeated as
//! often as the items last, so the effort follows the number of distinct items and not their count.
//! Small problems are solved exactly. Others get greedy passes, then column generation, then a local
//! search, each within a fixed amount of counted work so that results never depend on the clock.

mod bins;
mod columns;
mod exact;
mod fill;
mod fluid;
mod greedy;
mod knapsack;
mod search;
mod simplex;
mod slate;

use std::cell::{Cell, RefCell, RefMut};

use crate::bits::BitSet;
use crate::marks::Marks;
use crate::vector::Vector;
use slate::Slate;

pub(crate) use fluid::resource_prices;

/// Steps that the exact solver may take on a whole problem.
const EXACT_WORK: u64 = 4_000_000;
/// A packing this close to a lower bound is not worth improving.
const GOOD_ENOUGH: f64 = 1.003;

#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) need: Vector,
    pub(crate) marks: Marks,
    /// Which bins take it: see [`Bin::accepts`].
    pub(crate) class: usize,
    /// Equal for items of the same need and class.
    pub(crate) shape: usize,
    pub(crate) count: u32,
}

#[derive(Clone)]
pub(crate) struct Bin<'a> {
    pub(crate) room: Vector,
    /// What an empty bin already holds.
    pub(crate) marks: &'a Marks,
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

#[derive(Clone, Debug)]
pub(crate) struct Load {
    pub(crate) contents: Contents,
    /// Of one bin.
    pub(crate) cost: f64,
    pub(crate) copies: u32,
}

struct Problem<'a> {
    items: &'a [Item],
    /// Ordered by cost, without those that another makes pointless.
    bins: Vec<Bin<'a>>,
    /// The bins that the heuristics try.
    assortment: Vec<usize>,
    /// By bin: the most room in each dimension that it or a cheaper one has.
    reach: Vec<Vector>,
    /// The dimensions in which some bin can run out.
    tight: Vec<usize>,
    effort: Effort,
    /// Steps taken so far.
    work: Cell<u64>,
    slate: RefCell<Slate>,
}

/// Packs every item that some bin can hold.
pub(crate) fn pack(items: &[Item], bins: Vec<Bin<'_>>, effort: Effort) -> Vec<Load> {
    let (bins, tight) = bins::worthwhile(items, bins);
    let reach = bins.iter().scan(Vector::default(), |most, bin| {
        *most = most.zip(&bin.room, f64::max);
        Some(*most)
    });
    let reach = reach.collect();
    let marks = items.iter().map(|item| &item.marks);
    let slate = Slate::new(marks.chain(bins.iter().map(|bin| bin.marks)));
    let problem = Problem {
        items,
        slate: RefCell::new(slate),
        assortment: bins::spread_of_sizes(&bins),
        bins,
        reach,
        tight,
        effort,
        work: Cell::new(0),
    };
    let demand: Contents = items.iter().map(|item| item.count).enumerate().collect();
    if let Some(loads) = exact::solve(&problem, &demand, problem.allowed(EXACT_WORK)) {
        return loads;
    }
    let (values, mut bound) = fluid::values(&problem);
    let mut best = greedy::best_of_passes(&problem, &demand, &values, bound);
    if effort == Effort::Full
        && cost(&best) > bound * GOOD_ENOUGH
        && let Some(rounded) = columns::solve(&problem, &best, &values)
    {
        bound = bound.max(rounded.relaxed_cost);
        if cost(&rounded.loads) < cost(&best) {
            best = rounded.loads;
        }
    }
    search::improve(&problem, best, &values, bound * GOOD_ENOUGH)
}

fn cost(loads: &[Load]) -> f64 {
    loads
        .iter()
        .map(|load| load.cost * f64::from(load.copies))
        .sum()
}

fn worth(contents: &[(usize, u32)], values: &[f64]) -> f64 {
    contents
        .iter()
        .map(|(item, count)| values[*item] * f64::from(*count))
        .sum()
}

impl Problem<'_> {
    /// The part of a step's full work that the effort allows.
    fn allowed(&self, work: u64) -> u64 {
        if self.effort == Effort::Quick {
            work / 40
        } else {
            work
        }
    }

    fn spend(&self, steps: usize) {
        self.work.set(self.work.get() + steps as u64);
    }

    /// The one slate, wiped. It must be dropped before it is asked for again.
    fn slate(&self) -> RefMut<'_, Slate> {
        let mut slate = self.slate.borrow_mut();
        slate.rewind(0);
        slate
    }

    fn need(&self, contents: &[(usize, u32)]) -> Vector {
        let mut need = Vector::default();
        for (item, count) in contents {
            need.add(&self.items[*item].need, f64::from(*count));
        }
        need
    }

    /// The cost of the cheapest bin that holds all of `contents`.
    fn cheapest(&self, contents: &[(usize, u32)]) -> Option<f64> {
        let mut slate = self.slate();
        for (item, count) in contents {
            self.spend(4);
            let marks = &self.items[*item].marks;
            if slate.room(marks) < *count {
                return None;
            }
            slate.add(marks, *count);
        }
        let need = self.need(contents);
        let first = self
            .reach
            .partition_point(|most| self.tight.iter().any(|at| need[*at] > most[*at]));
        let found = (first..self.bins.len()).find(|index| {
            let bin = &self.bins[*index];
            self.tight.iter().all(|at| need[*at] <= bin.room[*at])
                && contents
                    .iter()
                    .all(|(item, _)| bin.accepts.contains(self.items[*item].class))
                && slate.goes_with(bin.marks)
        });
        self.spend(8 + found.unwrap_or(self.bins.len()) - first);
        found.map(|bin| self.bins[bin].cost)
    }
}
