//! A lower bound on the cost of the new nodes.

use rustc_hash::FxHashMap;
use typed_index_collections::ti_vec;

use super::draft::{DraftPlan, Purpose};
use crate::Usd;
use crate::index::{GroupId, ProfileId, ProfileSet};
use crate::model::Model;
use crate::pack::resource_prices;
use crate::tallies::{NO_LIMIT, Tallies, Tally};
use crate::vector::Vector;

/// The largest of three bounds: the pods' resources, bought at the best rates; each group on its
/// own; and the nodes that pods force by keeping apart. Fixed pools add what they cost.
pub(super) fn lower_bound(draft: &DraftPlan<'_>) -> Usd {
    let model = draft.model;
    let mut counts = ti_vec![0_u32; model.groups.len()];
    let mut fixed = Usd(0);
    for (index, launch) in draft.launches() {
        match (launch.purpose, model.offerings[launch.offering].price) {
            (Purpose::FixedPool, Some(price)) => fixed = fixed + price,
            (Purpose::Pods, Some(_)) => {
                draft.nodes[index]
                    .shares
                    .iter()
                    .for_each(|(variant, count)| counts[model.variants[*variant].group] += count);
            }
            _ => {}
        }
    }
    let mut demand = Vector::default();
    let mut profiles = ProfileSet::empty(model.profiles.len());
    let mut tallies = Tallies::default();
    let mut alike: FxHashMap<_, (GroupId, u32)> = FxHashMap::default();
    for (group, count) in counts
        .into_iter_enumerated()
        .filter(|(_, count)| *count > 0)
    {
        let variant = model.required_variant(group);
        demand.add(&variant.need, count.into());
        variant
            .profiles
            .iter()
            .for_each(|profile| profiles.insert(profile));
        // A spread can allow more than its skew on a node, so only anti-affinity and ports count.
        let apart = |tally: &Tally| {
            tally.count > 0 && tally.limit != NO_LIMIT && !model.counters[tally.counter].is_spread()
        };
        variant
            .tallies
            .on_node
            .iter()
            .filter(apart)
            .for_each(|tally| tallies.put(tally, count));
        alike
            .entry((variant.need.key(), &variant.profiles))
            .or_insert((group, 0))
            .1 += count;
    }
    let mut worthwhile = ti_vec![Vec::new(); model.profiles.len()];
    profiles
        .iter()
        .for_each(|profile| worthwhile[profile] = frontier(model, profile, &demand));
    let mut bins = worthwhile.raw.concat();
    bins.retain(|(_, cost)| *cost > 0.0);
    let by_resources = demand.dot(&resource_prices(&demand, &bins));
    let cheapest = bins.iter().map(|bin| bin.1).reduce(f64::min).unwrap_or(0.0);
    let by_nodes = cheapest * f64::from(tallies.iter().map(|tally| tally.count).max().unwrap_or(0));
    let mut dollars = by_resources.max(by_nodes);
    for (group, count) in alike.into_values() {
        let variant = model.required_variant(group);
        let offerings = variant
            .profiles
            .iter()
            .flat_map(|profile| &worthwhile[profile]);
        let costs = offerings
            .filter(|(room, _)| variant.need.fits(room))
            .map(|(room, cost)| {
                cost / f64::from(variant.need.times_in(room).min(count)) * f64::from(count)
            });
        // The first cost below the bound shows that this group cannot raise it.
        let least = costs
            .map(|cost| (cost > dollars).then_some(cost))
            .try_fold(f64::INFINITY, |least, cost| Some(least.min(cost?)));
        dollars = least.filter(|least| least.is_finite()).unwrap_or(dollars);
    }
    fixed + Usd((dollars * 1e6 + 1e-3) as u64)
}

/// The room for `demand` and the price of each offering at a profile that has more than any cheaper
/// one.
fn frontier(model: &Model<'_>, profile: ProfileId, demand: &Vector) -> Vec<(Vector, f64)> {
    let mut kept: Vec<(Vector, f64)> = Vec::new();
    let mut most = Vector::default();
    for offering in model.profile_offerings[profile]
        .iter()
        .map(|offering| &model.offerings[*offering])
    {
        let Some(price) = offering
            .price
            .filter(|_| !offering.blocked && Vector::default().fits(&offering.room))
        else {
            continue;
        };
        let room = offering.room.zip(demand, f64::min);
        if !room.fits(&most) || !kept.iter().rev().any(|(cheaper, _)| room.fits(cheaper)) {
            most = most.zip(&room, f64::max);
            kept.push((room, price.dollars()));
        }
        if room == *demand {
            break;
        }
    }
    kept
}
