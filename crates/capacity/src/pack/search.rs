//! Local search: empties a few bins, mostly wasteful ones, and packs their contents again.

use std::collections::BTreeMap;

use super::fill::FillOrder;
use super::problem::{Contents, Load, Problem, cost, worth};
use super::{exact, greedy};
use crate::rng::Rng;

const WORK: u64 = 4_000_000;
/// Steps that the exact solver may take on one neighbourhood.
const EXACT_WORK: u64 = 20_000;
/// The search ends after this many tries in a row without a gain, and sooner with few loads.
const PATIENCE: usize = 300;
/// One try moves a few bins, so the more there are, the less it can gain. With more than this
/// many, the search gives up sooner in proportion, unless it gains [`WORTHWHILE`] of the cost.
const FEW_BINS: u64 = 30;
const WORTHWHILE: f64 = 0.001;
/// How many loads the search looks at.
const FOCUS: usize = 96;

/// Returns a packing of the same items that costs no more. Stops once it costs `target`.
pub(super) fn improve(
    problem: &Problem<'_>,
    mut loads: Vec<Load>,
    values: &[f64],
    target: f64,
) -> Vec<Load> {
    let waste = |load: &Load| load.cost - worth(&load.contents, values);
    let most_wasteful_first = |a: &Load, b: &Load| waste(b).total_cmp(&waste(a));
    let mut total = cost(&loads);
    let count: u64 = loads.iter().map(|load| u64::from(load.copies)).sum();
    let credit = problem.allowed(WORK) * FEW_BINS / count.clamp(FEW_BINS, 40 * FEW_BINS);
    let (mut milestone, mut deadline) = (total, problem.work.get() + credit);
    loads.sort_by(most_wasteful_first);
    let settled = loads.split_off(loads.len().min(FOCUS));
    let bins = &problem.sampled_bins;
    let stop = problem.work.get() + problem.allowed(WORK);
    let mut rng = Rng(1);
    let mut perturbed = values.to_vec();
    let (mut misses, patience) = (0, PATIENCE.min(40 * loads.len()));
    while total > target && misses < patience && problem.work.get() < stop.min(deadline) {
        let picked = pick(&mut loads, &mut rng);
        let mut pooled = BTreeMap::new();
        for (item, count) in picked.iter().flat_map(|load| &load.contents) {
            *pooled.entry(*item).or_insert(0) += count;
        }
        let pooled: Contents = pooled.into_iter().collect();
        let before = cost(&picked);
        let repacked = exact::solve(problem, &pooled, EXACT_WORK).unwrap_or_else(|| {
            let noise = 0.5 * rng.fraction();
            for (item, _) in &pooled {
                perturbed[*item] = values[*item] * (1.0 + noise * rng.fraction());
            }
            let odds = 0.2 + 0.8 * rng.fraction();
            let tried = |bin: &usize| problem.bins[*bin].cost < before && rng.fraction() < odds;
            let some_bins: Vec<usize> = bins.iter().copied().filter(tried).collect();
            greedy::pass(
                problem,
                &pooled,
                &perturbed,
                &some_bins,
                FillOrder::ALL[rng.below(4)],
            )
        });
        problem.spend(4 * loads.len());
        let gain = before - cost(&repacked);
        misses = if gain > 1e-9 { 0 } else { misses + 1 };
        // An equally expensive packing is taken too: it moves the slack to where it may add up.
        let kept = if gain > -1e-9 { repacked } else { picked };
        total -= before - cost(&kept);
        if total < milestone * (1.0 - WORTHWHILE) {
            (milestone, deadline) = (total, problem.work.get() + credit);
        }
        for load in kept {
            match loads.iter_mut().find(|same| same.contents == load.contents) {
                Some(same) => same.copies += load.copies,
                None => {
                    let at =
                        loads.partition_point(|other| most_wasteful_first(other, &load).is_lt());
                    loads.insert(at, load);
                }
            }
        }
    }
    loads.extend(settled);
    loads
}

/// Takes up to five single bins out of `loads`, the earlier ones more likely.
fn pick(loads: &mut Vec<Load>, rng: &mut Rng) -> Vec<Load> {
    let mut picked = Vec::new();
    for _ in 0..2 + rng.below(4) {
        if loads.is_empty() {
            break;
        }
        let at = (rng.fraction().powi(2) * loads.len() as f64) as usize;
        picked.push(Load {
            copies: 1,
            ..loads[at].clone()
        });
        loads[at].copies -= 1;
        if loads[at].copies == 0 {
            loads.remove(at);
        }
    }
    picked
}
