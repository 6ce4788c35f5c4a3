//! Packs by always taking the load that is worth the most for its price.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::fill::{Heap, Taste};
use super::{Contents, GOOD_ENOUGH, Load, Problem, bins, cost, worth};
use crate::marks::Mark;

/// No further pass starts after this many steps.
const WORK: u64 = 2_000_000;
const PASSES: usize = 12;
/// A bin is taken without looking at the others again if it is this close to their last rating.
const NEAR_BEST: f64 = 0.995;

/// The cheapest of several passes. Between passes, items that ended up in poor loads gain value, so
/// that the next pass places them while there is still a choice of company.
pub(super) fn best_of_passes(
    problem: &Problem<'_>,
    demand: &Contents,
    values: &[f64],
    bound: f64,
) -> Vec<Load> {
    let bins = bins::spread_of_sizes(&problem.bins);
    // With resources alone, the bound is near enough to tell when more passes would pay.
    let plain = problem
        .items
        .iter()
        .all(|item| item.marks.iter().next().is_none());
    let start = problem.work.get();
    let stop = |cost: f64| {
        start
            + problem.allowed(if plain && cost > 1.02 * bound {
                30 * WORK
            } else {
                WORK
            })
    };
    let mut lines = vec![values.to_vec()];
    if let Some(raised) = favour_loners(problem, values) {
        lines.insert(0, raised);
    }
    let mut best: Option<Vec<Load>> = None;
    for number in 0..PASSES {
        let (line, round) = (number % lines.len(), number / lines.len());
        let loads = pass(problem, demand, &lines[line], &bins, Taste::ALL[round % 4]);
        correct(&mut lines[line], &loads);
        let cheapest = best
            .take()
            .filter(|best| cost(best) <= cost(&loads))
            .unwrap_or(loads);
        let done =
            cost(&cheapest) <= bound * GOOD_ENOUGH || problem.work.get() > stop(cost(&cheapest));
        best = Some(cheapest);
        if done {
            break;
        }
    }
    best.unwrap_or_default()
}

/// Values in which items that force many bins, by keeping their like away, are worth a bin of their
/// own. The other items then fill those bins instead of opening new ones.
fn favour_loners(problem: &Problem<'_>, values: &[f64]) -> Option<Vec<f64>> {
    let lonely = |mark: &Mark| mark.count > 0 && mark.limit < u32::MAX;
    let mut forced: FxHashMap<usize, f64> = FxHashMap::default();
    for item in problem.items {
        for mark in item.marks.iter().filter(lonely) {
            *forced.entry(mark.counter).or_default() +=
                f64::from(item.count) * f64::from(mark.count) / f64::from(mark.limit.max(1));
        }
    }
    let most = forced
        .values()
        .copied()
        .reduce(f64::max)
        .filter(|most| *most >= 3.0)?;
    let raised = problem
        .items
        .iter()
        .zip(values)
        .enumerate()
        .map(|(index, (item, value))| {
            let pressing = item
                .marks
                .iter()
                .filter(lonely)
                .find(|mark| forced[&mark.counter] >= most / 2.0);
            let alone = pressing.and_then(|mark| {
                Some(
                    problem.cheapest(&[(index, 1)])? * f64::from(mark.count)
                        / f64::from(mark.limit.max(1)),
                )
            });
            alone.map_or(*value, |alone| alone.max(*value))
        });
    Some(raised.collect())
}

/// Moves each value halfway to what the item really cost in `loads`.
fn correct(values: &mut [f64], loads: &[Load]) {
    let mut paid = vec![(0.0, 0.0); values.len()];
    for load in loads {
        let markup = load.cost / worth(&load.contents, values).max(f64::MIN_POSITIVE);
        for (item, count) in &load.contents {
            let pieces = f64::from(*count) * f64::from(load.copies);
            paid[*item] = (paid[*item].0 + markup * pieces, paid[*item].1 + pieces);
        }
    }
    for (value, (markups, pieces)) in values.iter_mut().zip(paid).filter(|(_, paid)| paid.1 > 0.0) {
        *value *= (1.0 + (markups / pieces).min(3.0)) / 2.0;
    }
}

/// Packs `demand`, into the listed bins as far as they can hold it.
pub(super) fn pass(
    problem: &Problem<'_>,
    demand: &[(usize, u32)],
    values: &[f64],
    bins: &[usize],
    taste: Taste,
) -> Vec<Load> {
    let mut heap = Heap::new(problem, demand, values);
    let largest = problem.reach.last().copied().unwrap_or_default();
    let (mut loads, mut spent) = (Vec::new(), 0.0);
    // The best way seen to stop early and put all the rest into one bin.
    let mut shortcut: Option<(f64, usize, Load)> = None;
    // A bin's rating only falls as items run out, so stale ratings are upper bounds. Ratings are
    // not negative, which makes their bits order as they do.
    let unrated = |bin: usize| (f64::INFINITY.to_bits(), bin);
    let mut ratings: BinaryHeap<_> = bins.iter().copied().map(unrated).collect();
    let mut last_fill = vec![Contents::new(); problem.bins.len()];
    let (mut widened, mut changed) = (false, true);
    while !heap.is_empty() {
        if std::mem::take(&mut changed) && heap.need.fits(&largest) {
            let contents = heap.left();
            let cheaper = |cost: &f64| shortcut.as_ref().is_none_or(|best| spent + cost < best.0);
            if let Some(cost) = problem.cheapest(&contents).filter(cheaper) {
                shortcut = Some((
                    spent + cost,
                    loads.len(),
                    Load {
                        contents,
                        cost,
                        copies: 1,
                    },
                ));
            }
        }
        let Some((_, index)) = ratings.pop() else {
            if std::mem::replace(&mut widened, true) {
                break;
            }
            ratings.extend((0..problem.bins.len()).map(unrated));
            continue;
        };
        let bin = &problem.bins[index];
        if heap.copies(&last_fill[index]) == 0 {
            last_fill[index] = heap.fill(bin, taste);
        }
        let contents = &last_fill[index];
        if contents.is_empty() {
            continue;
        }
        let rating = worth(contents, values) / bin.cost;
        if ratings
            .peek()
            .is_none_or(|next| rating >= f64::from_bits(next.0) * NEAR_BEST)
        {
            let copies = heap.copies(contents);
            let cost = problem.cheapest(contents).unwrap_or(bin.cost);
            heap.remove(contents, copies);
            spent += cost * f64::from(copies);
            loads.push(Load {
                contents: contents.clone(),
                cost,
                copies,
            });
            changed = true;
        }
        ratings.push((rating.to_bits(), index));
    }
    if let Some((_, kept, last)) = shortcut.filter(|shortcut| shortcut.0 < spent) {
        loads.truncate(kept);
        loads.push(last);
    }
    loads
}
