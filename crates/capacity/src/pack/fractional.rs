//! What items would cost if they could be split across bins: a lower bound, and a guide for the
//! heuristics.

use rustc_hash::FxHashMap;

use super::problem::{Bin, Problem};
use super::simplex::{Column, CoveringProgram};
use crate::vector::{Vector, WIDTH};

/// Prices for each dimension at which no bin's room is worth more than its cost, and `demand` is
/// worth the most. So no bins that hold the demand cost less than it is worth.
pub(crate) fn resource_prices(demand: &Vector, bins: &[(Vector, f64)]) -> Vector {
    let offered = |at: &usize| demand[*at] > 0.0 && bins.iter().any(|(room, _)| room[*at] > 0.0);
    let dimensions: Vec<usize> = (0..WIDTH).filter(offered).collect();
    let part = |room: &Vector, at: usize| (room[at] / demand[at]).min(1.0);
    // Each row starts with what its dimension alone would cost, doubled so that this column leaves
    // the basis.
    let alone = |at: usize| {
        bins.iter()
            .map(|(room, cost)| cost / part(room, at))
            .fold(f64::MAX, f64::min)
    };
    let rows: Vec<_> = dimensions
        .iter()
        .map(|at| (1.0, 1.0, 2.0 * alone(*at)))
        .collect();
    let mut program = CoveringProgram::new(&rows);
    for (room, cost) in bins {
        let entries = dimensions
            .iter()
            .map(|at| part(room, *at))
            .enumerate()
            .collect();
        program.add(Column {
            cost: *cost,
            entries,
        });
    }
    program.optimise();
    let mut prices = Vector::default();
    for (at, dual) in dimensions.iter().zip(program.duals()) {
        prices[*at] = dual.max(0.0) / demand[*at];
    }
    // Rounding must not lift the bound.
    let excess = bins
        .iter()
        .map(|(room, cost)| room.zip(demand, f64::min).dot(&prices) / cost);
    let excess = excess.fold(1.0, f64::max);
    Vector(prices.0.map(|price| price / excess))
}

/// A fair cost for one of each item, and a lower bound on the whole.
pub(super) fn values(problem: &Problem<'_>) -> (Vec<f64>, f64) {
    let mut total = Vector::default();
    for item in problem.items {
        total.add(&item.need, f64::from(item.count));
    }
    let bins: Vec<_> = problem
        .bins
        .iter()
        .map(|bin| (bin.room, bin.cost))
        .collect();
    let prices = resource_prices(&total, &bins);
    let mut known = FxHashMap::default();
    let values = problem.items.iter().map(|item| {
        *known.entry(item.shape).or_insert_with(|| {
            // A dimension that is free on average still costs an item that has much of it.
            let share = |bin: &Bin<'_>| {
                (bin.accepts.contains(item.class) && item.need.fits(&bin.room))
                    .then(|| bin.cost * item.need.share_of(&bin.room))
            };
            let sampled = problem.sampled_bins.iter().map(|bin| &problem.bins[*bin]);
            let alone = sampled.filter_map(share).reduce(f64::min);
            let alone = alone.or_else(|| problem.bins.iter().find_map(share));
            0.8 * item.need.dot(&prices) + 0.2 * alone.unwrap_or(0.0)
        })
    });
    (values.collect(), total.dot(&prices))
}
