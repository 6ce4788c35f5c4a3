//! What the simulation keeps of one group of pods.

use smallvec::SmallVec;

use crate::Pod;
use crate::index::GroupId;
use crate::model::{Model, PodTallies, PodVariant, RequiredAffinity};
use crate::tallies::{NO_LIMIT, Tallies, Tally};
use crate::vector::{MEMORY_BYTES, MILLICORES};

/// What scoring assumes of a pod that requests no CPU, or no memory.
const ASSUMED: [f64; 2] = [100.0, 200.0 * 1024.0 * 1024.0];

/// The facts about a group's pods that filtering and scoring read, worked out once.
pub(super) struct PendingGroup<'m> {
    pub(super) pod: &'m Pod,
    /// With its required constraints only.
    pub(super) variant: &'m PodVariant,
    /// Its CPU and memory, as scoring sees them.
    pub(super) assumed: [f64; 2],
    /// The tallies that can keep it off a node, and out of a domain.
    pub(super) node_limits: Tallies,
    pub(super) domain_limits: Tallies,
    pub(super) node_affinities: SmallVec<[RequiredAffinity; 1]>,
    pub(super) domain_affinities: SmallVec<[RequiredAffinity; 1]>,
    /// Whether binding one of its pods changes which domains allow the next.
    pub(super) changes_domains: bool,
    pub(super) has_preferences: bool,
    /// What a bound pod adds to the counters. Its own spread constraints do not limit other pods.
    pub(super) when_bound: PodTallies,
}

impl<'m> PendingGroup<'m> {
    pub(super) fn new(model: &'m Model<'m>, group: GroupId) -> Self {
        let variant = model.required_variant(group);
        let is_spread = |tally: &Tally| model.counters[tally.counter].is_spread();
        let mut when_bound = PodTallies::default();
        for counter in &model.groups[group].counted_by {
            when_bound.put(&model.counters, Tally::count(*counter));
        }
        for tally in variant.tallies.iter().filter(|tally| !is_spread(tally)) {
            when_bound.put(&model.counters, Tally::limit(tally.counter, tally.limit));
        }
        let binds = |tally: &Tally| tally.limit != NO_LIMIT || !is_spread(tally);
        let domain_limits: Tallies = variant.tallies.in_domains.iter().filter(binds).collect();
        let (node_affinities, domain_affinities): (_, SmallVec<[RequiredAffinity; 1]>) = variant
            .affinities
            .iter()
            .copied()
            .partition(|affinity| model.counters[affinity.counter].per_node);
        let asked = |at: usize| {
            if variant.need[at] > 0.0 {
                variant.need[at]
            } else {
                ASSUMED[at]
            }
        };
        let changes_domains = domain_limits.iter().any(|tally| tally.count > 0);
        let (pod, mut constraints) = (
            &model.pods[group].pod,
            model.groups[group].constraints.iter(),
        );
        Self {
            pod,
            has_preferences: !pod.preferred_nodes.is_empty()
                || constraints.any(|constraint| model.counters[constraint.counter].soft),
            variant,
            assumed: [MILLICORES, MEMORY_BYTES].map(asked),
            node_limits: variant.tallies.on_node.iter().filter(binds).collect(),
            changes_domains,
            domain_limits,
            node_affinities,
            domain_affinities,
            when_bound,
        }
    }
}
