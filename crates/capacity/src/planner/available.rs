//! The offerings that can still be afforded, ranked.

use std::cmp::Reverse;

use typed_index_collections::{TiVec, ti_vec};

use super::budget::{AddressDemand, Budget, counted, largest};
use super::draft::{DraftPlan, full_pods};
use super::strategy::Strategy;
use crate::CapacityType;
use crate::index::{OfferingId, PoolId, ProfileId, ProfileSet, SubnetId};
use crate::model::{Location, Model, Offering};
use crate::vector::{POD_SLOTS, Vector, WIDTH};

/// Dollars added to each node's price, so that of equally expensive plans the one with fewer nodes
/// wins.
const NODE_NUDGE: f64 = 2e-5;
/// A subnet with fewer addresses than this is tight even for a node that it can serve in full.
const FEW_ADDRESSES: u32 = 32;

/// What outranks price. An offering is used only for pods that no offering of a lower tier can
/// take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tier {
    /// Whether its subnet has few addresses left, while the pool has a subnet with far more.
    pub(super) short_of_addresses: bool,
    weight: Reverse<i32>,
    unpriced: bool,
    exotic: bool,
    /// Whether neither a capacity reservation nor a commitment pays for it.
    pub(super) uncovered: bool,
}

/// An offering that the budget allows, with what it is ranked by.
pub(super) struct RankedOffering {
    pub(super) offering: OfferingId,
    /// Its usable room, with no more pod slots than its roomiest subnet has addresses for.
    pub(super) room: Vector,
    pub(super) tier: Tier,
    pub(super) cost: f64,
    /// Addresses left in that subnet.
    pub(super) addresses: u32,
}

impl RankedOffering {
    /// The lower the better.
    pub(super) fn rank(&self) -> (Tier, u64, Reverse<u32>) {
        (self.tier, self.cost.to_bits(), Reverse(self.addresses))
    }
}

/// The offerings that can be launched within the pools' limits and the subnets' addresses.
pub(super) struct AvailableOfferings {
    /// The offerings of each profile, the best first.
    pub(super) by_profile: TiVec<ProfileId, Vec<RankedOffering>>,
    /// The need of all waiting pods. Once an offering can hold all of it, the more expensive ones
    /// of its profile are left out.
    demand: Vector,
}

impl AvailableOfferings {
    /// The offerings of the pools that grow with demand, for the pods that wait.
    pub(super) fn new(draft: &DraftPlan<'_>, strategy: &Strategy) -> Self {
        let model = draft.model;
        let mut demand = Vector::default();
        for (group, count) in draft.waiting.iter_enumerated() {
            demand.add(&model.required_variant(group).need, (*count).into());
        }
        let grows = |pool: PoolId| model.pools[pool].replicas.is_none();
        Self::of(draft, strategy, grows, demand)
    }

    /// Every offering of one pool.
    pub(super) fn of_pool(draft: &DraftPlan<'_>, pool: PoolId) -> Self {
        let endless = Vector([f64::INFINITY; WIDTH]);
        Self::of(draft, &Strategy::default(), |other| other == pool, endless)
    }

    /// The offerings that can still be afforded, for no more than the same demand.
    pub(super) fn renewed(&self, draft: &DraftPlan<'_>, strategy: &Strategy) -> Self {
        let grows = |pool: PoolId| draft.model.pools[pool].replicas.is_none();
        Self::of(draft, strategy, grows, self.demand)
    }

    fn of(
        draft: &DraftPlan<'_>,
        strategy: &Strategy,
        wanted: impl Fn(PoolId) -> bool,
        demand: Vector,
    ) -> Self {
        let model = draft.model;
        let mut roomiest = ti_vec![0; model.input.pools.len()];
        let by_profile = model.profiles.iter_enumerated().map(|(index, profile)| {
            let location = profile.location.map(|location| &model.locations[location]);
            let open =
                |at: &&Location| wanted(at.pool) && !strategy.excluded_zones.contains(&at.zone);
            let Some(location) = location.filter(open) else {
                return Vec::new();
            };
            let entries = affordable(draft, strategy, index, &demand);
            let addresses = entries.iter().map(|entry| entry.addresses);
            roomiest[location.pool] = addresses.fold(roomiest[location.pool], u32::max);
            entries
        });
        let mut by_profile: TiVec<ProfileId, Vec<RankedOffering>> = by_profile.collect();
        for entries in &mut by_profile {
            for entry in entries.iter_mut() {
                let pool = model.locations[model.offerings[entry.offering].location].pool;
                entry.tier.short_of_addresses &= entry.addresses < roomiest[pool] / 2;
            }
            if !entries.is_sorted_by_key(RankedOffering::rank) {
                entries.sort_by_cached_key(RankedOffering::rank);
            }
        }
        Self { by_profile, demand }
    }

    /// No offering at all.
    pub(super) fn empty(model: &Model<'_>) -> Self {
        Self {
            by_profile: model.profiles.iter().map(|_| Vec::new()).collect(),
            demand: Vector::default(),
        }
    }

    pub(super) fn get(&self, model: &Model<'_>, offering: OfferingId) -> Option<&RankedOffering> {
        let mut entries = self.by_profile[model.offerings[offering].profile].iter();
        entries.find(|entry| entry.offering == offering)
    }

    /// The best offering at each of these profiles that has room for `need`.
    pub(super) fn fitting(
        &self,
        profiles: &ProfileSet,
        need: &Vector,
    ) -> impl Iterator<Item = &RankedOffering> {
        profiles.iter().filter_map(|profile| {
            self.by_profile[profile]
                .iter()
                .find(|entry| need.fits(&entry.room))
        })
    }

    pub(super) fn best(&self, profiles: &ProfileSet, need: &Vector) -> Option<&RankedOffering> {
        self.fitting(profiles, need)
            .min_by_key(|entry| entry.rank())
    }
}

/// A profile's offerings that the budget allows, the cheapest first. The list ends at the first
/// ordinary one that holds all of `demand`.
fn affordable(
    draft: &DraftPlan<'_>,
    strategy: &Strategy,
    profile: ProfileId,
    demand: &Vector,
) -> Vec<RankedOffering> {
    let (model, budget) = (draft.model, &draft.budget);
    let mut entries = Vec::new();
    for index in model.profile_offerings[profile].iter().copied() {
        let offering = &model.offerings[index];
        if offering.blocked || !budget.allows(model, offering) {
            continue;
        }
        let Some((slots, addresses, capped)) = affordable_slots(model, budget, offering) else {
            continue;
        };
        let mut room = offering.usable;
        room[POD_SLOTS] = room[POD_SLOTS].min(slots.into());
        let tier = Tier {
            short_of_addresses: capped || addresses < FEW_ADDRESSES,
            weight: Reverse(model.pool(offering).weight),
            unpriced: offering.price.is_none(),
            exotic: offering.is_exotic(),
            uncovered: !budget.prepaid.covers(model, offering),
        };
        let mut entry = RankedOffering {
            offering: index,
            room,
            tier,
            cost: cost(model, offering),
            addresses,
        };
        if let Some(typical) = &strategy.spare_capacity_for {
            entry.cost = scarcity(model, budget, &entry, typical) + 1e-4 * entry.cost;
        }
        entries.push(entry);
        let by_price = strategy.spare_capacity_for.is_none()
            && !(tier.short_of_addresses || tier.unpriced || tier.exotic);
        let location = &model.locations[offering.location];
        let may_be_outranked = tier.uncovered && budget.prepaid.may_cover(model, location);
        if by_price && !may_be_outranked && demand.fits(&room) {
            break;
        }
    }
    entries
}

/// In the offering's roomiest subnet: the planned pods that it can serve, its addresses, and
/// whether that caps the node. `None` if not even the DaemonSets can be served.
fn affordable_slots(
    model: &Model<'_>,
    budget: &Budget,
    offering: &Offering<'_>,
) -> Option<(u32, u32, bool)> {
    if !Vector::default().fits(&offering.usable) {
        return None;
    }
    let daemons = model.daemons[offering.profile].pods();
    let slots = offering.usable[POD_SLOTS] as u32;
    let in_subnet = |subnet: &Option<SubnetId>| {
        if subnet.is_none() {
            return Some((slots, u32::MAX, false));
        }
        let address_demand =
            |pods: u32| AddressDemand::reserving(model, offering, *subnet, daemons + pods);
        let least =
            Some(address_demand(0)).filter(|least| budget.free_if_capped.affords(*least))?;
        let served = largest(0, slots, |pods| {
            budget.free_if_capped.affords(address_demand(pods))
        });
        Some((
            served,
            budget.free_if_capped.for_pods(least),
            daemons + served < full_pods(model, offering, 0).min(daemons + slots),
        ))
    };
    model.locations[offering.location]
        .subnets
        .iter()
        .filter_map(in_subnet)
        .max()
}

/// What a node counts for when plans are compared.
pub(super) fn cost(model: &Model<'_>, offering: &Offering<'_>) -> f64 {
    // Unpriced types are only ever compared with each other, so their size stands in.
    let size =
        f64::from(offering.instance.vcpus) + f64::from(offering.instance.memory_mib) / 8192.0;
    let dollars = offering.price.map_or(size / 30.0, crate::Usd::dollars);
    // Spot with no known price is planned at the on-demand price, and is in truth cheaper.
    let spot = model.locations[offering.location].capacity_type == CapacityType::Spot;
    dollars + if spot { NODE_NUDGE * 0.9 } else { NODE_NUDGE }
}

/// The largest part of what is left of a limit or of the subnets that such a node takes, when it
/// is filled with `typical` pods.
fn scarcity(model: &Model<'_>, budget: &Budget, entry: &RankedOffering, typical: &Vector) -> f64 {
    let offering = &model.offerings[entry.offering];
    let location = &model.locations[offering.location];
    let pods = model.daemons[offering.profile].pods() + typical.times_in(&entry.room).max(1);
    let addresses = AddressDemand::reserving(model, offering, None, pods).total();
    let all_addresses: f64 = budget
        .free_if_capped
        .0
        .iter()
        .map(|left| f64::from(left.total))
        .sum();
    let of_subnets = if budget.free_if_capped.0.is_empty() {
        0.0
    } else {
        f64::from(addresses) / all_addresses.max(1.0)
    };
    let limits = budget.limits[location.pool].iter();
    limits
        .map(|(name, left)| counted(offering, name) as f64 / left.max(1) as f64)
        .fold(of_subnets, f64::max)
}
