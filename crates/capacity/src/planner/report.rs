//! Writes a layout down as a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::alternatives::Alternatives;
use super::budget::Draw;
use super::caps::Cap;
use super::layout::{Berth, Layout, Purpose};
use super::warnings;
use crate::vector::ADDRESSES;
use crate::{Labels, NewNode, PODS, Placement, Plan, Resources, Share, SubnetUse, Unplaced, Usd};

/// `may_stay_pending` is how many pods kube-scheduler may leave waiting in spite of the allowance.
pub(super) fn report(
    layout: &Layout<'_>,
    unplaced: Vec<Unplaced>,
    lower_bound: Usd,
    may_stay_pending: u32,
) -> Plan {
    let input = layout.model.input;
    let subnets = input.subnets.iter().map(|subnet| SubnetUse {
        id: subnet.id.clone(),
        zone: subnet.zone.clone(),
        free: subnet.free,
        free_prefixes: subnet.free_prefixes,
        ..SubnetUse::default()
    });
    let mut writer = Writer {
        layout,
        subnets: subnets.collect(),
        alternatives: Alternatives::new(layout),
        labels: FxHashMap::default(),
        daemon_sets: FxHashMap::default(),
    };
    let existing_nodes = (0..input.nodes.len())
        .filter_map(|index| writer.placement(index))
        .collect();
    let caps = layout.caps();
    let mut new_nodes: Vec<NewNode> = Vec::with_capacity(caps.len());
    for cap in &caps {
        // Nodes with the same pods come in a row.
        let is_twin = |other: &Berth| {
            let berth = &layout.berths[cap.berth];
            other.shares == berth.shares
                && layout.model.daemons[other.site].daemon_sets
                    == layout.model.daemons[berth.site].daemon_sets
        };
        let pods = match new_nodes
            .last()
            .filter(|_| is_twin(&layout.berths[cap.berth - 1]))
        {
            Some(twin) => (
                twin.pods.clone(),
                twin.shares.clone(),
                twin.requested.clone(),
            ),
            None => writer.pods(cap.berth),
        };
        new_nodes.push(writer.new_node(cap, pods));
    }
    let mut plan = Plan {
        fits: unplaced.is_empty(),
        hourly_cost: layout.cost(),
        allowance_hourly_cost: new_nodes
            .iter()
            .map(|node| node.allowance_hourly_cost)
            .sum(),
        lower_bound_hourly_cost: lower_bound,
        unpriced_nodes: new_nodes
            .iter()
            .filter(|node| node.hourly_cost.is_none())
            .count() as u32,
        price_source: input.catalogue.price_source().to_owned(),
        new_nodes,
        existing_nodes,
        subnets: writer.subnets,
        unplaced,
        may_stay_pending,
        warnings: Vec::new(),
    };
    plan.warnings = warnings::of(layout, &plan, &writer.alternatives.too_few);
    plan
}

/// A node's planned pods by workload and by group, and what all its pods request.
type Pods = (BTreeMap<String, u32>, Vec<Share>, Resources);

struct Writer<'l, 'm> {
    layout: &'l Layout<'m>,
    subnets: Vec<SubnetUse>,
    alternatives: Alternatives<'l, 'm>,
    /// By offer.
    labels: FxHashMap<usize, Arc<Labels>>,
    /// By site.
    daemon_sets: FxHashMap<usize, Arc<Vec<String>>>,
}

impl Writer<'_, '_> {
    fn placement(&mut self, index: usize) -> Option<Placement> {
        let growth = self.layout.draw(index, 0, 0);
        self.book(growth, growth);
        let node = &self.layout.model.input.nodes[index];
        (self.layout.berths[index].planned > 0).then(|| {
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

    fn new_node(&mut self, cap: &Cap, (pods, shares, requested): Pods) -> NewNode {
        let model = self.layout.model;
        let (input, offer) = (model.input, &model.offers[cap.launch.offer]);
        let (location, daemons) = (&model.locations[offer.location], &model.daemons[offer.site]);
        let addressed = daemons.need[ADDRESSES] as u32 + self.layout.berths[cap.berth].addressed;
        let needed = input.cni.addresses(offer.instance, addressed, cap.max_pods);
        let needed = Draw::new(needed, cap.launch.subnet, location.pod_subnet);
        let reserved = Draw::reserving(model, offer, cap.launch.subnet, cap.max_pods);
        self.book(needed, reserved);
        let labels = self.labels.entry(cap.launch.offer).or_insert_with(|| {
            let mut labels = offer.instance.labels();
            labels.extend(location.labels.clone());
            Arc::new(labels)
        });
        let labels = Arc::clone(labels);
        let daemon_sets = self.daemon_sets.entry(offer.site).or_insert_with(|| {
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
        let allowance = cap.launch.purpose == Purpose::Allowance && shares.is_empty();
        NewNode {
            pool: model.pool(offer).name.clone(),
            instance_type: offer.instance.name.clone(),
            zone: location.zone.clone(),
            subnet: cap
                .launch
                .subnet
                .map(|subnet| input.subnets[subnet].id.clone()),
            pod_subnet,
            capacity_type: location.capacity_type,
            hourly_cost: offer.price,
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
            allocatable: offer
                .size
                .allocatable
                .clone()
                .with(PODS, cap.max_pods.into()),
            labels,
            alternatives: self.alternatives.of(cap),
        }
    }

    fn book(&mut self, needed: Draw, reserved: Draw) {
        needed
            .parts()
            .for_each(|(subnet, taken)| self.subnets[subnet].needed += taken.total);
        for (subnet, taken) in reserved.parts() {
            self.subnets[subnet].reserved += taken.total;
            self.subnets[subnet].reserved_prefixes += taken.prefixes;
        }
    }

    fn pods(&self, index: usize) -> Pods {
        let (model, berth) = (self.layout.model, &self.layout.berths[index]);
        let occupants = self.layout.occupants(index);
        let (mut pods, mut requested) = (BTreeMap::new(), Resources::default());
        let running = model
            .input
            .nodes
            .get(index)
            .map_or(&[][..], |node| &node.pods);
        for group in running.iter().filter(|group| group.count > 0) {
            requested.add(&group.pod.requests, group.count.into());
        }
        for daemons in &occupants.daemon_sets {
            requested.add(&model.input.daemon_sets[*daemons].pod.requests, 1);
        }
        let mut shares: Vec<Share> = Vec::with_capacity(berth.shares.len());
        for (group, count) in berth
            .shares
            .iter()
            .map(|(kind, count)| (model.kinds[*kind].group, *count))
        {
            let waiting = &model.input.pods[group];
            *pods.entry(waiting.workload.clone()).or_default() += count;
            requested.add(&waiting.pod.requests, count.into());
            match shares.last_mut().filter(|share| share.group == group) {
                Some(share) => share.count += count,
                None => shares.push(Share { group, count }),
            }
        }
        requested.set(PODS, i64::from(occupants.pods()) + i64::from(berth.planned));
        (pods, shares, requested)
    }
}
