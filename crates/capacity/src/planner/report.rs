//! Writes a draft down as a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use typed_index_collections::TiVec;

use super::allowance::Risk;
use super::alternatives::Alternatives;
use super::budget::AddressDemand;
use super::caps::PodCap;
use super::draft::{DraftPlan, PlannedNode, Purpose};
use super::{spread, warnings};
use crate::index::{NodeId, OfferingId, ProfileId, SubnetId};
use crate::vector::POD_ADDRESSES;
use crate::{
    EFA, Labels, NewNode, PODS, Placement, Plan, Resources, Share, SubnetUse, Unplaced, Usd,
};

pub(super) fn report(
    draft: &DraftPlan<'_>,
    unplaced: Vec<Unplaced>,
    lower_bound: Usd,
    risk: Risk,
) -> Plan {
    let input = draft.model.input;
    let subnets = input.subnets.iter().map(|subnet| SubnetUse {
        id: subnet.id.clone(),
        zone: subnet.zone.clone(),
        free: subnet.free,
        free_prefixes: subnet.free_prefixes,
        ..SubnetUse::default()
    });
    let mut writer = PlanWriter {
        draft,
        subnets: subnets.collect(),
        alternatives: Alternatives::new(draft),
        labels: FxHashMap::default(),
        daemon_sets: FxHashMap::default(),
    };
    let existing_nodes = draft
        .model
        .nodes
        .keys()
        .filter_map(|index| writer.placement(index))
        .collect();
    let caps = draft.caps();
    let mut new_nodes: Vec<NewNode> = Vec::with_capacity(caps.len());
    for (position, cap) in caps.iter().enumerate() {
        // Nodes with the same pods come in a row.
        let has_same_pods = |other: &PlannedNode| {
            let node = &draft.nodes[cap.node];
            other.shares == node.shares
                && draft.model.daemons[other.profile].daemon_sets
                    == draft.model.daemons[node.profile].daemon_sets
        };
        let pods = match new_nodes
            .last()
            .filter(|_| has_same_pods(&draft.nodes[caps[position - 1].node]))
        {
            Some(previous) => (
                previous.pods.clone(),
                previous.shares.clone(),
                previous.requested.clone(),
            ),
            None => writer.pods(cap.node),
        };
        new_nodes.push(writer.new_node(cap, pods));
    }
    let mut plan = Plan {
        fits: unplaced.is_empty(),
        hourly_cost: draft.cost(),
        highest_hourly_cost: draft.cost() + risk.further_cost,
        disk_hourly_cost: new_nodes.iter().map(|node| node.disk_hourly_cost).sum(),
        covered_hourly_cost: Usd(0),
        allowance_hourly_cost: new_nodes
            .iter()
            .map(|node| node.allowance_hourly_cost)
            .sum(),
        lower_bound_hourly_cost: lower_bound,
        unpriced_nodes: new_nodes
            .iter()
            .filter(|node| node.hourly_cost.is_none())
            .count() as u32,
        price_source: input.catalogue.describe_prices(),
        new_nodes,
        existing_nodes,
        subnets: writer.subnets.raw,
        unplaced,
        may_stay_pending: risk.pending_pods,
        scheduled: None,
        zones: draft.model.zones.clone(),
        narrowed_spreads: spread::report(draft),
        warnings: Vec::new(),
    };
    plan.warnings = warnings::of(draft, &plan, &writer.alternatives.too_few);
    plan
}

/// A node's planned pods by workload and by group, and what all its pods request.
type Pods = (BTreeMap<String, u32>, Vec<Share>, Resources);

/// Turns the nodes of a draft into those of the plan, and sums up their use of subnets.
struct PlanWriter<'l, 'm> {
    draft: &'l DraftPlan<'m>,
    subnets: TiVec<SubnetId, SubnetUse>,
    alternatives: Alternatives<'l, 'm>,
    /// The labels of each offering, shared by its nodes.
    labels: FxHashMap<OfferingId, Arc<Labels>>,
    /// The DaemonSets of each profile, shared by its nodes.
    daemon_sets: FxHashMap<ProfileId, Arc<Vec<String>>>,
}

impl PlanWriter<'_, '_> {
    fn placement(&mut self, index: NodeId) -> Option<Placement> {
        let growth = self.draft.address_demand(index);
        self.add_to_subnets(growth, growth);
        let node = &self.draft.model.nodes[index];
        (self.draft.nodes[index].planned > 0).then(|| {
            let (pods, shares, requested) = self.pods(index);
            Placement {
                node: node.name.clone(),
                pods,
                shares,
                requested,
                allocatable: node.allocatable.clone(),
            }
        })
    }

    fn new_node(&mut self, cap: &PodCap, (pods, shares, requested): Pods) -> NewNode {
        let model = self.draft.model;
        let (input, offering) = (model.input, &model.offerings[cap.launch.offering]);
        let (location, daemons) = (
            &model.locations[offering.location],
            &model.daemons[offering.profile],
        );
        let addressed = daemons.need[POD_ADDRESSES] as u32 + self.draft.nodes[cap.node].addressed;
        let needed =
            input
                .cni
                .planned_addresses(offering.instance, addressed, cap.max_pods, &requested);
        let needed = AddressDemand::new(needed, cap.launch.subnet, location.pod_subnet);
        let reserved = AddressDemand::reserving(model, offering, cap.launch.subnet, cap.max_pods);
        self.add_to_subnets(needed, reserved);
        let labels = self.labels.entry(cap.launch.offering).or_insert_with(|| {
            let mut labels = offering.instance.labels();
            labels.extend(location.labels.clone());
            Arc::new(labels)
        });
        let labels = Arc::clone(labels);
        let daemon_sets = self.daemon_sets.entry(offering.profile).or_insert_with(|| {
            let name = |index: &usize| input.daemon_sets[*index].workload.clone();
            Arc::new(daemons.daemon_sets.iter().map(name).collect())
        });
        let daemon_sets = Arc::clone(daemon_sets);
        let pod_subnet = match &input.cni {
            crate::Cni::Vpc(vpc) if vpc.custom_networking => {
                vpc.pod_subnets.get(&location.zone).cloned()
            }
            _ => None,
        };
        let mut allocatable = offering
            .size
            .allocatable
            .clone()
            .with(PODS, cap.max_pods.into());
        if requested.get(EFA) == 0 {
            allocatable.remove(EFA);
        }
        let allowance = cap.launch.purpose == Purpose::Allowance && shares.is_empty();
        NewNode {
            pool: model.pool(offering).name.clone(),
            instance_type: offering.instance.name.clone(),
            zone: location.zone.clone(),
            subnet: cap
                .launch
                .subnet
                .map(|subnet| model.subnets[subnet].id.clone()),
            pod_subnet,
            capacity_type: location.capacity_type,
            hourly_cost: offering.price,
            disk_hourly_cost: (offering.price).map_or(Usd(0), |_| {
                input.catalogue.disk_price(&model.pool(offering).disks)
            }),
            covered_hourly_cost: Usd(0),
            capacity_reservation: location.reservation.as_ref().map(|own| own.id.clone()),
            max_pods: cap.max_pods,
            capped: cap.max_pods < cap.full,
            addresses: needed.total(),
            reserved: reserved.total(),
            reserved_prefixes: reserved.prefixes(),
            allowance,
            allowance_hourly_cost: cap.launch.allowance,
            pods,
            shares,
            daemon_sets,
            requested,
            allocatable,
            labels,
            alternatives: self.alternatives.of(cap),
        }
    }

    fn add_to_subnets(&mut self, needed: AddressDemand, reserved: AddressDemand) {
        needed
            .parts()
            .for_each(|(subnet, taken)| self.subnets[subnet].needed += taken.total);
        for (subnet, taken) in reserved.parts() {
            self.subnets[subnet].reserved += taken.total;
            self.subnets[subnet].reserved_prefixes += taken.prefixes;
        }
    }

    fn pods(&self, index: NodeId) -> Pods {
        let (model, node) = (self.draft.model, &self.draft.nodes[index]);
        let bound_pods = self.draft.bound_pods(index);
        let (mut pods, mut requested) = (BTreeMap::new(), Resources::default());
        let running = model.nodes.get(index).map_or(&[][..], |node| &node.pods);
        for group in running.iter().filter(|group| group.count > 0) {
            requested.add(&group.pod.requests, group.count.into());
        }
        for daemons in &bound_pods.daemon_sets {
            requested.add(&model.input.daemon_sets[*daemons].pod.requests, 1);
        }
        let mut shares: Vec<Share> = Vec::with_capacity(node.shares.len());
        for (group, count) in node
            .shares
            .iter()
            .map(|(variant, count)| (model.variants[*variant].group, *count))
        {
            let waiting = &model.pods[group];
            let group = usize::from(group);
            *pods.entry(waiting.workload.clone()).or_default() += count;
            requested.add(&waiting.pod.requests, count.into());
            match shares.last_mut().filter(|share| share.group == group) {
                Some(share) => share.count += count,
                None => shares.push(Share { group, count }),
            }
        }
        requested.set(PODS, i64::from(bound_pods.pods()) + i64::from(node.planned));
        (pods, shares, requested)
    }
}
