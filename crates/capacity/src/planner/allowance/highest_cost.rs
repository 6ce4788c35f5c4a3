//! What a plan may come to cost, once the controller has served the pods that kube-scheduler left
//! pending in spite of the allowance.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use typed_index_collections::ti_vec;

use super::additions::nodes_for;
use crate::Usd;
use crate::index::GroupId;
use crate::planner::draft::DraftPlan;
use crate::planner::scheduler::{ArrivalOrder, Scheduler, SimulationResult};

/// The most orders of arrival that are simulated, and the most pods in them all.
const ORDERS: usize = 2000;
const PODS: usize = 60_000;
/// Mixing single pods is slow, and beyond this many it evens out.
const MOST_MIXED_PODS: usize = 1000;
/// So many different sets of pending pods are priced, the largest first.
const PRICED: usize = 6;
/// Up to this many pending workloads are each given nodes of their own, since they may reach the
/// controller in different batches.
const SEPARATE_WORKLOADS: usize = 4;

/// The most that further nodes cost in any of the simulated orders of arrival.
pub(super) fn of_further_nodes<'m>(draft: &DraftPlan<'m>, placed: &[(GroupId, u32)]) -> Usd {
    let model = draft.model;
    let pods: usize = placed.iter().map(|(_, count)| *count as usize).sum();
    let mut scheduler = Scheduler::new(draft);
    let mut outcomes = BTreeMap::new();
    for number in 0..(PODS / pods).clamp(1, ORDERS) as u64 {
        let arrivals = match number % 2 {
            _ if pods > MOST_MIXED_PODS => ArrivalOrder::new(model, placed, number),
            0 => ArrivalOrder::new(model, placed, number / 2),
            _ => ArrivalOrder::pod_by_pod(model, placed, number),
        };
        if scheduler.run(&arrivals.with_inexact_scores()) > 0 {
            let outcome = scheduler.outcome();
            outcomes.insert(outcome.waiting.raw.clone(), outcome);
        }
    }
    let mut outcomes: Vec<_> = outcomes.into_values().collect();
    outcomes.sort_by_cached_key(|outcome| Reverse(size(draft, outcome).to_bits()));
    let costs = outcomes
        .iter()
        .take(PRICED)
        .map(|outcome| cost(draft, outcome));
    costs.max().unwrap_or_default()
}

/// How many of the plan's first node the pending pods would fill, plus one for each workload.
fn size(draft: &DraftPlan<'_>, outcome: &SimulationResult<'_>) -> f64 {
    let model = draft.model;
    let room = match draft.launches().next() {
        Some((_, launch)) => &model.offerings[launch.offering].usable,
        None => &model.existing.raw[0].room,
    };
    let pending = outcome.waiting.iter_enumerated();
    let sizes = pending
        .filter(|(_, count)| **count > 0)
        .map(|(group, count)| {
            1.0 + f64::from(*count) * model.required_variant(group).need.share_of(room).min(1.0)
        });
    sizes.sum()
}

/// What the nodes for the pending pods cost.
fn cost<'m>(draft: &DraftPlan<'m>, outcome: &SimulationResult<'m>) -> Usd {
    let serve = |waiting| -> Usd {
        let topology = outcome.topology.clone();
        let nodes = nodes_for(draft, SimulationResult { waiting, topology });
        let prices = nodes
            .iter()
            .filter_map(|launch| draft.model.offerings[launch.offering].price);
        prices.sum()
    };
    let pending: Vec<_> = (outcome.waiting.iter_enumerated())
        .filter(|(_, count)| **count > 0)
        .collect();
    let together = serve(outcome.waiting.clone());
    if !(2..=SEPARATE_WORKLOADS).contains(&pending.len()) {
        return together;
    }
    let alone = pending.into_iter().map(|(group, count)| {
        let mut waiting = ti_vec![0; outcome.waiting.len()];
        waiting[group] = *count;
        serve(waiting)
    });
    together.max(alone.sum())
}
