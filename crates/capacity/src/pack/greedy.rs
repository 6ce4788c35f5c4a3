//! Packs by always taking the load that is worth the most for its price.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::fill::{FillOrder, RemainingItems, SAMPLE};
use super::problem::{Contents, Effort, GOOD_ENOUGH, Item, Load, Problem, cost, worth};
use crate::index::CounterId;
use crate::tallies::{NO_LIMIT, Tally};

/// After the first two, no pass starts that would be likely to end beyond this many steps.
const WORK: u64 = 1_200_000;
const PASSES: usize = 12;
/// A bin is taken without looking at the others again if it is this close to their last rating.
const NEAR_BEST: f64 = 0.995;

/// The cheapest of several passes. Between passes, items that ended up in poor loads gain value, so
/// that the next pass places them while there are still items to combine them with.
pub(super) fn best_of_passes(
    problem: &Problem<'_>,
    demand: &Contents,
    values: &[f64],
    bound: f64,
) -> Vec<Load> {
    // With resources alone, the bound is near enough to tell when more passes would pay.
    let plain = problem.items.iter().all(|item| item.tallies.is_empty());
    let start = problem.work.get();
    let stop = |cost: f64| {
        start
            + problem.allowed(if plain && cost > 1.02 * bound {
                50 * WORK
            } else {
                WORK
            })
    };
    let mut value_series = vec![values.to_vec()];
    if let Some(raised) = favour_exclusive_items(problem, values) {
        value_series.insert(0, raised);
    }
    let mut best: Option<Vec<Load>> = None;
    for number in 0..PASSES {
        // Each series of values gets two passes in a row, since the corrected one is mostly better.
        let (series, round) = (
            number / 2 % value_series.len(),
            number / (2 * value_series.len()) * 2 + number % 2,
        );
        let before = problem.work.get();
        let loads = pass(
            problem,
            demand,
            &value_series[series],
            &problem.sampled_bins,
            FillOrder::ALL[round % 4],
        );
        correct(problem, &mut value_series[series], &loads);
        let cheapest = best
            .take()
            .filter(|best| cost(best) <= cost(&loads))
            .unwrap_or(loads);
        let next_end = 2 * problem.work.get() - before;
        let may_stop =
            number > 0 || problem.effort == Effort::Quick || next_end - start > 10 * WORK;
        let done = cost(&cheapest) <= bound * GOOD_ENOUGH
            || (may_stop && next_end > stop(cost(&cheapest)));
        best = Some(cheapest);
        if done {
            break;
        }
    }
    best.unwrap_or_default()
}

/// Values in which an item that excludes others of its kind from a bin is worth a bin of its own.
/// The other items then fill those bins instead of opening new ones.
fn favour_exclusive_items(problem: &Problem<'_>, values: &[f64]) -> Option<Vec<f64>> {
    let is_exclusive = |tally: &Tally| tally.count > 0 && tally.limit != NO_LIMIT;
    let mut forced: FxHashMap<CounterId, f64> = FxHashMap::default();
    for item in problem.items {
        for tally in item.tallies.iter().filter(is_exclusive) {
            *forced.entry(tally.counter).or_default() +=
                f64::from(item.count) * f64::from(tally.count) / f64::from(tally.limit.max(1));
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
                .tallies
                .iter()
                .filter(is_exclusive)
                .find(|tally| forced[&tally.counter] >= most / 2.0);
            let alone = pressing.and_then(|tally| {
                Some(
                    problem.cheapest(&[(index, 1)])? * f64::from(tally.count)
                        / f64::from(tally.limit.max(1)),
                )
            });
            alone.map_or(*value, |alone| alone.max(*value))
        });
    Some(raised.collect())
}

/// Moves each value halfway to what the item really cost in `loads`. Among many items, those of one
/// shape keep one value, so that fills still rank them once.
fn correct(problem: &Problem<'_>, values: &mut [f64], loads: &[Load]) {
    let mut known = FxHashMap::default();
    let account = |(index, item): (usize, &Item)| {
        if problem.items.len() <= SAMPLE {
            return index;
        }
        let limits = item.tallies.iter().any(|tally| tally.limit != NO_LIMIT);
        *known
            .entry((item.shape, values[index].to_bits(), limits))
            .or_insert(index)
    };
    let accounts: Vec<usize> = problem.items.iter().enumerate().map(account).collect();
    let mut paid = vec![(0.0, 0.0); values.len()];
    for load in loads {
        let markup = load.cost / worth(&load.contents, values).max(f64::MIN_POSITIVE);
        for (item, count) in &load.contents {
            let pieces = f64::from(*count) * f64::from(load.copies);
            let paid = &mut paid[accounts[*item]];
            *paid = (paid.0 + markup * pieces, paid.1 + pieces);
        }
    }
    for (value, account) in values.iter_mut().zip(accounts) {
        let (markups, pieces) = paid[account];
        if pieces > 0.0 {
            *value *= (1.0 + (markups / pieces).min(3.0)) / 2.0;
        }
    }
}

/// Packs `demand`, into the listed bins as far as they can hold it.
pub(super) fn pass(
    problem: &Problem<'_>,
    demand: &[(usize, u32)],
    values: &[f64],
    bins: &[usize],
    order: FillOrder,
) -> Vec<Load> {
    let mut remaining = RemainingItems::new(problem, demand, values);
    let largest = problem.most_room_so_far.last().copied().unwrap_or_default();
    let (mut loads, mut spent) = (Vec::new(), 0.0);
    // The best way seen to stop early and put all the rest into one bin.
    let mut shortcut: Option<(f64, usize, Load)> = None;
    // A bin's rating only falls as items run out, so stale ratings are upper bounds. Ratings are
    // not negative, which makes their bits order as they do.
    let unrated = |bin: &usize| (f64::INFINITY.to_bits(), *bin, Contents::new());
    let mut ratings: BinaryHeap<_> = bins.iter().map(unrated).collect();
    let (mut widenings, mut changed) = (0, true);
    while !remaining.is_empty() {
        if std::mem::take(&mut changed) && remaining.need.fits(&largest) {
            let contents = remaining.left();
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
        let Some((_, index, mut contents)) = ratings.pop() else {
            widenings += 1;
            match widenings {
                1 => ratings.extend(problem.sampled_bins.iter().map(unrated)),
                2 => ratings.extend((0..problem.bins.len()).map(|bin| unrated(&bin))),
                _ => break,
            }
            continue;
        };
        let bin = &problem.bins[index];
        if remaining.copies(&contents) == 0 {
            contents = remaining
                .refill(bin, &contents)
                .unwrap_or_else(|| remaining.fill(bin, order));
        }
        if contents.is_empty() {
            continue;
        }
        let rating = worth(&contents, values) / bin.cost;
        if ratings
            .peek()
            .is_none_or(|next| rating >= f64::from_bits(next.0) * NEAR_BEST)
        {
            let copies = remaining.copies(&contents);
            let cost = problem.cheapest(&contents).unwrap_or(bin.cost);
            remaining.remove(&contents, copies);
            spent += cost * f64::from(copies);
            loads.push(Load {
                contents: contents.clone(),
                cost,
                copies,
            });
            changed = true;
        }
        ratings.push((rating.to_bits(), index, contents));
    }
    if let Some((_, kept, last)) = shortcut.filter(|shortcut| shortcut.0 < spent) {
        loads.truncate(kept);
        loads.push(last);
    }
    loads
}
