//! Finds new nodes for the pods that need them: packs, then gives each node a subnet.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::budget::Draw;
use super::layout::{Launch, Layout, Purpose, full_pods};
use super::stock::{Stock, Stocked, Tier};
use super::strategy::Strategy;
use crate::bits::BitSet;
use crate::marks::{Mark, Marks, NO_LIMIT};
use crate::model::Model;
use crate::pack::{self, Bin, Effort, Item, Load};
use crate::vector::{SLOTS, Vector};

/// Equal sets of pods that each go on a new node at one of `sites`. Most sets are a single pod.
#[derive(Clone)]
pub(super) struct Parcel {
    /// Kinds with their counts.
    pub(super) members: Vec<(usize, u32)>,
    pub(super) need: Vector,
    pub(super) marks: Marks,
    pub(super) sites: BitSet,
    pub(super) count: u32,
}

impl Parcel {
    pub(super) fn new(model: &Model<'_>, kind_index: usize, count: u32, sites: &BitSet) -> Self {
        let kind = &model.kinds[kind_index];
        Self {
            members: vec![(kind_index, 1)],
            need: kind.need,
            marks: kind.marks.node.clone(),
            sites: sites.clone(),
            count,
        }
    }
}

/// Parcels as the packer sees them: those that it cannot tell apart are one item.
struct Batch {
    items: Vec<Item>,
    /// By item: the parcels that it stands for.
    queues: Vec<VecDeque<usize>>,
    /// By class: its sites.
    classes: Vec<BitSet>,
    /// By counter: whether any limit on it can be reached.
    binding: Vec<bool>,
}

impl Batch {
    fn new(model: &Model<'_>, parcels: &[Parcel], chosen: &[usize]) -> Self {
        let mut all: Vec<Mark> = (0..model.counters.len())
            .map(|counter| Mark::limit(counter, NO_LIMIT))
            .collect();
        for parcel in chosen.iter().map(|index| &parcels[*index]) {
            parcel
                .marks
                .iter()
                .for_each(|mark| all[mark.counter].absorb(mark, parcel.count));
        }
        for mark in model
            .daemons
            .iter()
            .flat_map(|daemons| daemons.marks.node.iter())
        {
            all[mark.counter].absorb(mark, 1);
        }
        let binding = all.iter().map(|mark| mark.count > mark.limit).collect();
        let mut batch = Self {
            items: Vec::new(),
            queues: Vec::new(),
            classes: Vec::new(),
            binding,
        };
        let (mut known_classes, mut known_items) = (FxHashMap::default(), FxHashMap::default());
        for index in chosen.iter().copied() {
            let parcel = &parcels[index];
            let class = *known_classes.entry(&parcel.sites).or_insert_with(|| {
                batch.classes.push(parcel.sites.clone());
                batch.classes.len() - 1
            });
            let marks = batch.binding(&parcel.marks);
            let item = *known_items
                .entry((parcel.need.key(), class, marks))
                .or_insert_with_key(|key| {
                    batch.items.push(Item {
                        need: parcel.need,
                        marks: key.2.clone(),
                        class,
                        count: 0,
                    });
                    batch.queues.push(VecDeque::new());
                    batch.items.len() - 1
                });
            batch.items[item].count += parcel.count;
            batch.queues[item].push_back(index);
        }
        batch
    }

    fn binding(&self, marks: &Marks) -> Marks {
        marks
            .iter()
            .filter(|mark| self.binding[mark.counter])
            .collect()
    }

    fn pack(&self, model: &Model<'_>, stock: &Stock, tier: Tier, effort: Effort) -> Vec<Load> {
        let accepted = |site: usize| {
            BitSet::from_fn(self.classes.len(), |class| {
                self.classes[class].contains(site)
            })
        };
        let sites = (0..model.sites.len()).map(|site| {
            (
                accepted(site),
                self.binding(&model.daemons[site].marks.node),
            )
        });
        let sites: Vec<_> = sites.collect();
        let mut bins = Vec::new();
        for ((accepts, marks), entries) in sites
            .iter()
            .zip(&stock.by_site)
            .filter(|(site, _)| !site.0.is_empty())
        {
            let entries = entries.iter().filter(|entry| entry.tier == tier);
            bins.extend(entries.map(|entry| Bin {
                room: entry.room,
                marks,
                accepts,
                cost: entry.cost,
            }));
        }
        pack::pack(&self.items, bins, effort)
    }

    /// The sites that can take a load, and its need.
    fn demands(&self, model: &Model<'_>, load: &Load) -> (BitSet, Vector) {
        let mut sites = self.classes[self.items[load.contents[0].0].class].clone();
        let (mut need, mut marks) = (Vector::default(), Marks::default());
        for (item, count) in load
            .contents
            .iter()
            .map(|(item, count)| (&self.items[*item], *count))
        {
            sites.intersect(&self.classes[item.class]);
            need.add(&item.need, count.into());
            marks.add(&item.marks, count);
        }
        sites.retain(|site| marks.room(&model.daemons[site].marks.node, &[]) > 0);
        (sites, need)
    }

    /// Takes one bin's worth out of the parcels.
    fn withdraw(&mut self, load: &Load, parcels: &mut [Parcel], shares: &mut Vec<(usize, u32)>) {
        shares.clear();
        for (item, mut wanted) in load.contents.iter().copied() {
            while let Some(parcel) = self.queues[item]
                .front()
                .map(|at| &mut parcels[*at])
                .filter(|_| wanted > 0)
            {
                let taken = wanted.min(parcel.count);
                shares.extend(
                    parcel
                        .members
                        .iter()
                        .map(|(kind, count)| (*kind, count * taken)),
                );
                (parcel.count, wanted) = (parcel.count - taken, wanted - taken);
                if parcel.count == 0 {
                    self.queues[item].pop_front();
                }
            }
        }
    }
}

/// What decides between equally dear places for a node.
struct Leanings {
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
                let priority = model.input.pods[model.kinds[parcel.members[0].0].group]
                    .pod
                    .priority;
                turns
                    .extend(best.map(|best| (strategy.by_priority.then_some(priority), best.tier)));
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
            stock = Stock::new(self, strategy);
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

    fn leanings(&self) -> Leanings {
        let model = self.model;
        let relied_on = self.tallies.iter().enumerate().filter(|(counter, tally)| {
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
    fn best_launch(&self, offers: &[&Stocked], pods: u32, leanings: &Leanings) -> Option<Launch> {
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
                        tight_offer: None,
                    },
                ))
            })
        });
        places.min_by_key(|place| place.0).map(|place| place.1)
    }
}
