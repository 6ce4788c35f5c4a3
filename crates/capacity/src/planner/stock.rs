//! The offers that can still be afforded, ranked.

use std::cmp::Reverse;

use super::budget::{Budget, Draw, counted, largest};
use super::layout::{Layout, full_pods};
use super::strategy::Strategy;
use crate::CapacityType;
use crate::bits::BitSet;
use crate::model::{Location, Model, Offer};
use crate::vector::{SLOTS, Vector, WIDTH};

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
    /// It lacks the offers that are dearer than one which holds all of this.
    demand: Vector,
}

impl Stock {
    /// The offers of the pools that grow with demand, for the pods that wait.
    pub(super) fn new(layout: &Layout<'_>, strategy: &Strategy) -> Self {
        let model = layout.model;
        let mut demand = Vector::default();
        for (group, count) in layout.waiting.iter().enumerate() {
            demand.add(&model.strict(group).need, (*count).into());
        }
        let grows = |pool: usize| model.input.pools[pool].replicas.is_none();
        Self::of(layout, strategy, grows, demand)
    }

    /// Every offer of one pool.
    pub(super) fn of_pool(layout: &Layout<'_>, pool: usize) -> Self {
        let endless = Vector([f64::INFINITY; WIDTH]);
        Self::of(layout, &Strategy::default(), |other| other == pool, endless)
    }

    /// The offers that can still be afforded, for no more than the same demand.
    pub(super) fn renewed(&self, layout: &Layout<'_>, strategy: &Strategy) -> Self {
        let grows = |pool: usize| layout.model.input.pools[pool].replicas.is_none();
        Self::of(layout, strategy, grows, self.demand)
    }

    fn of(
        layout: &Layout<'_>,
        strategy: &Strategy,
        wanted: impl Fn(usize) -> bool,
        demand: Vector,
    ) -> Self {
        let model = layout.model;
        let mut roomiest = vec![0; model.input.pools.len()];
        let by_site = model.sites.iter().enumerate().map(|(index, site)| {
            let location = site.location.map(|location| &model.locations[location]);
            let open =
                |at: &&Location| wanted(at.pool) && !strategy.shunned_zones.contains(&at.zone);
            let Some(location) = location.filter(open) else {
                return Vec::new();
            };
            let entries = affordable(layout, strategy, index, &demand);
            let addresses = entries.iter().map(|entry| entry.addresses);
            roomiest[location.pool] = addresses.fold(roomiest[location.pool], u32::max);
            entries
        });
        let mut by_site: Vec<Vec<Stocked>> = by_site.collect();
        for entries in &mut by_site {
            for entry in entries.iter_mut() {
                let pool = model.locations[model.offers[entry.offer].location].pool;
                entry.tier.cramped &= entry.addresses < roomiest[pool] / 2;
            }
            if !entries.is_sorted_by_key(Stocked::rank) {
                entries.sort_by_cached_key(Stocked::rank);
            }
        }
        Self { by_site, demand }
    }

    /// No offer at all.
    pub(super) fn empty(model: &Model<'_>) -> Self {
        Self {
            by_site: model.sites.iter().map(|_| Vec::new()).collect(),
            demand: Vector::default(),
        }
    }

    pub(super) fn get(&self, model: &Model<'_>, offer: usize) -> Option<&Stocked> {
        let mut entries = self.by_site[model.offers[offer].site].iter();
        entries.find(|entry| entry.offer == offer)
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

/// A site's offers that the budget allows, up to the first plain one that holds all of `demand`.
fn affordable(
    layout: &Layout<'_>,
    strategy: &Strategy,
    site: usize,
    demand: &Vector,
) -> Vec<Stocked> {
    let (model, budget) = (layout.model, &layout.budget);
    let mut entries = Vec::new();
    for index in model.site_offers[site].iter().copied() {
        let offer = &model.offers[index];
        if offer.blocked || !budget.allows(model, offer) {
            continue;
        }
        let Some((slots, addresses, capped)) = affordable_slots(model, budget, offer) else {
            continue;
        };
        let mut room = offer.usable;
        room[SLOTS] = room[SLOTS].min(slots.into());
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
        entries.push(entry);
        let by_price = strategy.thrift.is_none() && !(tier.cramped || tier.unpriced || tier.exotic);
        if by_price && demand.fits(&room) {
            break;
        }
    }
    entries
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

/// What a node counts for when plans are compared.
pub(super) fn cost(model: &Model<'_>, offer: &Offer<'_>) -> f64 {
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
