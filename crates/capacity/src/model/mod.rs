//! The input, compiled: every label and selector is resolved once, into indexes and bit sets.
//!
//! The planner's words:
//!
//! - **Group**: a number of equal pending pods, such as a Deployment's new replicas.
//! - **Variant**: a group's pod with some of its preferences treated as requirements. The planner
//!   tries the variants in turn, and the last has none.
//! - **Location**: a pool, zone and capacity type, with the labels that a node gets there.
//! - **Offering**: an instance type at a location, with its price, as in Karpenter.
//! - **Profile**: the existing nodes or offerings that no pod's selectors and tolerations tell apart.
//! - **Domain**: the nodes with one value of a topology key other than the hostname, such as a zone.
//! - **Counter**: counts the pods that one spread constraint, affinity term or host port is about, on
//!   each node or in each domain. Karpenter calls it a topology group.
//! - **Tally**: a counter's count in one place, and the lowest limit that a pod there puts on it.
//! - **Floor**: the count of a spread's emptiest domain, which Kubernetes calls the global minimum.
//! - **Need** and **room**: what pods request, and what a node has left, as a [`Vector`](crate::vector::Vector).
//! - **Allowance**: capacity beyond the tight packing, since kube-scheduler places pods its own way.

mod bound_pods;
mod constraints;
mod counters;
mod exclusive;
mod locations;
mod offerings;
mod order;
mod profiles;
mod variants;

use rustc_hash::FxHashMap;
use typed_index_collections::{TiSlice, TiVec, ti_vec};

use crate::index::{
    CounterId, DomainMapId, GroupId, LocationId, NodeId, OfferingId, PoolId, ProfileId, ProfileSet,
    SubnetId, VariantId,
};
use crate::later_labels::LaterLabels;
use crate::vector::Dimensions;
use crate::volumes::VolumeLimits;
use crate::{Input, Node, PlanError, PodGroup, Pool, Subnet, Zone};
use bound_pods::BoundPodsBuilder;
use constraints::CounterRegistry;
use locations::SelectedLabels;
use profiles::ProfileFilter;

pub(crate) use bound_pods::{BoundPods, ExistingNode};
pub(crate) use counters::{Constraint, ConstraintKind, Counter, DomainMap, PodTallies};
pub(crate) use exclusive::ExclusiveClass;
pub(crate) use locations::Location;
pub(crate) use locations::PoolError;
pub(crate) use offerings::{Offering, distinct_values, type_minimums};
pub(crate) use profiles::NodeProfile;
pub(crate) use variants::{Group, PodVariant, RequiredAffinity};

/// The input in the form that the planner works on. It does not change while a plan is made.
pub(crate) struct Model<'a> {
    pub(crate) input: &'a Input,
    /// The input's lists, under their own index types.
    pub(crate) pods: &'a TiSlice<GroupId, PodGroup>,
    pub(crate) pools: &'a TiSlice<PoolId, Pool>,
    pub(crate) subnets: &'a TiSlice<SubnetId, Subnet>,
    pub(crate) nodes: &'a TiSlice<NodeId, Node>,
    pub(crate) dimensions: Dimensions<'a>,
    volume_limits: VolumeLimits<'a>,
    later_labels: LaterLabels<'a>,
    /// The zones that nodes can be launched in.
    pub(crate) zones: Vec<Zone>,
    pub(crate) locations: TiVec<LocationId, Location>,
    /// For each pool that can launch nothing at all, the reason.
    pub(crate) pool_errors: TiVec<PoolId, Option<PoolError>>,
    /// Ordered by price.
    pub(crate) offerings: TiVec<OfferingId, Offering<'a>>,
    pub(crate) profiles: TiVec<ProfileId, NodeProfile<'a>>,
    /// The offerings of each profile, the cheapest first.
    pub(crate) profile_offerings: TiVec<ProfileId, Vec<OfferingId>>,
    /// The offerings of each location that are not blocked, the cheapest first.
    pub(crate) location_offerings: TiVec<LocationId, Vec<OfferingId>>,
    /// The DaemonSet pods that a new node of each profile runs.
    pub(crate) daemons: TiVec<ProfileId, BoundPods>,
    /// The input's nodes.
    pub(crate) existing: TiVec<NodeId, ExistingNode<'a>>,
    pub(crate) counters: TiVec<CounterId, Counter>,
    pub(crate) domain_maps: TiVec<DomainMapId, DomainMap<'a>>,
    /// The input's groups of pending pods.
    pub(crate) groups: TiVec<GroupId, Group>,
    pub(crate) variants: TiVec<VariantId, PodVariant>,
    /// The groups that have pods, in the order in which they are placed.
    pub(crate) order: Vec<GroupId>,
    /// Whether the offerings that unused commitments cover come before cheaper ones.
    pub(crate) prefers_commitments: bool,
}

impl<'a> Model<'a> {
    pub(crate) fn new(input: &'a Input) -> Result<Self, PlanError> {
        Self::build(input, true)
    }

    /// The model without the pools' offerings, for questions about the existing nodes alone.
    pub(crate) fn of_nodes(input: &'a Input) -> Result<Self, PlanError> {
        Self::build(input, false)
    }

    fn build(input: &'a Input, with_offerings: bool) -> Result<Self, PlanError> {
        let volume_limits = VolumeLimits::of(input);
        let mut model = Self {
            input,
            pods: TiSlice::from_ref(&input.pods),
            pools: TiSlice::from_ref(&input.pools),
            subnets: TiSlice::from_ref(&input.subnets),
            nodes: TiSlice::from_ref(&input.nodes),
            dimensions: Dimensions::of(input, &volume_limits)?,
            volume_limits,
            later_labels: LaterLabels::of(input),
            zones: Vec::new(),
            locations: TiVec::new(),
            pool_errors: TiVec::new(),
            offerings: TiVec::new(),
            profiles: TiVec::new(),
            profile_offerings: TiVec::new(),
            location_offerings: TiVec::new(),
            daemons: TiVec::new(),
            existing: TiVec::new(),
            counters: TiVec::new(),
            domain_maps: TiVec::new(),
            groups: TiVec::new(),
            variants: TiVec::new(),
            order: Vec::new(),
            prefers_commitments: false,
        };
        let selected_labels = profiles::selected_labels(input);
        if with_offerings {
            model.add_offerings(&selected_labels);
        }
        let mut known = FxHashMap::default();
        let node_profiles = input.nodes.iter().map(|node| {
            *known
                .entry(NodeProfile::of_node(
                    input,
                    node,
                    &selected_labels,
                    &model.later_labels,
                ))
                .or_insert_with_key(|profile| model.profiles.push_and_get_key(profile.clone()))
        });
        let node_profiles = node_profiles.collect();
        model.add_pods(node_profiles);
        model.finish_offerings();
        model.exclude_unusable_profiles();
        for (group, depth) in order::affinity_depths(&model.groups, &model.counters, model.pods)
            .into_iter_enumerated()
        {
            model.groups[group].affinity_depth = depth;
        }
        model.order =
            order::placement_order(model.pods, &model.groups, &model.variants, &model.counters);
        Ok(model)
    }

    pub(crate) fn pool(&self, offering: &Offering<'_>) -> &'a Pool {
        &self.pools[self.locations[offering.location].pool]
    }

    /// The domain in which a counter counts the nodes of a profile; `None` if it ignores them.
    pub(crate) fn domain(&self, counter: CounterId, profile: ProfileId) -> Option<usize> {
        self.domain_maps[self.counters[counter].domain_map].domain[profile]
    }

    pub(crate) fn required_variant(&self, group: GroupId) -> &PodVariant {
        &self.variants[self.groups[group].required_variant()]
    }

    /// Whether a required spread or affinity makes a group's pods depend on where others are.
    pub(crate) fn depends_on_other_pods(&self, group: GroupId) -> bool {
        self.groups[group].depends_on_other_pods(&self.counters)
    }

    /// Whether a new node of this profile brings a DaemonSet pod that the counter counts.
    pub(crate) fn daemons_count(&self, counter: CounterId, profile: ProfileId) -> bool {
        let tallies = &self.daemons[profile].tallies;
        tallies.on_node.get(counter).count + tallies.in_domains.get(counter).count > 0
    }

    fn add_offerings(&mut self, selected_labels: &SelectedLabels<'a>) {
        let input = self.input;
        let zones = locations::zones(input, selected_labels);
        for (index, pool) in self.pools.iter_enumerated() {
            let added = offerings::types_of(input, pool).and_then(|types| {
                let first = self.locations.next_key();
                self.locations
                    .extend(locations::of_pool(input, index, &zones, selected_labels)?);
                let tables = offerings::Tables {
                    selected_labels,
                    dimensions: &self.dimensions,
                    volume_limits: &self.volume_limits,
                    later_labels: &self.later_labels,
                };
                let offerings = offerings::of_pool(
                    input,
                    &types,
                    (&self.locations, first),
                    &tables,
                    &mut self.profiles,
                );
                if offerings.is_empty() {
                    return Err(PoolError::NotOffered);
                }
                if self.offerings.is_empty() {
                    self.offerings = offerings.into();
                } else {
                    self.offerings.extend(offerings);
                }
                Ok(())
            });
            self.pool_errors.push(added.err());
        }
        self.zones = zones;
        if !self.offerings.is_sorted_by_key(Offering::price_order) {
            self.offerings.sort_by_cached_key(Offering::price_order);
        }
    }

    fn add_pods(&mut self, node_profiles: Vec<ProfileId>) {
        let input = self.input;
        let mut filter = ProfileFilter::new(&self.profiles);
        let mut counters = CounterRegistry::new(input);
        let running = bound_pods::running_constraints(input, &mut counters, &filter);
        let constraints: Vec<_> = input
            .pods
            .iter()
            .map(|group| counters.constraints(&group.pod, &mut filter))
            .collect();

        self.variants.reserve(constraints.len());
        self.groups.reserve(constraints.len());
        for ((index, waiting), constraints) in self.pods.iter_enumerated().zip(constraints) {
            let first = self.variants.next_key();
            let mut group = Group {
                variants: first..first,
                constraints,
                counted_by: counters.counted_by(&waiting.pod),
                affinity_depth: 0,
                exclusive_class: counters.exclusive_class(&waiting.pod),
            };
            let pod = (&*waiting.pod, self.dimensions.need(&waiting.pod));
            variants::add_variants(
                &mut self.variants,
                (index, &group),
                pod,
                &counters,
                &mut filter,
            );
            group.variants.end = self.variants.next_key();
            self.groups.push(group);
        }
        let builder =
            BoundPodsBuilder::new(input, running, &self.dimensions, &counters, &mut filter);
        let daemons = |(index, profile): (ProfileId, &NodeProfile<'_>)| {
            profile.location.map(|_| builder.new_node(index))
        };
        self.daemons = self
            .profiles
            .iter_enumerated()
            .map(daemons)
            .map(Option::unwrap_or_default)
            .collect();
        let nodes = input.nodes.iter().zip(node_profiles);
        self.existing = nodes
            .map(|(node, profile)| {
                builder.existing(node, profile, &self.dimensions, &self.volume_limits)
            })
            .collect();
        (self.counters, self.domain_maps) = (counters.counters, counters.domain_maps);
    }

    /// Takes the DaemonSets off each offering's room, and keeps room for `minValues`.
    fn finish_offerings(&mut self) {
        self.profile_offerings = ti_vec![Vec::new(); self.profiles.len()];
        self.location_offerings = ti_vec![Vec::new(); self.locations.len()];
        for (index, offering) in self.offerings.iter_mut_enumerated() {
            offering
                .room
                .add(&self.daemons[offering.profile].need, -1.0);
            offering.usable = offering.room;
            self.profile_offerings[offering.profile].push(index);
            if !offering.blocked {
                self.location_offerings[offering.location].push(index);
            }
        }
        let locations = self.locations.iter().zip(&self.location_offerings);
        for (location, peers) in locations.filter(|(own, _)| own.needs_alternatives()) {
            for (key, least) in type_minimums(&self.pools[location.pool]) {
                offerings::limit_room_for_min_values(&mut self.offerings, peers, key, least);
                offerings::drop_types_without_alternatives(
                    &self.input.cni,
                    &mut self.offerings,
                    peers,
                    (key, least),
                );
            }
        }
    }

    /// Bars pods from new nodes whose DaemonSets they clash with, or where their own selectors
    /// leave too few types for the pool's `minValues`.
    fn exclude_unusable_profiles(&mut self) {
        let any_minimum = self
            .input
            .pools
            .iter()
            .any(|pool| type_minimums(pool).next().is_some());
        let mut varied: FxHashMap<ProfileSet, TiVec<LocationId, bool>> = FxHashMap::default();
        for index in self.variants.keys() {
            let mut profiles = std::mem::take(&mut self.variants[index].profiles);
            profiles.retain(|profile| {
                self.variants[index]
                    .tallies
                    .on_node
                    .room(&self.daemons[profile].tallies.on_node)
                    > 0
            });
            if any_minimum {
                let varied = varied
                    .entry(profiles.clone())
                    .or_insert_with(|| self.locations_meeting_min_values(&profiles));
                profiles.retain(|profile| {
                    self.profiles[profile]
                        .location
                        .is_none_or(|location| varied[location])
                });
            }
            self.variants[index].profiles = profiles;
        }
    }

    fn locations_meeting_min_values(&self, profiles: &ProfileSet) -> TiVec<LocationId, bool> {
        let is_varied = |(location, peers): (&Location, &Vec<OfferingId>)| {
            !location.needs_alternatives()
                || type_minimums(&self.pools[location.pool]).all(|(key, least)| {
                    let offerings = peers.iter().map(|peer| &self.offerings[*peer]);
                    distinct_values(
                        offerings.filter(|offering| profiles.contains(offering.profile)),
                        key,
                        least,
                    ) == least
                })
        };
        self.locations
            .iter()
            .zip(&self.location_offerings)
            .map(is_varied)
            .collect()
    }
}
