//! The offers that can still be afforded, ranked.

use std::cmp::Reverse;

use super::budget::{Budget, Draw, counted, largest};
use super::layout::{Layout, full_pods};
use super::strategy::Strategy;
use crate::CapacityType;
use crate::bits::BitSet;
use crate::model::{Model, Offer};
use crate::vector::{SLOTS, Vector};

/// Dollars added to each node's price, so that of equally dear plans the one with fewer nodes wins.
const NODE_NUDGE: f64 = 2e-5;
/// A subnet with fewer addresses than this is tight even for a node that it can serve in full.
const FEW_ADDRESSES: u32 = 32;

/// What outranks price. An offer is used only for pods that no offer of a lower tier can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tier {
    /// Its subnet is tight, and the pool has a far roomier one.
    pub(super) cramped: bool,
    weight: Reverse<i32>,
    unpriced: bool,
    exotic: bool,
}

pub(super) struct Stocked {
    pub(super) offer: usize,
    /// With no more pod slots than its roomiest subnet can serve.
    pub(super) room: Vector,
    pub(super) tier: Tier,
    pub(super) cost: f64,
    /// Addresses left in that subnet.
    pub(super) addresses: u32,
}

impl Stocked {
    /// The lower the better.
    pub(super) fn rank(&self) -> (Tier, u64, Reverse<u32>) {
        (self.tier, self.cost.to_bits(), Reverse(self.addresses))
    }
}

pub(super) struct Stock {
    /// By site, ordered by rank.
    pub(super) by_site: Vec<Vec<Stocked>>,
}

impl Stock {
    /// The offers of the pools that grow with demand.
    pub(super) fn new(layout: &Layout<'_>, strategy: &Strategy) -> Self {
        let model = layout.model;
        let on_demand = |offer: &Offer<'_>| model.pool(offer).replicas.is_none();
        Self::of(layout, strategy, on_demand)
    }

    pub(super) fn of(
        layout: &Layout<'_>,
        strategy: &Strategy,
        wanted: impl Fn(&Offer<'_>) -> bool,
    ) -> Self {
        let (model, budget) = (layout.model, &layout.budget);
        let mut roomiest = vec![0; model.input.pools.len()];
        let mut stocked = Vec::new();
        for (index, offer) in model.offers.iter().enumerate() {
            let location = &model.locations[offer.location];
            let shunned = strategy.shunned_zones.contains(&location.zone);
            if offer.blocked || shunned || !wanted(offer) || !budget.allows(model, offer) {
                continue;
            }
            let Some((slots, addresses, capped)) = affordable_slots(model, budget, offer) else {
                continue;
            };
            let mut room = offer.usable;
            room[SLOTS] = room[SLOTS].min(slots.into());
            roomiest[location.pool] = roomiest[location.pool].max(addresses);
            let tier = Tier {
                cramped: capped || addresses < FEW_ADDRESSES,
                weight: Reverse(model.pool(offer).weight),
                unpriced: offer.price.is_none(),
                exotic: offer.is_exotic(),
            };
            let mut entry = Stocked {
                offer: index,
                room,
                tier,
                cost: cost(model, offer),
                addresses,
            };
            if let Some(typical) = &strategy.thrift {
                entry.cost = scarcity(model, budget, &entry, typical) + 1e-4 * entry.cost;
            }
            stocked.push(entry);
        }
        let mut by_site: Vec<Vec<Stocked>> = model.sites.iter().map(|_| Vec::new()).collect();
        for mut entry in stocked {
            let offer = &model.offers[entry.offer];
            entry.tier.cramped &=
                entry.addresses < roomiest[model.locations[offer.location].pool] / 2;
            by_site[offer.site].push(entry);
        }
        by_site
            .iter_mut()
            .for_each(|entries| entries.sort_by_key(Stocked::rank));
        Self { by_site }
    }

    /// The best offer at each of these sites that has room for `need`.
    pub(super) fn fitting(&self, sites: &BitSet, need: &Vector) -> impl Iterator<Item = &Stocked> {
        sites.iter().filter_map(|site| {
            self.by_site[site]
                .iter()
                .find(|entry| need.fits(&entry.room))
        })
    }

    pub(super) fn best(&self, sites: &BitSet, need: &Vector) -> Option<&Stocked> {
        self.fitting(sites, need).min_by_key(|entry| entry.rank())
    }
}

/// In the offer's roomiest subnet: the planned pods that it can serve, its addresses, and whether
/// that caps the node. `None` if not even the DaemonSets can be served.
fn affordable_slots(
    model: &Model<'_>,
    budget: &Budget,
    offer: &Offer<'_>,
) -> Option<(u32, u32, bool)> {
    if !Vector::default().fits(&offer.usable) {
        return None;
    }
    let daemons = model.daemons[offer.site].pods();
    let slots = offer.usable[SLOTS] as u32;
    let in_subnet = |subnet: &Option<usize>| {
        if subnet.is_none() {
            return Some((slots, u32::MAX, false));
        }
        let draw = |pods: u32| Draw::reserving(model, offer, *subnet, daemons + pods);
        let least = Some(draw(0)).filter(|least| budget.room.affords(*least))?;
        let served = largest(0, slots, |pods| budget.room.affords(draw(pods)));
        Some((
            served,
            budget.room.for_pods(least),
            daemons + served < full_pods(model, offer, 0).min(daemons + slots),
        ))
    };
    model.locations[offer.location]
        .subnets
        .iter()
        .filter_map(in_subnet)
        .max()
}

fn cost(model: &Model<'_>, offer: &Offer<'_>) -> f64 {
    // Unpriced types are only ever compared with each other, so their size stands in.
    let size = f64::from(offer.instance.vcpus) + f64::from(offer.instance.memory_mib) / 8192.0;
    let dollars = offer.price.map_or(size / 30.0, crate::Usd::dollars);
    // Spot with no known price is planned at the on-demand price, and is in truth cheaper.
    let spot = model.locations[offer.location].capacity_type == CapacityType::Spot;
    dollars + if spot { NODE_NUDGE * 0.9 } else { NODE_NUDGE }
}

/// The largest part of what is left of a limit or of the subnets that such a node takes, when it
/// is filled with `typical` pods.
fn scarcity(model: &Model<'_>, budget: &Budget, entry: &Stocked, typical: &Vector) -> f64 {
    let offer = &model.offers[entry.offer];
    let location = &model.locations[offer.location];
    let pods = model.daemons[offer.site].pods() + typical.times_in(&entry.room).max(1);
    let addresses = Draw::reserving(model, offer, None, pods).total();
    let all_addresses: f64 = budget.room.0.iter().map(|left| f64::from(left.total)).sum();
    let of_subnets = if budget.room.0.is_empty() {
        0.0
    } else {
        f64::from(addresses) / all_addresses.max(1.0)
    };
    let limits = budget.limits[location.pool].iter();
    limits
        .map(|(name, left)| counted(offer, name) as f64 / left.max(1) as f64)
        .fold(of_subnets, f64::max)
}
