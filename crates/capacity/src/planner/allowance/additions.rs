//! Adds empty nodes, as many as the pods that stay pending in the simulation would fill.

use std::ops::RangeInclusive;

use typed_index_collections::ti_vec;

use super::evaluator::Evaluator;
use super::reshape::MOST_RESHAPED_PODS;
use crate::index::{NodeId, ProfileSet};
use crate::model::Model;
use crate::pack::Effort;
use crate::planner::assign::TopologyCells;
use crate::planner::available::AvailableOfferings;
use crate::planner::colocate::colocate;
use crate::planner::draft::{DraftPlan, Launch, Purpose};
use crate::planner::scheduler::SimulationResult;
use crate::planner::strategy::Strategy;
use crate::vector::Vector;

/// The sets of nodes that are tried: as many as make [`PODS`] pods to simulate, within these
/// bounds.
const TRIES: RangeInclusive<usize> = 3..=12;
const PODS: usize = 60_000;

/// Adds nodes for as long as they save more than they cost.
pub(super) fn add_nodes<'m>(draft: &mut DraftPlan<'m>, evaluator: &mut Evaluator<'m>) {
    let model = draft.model;
    let mut tries = (PODS / evaluator.pods()).clamp(*TRIES.start(), *TRIES.end());
    // A small plan is reshaped afterwards, which finds the right zones by itself.
    let mut aimed_tries = if evaluator.pods() > MOST_RESHAPED_PODS {
        tries
    } else {
        0
    };
    // One in this many of the nodes is tried. Each round saves less than the one before.
    let mut strides = [1, 2];
    while tries > 0 && evaluator.pending() > 0.0 {
        let outcome = evaluator.bad_outcome();
        let full = full_profiles(model, &outcome);
        let nodes = nodes_for(draft, outcome);
        let is_aimed = |launch: &&Launch| full.contains(model.offerings[launch.offering].profile);
        if aimed_tries > 0 && (1..nodes.len()).contains(&nodes.iter().filter(is_aimed).count()) {
            aimed_tries -= 1;
            if let Some(enlarged) = better_with(draft, nodes.iter().filter(is_aimed), evaluator) {
                *draft = enlarged;
                continue;
            }
        }
        let mut strides_left = strides.into_iter().take(tries.min(nodes.len()));
        let won = strides_left.find_map(|stride| {
            tries -= 1;
            better_with(draft, nodes.iter().step_by(stride), evaluator)
        });
        let Some(enlarged) = won else { return };
        (*draft, strides) = (enlarged, [2, 4]);
    }
}

fn better_with<'a, 'm>(
    draft: &DraftPlan<'m>,
    nodes: impl Iterator<Item = &'a Launch>,
    evaluator: &mut Evaluator<'m>,
) -> Option<DraftPlan<'m>> {
    let mut enlarged = draft.clone();
    nodes.for_each(|launch| enlarged.add_node(*launch, &[]));
    // An empty node can upset a spread of the planned pods.
    (enlarged.repair().is_empty() && evaluator.accept_if_better(&enlarged)).then_some(enlarged)
}

/// The profiles at which pending pods lack nothing but room. One full zone holds up a spread in all
/// zones, and room in the others is of no help.
fn full_profiles(model: &Model<'_>, outcome: &SimulationResult<'_>) -> ProfileSet {
    let topology = &outcome.topology;
    let pending = outcome
        .waiting
        .keys()
        .filter(|group| outcome.waiting[*group] > 0);
    let variants: Vec<_> = pending.map(|group| model.required_variant(group)).collect();
    ProfileSet::from_fn(model.profiles.len(), |profile| {
        variants.iter().any(|variant| {
            let mut tallies = variant.tallies.in_domains.iter();
            variant.profiles.contains(profile)
                && tallies
                    .all(|tally| topology.admits(tally, topology.floor(tally.counter), profile))
        })
    })
}

/// The nodes that would take the pending pods, as far as they can be afforded together.
pub(super) fn nodes_for<'m>(planned: &DraftPlan<'m>, outcome: SimulationResult<'m>) -> Vec<Launch> {
    let model = planned.model;
    // Only the counts matter, since no pod found room on the nodes that there are.
    let mut draft = DraftPlan {
        model,
        nodes: planned.nodes[..model.existing.next_key()].to_vec(),
        waiting: outcome.waiting,
        topology: outcome.topology,
        floors: ti_vec![0; model.counters.len()],
        budget: planned.budget.clone(),
        excluded_zones: Vec::new(),
    };
    draft
        .nodes
        .iter_mut()
        .for_each(|node| node.free = Vector::default());
    let strategy = Strategy {
        effort: Effort::Quick,
        ..Strategy::default()
    };
    let available = AvailableOfferings::new(&draft, &strategy);
    draft.open_domains(&available, &ProfileSet::empty(model.profiles.len()), true);
    let (mut cells, mut pod_sets) = (TopologyCells::default(), Vec::new());
    for group in model.order.iter().copied() {
        if draft.waiting[group] > 0 {
            let (variant, count) = (model.groups[group].required_variant(), draft.waiting[group]);
            draft.assign(
                variant,
                count,
                (&mut cells, Some(&available)),
                &mut pod_sets,
            );
        }
    }
    let (pod_sets, _) = colocate(&draft, &available, pod_sets);
    draft.launch(pod_sets, available, &strategy);
    let empty = |(index, launch): (NodeId, Launch)| Launch {
        purpose: Purpose::Allowance,
        least_pods: draft.bound_pods(index).pods() + draft.nodes[index].planned,
        ..launch
    };
    draft.launches().map(empty).collect()
}
