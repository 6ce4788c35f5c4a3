//! A plan in the making: nodes, the pods on them, and the counts and budgets that follow.

use typed_index_collections::{TiVec, ti_vec};

use super::budget::{AddressDemand, Budget, largest};
use super::topology::TopologyCounts;
use crate::Usd;
use crate::index::{
    CounterId, GroupId, NodeId, OfferingId, ProfileId, ProfileSet, SubnetId, VariantId,
};
use crate::model::{BoundPods, Model, Offering, PodVariant};
use crate::tallies::Tallies;
use crate::vector::{POD_ADDRESSES, POD_SLOTS, Vector};

/// Why a new node is launched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// It is the cheapest node for its planned pods.
    Pods,
    FixedPool,
    /// It was chosen for its size, as room for kube-scheduler, and may have no planned pods.
    Allowance,
}

/// What a new node is launched as.
#[derive(Clone, Copy)]
pub(super) struct Launch {
    pub(super) offering: OfferingId,
    pub(super) subnet: Option<SubnetId>,
    pub(super) purpose: Purpose,
    /// Its `maxPods` is at least this, whatever is planned on it.
    pub(super) least_pods: u32,
    /// The part of its price that is allowance.
    pub(super) allowance: Usd,
}

/// A node of the plan. The input's nodes come first, under their own indexes.
#[derive(Clone)]
pub(super) struct PlannedNode {
    pub(super) launch: Option<Launch>,
    pub(super) profile: ProfileId,
    pub(super) free: Vector,
    pub(super) tallies: Tallies,
    /// Planned pods, by variant.
    pub(super) shares: Vec<(VariantId, u32)>,
    pub(super) planned: u32,
    /// The planned pods that need an address.
    pub(super) addressed: u32,
}

/// The nodes and placements of one attempt, with the counts and budgets that follow from them.
#[derive(Clone)]
pub(super) struct DraftPlan<'m> {
    pub(super) model: &'m Model<'m>,
    pub(super) nodes: TiVec<NodeId, PlannedNode>,
    /// How many pods of each group have no place yet.
    pub(super) waiting: TiVec<GroupId, u32>,
    pub(super) topology: TopologyCounts<'m>,
    /// The floor of each spread over the hostname. It stays zero while empty nodes may still be
    /// added.
    pub(super) floors: TiVec<CounterId, u32>,
    pub(super) budget: Budget,
    /// The zones that were left without new nodes, because their subnets have too few addresses.
    pub(super) excluded_zones: Vec<String>,
}

impl<'m> DraftPlan<'m> {
    pub(super) fn new(model: &'m Model<'m>) -> Self {
        let nodes = model
            .existing
            .iter()
            .map(|node| PlannedNode::new(None, node.profile, node.room, &node.bound_pods));
        let mut draft = Self {
            model,
            nodes: nodes.collect(),
            waiting: TiVec::new(),
            topology: TopologyCounts::new(model, &ProfileSet::empty(model.profiles.len())),
            floors: TiVec::new(),
            budget: Budget::new(model),
            excluded_zones: Vec::new(),
        };
        draft.recount();
        draft
    }

    pub(super) fn is_complete(&self) -> bool {
        self.waiting.iter().all(|count| *count == 0)
    }

    /// The groups that have pods on its nodes, with the number of those.
    pub(super) fn placed(&self) -> Vec<(GroupId, u32)> {
        let counts = self.model.pods.iter_enumerated().zip(&self.waiting);
        let placed = counts.map(|((id, group), waiting)| (id, group.count - waiting));
        placed.filter(|(_, count)| *count > 0).collect()
    }

    /// The new nodes, with their indexes.
    pub(super) fn launches(&self) -> impl Iterator<Item = (NodeId, Launch)> {
        self.nodes
            .iter_enumerated()
            .filter_map(|(index, node)| Some((index, node.launch?)))
    }

    /// The new nodes, but for those of fixed pools.
    pub(super) fn scale_up_launches(&self) -> impl Iterator<Item = (NodeId, Launch)> {
        self.launches()
            .filter(|(_, launch)| launch.purpose != Purpose::FixedPool)
    }

    /// What the new nodes with a known price cost.
    pub(super) fn cost(&self) -> Usd {
        self.launches()
            .filter_map(|(_, launch)| self.model.offerings[launch.offering].price)
            .sum()
    }

    pub(super) fn is_open(&self, node: NodeId) -> bool {
        self.model
            .nodes
            .get(node)
            .is_none_or(|node| !node.unschedulable)
    }

    pub(super) fn bound_pods(&self, node: NodeId) -> &'m BoundPods {
        match self.model.existing.get(node) {
            Some(node) => &node.bound_pods,
            None => &self.model.daemons[self.nodes[node].profile],
        }
    }

    pub(super) fn profiles_in_use(&self) -> ProfileSet {
        let mut profiles = ProfileSet::empty(self.model.profiles.len());
        self.nodes
            .iter()
            .for_each(|node| profiles.insert(node.profile));
        profiles
    }

    /// Derives everything else from the nodes and their pods.
    pub(super) fn recount(&mut self) {
        let model = self.model;
        self.topology = TopologyCounts::new(model, &self.profiles_in_use());
        self.floors = ti_vec![0; model.counters.len()];
        self.waiting = model.input.pods.iter().map(|group| group.count).collect();
        self.budget = Budget::new(model);
        for index in self.nodes.keys() {
            let (node, bound_pods) = (&self.nodes[index], self.bound_pods(index));
            self.topology
                .add_in_domains(&bound_pods.tallies.in_domains, node.profile, 1);
            self.topology.add_on_node(&node.tallies, 1);
            for (variant, count) in node
                .shares
                .iter()
                .map(|(variant, count)| (&model.variants[*variant], *count))
            {
                self.topology
                    .add_in_domains(&variant.tallies.in_domains, node.profile, count);
                self.waiting[variant.group] -= count;
            }
            self.charge(index);
        }
    }

    /// A counter's floor, measured over the nodes that the draft has now.
    pub(super) fn floor(&self, counter: CounterId) -> u32 {
        let model = self.model;
        if !model.counters[counter].per_node {
            return self.topology.floor(counter);
        }
        let counted = self
            .nodes
            .iter()
            .filter(|node| model.domain(counter, node.profile).is_some());
        model.counters[counter].floor(counted.map(|node| node.tallies.get(counter).count))
    }

    /// Brings the floors of the hostname spreads among `tallies` up to date. Returns whether any
    /// rose.
    pub(super) fn raise_floors(&mut self, tallies: &Tallies) -> bool {
        let mut raised = false;
        for tally in tallies
            .iter()
            .filter(|tally| self.model.counters[tally.counter].is_spread())
        {
            let floor = self.floor(tally.counter);
            raised |= floor > std::mem::replace(&mut self.floors[tally.counter], floor);
        }
        raised
    }

    /// The fewest addresses that a node must reserve for its planned pods.
    pub(super) fn address_demand(&self, index: NodeId) -> AddressDemand {
        self.address_demand_with(index, 0, &Vector::default())
    }

    /// The fewest addresses that a node must reserve once it has `more` pods that each have this `need`.
    fn address_demand_with(&self, index: NodeId, more: u32, need: &Vector) -> AddressDemand {
        let (model, node) = (self.model, &self.nodes[index]);
        if let Some(launch) = node.launch {
            let pods = model.daemons[node.profile].pods() + node.planned + more;
            return AddressDemand::reserving(
                model,
                &model.offerings[launch.offering],
                launch.subnet,
                pods.max(launch.least_pods),
            );
        }
        let existing = &model.existing[index];
        let Some(growth) = &existing.growth else {
            return AddressDemand::default();
        };
        let cni = &model.input.cni;
        let taken = |pods, branches| {
            let taken = cni.addresses(growth.instance, pods, growth.max_pods);
            AddressDemand::new(
                cni.with_branches(taken, branches),
                growth.subnet,
                growth.pod_subnet,
            )
        };
        let addressed = existing.bound_pods.need[POD_ADDRESSES] as u32
            + node.addressed
            + more * need[POD_ADDRESSES] as u32;
        let branches = model
            .dimensions
            .pod_eni
            .map_or(0.0, |at| node.load(model)[at] + f64::from(more) * need[at]);
        taken(addressed, branches as u32).beyond(taken(growth.served, 0))
    }

    fn charge(&mut self, index: NodeId) {
        let least = self.address_demand(index);
        self.budget.free_if_capped.take(least);
        let Some(launch) = self.nodes[index].launch else {
            return self.budget.free_if_full.take(least);
        };
        let offering = &self.model.offerings[launch.offering];
        self.budget.free_if_full.take(AddressDemand::reserving(
            self.model,
            offering,
            launch.subnet,
            full_pods(self.model, offering, 0),
        ));
        self.budget.count(self.model, offering);
    }

    /// Adds a new node with these pods. The caller has made sure that it is affordable.
    pub(super) fn add_node(&mut self, launch: Launch, shares: &[(VariantId, u32)]) {
        let index = self
            .nodes
            .push_and_get_key(self.planned_node(None, Some(launch), shares));
        self.topology.add_on_node(&self.nodes[index].tallies, 1);
        self.charge(index);
    }

    /// Gives a node other pods. Counts and budgets are stale until [`recount`](Self::recount).
    pub(super) fn replace_pods(&mut self, index: NodeId, shares: &[(VariantId, u32)]) {
        self.nodes[index] = self.planned_node(
            self.model.existing.get(index),
            self.nodes[index].launch,
            shares,
        );
    }

    fn planned_node(
        &self,
        existing: Option<&crate::model::ExistingNode<'_>>,
        launch: Option<Launch>,
        shares: &[(VariantId, u32)],
    ) -> PlannedNode {
        let model = self.model;
        let mut node = match (
            existing,
            launch.map(|launch| &model.offerings[launch.offering]),
        ) {
            (Some(node), _) => PlannedNode::new(None, node.profile, node.room, &node.bound_pods),
            (None, Some(offering)) => PlannedNode::new(
                launch,
                offering.profile,
                offering.usable,
                &model.daemons[offering.profile],
            ),
            (None, None) => unreachable!("a node is either in the input or launched"),
        };
        node.shares.reserve_exact(shares.len());
        for (variant, count) in shares.iter().filter(|share| share.1 > 0) {
            node.add_pods(*variant, &model.variants[*variant], *count);
        }
        node
    }

    /// Puts up to `most` pods on a node, as far as the node itself and its subnet allow, and
    /// returns how many. The caller checks and updates the counts of the node's domains.
    pub(super) fn place(&mut self, index: NodeId, variant_index: VariantId, most: u32) -> u32 {
        let (model, node) = (self.model, &self.nodes[index]);
        let variant = &model.variants[variant_index];
        let mut on_node = variant
            .affinities
            .iter()
            .filter(|affinity| model.counters[affinity.counter].per_node);
        if !variant.need.fits(&node.free)
            || !on_node.all(|c| {
                self.topology
                    .meets_affinity(*c, node.profile, &node.tallies)
            })
        {
            return 0;
        }
        let most = most.min(variant.need.times_in(&node.free)).min(
            variant
                .tallies
                .on_node
                .room_above(&node.tallies, &self.floors),
        );
        if most == 0 {
            return 0;
        }
        let before = self.address_demand(index);
        let growth = |count: u32| {
            self.address_demand_with(index, count, &variant.need)
                .beyond(before)
        };
        let count = largest(0, most, |count| {
            self.budget.free_if_capped.affords(growth(count))
        });
        if count > 0 {
            let growth = growth(count);
            self.budget.free_if_capped.take(growth);
            self.nodes[index].add_pods(variant_index, variant, count);
            self.topology.add_on_node(&variant.tallies.on_node, count);
        }
        count
    }
}

impl PlannedNode {
    fn new(
        launch: Option<Launch>,
        profile: ProfileId,
        free: Vector,
        bound_pods: &BoundPods,
    ) -> Self {
        Self {
            launch,
            profile,
            free,
            tallies: bound_pods.tallies.on_node.clone(),
            shares: Vec::new(),
            planned: 0,
            addressed: 0,
        }
    }

    fn add_pods(&mut self, variant_index: VariantId, variant: &PodVariant, count: u32) {
        self.free.add(&variant.need, -f64::from(count));
        self.tallies.add(&variant.tallies.on_node, count);
        self.planned += count;
        self.addressed += count * variant.need[POD_ADDRESSES] as u32;
        match self
            .shares
            .binary_search_by_key(&variant_index, |share| share.0)
        {
            Ok(at) => self.shares[at].1 += count,
            Err(at) => self.shares.insert(at, (variant_index, count)),
        }
    }

    /// What its planned pods need.
    pub(super) fn load(&self, model: &Model<'_>) -> Vector {
        let mut load = Vector::default();
        self.shares.iter().for_each(|(variant, count)| {
            load.add(&model.variants[*variant].need, f64::from(*count))
        });
        load
    }
}

/// The `maxPods` of a node that no subnet holds back: the kubelet's, unless that would let in more
/// pods than the node can give an address.
pub(super) fn full_pods(
    model: &Model<'_>,
    offering: &Offering<'_>,
    planned_host_network: u32,
) -> u32 {
    let slots = offering.room[POD_SLOTS]
        .min(offering.room[POD_ADDRESSES] + f64::from(planned_host_network));
    ((slots + model.daemons[offering.profile].need[POD_SLOTS]) as u32).max(offering.fixed_pods)
}
