//! Empty nodes, as many as the stranded pods would fill.

use std::ops::RangeInclusive;

use super::judge::Judge;
use super::reshape::MOST_RESHAPED_PODS;
use crate::bits::BitSet;
use crate::model::Model;
use crate::pack::Effort;
use crate::planner::assign::Cells;
use crate::planner::bundle::bundle;
use crate::planner::layout::{Launch, Layout, Purpose};
use crate::planner::scheduler::Outcome;
use crate::planner::stock::Stock;
use crate::planner::strategy::Strategy;
use crate::vector::Vector;

/// The sets of nodes that are tried: as many as make [`PODS`] pods to simulate, within these bounds.
const TRIES: RangeInclusive<usize> = 3..=12;
const PODS: usize = 60_000;

/// Adds nodes for as long as they save more than they cost.
pub(super) fn add_nodes<'m>(layout: &mut Layout<'m>, judge: &mut Judge<'m>) {
    let model = layout.model;
    let mut tries = (PODS / judge.pods()).clamp(*TRIES.start(), *TRIES.end());
    // A small plan is reshaped afterwards, which finds the right zones by itself.
    let mut aimed_tries = if judge.pods() > MOST_RESHAPED_PODS {
        tries
    } else {
        0
    };
    // One in this many of the nodes is tried. Each round saves less than the one before.
    let mut strides = [1, 2];
    while tries > 0 && judge.stranded() > 0.0 {
        let outcome = judge.bad_outcome();
        let full = full_sites(model, &outcome);
        let nodes = nodes_for(layout, outcome);
        let is_aimed = |launch: &&Launch| full.contains(model.offers[launch.offer].site);
        if aimed_tries > 0 && (1..nodes.len()).contains(&nodes.iter().filter(is_aimed).count()) {
            aimed_tries -= 1;
            if let Some(padded) = better_with(layout, nodes.iter().filter(is_aimed), judge) {
                *layout = padded;
                continue;
            }
        }
        let mut strides_left = strides.into_iter().take(tries.min(nodes.len()));
        let won = strides_left.find_map(|stride| {
            tries -= 1;
            better_with(layout, nodes.iter().step_by(stride), judge)
        });
        let Some(padded) = won else { return };
        (*layout, strides) = (padded, [2, 4]);
    }
}

fn better_with<'a, 'm>(
    layout: &Layout<'m>,
    nodes: impl Iterator<Item = &'a Launch>,
    judge: &mut Judge<'m>,
) -> Option<Layout<'m>> {
    let mut padded = layout.clone();
    nodes.for_each(|launch| padded.add_node(*launch, &[]));
    // An empty node can upset a spread of the planned pods.
    (padded.repair().is_empty() && judge.challenge(&padded)).then_some(padded)
}

/// The sites at which stranded pods lack nothing but room. One full zone holds up a spread in all
/// zones, and room in the others is of no help.
fn full_sites(model: &Model<'_>, outcome: &Outcome<'_>) -> BitSet {
    let tallies = &outcome.tallies;
    let stranded = (0..outcome.waiting.len()).filter(|group| outcome.waiting[*group] > 0);
    let kinds: Vec<_> = stranded.map(|group| model.strict(group)).collect();
    BitSet::from_fn(model.sites.len(), |site| {
        kinds.iter().any(|kind| {
            let mut marks = kind.marks.wide.iter();
            kind.sites.contains(site)
                && marks.all(|mark| tallies.admits(mark, tallies.floor(mark.counter), site))
        })
    })
}

/// The nodes that would take the stranded pods, as far as they can be afforded together.
fn nodes_for<'m>(planned: &Layout<'m>, outcome: Outcome<'m>) -> Vec<Launch> {
    let model = planned.model;
    // Only the counts matter, since no pod found room on the nodes that there are.
    let mut layout = Layout {
        model,
        berths: planned.berths[..model.existing.len()].to_vec(),
        waiting: outcome.waiting,
        tallies: outcome.tallies,
        floors: vec![0; model.counters.len()],
        budget: planned.budget.clone(),
    };
    layout
        .berths
        .iter_mut()
        .for_each(|berth| berth.free = Vector::default());
    let strategy = Strategy {
        effort: Effort::Quick,
        ..Strategy::default()
    };
    let stock = Stock::new(&layout, &strategy);
    layout.open_domains(&stock, &BitSet::empty(model.sites.len()));
    let (mut cells, mut parcels) = (Cells::default(), Vec::new());
    for group in model.order.iter().copied() {
        if layout.waiting[group] > 0 {
            let (kind, count) = (model.groups[group].strict(), layout.waiting[group]);
            layout.assign(kind, count, (&mut cells, Some(&stock)), &mut parcels);
        }
    }
    let (parcels, _) = bundle(&layout, &stock, parcels);
    layout.launch(parcels, stock, &strategy);
    let empty = |(index, launch): (usize, Launch)| Launch {
        purpose: Purpose::Allowance,
        least_pods: layout.occupants(index).pods() + layout.berths[index].planned,
        ..launch
    };
    layout.launches().map(empty).collect()
}
