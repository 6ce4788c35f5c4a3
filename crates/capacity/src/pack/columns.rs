//! Column generation: the best fractional mix of loads, rounded step by step.

use super::fill::{FillOrder, RemainingItems};
use super::problem::{Contents, Load, Problem, worth};
use super::simplex::{Column, CoveringProgram};
use super::{greedy, knapsack};

const MOST_ITEMS: usize = 128;
/// With fewer bins than this, rounding loses what the relaxation gains.
const FEWEST_BINS: u32 = 6;
const WORK: u64 = 16_000_000;

/// A packing found by rounding the relaxation.
pub(super) struct Rounded {
    pub(super) loads: Vec<Load>,
    /// The cost before rounding if generation ran to its end, else zero.
    pub(super) relaxed_cost: f64,
}

/// Repacks what `start` holds. `values` rank the items that the relaxation finds free.
pub(super) fn solve(problem: &Problem<'_>, start: &[Load], values: &[f64]) -> Option<Rounded> {
    if problem.items.len() > MOST_ITEMS
        || start.iter().map(|load| load.copies).sum::<u32>() < FEWEST_BINS
    {
        return None;
    }
    let stop = problem.work.get() + WORK;
    let bins = &problem.sampled_bins;
    let mut left = vec![0; problem.items.len()];
    for load in start {
        load.contents
            .iter()
            .for_each(|(item, count)| left[*item] += count * load.copies);
    }
    let mut known: Vec<Contents> = start.iter().map(|load| load.contents.clone()).collect();
    let mut guide = values.to_vec();
    let (mut loads, mut relaxed_cost) = (Vec::new(), None);
    while problem.work.get() < stop && left.iter().any(|count| *count > 0) {
        let mut relaxation = Relaxation::new(problem, &left, &known)?;
        let finished = relaxation.generate(bins, values, &mut guide, stop);
        let mut mix = relaxation.mix();
        let cost = relaxation
            .program
            .solution()
            .map(|(column, amount)| column.cost * amount)
            .sum();
        relaxed_cost.get_or_insert(if finished { cost } else { 0.0 });

        // Whole copies are kept. Where there are none, the load nearest to one is.
        mix.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (position, (contents, amount)) in mix.iter().enumerate() {
            let contents = within(contents, &left);
            let available = contents
                .iter()
                .map(|(item, count)| left[*item] / count)
                .min()
                .unwrap_or(0);
            let copies = ((amount + 1e-6) as u32)
                .max(u32::from(position == 0))
                .min(available);
            if copies > 0 {
                contents
                    .iter()
                    .for_each(|(item, count)| left[*item] -= count * copies);
                loads.push(Load {
                    cost: problem.cheapest(&contents)?,
                    contents,
                    copies,
                });
            }
        }
        known = mix.into_iter().map(|(contents, _)| contents).collect();
    }
    let rest: Contents = left.into_iter().enumerate().collect();
    loads.extend(greedy::pass(
        problem,
        &rest,
        &guide,
        bins,
        FillOrder::Leaning,
    ));
    Some(Rounded {
        loads,
        relaxed_cost: relaxed_cost.unwrap_or(0.0),
    })
}

fn within(contents: &[(usize, u32)], left: &[u32]) -> Contents {
    let clipped = contents
        .iter()
        .map(|(item, count)| (*item, left[*item].min(*count)));
    clipped.filter(|entry| entry.1 > 0).collect()
}

/// The linear program in which a load may be used a fractional number of times.
struct Relaxation<'a> {
    problem: &'a Problem<'a>,
    /// One row for each of these, in the order of the items.
    demand: Contents,
    program: CoveringProgram,
}

impl<'a> Relaxation<'a> {
    fn new(problem: &'a Problem<'a>, left: &[u32], known: &[Contents]) -> Option<Self> {
        let demand: Contents = left
            .iter()
            .copied()
            .enumerate()
            .filter(|entry| entry.1 > 0)
            .collect();
        let alone = |(item, count): &(usize, u32)| {
            Some((f64::from(*count), 1.0, problem.cheapest(&[(*item, 1)])?))
        };
        let rows: Vec<_> = demand.iter().map(alone).collect::<Option<_>>()?;
        let mut relaxation = Self {
            problem,
            demand,
            program: CoveringProgram::new(&rows),
        };
        for contents in known {
            relaxation.add(&within(contents, left));
        }
        Some(relaxation)
    }

    fn add(&mut self, contents: &[(usize, u32)]) {
        if let Some(cost) = self.problem.cheapest(contents) {
            let row = |item: usize| self.demand.partition_point(|entry| entry.0 < item);
            let entries = contents
                .iter()
                .map(|(item, count)| (row(*item), f64::from(*count)))
                .collect();
            self.program.add(Column { cost, entries });
        }
    }

    /// Adds loads that are worth more than they cost at the current dual values, which end up in
    /// `guide`. Returns whether it ran out of such loads rather than out of work.
    fn generate(&mut self, bins: &[usize], values: &[f64], guide: &mut [f64], stop: u64) -> bool {
        let problem = self.problem;
        // Polishing is expensive, so it waits until plain fills find nothing more.
        let mut thorough = false;
        loop {
            problem.spend(self.program.optimise());
            for ((item, _), dual) in self.demand.iter().zip(self.program.duals()) {
                guide[*item] = dual.max(values[*item] * 1e-4);
            }
            if problem.work.get() > stop {
                return false;
            }
            let remaining = RemainingItems::new(problem, &self.demand, guide);
            let mut found = false;
            for bin in bins.iter().map(|bin| &problem.bins[*bin]) {
                let orders: &[FillOrder] = if thorough {
                    &FillOrder::ALL
                } else {
                    &[FillOrder::Dense]
                };
                let fills = orders.iter().map(|order| remaining.fill(bin, *order));
                let mut best = fills
                    .max_by(|a, b| worth(a, guide).total_cmp(&worth(b, guide)))
                    .unwrap_or_default();
                if thorough && worth(&best, guide) > 0.9 * bin.cost {
                    best = remaining.polish(bin, best);
                }
                let enough = 1.001 * bin.cost;
                if thorough && worth(&best, guide) <= enough {
                    best = knapsack::better_than(problem, (&self.demand, guide), bin, enough)
                        .unwrap_or(best);
                }
                if worth(&best, guide) > enough {
                    self.add(&best);
                    found = true;
                }
            }
            if !found && thorough {
                return true;
            }
            thorough = !found;
        }
    }

    fn mix(&self) -> Vec<(Contents, f64)> {
        let contents = |column: &Column| {
            column
                .entries
                .iter()
                .map(|(row, count)| (self.demand[*row].0, *count as u32))
                .collect()
        };
        self.program
            .solution()
            .map(|(column, amount)| (contents(column), amount))
            .collect()
    }
}
