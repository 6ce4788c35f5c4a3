//! Extra nodes for the pods that kube-scheduler would strand.
//!
//! Nothing binds pods to their planned nodes. kube-scheduler spreads the early pods over all nodes,
//! and late large ones then find the free room in pieces that are too small.

use std::cmp::Reverse;

use super::assign::Cells;
use super::bundle::bundle;
use super::layout::{Launch, Layout, Purpose};
use super::scheduler::Scheduler;
use super::stock::Stock;
use super::strategy::Strategy;
use crate::bits::BitSet;
use crate::dice::Dice;

/// The share of the pods that may be left to wait for the controller.
const TOLERATED: f64 = 0.01;
/// One pod may wait too, if a node for it would raise the cost by more than this share.
const TOO_DEAR: f64 = 0.25;
const ROUNDS: usize = 10;
/// The pods that all simulations together may schedule.
const WORK: usize = 120_000;

/// Adds allowance nodes. Returns how many pods the last simulation still left waiting, where that
/// is more than is tolerated.
pub(super) fn pad(layout: &mut Layout<'_>) -> u32 {
    let model = layout.model;
    let placed = model
        .input
        .pods
        .iter()
        .zip(&layout.waiting)
        .map(|(group, waiting)| group.count - waiting);
    let placed: Vec<(usize, u32)> = placed.enumerate().filter(|(_, count)| *count > 0).collect();
    let pods: u32 = placed.iter().map(|(_, count)| count).sum();
    if pods < 2 || layout.berths.len() < 2 {
        return 0;
    }
    let runs = (WORK / pods as usize).max(2);
    let orders = (runs / ROUNDS).clamp(1, 4);
    let tolerated = (f64::from(pods) * TOLERATED) as u32;
    let tight_cost = cost(layout);
    let mut stranded = 0;
    for _ in 0..ROUNDS.min(runs / orders) {
        let outcomes = (0..orders as u64).map(|seed| {
            let mut scheduler = Scheduler::new(layout, seed);
            let waiting = scheduler.run(&arrivals(layout, &placed, seed));
            (waiting.iter().sum::<u32>(), waiting, scheduler.layout)
        });
        let Some((count, waiting, outcome)) = outcomes.max_by_key(|outcome| outcome.0) else {
            break;
        };
        if count <= tolerated {
            return 0;
        }
        stranded = count;
        let Some(padded) = with_nodes_for(layout, outcome, waiting) else {
            break;
        };
        if stranded == 1 && cost(&padded) > tight_cost * (1.0 + TOO_DEAR) {
            break;
        }
        *layout = padded;
        stranded = 0;
    }
    stranded
}

fn cost(layout: &Layout<'_>) -> f64 {
    layout
        .launches()
        .filter_map(|(_, launch)| layout.model.offers[launch.offer].price)
        .map(crate::Usd::dollars)
        .sum()
}

/// An order in which the pods may reach the scheduler: workloads come in the input's order or, for
/// other seeds, in any, and a few at a time.
fn arrivals(layout: &Layout<'_>, placed: &[(usize, u32)], seed: u64) -> Vec<(usize, u32)> {
    let mut groups = placed.to_vec();
    if seed > 0 {
        Dice(seed).shuffle(&mut groups);
    }
    groups.sort_by_key(|(group, _)| Reverse(layout.model.input.pods[*group].pod.priority));
    groups
}

/// `layout` with empty nodes like those that the pods left `waiting` in `outcome` would need, unless
/// there can be none or they would upset the planned pods.
fn with_nodes_for<'m>(
    layout: &Layout<'m>,
    mut outcome: Layout<'m>,
    waiting: Vec<u32>,
) -> Option<Layout<'m>> {
    let model = layout.model;
    let strategy = Strategy::default();
    let stock = Stock::new(&outcome, &strategy);
    outcome.waiting = waiting;
    outcome.floors.fill(0);
    outcome.open_domains(&stock, &BitSet::empty(model.sites.len()));
    // Only the counts matter from here on, and no pod found room on these nodes.
    let (mut cells, mut parcels) = (Cells::default(), Vec::new());
    outcome.berths.truncate(model.existing.len());
    outcome
        .berths
        .iter_mut()
        .for_each(|berth| berth.free = crate::vector::Vector::default());
    for group in model.order.iter().copied() {
        if outcome.waiting[group] > 0 {
            outcome.assign(
                model.groups[group].strict(),
                outcome.waiting[group],
                (&mut cells, Some(&stock)),
                &mut parcels,
            );
        }
    }
    let (parcels, _) = bundle(&outcome, &stock, parcels);
    outcome.launch(parcels, stock, &strategy);

    let mut padded = layout.clone();
    for (index, launch) in outcome.launches() {
        let least_pods = outcome.occupants(index).pods() + outcome.berths[index].planned;
        padded.add_node(
            Launch {
                purpose: Purpose::Allowance,
                least_pods,
                ..launch
            },
            &[],
        );
    }
    (padded.berths.len() > layout.berths.len() && padded.repair().is_empty()).then_some(padded)
}
