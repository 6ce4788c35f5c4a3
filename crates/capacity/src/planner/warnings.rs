//! What a plan's reader should know besides.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::DraftPlan;
use super::spread::outrunning_their_nodes;
use crate::index::PoolId;
use crate::wording::{listed, plural};
use crate::{CapacityType, Cause, Cni, Input, Plan, VpcCni};

/// `too_few` holds the pools and labels whose `minValues` some node misses.
pub(super) fn of(draft: &DraftPlan<'_>, plan: &Plan, too_few: &[(PoolId, &str)]) -> Vec<String> {
    let (model, input) = (draft.model, draft.model.input);
    let mut warnings = Vec::new();
    for (pool, reason) in input.pools.iter().zip(&model.pool_errors) {
        warnings.extend(
            reason
                .as_ref()
                .map(|reason| format!("pool {} can launch nothing: {reason}", pool.name)),
        );
        let unmet = pool.min_values.iter().filter(|(key, least)| {
            **least > 1 && !crate::InstanceType::decides(crate::keys::canonical(key))
        });
        warnings.extend(unmet.map(|(key, _)| {
            format!("pool {}: minValues on {key} has no effect, since each node is planned with one value", pool.name)
        }));
    }
    for (pool, key) in too_few {
        warnings.push(format!(
            "pool {}: some nodes have fewer alternatives than minValues asks for {key}, because larger types would pass a limit, \
             take more addresses or not suit their pods",
            model.pools[*pool].name
        ));
    }
    let unpriced: BTreeSet<_> = plan
        .new_nodes
        .iter()
        .filter(|n| n.hourly_cost.is_none())
        .map(|n| &n.instance_type)
        .collect();
    if !unpriced.is_empty() {
        warnings.push(format!(
            "the price of {} is unknown, and missing from the cost",
            listed(unpriced)
        ));
    }
    let is_guessed = |node: &crate::NewNode| {
        node.capacity_type == CapacityType::Spot
            && input
                .catalogue
                .get(&node.instance_type)
                .is_some_and(|instance| !instance.spot.contains_key(&node.zone))
    };
    if plan.new_nodes.iter().any(is_guessed) {
        warnings.push(
            "spot prices are unknown, so spot nodes are counted at the on-demand price".to_owned(),
        );
    }
    for subnet in &plan.subnets {
        let drawing = plan
            .new_nodes
            .iter()
            .filter(|node| node.pod_subnet.as_ref().or(node.subnet.as_ref()) == Some(&subnet.id));
        let capped = drawing.filter(|node| node.capped).count();
        if capped > 0 {
            warnings.push(format!(
                "{} has {} addresses free, too few for full nodes: maxPods is lowered on {}",
                subnet.id,
                subnet.free,
                plural(capped as u64, "node")
            ));
        }
    }
    if let Cni::Vpc(vpc) = &input.cni
        && !plan.new_nodes.is_empty()
    {
        warnings.extend(of_cni(input, vpc, plan));
    }
    warnings.extend(of_narrowed_spreads(input, plan));
    let outrunning: BTreeSet<_> = outrunning_their_nodes(draft)
        .into_iter()
        .map(|group| &model.pods[group].workload)
        .collect();
    if !outrunning.is_empty() {
        warnings.push(format!("kube-scheduler counts only the zones that have a node, and the existing nodes have room for {}: to spread over the others too, deploy with --provision or set minDomains", listed(outrunning)));
    }
    let is_given = |zone: &crate::Zone| {
        input.zones.contains(zone)
            || input
                .nodes
                .iter()
                .any(|node| node.labels.get(crate::keys::ZONE_ID) == zone.id.as_ref())
    };
    if input.subnets.is_empty()
        && model
            .zones
            .iter()
            .any(|zone| zone.id.is_some() && !is_given(zone))
    {
        warnings.push("without subnets the zones' ids are unknown, so those that pods and pools name are assumed to exist".to_owned());
    }
    if plan.may_stay_pending > 0 {
        warnings.push(format!(
            "kube-scheduler places pods its own way, and may leave {} waiting for one more node",
            plural(plan.may_stay_pending.into(), "pod")
        ));
    }
    warnings
}

fn of_cni(input: &Input, vpc: &VpcCni, plan: &Plan) -> Vec<String> {
    let mut warnings = Vec::new();
    if vpc.minimum_ips > 0 && vpc.warm_ips == 0 {
        warnings.push(format!(
            "aws-node has MINIMUM_IP_TARGET={} and no WARM_IP_TARGET, so a node never gets more addresses than that",
            vpc.minimum_ips
        ));
    }
    if plan
        .subnets
        .iter()
        .any(|subnet| subnet.reserved_prefixes > 0 && subnet.free_prefixes.is_none())
    {
        warnings.push("the free /28 prefixes are unknown: a fragmented subnet can have free addresses and no prefix".to_owned());
    }
    let uncounted = |node: &crate::NewNode| {
        !input
            .subnets
            .iter()
            .any(|subnet| Some(&subnet.id) == node.pod_subnet.as_ref())
    };
    if vpc.custom_networking && !input.subnets.is_empty() && plan.new_nodes.iter().any(uncounted) {
        warnings.push("custom networking is on and the pods' subnets are unknown, so their addresses are not counted".to_owned());
    }
    warnings
}

/// Names the workloads whose spread lacks a domain, and says why.
fn of_narrowed_spreads(input: &Input, plan: &Plan) -> Vec<String> {
    let mut workloads: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for spread in &plan.narrowed_spreads {
        let gap = (&spread.topology_key, &spread.domain, spread.cause);
        workloads
            .entry(gap)
            .or_default()
            .insert(&input.pods[spread.group].workload);
    }
    let warning =
        |((key, domain, cause), workloads): ((&String, &String, Cause), BTreeSet<&str>)| {
            let why = match cause {
                Cause::Addresses => "its subnets have too few addresses",
                Cause::Limit => "a pool's limits allow no node there",
                Cause::Unavailable => "EC2 has no capacity there now",
                _ => "other constraints keep the pods out of it",
            };
            let workloads = Vec::from_iter(workloads).join(", ");
            format!("the spread of {workloads} over {key} does without {domain}: {why}")
        };
    workloads.into_iter().map(warning).collect()
}
