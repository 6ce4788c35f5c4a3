//! The input, compiled: every label and selector is resolved once, into indexes and bit sets.

mod counters;
mod kinds;
mod locations;
mod occupants;
mod offers;
mod rules;
mod sites;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::bits::BitSet;
use crate::marks::Marks;
use crate::vector::Dimensions;
use crate::{Input, PlanError, Pool};
use locations::Mentions;
use occupants::Census;
use rules::Counters;
use sites::Admission;

pub(crate) use counters::{Counter, Presence, Role, Rule, View};
pub(crate) use kinds::{Company, Group, Kind};
pub(crate) use locations::Location;
pub(crate) use occupants::{Existing, Occupants};
pub(crate) use offers::{Offer, type_minimums, variety};
pub(crate) use sites::Site;

/// Chains of pod affinity are ordered up to this length; longer ones take further rounds.
const DEEPEST_AFFINITY: usize = 8;

pub(crate) struct Model<'a> {
    pub(crate) input: &'a Input,
    pub(crate) dimensions: Dimensions<'a>,
    pub(crate) locations: Vec<Location>,
    /// By pool: why it can launch nothing at all.
    pub(crate) barren: Vec<Option<String>>,
    /// Ordered by price.
    pub(crate) offers: Vec<Offer<'a>>,
    pub(crate) sites: Vec<Site<'a>>,
    /// By site: its offers, by price.
    pub(crate) site_offers: Vec<Vec<usize>>,
    /// By location: its offers that are not blocked, by price.
    pub(crate) location_offers: Vec<Vec<usize>>,
    /// By site: the DaemonSet pods of a new node.
    pub(crate) daemons: Vec<Occupants>,
    /// By node of the input.
    pub(crate) existing: Vec<Existing<'a>>,
    pub(crate) counters: Vec<Counter>,
    pub(crate) views: Vec<View<'a>>,
    /// By group of the input.
    pub(crate) groups: Vec<Group>,
    pub(crate) kinds: Vec<Kind>,
    /// The groups in the order in which they choose.
    pub(crate) order: Vec<usize>,
}

impl<'a> Model<'a> {
    pub(crate) fn new(input: &'a Input) -> Result<Self, PlanError> {
        let mut model = Self {
            input,
            dimensions: Dimensions::of(input)?,
            locations: Vec::new(),
            barren: Vec::new(),
            offers: Vec::new(),
            sites: Vec::new(),
            site_offers: Vec::new(),
            location_offers: Vec::new(),
            daemons: Vec::new(),
            existing: Vec::new(),
            counters: Vec::new(),
            views: Vec::new(),
            groups: Vec::new(),
            kinds: Vec::new(),
            order: Vec::new(),
        };
        let mentions = sites::mentions(input);
        model.add_offers(&mentions);
        let mut known = FxHashMap::default();
        let node_sites = input.nodes.iter().map(|node| {
            *known
                .entry(Site::of_node(node, &mentions))
                .or_insert_with_key(|site| {
                    model.sites.push(site.clone());
                    model.sites.len() - 1
                })
        });
        let node_sites = node_sites.collect();
        model.add_pods(node_sites);
        model.settle_offers();
        model.rule_out_sites();
        model.order = model.choosing_order();
        Ok(model)
    }

    pub(crate) fn pool(&self, offer: &Offer<'_>) -> &'a Pool {
        &self.input.pools[self.locations[offer.location].pool]
    }

    /// The domain of a site for a counter; `None` where its nodes do not count.
    pub(crate) fn domain(&self, counter: usize, site: usize) -> Option<usize> {
        self.views[self.counters[counter].view].domain[site]
    }

    pub(crate) fn strict(&self, group: usize) -> &Kind {
        &self.kinds[self.groups[group].strict()]
    }

    /// Whether a required spread or affinity makes a group's pods depend on where others are.
    pub(crate) fn is_entangled(&self, group: usize) -> bool {
        let mut counters = self.groups[group]
            .rules
            .iter()
            .map(|rule| self.counters[rule.counter]);
        counters
            .any(|counter| !counter.soft && (counter.is_spread() || counter.role == Role::Affinity))
    }

    /// Whether a new node at this site brings a DaemonSet pod that the counter counts.
    pub(crate) fn daemons_count(&self, counter: usize, site: usize) -> bool {
        let marks = &self.daemons[site].marks;
        marks.node.get(counter).count + marks.wide.get(counter).count > 0
    }

    fn add_offers(&mut self, mentions: &Mentions<'a>) {
        let input = self.input;
        let zones = locations::zones(input, mentions);
        for (index, pool) in input.pools.iter().enumerate() {
            let added = offers::types_of(input, pool).and_then(|types| {
                let first = self.locations.len();
                self.locations
                    .extend(locations::of_pool(input, index, &zones, mentions)?);
                let tables = (mentions, &self.dimensions);
                let offers = offers::of_pool(
                    input,
                    &types,
                    (&self.locations, first),
                    tables,
                    &mut self.sites,
                );
                if offers.is_empty() {
                    return Err("none of its instance types is offered in its zones".to_owned());
                }
                if self.offers.is_empty() {
                    self.offers = offers;
                } else {
                    self.offers.extend(offers);
                }
                Ok(())
            });
            self.barren.push(added.err());
        }
        if !self.offers.is_sorted_by_key(Offer::price_order) {
            self.offers.sort_by_cached_key(Offer::price_order);
        }
    }

    fn add_pods(&mut self, node_sites: Vec<usize>) {
        let input = self.input;
        let mut admission = Admission::new(&self.sites);
        let mut counters = Counters::new(&input.namespaces);
        let standing = occupants::standing_rules(input, &mut counters, &admission);
        let rules: Vec<_> = input
            .pods
            .iter()
            .map(|group| counters.rules(&group.pod, &mut admission))
            .collect();

        self.kinds.reserve(rules.len());
        self.groups.reserve(rules.len());
        for (index, (waiting, rules)) in input.pods.iter().zip(rules).enumerate() {
            let first = self.kinds.len();
            let mut group = Group {
                kinds: first..first,
                rules,
                counting: counters.counting(&waiting.pod),
            };
            let pod = (&*waiting.pod, self.dimensions.need(&waiting.pod));
            kinds::add_ladder(
                &mut self.kinds,
                (index, &group),
                pod,
                &counters,
                &mut admission,
            );
            group.kinds.end = self.kinds.len();
            self.groups.push(group);
        }
        let census = Census::new(input, standing, &self.dimensions, &counters, &mut admission);
        let daemons =
            |(index, site): (usize, &Site<'_>)| site.location.map(|_| census.new_node(index));
        self.daemons = self
            .sites
            .iter()
            .enumerate()
            .map(daemons)
            .map(Option::unwrap_or_default)
            .collect();
        let nodes = input.nodes.iter().zip(node_sites);
        self.existing = nodes
            .map(|(node, site)| census.existing(node, site, &self.dimensions))
            .collect();
        (self.counters, self.views) = (counters.counters, counters.views);
    }

    /// Takes the DaemonSets off each offer's room, and keeps room for `minValues`.
    fn settle_offers(&mut self) {
        self.site_offers = vec![Vec::new(); self.sites.len()];
        self.location_offers = vec![Vec::new(); self.locations.len()];
        for (index, offer) in self.offers.iter_mut().enumerate() {
            offer.room.add(&self.daemons[offer.site].need, -1.0);
            offer.usable = offer.room;
            self.site_offers[offer.site].push(index);
            if !offer.blocked {
                self.location_offers[offer.location].push(index);
            }
        }
        for (location, peers) in self.locations.iter().zip(&self.location_offers) {
            for (key, least) in type_minimums(&self.input.pools[location.pool]) {
                offers::keep_alternatives(&mut self.offers, peers, key, least);
                offers::drop_irreplaceable(&self.input.cni, &mut self.offers, peers, (key, least));
            }
        }
    }

    /// Bars pods from new nodes whose DaemonSets they clash with, or where their own selectors
    /// leave too few types for the pool's `minValues`.
    fn rule_out_sites(&mut self) {
        let any_minimum = self
            .input
            .pools
            .iter()
            .any(|pool| type_minimums(pool).next().is_some());
        let mut varied: FxHashMap<BitSet, Vec<bool>> = FxHashMap::default();
        for index in 0..self.kinds.len() {
            let mut sites = std::mem::take(&mut self.kinds[index].sites);
            sites.retain(|site| {
                self.kinds[index]
                    .marks
                    .node
                    .room(&self.daemons[site].marks.node, &[])
                    > 0
            });
            if any_minimum {
                let varied = varied
                    .entry(sites.clone())
                    .or_insert_with(|| self.varied_locations(&sites));
                sites.retain(|site| {
                    self.sites[site]
                        .location
                        .is_none_or(|location| varied[location])
                });
            }
            self.kinds[index].sites = sites;
        }
    }

    fn varied_locations(&self, sites: &BitSet) -> Vec<bool> {
        let is_varied = |(location, peers): (&Location, &Vec<usize>)| {
            type_minimums(&self.input.pools[location.pool]).all(|(key, least)| {
                let offers = peers.iter().map(|peer| &self.offers[*peer]);
                variety(
                    offers.filter(|offer| sites.contains(offer.site)),
                    key,
                    least,
                ) == least
            })
        };
        self.locations
            .iter()
            .zip(&self.location_offers)
            .map(is_varied)
            .collect()
    }

    /// Pods come after those that they want to be near; then by priority, the choosiest first, then
    /// the largest.
    fn choosing_order(&self) -> Vec<usize> {
        let wanted = |group: usize| {
            let counters = self.groups[group].rules.iter().map(|rule| rule.counter);
            counters.filter(|counter| self.counters[*counter].role == Role::Affinity)
        };
        let mut order: Vec<usize> = (0..self.groups.len())
            .filter(|g| self.input.pods[*g].count > 0)
            .collect();
        let mut depth = vec![0; self.groups.len()];
        for _ in 0..DEEPEST_AFFINITY {
            let mut deepened = false;
            let mut after = vec![0; self.counters.len()];
            for group in order.iter().copied() {
                for counter in self.groups[group]
                    .counting
                    .iter()
                    .filter(|c| wanted(group).all(|own| own != **c))
                {
                    after[*counter] = after[*counter].max(depth[group] + 1);
                }
            }
            for group in order.iter().copied() {
                let below = wanted(group).map(|counter| after[counter]).max();
                deepened |= below > Some(depth[group]);
                depth[group] = below.unwrap_or(0);
            }
            if !deepened {
                break;
            }
        }
        order.sort_by_cached_key(|group| {
            let (kind, waiting) = (self.strict(*group), &self.input.pods[*group]);
            let for_each_node = kind.marks.node.room(&Marks::default(), &[]);
            let rank = (
                depth[*group],
                Reverse(waiting.pod.priority),
                kind.sites.len(),
            );
            (
                rank,
                !self.is_entangled(*group),
                for_each_node,
                Reverse(kind.size() as u64),
                &waiting.workload,
            )
        });
        order
    }
}
