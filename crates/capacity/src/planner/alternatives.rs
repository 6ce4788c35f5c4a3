//! Other instance types that a planned node may be launched as.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use typed_index_collections::{TiVec, ti_vec};

use super::budget::{AddressDemand, counted, largest};
use super::caps::PodCap;
use super::draft::{DraftPlan, PlannedNode, Purpose, full_pods};
use crate::Alternative;
use crate::index::{OfferingId, PoolId, ProfileSet, SubnetId};
use crate::model::{Offering, type_minimums};
use crate::vector::{POD_ADDRESSES, POD_SLOTS, Vector, WIDTH};

/// How many alternatives a node gets. More are listed only where `minValues` needs them.
const ENOUGH: usize = 19;

/// All that a node's alternatives depend on.
#[derive(PartialEq, Eq, Hash)]
struct CacheKey {
    offering: OfferingId,
    subnet: Option<SubnetId>,
    max_pods: u32,
    planned: u32,
    for_pods: bool,
    load: [u64; WIDTH],
    /// The profiles that all of the node's pods may use.
    profiles: ProfileSet,
}

/// Finds the alternatives of new nodes. Equal nodes share one list.
pub(super) struct Alternatives<'l, 'm> {
    draft: &'l DraftPlan<'m>,
    /// The number of each pool's new nodes, which share what is left of its limits.
    node_counts: TiVec<PoolId, i64>,
    /// The lists made so far, by their offerings with their `maxPods`.
    lists: FxHashMap<Vec<(OfferingId, u32)>, Arc<Vec<Alternative>>>,
    known: FxHashMap<CacheKey, Arc<Vec<Alternative>>>,
    /// Pools and labels for which some node has too few types.
    pub(super) too_few: Vec<(PoolId, &'m str)>,
}

impl<'l, 'm> Alternatives<'l, 'm> {
    pub(super) fn new(draft: &'l DraftPlan<'m>) -> Self {
        let model = draft.model;
        let mut node_counts = ti_vec![0; model.pools.len()];
        draft.launches().for_each(|(_, launch)| {
            node_counts[model.locations[model.offerings[launch.offering].location].pool] += 1
        });
        Self {
            draft,
            node_counts,
            lists: FxHashMap::default(),
            known: FxHashMap::default(),
            too_few: Vec::new(),
        }
    }

    pub(super) fn of(&mut self, cap: &PodCap) -> Arc<Vec<Alternative>> {
        let (draft, model) = (self.draft, self.draft.model);
        let (node, chosen) = (
            &draft.nodes[cap.node],
            &model.offerings[cap.launch.offering],
        );
        // A node of a fixed pool or of the allowance is there for its size, which must be matched.
        let load = match cap.launch.purpose {
            Purpose::Pods => node.load(model),
            Purpose::FixedPool | Purpose::Allowance => {
                let mut size = chosen.usable;
                size[POD_SLOTS] = node.planned.max(1).into();
                size[POD_ADDRESSES] = node.addressed.into();
                size
            }
        };
        let mut profiles = ProfileSet::full(model.profiles.len());
        for (variant, _) in &node.shares {
            profiles.intersect(&model.variants[*variant].profiles);
        }
        let wanted = CacheKey {
            offering: cap.launch.offering,
            subnet: cap.launch.subnet,
            max_pods: cap.max_pods,
            planned: node.planned,
            for_pods: cap.launch.purpose == Purpose::Pods,
            load: load.key(),
            profiles,
        };
        if let Some(known) = self.known.get(&wanted) {
            return Arc::clone(known);
        }
        let found = self.search(&wanted, &load, node);
        let listed = self.listed(found);
        self.known.insert(wanted, Arc::clone(&listed));
        listed
    }

    /// The offerings that would do, each with its `maxPods`.
    fn search(
        &mut self,
        wanted: &CacheKey,
        load: &Vector,
        node: &PlannedNode,
    ) -> Vec<(OfferingId, u32)> {
        let model = self.draft.model;
        let chosen = &model.offerings[wanted.offering];
        let pool = model.locations[chosen.location].pool;
        let reserved = AddressDemand::reserving(model, chosen, wanted.subnet, wanted.max_pods);
        let mut lacking: Vec<_> = type_minimums(model.pool(chosen))
            .filter(|_| model.locations[chosen.location].needs_alternatives())
            .map(|(key, least)| (key, least, FxHashSet::from_iter(chosen.instance.label(key))))
            .collect();

        let mut found = Vec::new();
        let peers = &model.location_offerings[chosen.location];
        let first = if wanted.for_pods {
            peers.partition_point(|p| model.offerings[*p].price_order() < chosen.price_order())
        } else {
            0
        };
        for index in peers[first..]
            .iter()
            .chain(&peers[..first])
            .copied()
            .filter(|index| *index != wanted.offering)
        {
            let offering = &model.offerings[index];
            lacking.retain(|(_, least, values)| values.len() < *least);
            if found.len() >= ENOUGH && lacking.is_empty() {
                break;
            }
            let adds = lacking.iter().any(|(key, _, values)| {
                offering
                    .instance
                    .label(key)
                    .is_some_and(|v| !values.contains(&v))
            });
            let acceptable = found.len() < ENOUGH
                && offering.is_exotic() <= chosen.is_exotic()
                && offering.price.is_some();
            if !(adds || acceptable)
                || !load.fits(&offering.room)
                || !self.is_like(offering, chosen, &wanted.profiles)
            {
                continue;
            }
            let least = model.daemons[offering.profile].pods() + node.planned.max(1);
            let within = |pods| {
                AddressDemand::reserving(model, offering, wanted.subnet, pods)
                    .beyond(reserved)
                    .is_nothing()
            };
            if within(least) {
                found.push((
                    index,
                    largest(
                        least,
                        full_pods(model, offering, node.planned - node.addressed),
                        within,
                    ),
                ));
                lacking
                    .iter_mut()
                    .for_each(|(key, _, values)| values.extend(offering.instance.label(key)));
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

    fn listed(&mut self, found: Vec<(OfferingId, u32)>) -> Arc<Vec<Alternative>> {
        let model = self.draft.model;
        let listed = self.lists.entry(found).or_insert_with_key(|found| {
            let alternative = |(offering, max_pods): &(OfferingId, u32)| {
                let offering = &model.offerings[*offering];
                Alternative {
                    instance_type: offering.instance.name.clone(),
                    hourly_cost: offering.price,
                    max_pods: *max_pods,
                }
            };
            Arc::new(found.iter().map(alternative).collect())
        });
        Arc::clone(listed)
    }

    /// Whether pods, topology and limits would all be as well off with `offering` as with `chosen`.
    fn is_like(
        &self,
        offering: &Offering<'_>,
        chosen: &Offering<'_>,
        profiles: &ProfileSet,
    ) -> bool {
        let (draft, model) = (self.draft, self.draft.model);
        let pool = model.locations[chosen.location].pool;
        let mut limits = draft.budget.limits[pool].iter();
        let same_to_pods = || {
            profiles.contains(offering.profile)
                && model.daemons[offering.profile].daemon_sets
                    == model.daemons[chosen.profile].daemon_sets
                && model.domain_maps.iter().all(|domain_map| {
                    domain_map.domain[offering.profile] == domain_map.domain[chosen.profile]
                })
        };
        limits.all(|(name, left)| {
            counted(offering, name) - counted(chosen, name) <= left.max(0) / self.node_counts[pool]
        }) && (offering.profile == chosen.profile || same_to_pods())
    }
}
