//! What all nodes take from each subnet.

use std::collections::BTreeMap;

use super::final_node::FinalNode;
use super::violations::Violations;
use crate::{AddressUse, Cni, Input, NewNode, POD_ENI, PODS, Plan, keys};

/// Needed addresses, reserved addresses and reserved prefixes, by subnet id.
pub(super) type SubnetTotals<'a> = BTreeMap<&'a str, [u32; 3]>;

pub(super) fn add_to_subnets<'a>(
    input: &'a Input,
    totals: &mut SubnetTotals<'a>,
    subnet: Option<&'a str>,
    zone: &str,
    [needed, reserved]: [AddressUse; 2],
) {
    let pod_subnet = match &input.cni {
        Cni::Vpc(vpc) => vpc.pod_subnets.get(zone).map(String::as_str),
        Cni::Ipv6 | Cni::Overlay => None,
    };
    for (id, needed, reserved) in [
        (subnet, needed.node_subnet, reserved.node_subnet),
        (pod_subnet, needed.pod_subnet, reserved.pod_subnet),
    ] {
        if let Some(id) = id {
            let sums = totals.entry(id).or_default();
            *sums = [
                sums[0] + needed.total,
                sums[1] + reserved.total,
                sums[2] + reserved.prefixes,
            ];
        }
    }
}

/// Adds what an existing node with no reservation takes for its added pods.
pub(super) fn add_growth<'a>(
    input: &'a Input,
    node: &'a crate::Node,
    host: &FinalNode<'_>,
    totals: &mut SubnetTotals<'a>,
) {
    let subnet = input
        .subnets
        .iter()
        .find(|subnet| Some(&subnet.id) == node.unreserved_subnet.as_ref());
    let instance = host
        .label(keys::INSTANCE_TYPE)
        .and_then(|name| input.catalogue.get(name));
    let Some((subnet, instance)) = subnet.zip(instance) else {
        return;
    };
    let running = node
        .pods
        .iter()
        .filter(|group| group.pod.uses_node_address())
        .map(|group| group.count)
        .sum();
    if running <= input.cni.pod_addresses(instance) {
        let taken = |pods| {
            input
                .cni
                .addresses(instance, pods, node.allocatable.get(PODS) as u32)
        };
        let planned = host.entries.iter().filter(|entry| entry.group.is_some());
        let branches: i64 = planned
            .map(|entry| entry.pod.requests.get(POD_ENI) * i64::from(entry.count))
            .sum();
        let (before, after) = (
            taken(running),
            input.cni.with_branches(
                taken(host.pods(|entry| entry.pod.uses_node_address())),
                branches as u32,
            ),
        );
        let (node_subnet, pod_subnet) = (
            after.node_subnet.less(before.node_subnet),
            after.pod_subnet.less(before.pod_subnet),
        );
        add_to_subnets(
            input,
            totals,
            Some(&subnet.id),
            &subnet.zone,
            [AddressUse {
                interfaces: 0,
                node_subnet,
                pod_subnet,
            }; 2],
        );
    }
}

pub(super) fn check_subnets(
    input: &Input,
    plan: &Plan,
    totals: &SubnetTotals<'_>,
    violations: &mut Violations,
) {
    for subnet in &input.subnets {
        let sums @ [_, reserved, prefixes] =
            totals.get(subnet.id.as_str()).copied().unwrap_or_default();
        // A new DaemonSet takes its addresses on existing nodes whatever the plan says.
        let draws = |node: &NewNode| {
            [&node.subnet, &node.pod_subnet]
                .iter()
                .any(|id| id.as_ref() == Some(&subnet.id))
        };
        let avoidable = input.daemon_sets.is_empty() || plan.new_nodes.iter().any(draws);
        let within =
            reserved <= subnet.free && subnet.free_prefixes.is_none_or(|free| prefixes <= free);
        violations.require(within || !avoidable, &subnet.id, || {
            format!("{reserved} addresses and {prefixes} prefixes overdraw it")
        });
        let stated = plan.subnets.iter().find(|stated| stated.id == subnet.id);
        let stated =
            stated.map(|stated| [stated.needed, stated.reserved, stated.reserved_prefixes]);
        violations.require(stated == Some(sums), &subnet.id, || {
            format!("its use is {sums:?}, not {stated:?}")
        });
    }
}
