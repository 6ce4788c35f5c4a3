//! Other instance types that a planned node may be launched as.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::budget::{Draw, counted, largest};
use super::caps::Cap;
use super::layout::{Berth, Layout, Purpose, full_pods};
use crate::Alternative;
use crate::bits::BitSet;
use crate::model::{Offer, type_minimums};
use crate::vector::{ADDRESSES, SLOTS, Vector, WIDTH};

/// More are listed only for `minValues`.
const ENOUGH: usize = 19;

/// All that a node's alternatives depend on.
#[derive(PartialEq, Eq, Hash)]
struct Case {
    offer: usize,
    subnet: Option<usize>,
    max_pods: u32,
    planned: u32,
    for_pods: bool,
    load: [u64; WIDTH],
    /// Those that all its pods may use.
    sites: BitSet,
}

pub(super) struct Alternatives<'l, 'm> {
    layout: &'l Layout<'m>,
    /// By pool: its new nodes, which share what is left of its limits.
    nodes: Vec<i64>,
    /// By offers with their `maxPods`.
    lists: FxHashMap<Vec<(usize, u32)>, Arc<Vec<Alternative>>>,
    known: FxHashMap<Case, Arc<Vec<Alternative>>>,
    /// Pools and labels for which some node has too few types.
    pub(super) too_few: Vec<(usize, &'m str)>,
}

impl<'l, 'm> Alternatives<'l, 'm> {
    pub(super) fn new(layout: &'l Layout<'m>) -> Self {
        let model = layout.model;
        let mut nodes = vec![0; model.input.pools.len()];
        layout.launches().for_each(|(_, launch)| {
            nodes[model.locations[model.offers[launch.offer].location].pool] += 1
        });
        Self {
            layout,
            nodes,
            lists: FxHashMap::default(),
            known: FxHashMap::default(),
            too_few: Vec::new(),
        }
    }

    pub(super) fn of(&mut self, cap: &Cap) -> Arc<Vec<Alternative>> {
        let (layout, model) = (self.layout, self.layout.model);
        let (berth, chosen) = (&layout.berths[cap.berth], &model.offers[cap.launch.offer]);
        // A node of a fixed pool or of the allowance is there for its size, which must be matched.
        let load = match cap.launch.purpose {
            Purpose::Pods => berth.load(model),
            Purpose::FixedPool | Purpose::Allowance => {
                let mut size = chosen.usable;
                size[SLOTS] = berth.planned.max(1).into();
                size[ADDRESSES] = berth.addressed.into();
                size
            }
        };
        let mut sites = BitSet::full(model.sites.len());
        for (kind, _) in &berth.shares {
            sites.intersect(&model.kinds[*kind].sites);
        }
        let case = Case {
            offer: cap.launch.offer,
            subnet: cap.launch.subnet,
            max_pods: cap.max_pods,
            planned: berth.planned,
            for_pods: cap.launch.purpose == Purpose::Pods,
            load: load.key(),
            sites,
        };
        if let Some(known) = self.known.get(&case) {
            return Arc::clone(known);
        }
        let found = self.search(&case, &load, berth);
        let listed = self.listed(found);
        self.known.insert(case, Arc::clone(&listed));
        listed
    }

    /// The offers that would do, each with its `maxPods`.
    fn search(&mut self, case: &Case, load: &Vector, berth: &Berth) -> Vec<(usize, u32)> {
        let model = self.layout.model;
        let chosen = &model.offers[case.offer];
        let pool = model.locations[chosen.location].pool;
        let reserved = Draw::reserving(model, chosen, case.subnet, case.max_pods);
        let mut lacking: Vec<_> = type_minimums(model.pool(chosen))
            .map(|(key, least)| (key, least, FxHashSet::from_iter(chosen.instance.label(key))))
            .collect();

        let mut found = Vec::new();
        let peers = &model.location_offers[chosen.location];
        let first = if case.for_pods {
            peers.partition_point(|p| model.offers[*p].price_order() < chosen.price_order())
        } else {
            0
        };
        for index in peers[first..]
            .iter()
            .chain(&peers[..first])
            .copied()
            .filter(|index| *index != case.offer)
        {
            let offer = &model.offers[index];
            lacking.retain(|(_, least, values)| values.len() < *least);
            if found.len() >= ENOUGH && lacking.is_empty() {
                break;
            }
            let adds = lacking.iter().any(|(key, _, values)| {
                offer
                    .instance
                    .label(key)
                    .is_some_and(|v| !values.contains(&v))
            });
            let welcome = found.len() < ENOUGH
                && offer.is_exotic() <= chosen.is_exotic()
                && offer.price.is_some();
            if !(adds || welcome)
                || !load.fits(&offer.room)
                || !self.is_like(offer, chosen, &case.sites)
            {
                continue;
            }
            let least = model.daemons[offer.site].pods() + berth.planned.max(1);
            let within = |pods| {
                Draw::reserving(model, offer, case.subnet, pods)
                    .beyond(reserved)
                    .is_nothing()
            };
            if within(least) {
                found.push((
                    index,
                    largest(
                        least,
                        full_pods(model, offer, berth.planned - berth.addressed),
                        within,
                    ),
                ));
                lacking
                    .iter_mut()
                    .for_each(|(key, _, values)| values.extend(offer.instance.label(key)));
            }
        }
        for (key, ..) in lacking
            .into_iter()
            .filter(|(_, least, values)| values.len() < *least)
        {
            if !self.too_few.contains(&(pool, key)) {
                self.too_few.push((pool, key));
            }
        }
        found.sort_unstable();
        found
    }

    fn listed(&mut self, found: Vec<(usize, u32)>) -> Arc<Vec<Alternative>> {
        let model = self.layout.model;
        let listed = self.lists.entry(found).or_insert_with_key(|found| {
            let alternative = |(offer, max_pods): &(usize, u32)| {
                let offer = &model.offers[*offer];
                Alternative {
                    instance_type: offer.instance.name.clone(),
                    hourly_cost: offer.price,
                    max_pods: *max_pods,
                }
            };
            Arc::new(found.iter().map(alternative).collect())
        });
        Arc::clone(listed)
    }

    /// Whether pods, topology and limits would all be as well off with `offer` as with `chosen`.
    fn is_like(&self, offer: &Offer<'_>, chosen: &Offer<'_>, sites: &BitSet) -> bool {
        let (layout, model) = (self.layout, self.layout.model);
        let pool = model.locations[chosen.location].pool;
        let mut limits = layout.budget.limits[pool].iter();
        let same_to_pods = || {
            sites.contains(offer.site)
                && model.daemons[offer.site].daemon_sets == model.daemons[chosen.site].daemon_sets
                && model
                    .views
                    .iter()
                    .all(|view| view.domain[offer.site] == view.domain[chosen.site])
        };
        limits.all(|(name, left)| {
            counted(offer, name) - counted(chosen, name) <= left.max(0) / self.nodes[pool]
        }) && (offer.site == chosen.site || same_to_pods())
    }
}
