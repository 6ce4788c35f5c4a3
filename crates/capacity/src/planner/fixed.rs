//! The nodes that fixed pools lack.

use std::collections::BTreeMap;

use typed_index_collections::{TiVec, ti_vec};

use super::available::{AvailableOfferings, RankedOffering};
use super::budget::{AddressDemand, largest};
use super::draft::{DraftPlan, Launch, Purpose, full_pods};
use crate::index::LocationId;
use crate::vector::POD_SLOTS;
use crate::{NODES, Pool, Usd, keys};

/// How many nodes a pool is short of its replicas.
pub(super) fn shortage(pool: &Pool) -> u32 {
    let present = u32::try_from(pool.in_use.get(NODES).max(0)).unwrap_or(u32::MAX);
    pool.replicas.unwrap_or(0).saturating_sub(present)
}

impl DraftPlan<'_> {
    /// Adds the cheapest nodes, each to the zone that has the fewest of the pool's.
    pub(super) fn fill_fixed_pools(&mut self) {
        let model = self.model;
        for (index, pool) in model
            .pools
            .iter_enumerated()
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
            let available = AvailableOfferings::of_pool(self, index);
            let mut offerings: TiVec<LocationId, Vec<&RankedOffering>> =
                ti_vec![Vec::new(); model.locations.len()];
            for entry in available
                .by_profile
                .iter()
                .flatten()
                .filter(|entry| entry.room[POD_SLOTS] >= 1.0)
            {
                offerings[model.offerings[entry.offering].location].push(entry);
            }
            offerings
                .iter_mut()
                .for_each(|offerings| offerings.sort_by_key(|entry| entry.rank()));
            for _ in 0..shortage(pool) {
                let places = offerings.iter_mut().zip(&model.locations).filter_map(
                    |(offerings, location)| {
                        // What cannot be afforded now never can again.
                        let affordable = offerings
                            .iter()
                            .position(|entry| self.roomiest_launch(entry).is_some());
                        offerings.drain(..affordable.unwrap_or(offerings.len()));
                        let (capped, launch) = self.roomiest_launch(offerings.first()?)?;
                        let occupancy = nodes.get(location.zone.as_str()).copied().unwrap_or(0);
                        Some((
                            (capped, occupancy, offerings[0].rank()),
                            launch,
                            location.zone.as_str(),
                        ))
                    },
                );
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
    fn roomiest_launch(&self, entry: &RankedOffering) -> Option<(bool, Launch)> {
        let (model, room) = (self.model, &self.budget.free_if_capped);
        let offering = Some(&model.offerings[entry.offering])
            .filter(|offering| self.budget.allows(model, offering))?;
        let (daemons, full) = (
            model.daemons[offering.profile].pods(),
            full_pods(model, offering, 0),
        );
        let places = model.locations[offering.location]
            .subnets
            .iter()
            .map(|subnet| {
                let address_demand =
                    |pods| AddressDemand::reserving(model, offering, *subnet, pods);
                (
                    largest(daemons, full, |pods| room.affords(address_demand(pods))),
                    room.for_pods(address_demand(daemons)),
                    *subnet,
                )
            });
        let (least_pods, _, subnet) = places.filter(|place| place.0 > daemons).max()?;
        Some((
            least_pods < full,
            Launch {
                offering: entry.offering,
                subnet,
                purpose: Purpose::FixedPool,
                least_pods,
                allowance: Usd(0),
            },
        ))
    }
}
