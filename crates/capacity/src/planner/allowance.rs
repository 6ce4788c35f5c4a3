//! More room, for the pods that kube-scheduler would strand.
//!
//! Nothing binds pods to their planned nodes. kube-scheduler spreads the early pods over all nodes,
//! and late large ones then find the free room in pieces that are too small. Each round simulates
//! that, and takes the remedy that saves the most pods for its price: more nodes, or a larger type.

use std::cmp::Reverse;

use super::assign::Cells;
use super::budget::{Draw, counted};
use super::bundle::bundle;
use super::layout::{Launch, Layout, Purpose};
use super::scheduler::Scheduler;
use super::stock::Stock;
use super::strategy::Strategy;
use crate::bits::BitSet;
use crate::dice::Dice;
use crate::pack::Effort;
use crate::vector::{BYTES, CORES, Vector};

/// The share of the pods that may be left to wait for the controller, on average over the orders.
const TOLERATED: f64 = 0.0175;
/// One pod may wait too, if room for it would raise the cost by more than this share.
const TOO_DEAR: f64 = 0.25;
/// While the allowance stays within this share of the cost, it goes on towards [`AIMED_AT`].
const CHEAP: f64 = 0.11;
const AIMED_AT: f64 = 0.0025;
const ROUNDS: usize = 30;
/// The orders of arrival that are simulated in each round.
const ORDERS: usize = 8;
/// The pods that all simulations together may schedule.
const WORK: usize = 120_000;
/// Up to this many pods, remedies are compared before one is taken.
const CHOOSY_PODS: u32 = 400;
/// The most remedies of each sort that one round compares.
const REMEDIES: usize = 8;

/// How one simulation ended.
struct Outcome<'m> {
    stranded: u32,
    /// By group.
    waiting: Vec<u32>,
    layout: Layout<'m>,
}

/// Adds the allowance. Returns how many pods may still be left waiting, where that is more than is
/// tolerated.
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
    // Equal pods with no rule between them fill the nodes in any order.
    let uniform = placed.len() == 1 && !model.is_entangled(placed[0].0);
    if placed.is_empty() || uniform || layout.berths.len() < 2 {
        return 0;
    }
    let runs = (WORK / pods as usize).max(1);
    // A large plan needs a dozen rounds more than it needs several orders.
    let orders = (runs / 12).clamp(1, ORDERS);
    let [tolerated, aim] =
        [TOLERATED, AIMED_AT].map(|share| (f64::from(pods) * share * orders as f64) as u32);
    let tight_cost = layout.cost().dollars();
    for round in 0..ROUNDS.min(runs / orders) {
        // New orders each round, so that a remedy is not judged by the luck that chose it.
        let seeds = (round * orders) as u64..((round + 1) * orders) as u64;
        let mut outcomes: Vec<_> = seeds
            .clone()
            .map(|seed| simulate(layout, &placed, seed))
            .collect();
        let stranded: u32 = outcomes.iter().map(|outcome| outcome.stranded).sum();
        let optional = stranded <= tolerated;
        let within =
            |padded: &Layout<'_>, share: f64| padded.cost().dollars() <= tight_cost * (1.0 + share);
        if stranded <= aim || (optional && !within(layout, CHEAP)) {
            break;
        }
        // Pods that fit on the present nodes get no allowance, or every plan made while nodes boot
        // would add to the last one's.
        if layout
            .launches()
            .all(|(_, launch)| launch.purpose == Purpose::FixedPool)
        {
            return if optional {
                0
            } else {
                stranded.div_ceil(orders as u32)
            };
        }
        let enough = if optional { aim } else { tolerated };
        let welcome = |padded: &Layout<'_>| !optional || within(padded, CHEAP);
        outcomes.retain(|outcome| outcome.stranded > 0);
        outcomes.sort_by_key(|outcome| outcome.stranded);
        let middling = outcomes.swap_remove((outcomes.len() - 1) / 2);
        let needed = nodes_for(middling);
        let mut padded = with_nodes(layout, &needed).filter(welcome);
        if pods <= CHOOSY_PODS {
            let singles = outcomes
                .into_iter()
                .take(3)
                .flat_map(nodes_for)
                .chain(needed);
            let remedies = remedies(layout, singles).into_iter().chain(padded.clone());
            let rated = remedies.filter(welcome).filter_map(|remedy| {
                let left: u32 = seeds
                    .clone()
                    .map(|seed| simulate(&remedy, &placed, seed).stranded)
                    .sum();
                let saved = stranded
                    .checked_sub(left.max(enough))
                    .filter(|saved| *saved > 0)?;
                let price = remedy.cost().dollars() - layout.cost().dollars();
                // A small charge on every step keeps chance gains from winning by being cheap.
                Some((
                    f64::from(saved) / (price + 0.005 * tight_cost + 1e-6),
                    remedy,
                ))
            });
            padded = rated
                .max_by(|a, b| a.0.total_cmp(&b.0))
                .map(|best| best.1)
                .or(padded);
        }
        let few = stranded as usize <= orders;
        match padded.filter(|padded| !few || within(padded, TOO_DEAR)) {
            Some(padded) => *layout = padded,
            None if optional => break,
            None => return stranded.div_ceil(orders as u32),
        }
    }
    0
}

/// Workloads reach the scheduler in the input's order or, for other seeds than zero, in any.
fn simulate<'m>(layout: &Layout<'m>, placed: &[(usize, u32)], seed: u64) -> Outcome<'m> {
    let mut arrivals = placed.to_vec();
    if seed > 0 {
        Dice(seed).shuffle(&mut arrivals);
    }
    arrivals.sort_by_key(|(group, _)| Reverse(layout.model.input.pods[*group].pod.priority));
    let mut scheduler = Scheduler::new(layout, seed);
    let waiting = scheduler.run(&arrivals);
    Outcome {
        stranded: waiting.iter().sum(),
        waiting,
        layout: scheduler.layout,
    }
}

/// The nodes that would take the stranded pods, as far as they can be afforded together.
fn nodes_for(
    Outcome {
        waiting,
        mut layout,
        ..
    }: Outcome<'_>,
) -> Vec<Launch> {
    let model = layout.model;
    let strategy = Strategy {
        effort: Effort::Quick,
        ..Strategy::default()
    };
    let stock = Stock::new(&layout, &strategy);
    layout.waiting = waiting;
    layout.floors.fill(0);
    layout.open_domains(&stock, &BitSet::empty(model.sites.len()));
    // Only the counts matter from here on, since no pod found room on these nodes.
    layout.berths.truncate(model.existing.len());
    layout
        .berths
        .iter_mut()
        .for_each(|berth| berth.free = Vector::default());
    let (mut cells, mut parcels) = (Cells::default(), Vec::new());
    for group in model.order.iter().copied() {
        if layout.waiting[group] > 0 {
            layout.assign(
                model.groups[group].strict(),
                layout.waiting[group],
                (&mut cells, Some(&stock)),
                &mut parcels,
            );
        }
    }
    let (parcels, _) = bundle(&layout, &stock, parcels);
    layout.launch(parcels, stock, &strategy);
    let empty = |(index, launch): (usize, Launch)| {
        let least_pods = layout.occupants(index).pods() + layout.berths[index].planned;
        Launch {
            purpose: Purpose::Allowance,
            least_pods,
            ..launch
        }
    };
    layout.launches().map(empty).collect()
}

/// `layout` with these empty nodes, unless they would upset a spread of the planned pods.
fn with_nodes<'m>(layout: &Layout<'m>, nodes: &[Launch]) -> Option<Layout<'m>> {
    let mut padded = layout.clone();
    nodes
        .iter()
        .for_each(|launch| padded.add_node(*launch, &[]));
    (!nodes.is_empty() && padded.repair().is_empty()).then_some(padded)
}

/// `layout` with one of `singles` added, or with one node of a larger type.
fn remedies<'m>(layout: &Layout<'m>, singles: impl Iterator<Item = Launch>) -> Vec<Layout<'m>> {
    let model = layout.model;
    let mut singles: Vec<Launch> = singles.collect();
    singles.sort_by_key(|launch| launch.offer);
    singles.dedup_by_key(|launch| launch.offer);
    let mut upgrades = Vec::new();
    for (index, launch) in layout
        .launches()
        .filter(|(_, launch)| launch.purpose != Purpose::FixedPool)
    {
        let price = |offer: usize| model.offers[offer].price.unwrap_or_default().0;
        let larger = [CORES, BYTES]
            .into_iter()
            .filter_map(|at| larger_type(layout, (index, launch), at));
        upgrades.extend(larger.map(|offer| {
            (
                price(offer).saturating_sub(price(launch.offer)),
                launch.offer,
                offer,
                index,
            )
        }));
    }
    upgrades.sort_unstable();
    upgrades.dedup_by_key(|upgrade| (upgrade.1, upgrade.2));
    let upgraded = upgrades
        .into_iter()
        .take(REMEDIES)
        .map(|(_, from, offer, index)| {
            let mut upgraded = layout.clone();
            if let Some(launch) = &mut upgraded.berths[index].launch {
                (launch.offer, launch.tight_offer) = (offer, launch.tight_offer.or(Some(from)));
            }
            upgraded.refurnish(index, &layout.berths[index].shares);
            upgraded.recount();
            upgraded
        });
    let added = singles
        .into_iter()
        .take(REMEDIES)
        .filter_map(|launch| with_nodes(layout, &[launch]));
    added.chain(upgraded).collect()
}

/// The cheapest affordable offer that could replace a node and has clearly more of one dimension.
fn larger_type(
    layout: &Layout<'_>,
    (index, launch): (usize, Launch),
    more_of: usize,
) -> Option<usize> {
    let (model, berth) = (layout.model, &layout.berths[index]);
    let (present, load) = (&model.offers[launch.offer], berth.load(model));
    let pods = (model.daemons[berth.site].pods() + berth.planned).max(launch.least_pods);
    let limits = &layout.budget.limits[model.locations[present.location].pool];
    model.site_offers[berth.site]
        .iter()
        .copied()
        .filter(|offer| *offer > launch.offer)
        .find(|offer| {
            let offer = &model.offers[*offer];
            let growth = || {
                Draw::reserving(model, offer, launch.subnet, pods).beyond(layout.draw(index, 0, 0))
            };
            !offer.blocked
                && offer.price.is_some()
                && offer.is_exotic() <= present.is_exotic()
                && offer.usable[more_of] >= 1.4 * present.usable[more_of]
                && [CORES, BYTES]
                    .iter()
                    .all(|at| offer.usable[*at] >= 0.9 * present.usable[*at])
                && load.fits(&offer.usable)
                && super::layout::full_pods(model, offer, 0) >= pods
                && limits.iter().all(|(name, left)| {
                    counted(offer, name) - counted(present, name) <= left.max(0)
                })
                && layout.budget.room.affords(growth())
        })
}
