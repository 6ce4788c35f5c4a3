//! Chooses each new node's `maxPods`: the highest for which its subnet has the addresses.

use super::budget::{AddressDemand, largest};
use super::draft::{DraftPlan, Launch, full_pods};
use crate::index::NodeId;

/// The `maxPods` of one new node.
#[derive(Clone, Copy)]
pub(super) struct PodCap {
    pub(super) node: NodeId,
    pub(super) launch: Launch,
    pub(super) max_pods: u32,
    /// What it would be in a roomy subnet.
    pub(super) full: u32,
}

impl DraftPlan<'_> {
    /// The caps of the new nodes, in order. Where a subnet cannot spare a full reservation for all
    /// its nodes, they first get room for half as many pods again as are planned, since
    /// kube-scheduler will not follow the plan exactly; then the cheapest to fill are uncapped.
    pub(super) fn caps(&self) -> Vec<PodCap> {
        let model = self.model;
        let caps = self.launches().map(|(index, launch)| {
            let node = &self.nodes[index];
            let max_pods =
                (model.daemons[node.profile].pods() + node.planned).max(launch.least_pods);
            let full = full_pods(
                model,
                &model.offerings[launch.offering],
                node.planned - node.addressed,
            );
            PodCap {
                node: index,
                launch,
                max_pods,
                full: full.max(max_pods),
            }
        });
        let mut caps: Vec<PodCap> = caps.collect();
        let address_demand = |cap: &PodCap, pods| {
            AddressDemand::reserving(
                model,
                &model.offerings[cap.launch.offering],
                cap.launch.subnet,
                pods,
            )
        };
        let extra = |cap: &PodCap, pods| {
            address_demand(cap, pods).beyond(address_demand(cap, cap.max_pods))
        };
        let mut room = self.budget.free_if_capped.clone();
        let mut extras = caps.iter().map(|cap| extra(cap, cap.full));
        if extras.all(|extra| room.take_if_afforded(extra)) {
            caps.iter_mut().for_each(|cap| cap.max_pods = cap.full);
            return caps;
        }
        room.clone_from(&self.budget.free_if_capped);
        for cap in &mut caps {
            let roomy = (cap.max_pods + cap.max_pods / 2 + 1).min(cap.full);
            let pods = largest(cap.max_pods, roomy, |pods| room.affords(extra(cap, pods)));
            room.take(extra(cap, pods));
            cap.max_pods = pods;
        }
        let mut order: Vec<usize> = (0..caps.len()).collect();
        order.sort_by_cached_key(|index| extra(&caps[*index], caps[*index].full).total());
        for index in order {
            let cap = &mut caps[index];
            if room.take_if_afforded(extra(cap, cap.full)) {
                cap.max_pods = cap.full;
            } else {
                cap.max_pods =
                    largest(cap.max_pods, cap.full, |pods| extra(cap, pods).total() == 0);
            }
        }
        caps
    }
}
