//! Finds new nodes for the pods that need them: packs, then gives each node a subnet.

use std::cmp::Reverse;

use typed_index_collections::{TiVec, ti_vec};

use super::available::{AvailableOfferings, RankedOffering, Tier};
use super::batch::{PackingBatch, PodSet};
use super::budget::AddressDemand;
use super::draft::{DraftPlan, Launch, Purpose, full_pods};
use super::partition::partition;
use super::strategy::Strategy;
use crate::Usd;
use crate::index::{LocationId, NodeId, ProfileId, ProfileSet, between};
use crate::pack::Effort;
use crate::tallies::NO_LIMIT;
use crate::vector::POD_SLOTS;

/// What decides between equally expensive places for a node.
pub(super) struct TieBreakers {
    /// Whether a node of each profile would add an empty domain to a spread that placed pods have.
    opens_domain: TiVec<ProfileId, bool>,
    /// The number of new nodes at each location.
    node_counts: TiVec<LocationId, usize>,
}

impl DraftPlan<'_> {
    /// Launches nodes for the pod sets until none can be afforded. Returns the profiles of the pod
    /// sets that are left.
    pub(super) fn launch(
        &mut self,
        mut pod_sets: Vec<PodSet>,
        mut available: AvailableOfferings,
        strategy: &Strategy,
    ) -> Vec<ProfileSet> {
        let model = self.model;
        let mut exhausted = Vec::new();
        loop {
            // The worst tier goes first, so that other pods can use what its nodes have to spare.
            let mut ranks = Vec::new();
            pod_sets.retain(|pod_set| {
                let best = available.best(&pod_set.profiles, &pod_set.need);
                let priority = || {
                    model.pods[model.variants[pod_set.members[0].0].group]
                        .pod
                        .priority
                };
                ranks.extend(best.map(|best| (strategy.by_priority.then(priority), best.tier)));
                exhausted.extend(best.is_none().then(|| pod_set.profiles.clone()));
                best.is_some()
            });
            let Some(rank) = ranks.iter().max().copied() else {
                return exhausted;
            };
            let chosen: Vec<usize> = (0..pod_sets.len())
                .filter(|index| ranks[*index] == rank)
                .collect();
            let first = self.nodes.next_key();
            let mut tie_breakers = self.tie_breakers();
            for mut part in partition(model, &pod_sets, chosen) {
                if part.follows_others {
                    part.members.retain(|index| {
                        self.use_spare_room(&mut pod_sets[*index], first);
                        pod_sets[*index].count > 0
                    });
                }
                if !part.members.is_empty() {
                    let batch = PackingBatch::new(model, &pod_sets, &part.members);
                    self.launch_batch(
                        batch,
                        &mut pod_sets,
                        &available,
                        (rank.1, strategy.effort),
                        &mut tie_breakers,
                    );
                }
            }
            for pod_set in pod_sets.iter_mut().filter(|pod_set| pod_set.count > 0) {
                self.use_spare_room(pod_set, first);
            }
            pod_sets.retain(|pod_set| pod_set.count > 0);
            if pod_sets.is_empty() || self.nodes.next_key() == first {
                return exhausted;
            }
            available = available.renewed(self, strategy);
        }
    }

    fn use_spare_room(&mut self, pod_set: &mut PodSet, first: NodeId) {
        let [(variant, 1)] = pod_set.members[..] else {
            return;
        };
        for node in between(first..self.nodes.next_key()) {
            if pod_set.count > 0 && pod_set.profiles.contains(self.nodes[node].profile) {
                pod_set.count -= self.place(node, variant, pod_set.count);
            }
        }
    }

    fn launch_batch(
        &mut self,
        mut batch: PackingBatch,
        pod_sets: &mut [PodSet],
        available: &AvailableOfferings,
        (tier, effort): (Tier, Effort),
        tie_breakers: &mut TieBreakers,
    ) {
        let model = self.model;
        let loads = batch
            .pack(model, available, tier, effort)
            .into_iter()
            .map(|load| (batch.demands(model, &load), load));
        let mut loads: Vec<_> = loads.collect();
        // When addresses or limits run out, the loads with the least choice have had their turn.
        loads.sort_by_cached_key(|((profiles, need), load)| {
            (
                profiles.len(),
                Reverse((need[POD_SLOTS] / load.cost).to_bits()),
            )
        });
        let new_nodes: usize = loads.iter().map(|(_, load)| load.copies as usize).sum();
        self.nodes.reserve(new_nodes.min(self.budget.nodes_left));
        let mut shares = Vec::new();
        for ((profiles, need), load) in loads {
            // A more expensive type is no way round a limit: what is left gets packed anew.
            let suits = |entry: &&RankedOffering| entry.tier == tier && need.fits(&entry.room);
            let offerings = profiles
                .iter()
                .filter_map(|profile| available.by_profile[profile].iter().find(suits));
            let offerings: Vec<&RankedOffering> = offerings
                .filter(|entry| entry.cost <= load.cost * (1.0 + 1e-9))
                .collect();
            for _ in 0..load.copies {
                let Some(launch) =
                    self.best_launch(&offerings, need[POD_SLOTS] as u32, tie_breakers)
                else {
                    break;
                };
                tie_breakers.node_counts[model.offerings[launch.offering].location] += 1;
                batch.withdraw(&load, pod_sets, &mut shares);
                self.add_node(launch, &shares);
            }
        }
    }

    pub(super) fn tie_breakers(&self) -> TieBreakers {
        let model = self.model;
        let topology = model
            .counters
            .keys()
            .map(|counter| (counter, &self.topology[counter]));
        let relied_on = topology.filter(|(counter, counts)| {
            model.counters[*counter].is_spread()
                && counts.open.contains(&false)
                && counts.domains.iter().any(|tally| tally.limit != NO_LIMIT)
        });
        let mut opens_domain = ti_vec![false; model.profiles.len()];
        for (counter, counts) in relied_on {
            for (profile, opens_domain) in opens_domain.iter_mut_enumerated() {
                *opens_domain |= model
                    .domain(counter, profile)
                    .is_some_and(|domain| !counts.open[domain]);
            }
        }
        let mut node_counts = ti_vec![0; model.locations.len()];
        self.launches()
            .for_each(|(_, launch)| node_counts[model.offerings[launch.offering].location] += 1);
        TieBreakers {
            opens_domain,
            node_counts,
        }
    }

    /// Where a node with this many planned pods is best put: in a subnet that can serve it in full,
    /// else in the roomiest.
    pub(super) fn best_launch(
        &self,
        offerings: &[&RankedOffering],
        pods: u32,
        tie_breakers: &TieBreakers,
    ) -> Option<Launch> {
        let (model, budget) = (self.model, &self.budget);
        let places = offerings.iter().flat_map(|entry| {
            let offering = &model.offerings[entry.offering];
            let subnets = model.locations[offering.location]
                .subnets
                .iter()
                .filter(|_| budget.allows(model, offering))
                .filter(|_| entry.tier.uncovered || budget.prepaid.covers(model, offering));
            subnets.filter_map(move |subnet| {
                let address_demand =
                    |pods| AddressDemand::reserving(model, offering, *subnet, pods);
                let least = Some(address_demand(
                    model.daemons[offering.profile].pods() + pods,
                ))
                .filter(|d| budget.free_if_capped.affords(*d))?;
                let capped = !budget
                    .free_if_full
                    .affords(address_demand(full_pods(model, offering, 0)));
                let room = if capped {
                    &budget.free_if_capped
                } else {
                    &budget.free_if_full
                }
                .for_pods(least);
                let rank = (
                    tie_breakers.opens_domain[offering.profile],
                    capped,
                    Reverse(room),
                    tie_breakers.node_counts[offering.location],
                );
                Some((
                    rank,
                    Launch {
                        offering: entry.offering,
                        subnet: *subnet,
                        purpose: Purpose::Pods,
                        least_pods: 0,
                        allowance: Usd(0),
                    },
                ))
            })
        });
        places.min_by_key(|place| place.0).map(|place| place.1)
    }
}
