//! Packs counted items into bins of many sizes, for the lowest price.
//!
//! Nothing here knows pods or nodes. The unit of work is a load: one bin's contents, repeated as
//! often as the items last, so the effort follows the number of distinct items and not their count.
//! Small problems are solved exactly. Others get greedy passes, then column generation, then a
//! local search, each within a fixed amount of counted work so that results never depend on the
//! clock.

mod bin_counters;
mod bins;
mod columns;
mod exact;
mod fill;
mod fractional;
mod greedy;
mod knapsack;
mod problem;
mod search;
mod simplex;

use std::cell::{Cell, RefCell};

use crate::vector::Vector;
use bin_counters::BinCounters;
use problem::{GOOD_ENOUGH, Problem, cost};

pub(crate) use fractional::resource_prices;
pub(crate) use problem::{Bin, Effort, Item, Load};

/// Steps that the exact solver may take on a whole problem.
const EXACT_WORK: u64 = 4_000_000;

/// Packs every item that some bin can hold.
pub(crate) fn pack(items: &[Item], bins: Vec<Bin<'_>>, effort: Effort) -> Vec<Load> {
    let (bins, tight) = bins::worthwhile(items, bins);
    let most_room_so_far = bins.iter().scan(Vector::default(), |most, bin| {
        *most = most.zip(&bin.room, f64::max);
        Some(*most)
    });
    let most_room_so_far = most_room_so_far.collect();
    let tallies = items.iter().map(|item| &item.tallies);
    let bin_counters = BinCounters::new(tallies.chain(bins.iter().map(|bin| bin.tallies)));
    let problem = Problem {
        items,
        bin_counters: RefCell::new(bin_counters),
        sampled_bins: bins::spread_of_sizes(&bins),
        bins,
        most_room_so_far,
        tight,
        effort,
        work: Cell::new(0),
    };
    let demand: Vec<_> = items.iter().map(|item| item.count).enumerate().collect();
    if let Some(loads) = exact::solve(&problem, &demand, problem.allowed(EXACT_WORK)) {
        return loads;
    }
    let (values, mut bound) = fractional::values(&problem);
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
