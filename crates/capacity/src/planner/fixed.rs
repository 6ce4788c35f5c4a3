//! The nodes that fixed pools lack.

use std::collections::BTreeMap;

use super::budget::{Draw, largest};
use super::layout::{Launch, Layout, Purpose, full_pods};
use super::stock::{Stock, Stocked};
use crate::vector::SLOTS;
use crate::{NODES, Pool, Usd, keys};

/// How many nodes a pool is short of its replicas.
pub(super) fn shortage(pool: &Pool) -> u32 {
    let present = u32::try_from(pool.in_use.get(NODES).max(0)).unwrap_or(u32::MAX);
    pool.replicas.unwrap_or(0).saturating_sub(present)
}

impl Layout<'_> {
    /// Adds the cheapest nodes, each to the zone that has the fewest of the pool's.
    pub(super) fn fill_fixed_pools(&mut self) {
        let model = self.model;
        for (index, pool) in model
            .input
            .pools
            .iter()
            .enumerate()
            .filter(|(_, pool)| shortage(pool) > 0)
        {
            let mut nodes: BTreeMap<&str, usize> = BTreeMap::new();
            let own = model
                .input
                .nodes
                .iter()
                .filter(|node| pool.owns(&node.labels));
            for zone in own
                .filter(|node| !node.unschedulable)
                .filter_map(|node| node.labels.get(keys::ZONE))
            {
                *nodes.entry(zone).or_default() += 1;
            }
            let stock = Stock::of_pool(self, index);
            let mut offers: Vec<Vec<&Stocked>> = vec![Vec::new(); model.locations.len()];
            for entry in stock
                .by_site
                .iter()
                .flatten()
                .filter(|entry| entry.room[SLOTS] >= 1.0)
            {
                offers[model.offers[entry.offer].location].push(entry);
            }
            offers
                .iter_mut()
                .for_each(|offers| offers.sort_by_key(|entry| entry.rank()));
            for _ in 0..shortage(pool) {
                let places =
                    offers
                        .iter_mut()
                        .zip(&model.locations)
                        .filter_map(|(offers, location)| {
                            // What cannot be afforded now never can again.
                            let affordable = offers
                                .iter()
                                .position(|entry| self.roomiest_launch(entry).is_some());
                            offers.drain(..affordable.unwrap_or(offers.len()));
                            let (capped, launch) = self.roomiest_launch(offers.first()?)?;
                            let crowd = nodes.get(location.zone.as_str()).copied().unwrap_or(0);
                            Some((
                                (capped, crowd, offers[0].rank()),
                                launch,
                                location.zone.as_str(),
                            ))
                        });
                let Some((_, launch, zone)) = places.min_by_key(|place| place.0) else {
                    break;
                };
                *nodes.entry(zone).or_default() += 1;
                self.add_node(launch, &[]);
            }
        }
        self.recount();
    }

    /// A node that reserves all that it can get, and whether that is less than it could use.
    fn roomiest_launch(&self, entry: &Stocked) -> Option<(bool, Launch)> {
        let (model, room) = (self.model, &self.budget.room);
        let offer =
            Some(&model.offers[entry.offer]).filter(|offer| self.budget.allows(model, offer))?;
        let (daemons, full) = (model.daemons[offer.site].pods(), full_pods(model, offer, 0));
        let places = model.locations[offer.location]
            .subnets
            .iter()
            .map(|subnet| {
                let draw = |pods| Draw::reserving(model, offer, *subnet, pods);
                (
                    largest(daemons, full, |pods| room.affords(draw(pods))),
                    room.for_pods(draw(daemons)),
                    *subnet,
                )
            });
        let (least_pods, _, subnet) = places.filter(|place| place.0 > daemons).max()?;
        Some((
            least_pods < full,
            Launch {
                offer: entry.offer,
                subnet,
                purpose: Purpose::FixedPool,
                least_pods,
                allowance: Usd(0),
            },
        ))
    }
}
