//! A lower bound on the cost of the new nodes.

use rustc_hash::FxHashMap;

use super::layout::{Layout, Purpose};
use crate::Usd;
use crate::bits::BitSet;
use crate::marks::{Mark, Marks, NO_LIMIT};
use crate::model::Model;
use crate::pack::resource_prices;
use crate::vector::Vector;

/// The largest of three bounds: the pods' resources, bought at the best rates; each group on its
/// own; and the nodes that pods force by keeping apart. Fixed pools add what they cost.
pub(super) fn lower_bound(layout: &Layout<'_>) -> Usd {
    let model = layout.model;
    let mut counts = vec![0_u32; model.groups.len()];
    let mut fixed = Usd(0);
    for (index, launch) in layout.launches() {
        match (launch.purpose, model.offers[launch.offer].price) {
            (Purpose::FixedPool, Some(price)) => fixed = fixed + price,
            (Purpose::Pods, Some(_)) => {
                layout.berths[index]
                    .shares
                    .iter()
                    .for_each(|(kind, count)| counts[model.kinds[*kind].group] += count);
            }
            _ => {}
        }
    }
    let mut demand = Vector::default();
    let mut sites = BitSet::empty(model.sites.len());
    let mut marks = Marks::default();
    let mut alike: FxHashMap<_, (usize, u32)> = FxHashMap::default();
    for (group, count) in counts
        .iter()
        .copied()
        .enumerate()
        .filter(|(_, count)| *count > 0)
    {
        let kind = model.strict(group);
        demand.add(&kind.need, count.into());
        kind.sites.iter().for_each(|site| sites.insert(site));
        // A spread can allow more than its skew on a node, so only anti-affinity and ports count.
        let apart = |mark: &Mark| {
            mark.count > 0 && mark.limit != NO_LIMIT && !model.counters[mark.counter].is_spread()
        };
        kind.marks
            .node
            .iter()
            .filter(apart)
            .for_each(|mark| marks.put(mark, count));
        alike
            .entry((kind.need.key(), &kind.sites))
            .or_insert((group, 0))
            .1 += count;
    }
    let mut worthwhile = vec![Vec::new(); model.sites.len()];
    sites
        .iter()
        .for_each(|site| worthwhile[site] = frontier(model, site, &demand));
    let mut bins = worthwhile.concat();
    bins.retain(|(_, cost)| *cost > 0.0);
    let by_resources = demand.dot(&resource_prices(&demand, &bins));
    let cheapest = bins.iter().map(|bin| bin.1).reduce(f64::min).unwrap_or(0.0);
    let by_nodes = cheapest * f64::from(marks.iter().map(|mark| mark.count).max().unwrap_or(0));
    let mut dollars = by_resources.max(by_nodes);
    for (group, count) in alike.into_values() {
        let kind = model.strict(group);
        let offers = kind.sites.iter().flat_map(|site| &worthwhile[site]);
        let costs = offers
            .filter(|(room, _)| kind.need.fits(room))
            .map(|(room, cost)| {
                cost / f64::from(kind.need.times_in(room).min(count)) * f64::from(count)
            });
        // The first cost below the bound shows that this group cannot raise it.
        let least = costs
            .map(|cost| (cost > dollars).then_some(cost))
            .try_fold(f64::INFINITY, |least, cost| Some(least.min(cost?)));
        dollars = least.filter(|least| least.is_finite()).unwrap_or(dollars);
    }
    fixed + Usd((dollars * 1e6 + 1e-3) as u64)
}

/// The room for `demand` and the price of each offer at a site that has more than any cheaper one.
fn frontier(model: &Model<'_>, site: usize, demand: &Vector) -> Vec<(Vector, f64)> {
    let mut kept: Vec<(Vector, f64)> = Vec::new();
    let mut most = Vector::default();
    for offer in model.site_offers[site]
        .iter()
        .map(|offer| &model.offers[*offer])
    {
        let Some(price) = offer
            .price
            .filter(|_| !offer.blocked && Vector::default().fits(&offer.room))
        else {
            continue;
        };
        let room = offer.room.zip(demand, f64::min);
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
