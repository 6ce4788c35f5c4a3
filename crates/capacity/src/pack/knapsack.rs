//! The most valuable contents for one bin, by branch and bound. It is exact for bins that hold a
//! few items, which is where a greedy fill misses the most.

use std::cell::RefMut;

use super::bin_counters::BinCounters;
use super::problem::{Bin, Contents, Problem};
use crate::vector::Vector;

/// The search gives up after this many branches, with the best that it has found.
const BRANCHES: usize = 3000;

/// An item that fits the bin, with the figures that bound the search.
struct KnapsackItem {
    item: usize,
    available: u32,
    value: f64,
    /// The parts that it takes of each tight dimension, summed.
    bulk: f64,
    /// By dimension: the most value for one unit, among this candidate and the later ones.
    yields: Vector,
}

/// The state of the search.
struct BranchAndBound<'a> {
    problem: &'a Problem<'a>,
    /// The most value for their bulk first.
    candidates: Vec<KnapsackItem>,
    taken: Contents,
    tallies: RefMut<'a, BinCounters>,
    best: Option<Contents>,
    to_beat: f64,
    branches: usize,
}

/// Contents out of `demand` that are worth more than `to_beat`.
pub(super) fn better_than(
    problem: &Problem<'_>,
    (demand, values): (&[(usize, u32)], &[f64]),
    bin: &Bin<'_>,
    to_beat: f64,
) -> Option<Contents> {
    let candidates = demand.iter().filter_map(|(index, available)| {
        let item = Some(&problem.items[*index])
            .filter(|i| bin.accepts.contains(i.class) && i.need.fits(&bin.room))?;
        let bulk = problem
            .tight
            .iter()
            .map(|at| item.need[*at] / bin.room[*at].max(1.0))
            .sum::<f64>()
            .max(1e-12);
        Some(KnapsackItem {
            item: *index,
            available: *available,
            value: values[*index],
            bulk,
            yields: Vector::default(),
        })
    });
    let mut candidates: Vec<KnapsackItem> = candidates.collect();
    candidates.sort_by(|a, b| (b.value / b.bulk).total_cmp(&(a.value / a.bulk)));
    let mut yields = Vector::default();
    for candidate in candidates.iter_mut().rev() {
        yields = yields.zip(&problem.items[candidate.item].need, |most, need| {
            most.max(candidate.value / need)
        });
        candidate.yields = yields;
    }
    let mut search = BranchAndBound {
        problem,
        candidates,
        taken: Vec::new(),
        tallies: problem.bin_counters(),
        best: None,
        to_beat,
        branches: 0,
    };
    search.tallies.add(bin.tallies, 1);
    search.extend(0, (bin.room, problem.tight.len() as f64), 0.0);
    problem.spend(3 * search.branches + 4 * demand.len());
    search.best.map(|mut contents| {
        contents.sort_unstable();
        contents
    })
}

impl BranchAndBound<'_> {
    /// Tries to add candidates from `first` on to a bin with this much free room and bulk.
    fn extend(&mut self, first: usize, (free, bulk): (Vector, f64), worth: f64) {
        if worth > self.to_beat {
            (self.to_beat, self.best) = (worth, Some(self.taken.clone()));
        }
        let problem = self.problem;
        for position in first..self.candidates.len() {
            let KnapsackItem {
                item: index,
                available,
                value,
                bulk: own_bulk,
                ref yields,
            } = self.candidates[position];
            let by_dimension = problem.tight.iter().map(|at| free[*at] * yields[*at]);
            let upper_bound = by_dimension.fold(bulk * value / own_bulk, f64::min);
            if worth + upper_bound <= self.to_beat || self.branches > BRANCHES {
                return;
            }
            let item = &problem.items[index];
            if problem.tight.iter().any(|at| item.need[*at] > free[*at]) {
                continue;
            }
            let most = available
                .min(item.need.times_in(&free))
                .min(self.tallies.room(&item.tallies));
            for count in (1..=most).rev().take(BRANCHES) {
                self.branches += 1;
                let (mut free, tallies, times) = (free, self.tallies.state(), f64::from(count));
                free.add(&item.need, -times);
                self.tallies.add(&item.tallies, count);
                self.taken.push((index, count));
                self.extend(
                    position + 1,
                    (free, bulk - own_bulk * times),
                    worth + value * times,
                );
                self.taken.pop();
                self.tallies.rewind(tallies);
            }
        }
    }
}
