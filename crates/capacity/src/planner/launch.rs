//! Finds new nodes for the pods that need them: packs, then gives each node a subnet.

use std::cmp::Reverse;

use super::batch::{Batch, Parcel};
use super::budget::Draw;
use super::layout::{Launch, Layout, Purpose, full_pods};
use super::stock::{Stock, Stocked, Tier};
use super::strategy::Strategy;
use crate::Usd;
use crate::bits::BitSet;
use crate::marks::NO_LIMIT;
use crate::pack::Effort;
use crate::vector::SLOTS;

/// What decides between equally dear places for a node.
pub(super) struct Leanings {
    /// By site: whether a node there adds an empty domain to a spread that pods rely on.
    disturbs: Vec<bool>,
    /// By location.
    nodes: Vec<usize>,
}

impl Layout<'_> {
    /// Launches nodes for the parcels until none can be afforded. Returns the sites of the parcels
    /// that are left.
    pub(super) fn launch(
        &mut self,
        mut parcels: Vec<Parcel>,
        mut stock: Stock,
        strategy: &Strategy,
    ) -> Vec<BitSet> {
        let model = self.model;
        let mut starved = Vec::new();
        loop {
            // The worst tier goes first, so that other pods can use what its nodes have to spare.
            let mut turns = Vec::new();
            parcels.retain(|parcel| {
                let best = stock.best(&parcel.sites, &parcel.need);
                let priority = || {
                    model.input.pods[model.kinds[parcel.members[0].0].group]
                        .pod
                        .priority
                };
                turns.extend(best.map(|best| (strategy.by_priority.then(priority), best.tier)));
                starved.extend(best.is_none().then(|| parcel.sites.clone()));
                best.is_some()
            });
            let Some(turn) = turns.iter().max().copied() else {
                return starved;
            };
            let chosen: Vec<usize> = (0..parcels.len())
                .filter(|index| turns[*index] == turn)
                .collect();
            let first = self.berths.len();
            self.launch_batch(
                Batch::new(model, &parcels, &chosen),
                &mut parcels,
                &stock,
                (turn.1, strategy.effort),
            );
            for parcel in parcels.iter_mut().filter(|parcel| parcel.count > 0) {
                self.use_spare_room(parcel, first);
            }
            parcels.retain(|parcel| parcel.count > 0);
            if parcels.is_empty() || self.berths.len() == first {
                return starved;
            }
            stock = stock.renewed(self, strategy);
        }
    }

    fn use_spare_room(&mut self, parcel: &mut Parcel, first: usize) {
        let [(kind, 1)] = parcel.members[..] else {
            return;
        };
        for berth in first..self.berths.len() {
            if parcel.count > 0 && parcel.sites.contains(self.berths[berth].site) {
                parcel.count -= self.seat(berth, kind, parcel.count);
            }
        }
    }

    fn launch_batch(
        &mut self,
        mut batch: Batch,
        parcels: &mut [Parcel],
        stock: &Stock,
        (tier, effort): (Tier, Effort),
    ) {
        let model = self.model;
        let loads = batch
            .pack(model, stock, tier, effort)
            .into_iter()
            .map(|load| (batch.demands(model, &load), load));
        let mut loads: Vec<_> = loads.collect();
        // When addresses or limits run out, the loads with the least choice have had their turn.
        loads.sort_by_cached_key(|((sites, need), load)| {
            (sites.len(), Reverse((need[SLOTS] / load.cost).to_bits()))
        });
        let nodes: usize = loads.iter().map(|(_, load)| load.copies as usize).sum();
        self.berths.reserve(nodes.min(self.budget.nodes_left));
        let mut leanings = self.leanings();
        let mut shares = Vec::new();
        for ((sites, need), load) in loads {
            // A dearer type is no way round a limit: what is left gets packed anew.
            let suits = |entry: &&Stocked| entry.tier == tier && need.fits(&entry.room);
            let offers = sites
                .iter()
                .filter_map(|site| stock.by_site[site].iter().find(suits));
            let offers: Vec<&Stocked> = offers
                .filter(|entry| entry.cost <= load.cost * (1.0 + 1e-9))
                .collect();
            for _ in 0..load.copies {
                let Some(launch) = self.best_launch(&offers, need[SLOTS] as u32, &leanings) else {
                    break;
                };
                leanings.nodes[model.offers[launch.offer].location] += 1;
                batch.withdraw(&load, parcels, &mut shares);
                self.add_node(launch, &shares);
            }
        }
    }

    pub(super) fn leanings(&self) -> Leanings {
        let model = self.model;
        let tallies = (0..model.counters.len()).map(|counter| (counter, &self.tallies[counter]));
        let relied_on = tallies.filter(|(counter, tally)| {
            model.counters[*counter].is_spread()
                && tally.domains.iter().any(|mark| mark.limit != NO_LIMIT)
        });
        let mut disturbs = vec![false; model.sites.len()];
        for (counter, tally) in relied_on {
            for (site, disturbs) in disturbs.iter_mut().enumerate() {
                *disturbs |= model
                    .domain(counter, site)
                    .is_some_and(|domain| !tally.open[domain]);
            }
        }
        let mut nodes = vec![0; model.locations.len()];
        self.launches()
            .for_each(|(_, launch)| nodes[model.offers[launch.offer].location] += 1);
        Leanings { disturbs, nodes }
    }

    /// Where a node with this many planned pods is best put: in a subnet that can serve it in full,
    /// else in the roomiest.
    pub(super) fn best_launch(
        &self,
        offers: &[&Stocked],
        pods: u32,
        leanings: &Leanings,
    ) -> Option<Launch> {
        let (model, budget) = (self.model, &self.budget);
        let places = offers.iter().flat_map(|entry| {
            let offer = &model.offers[entry.offer];
            let subnets = model.locations[offer.location]
                .subnets
                .iter()
                .filter(|_| budget.allows(model, offer));
            subnets.filter_map(move |subnet| {
                let draw = |pods| Draw::reserving(model, offer, *subnet, pods);
                let least = Some(draw(model.daemons[offer.site].pods() + pods))
                    .filter(|d| budget.room.affords(*d))?;
                let capped = !budget.spare.affords(draw(full_pods(model, offer, 0)));
                let room = if capped { &budget.room } else { &budget.spare }.for_pods(least);
                let rank = (
                    leanings.disturbs[offer.site],
                    capped,
                    Reverse(room),
                    leanings.nodes[offer.location],
                );
                Some((
                    rank,
                    Launch {
                        offer: entry.offer,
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
