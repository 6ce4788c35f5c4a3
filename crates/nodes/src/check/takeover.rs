//! What the controller would make of the pools, nodes and pods that are there. It calls nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_capacity::{self as capacity, Input, PodGroup, Resources};
use kube::ResourceExt;

use super::report::Report;
use crate::context::Context;
use crate::disruption::inspect::Inspector;
use crate::launch::capacity_type_warning;
use crate::provision::PlanningInput;
use crate::state::{State, Unready};
use crate::{Options, ledger};

const PODS: &str = "pods on the pools' nodes";

pub(super) fn check(context: &Context, report: &mut Report) {
    let (mut state, options) = (std::mem::take(&mut *context.state()), &context.options);
    assume_adopted(&mut state, options);
    pools(&state, report);
    subnets(&state, options, report);
    pods(&state, options, report);
    if options.repair_after != Duration::MAX {
        let nodes = state
            .claims
            .iter()
            .flat_map(|record| state.nodes_of(record));
        report.changes.extend(nodes.filter(|node| !node.facts.ready).map(|node| {
            format!(
                "Node {} is not Ready, and would be replaced whatever the budgets say; --no-repair keeps it",
                node.facts.name
            )
        }));
    }
    match Inspector::of_state(state).disruptions(options.min_saving, context.now()) {
        Ok(disruptions) => report.changes.extend(disruptions.iter().map(|found| {
            format!(
                "{} would be removed as {}, which takes the cost from {} to {} an hour",
                found.nodes.join(", "),
                found.reason.as_str(),
                found.hourly_cost_before,
                found.hourly_cost_after
            )
        })),
        Err(error) => report.unchecked("nodes that would be moved", error),
    }
}

/// Has the ledger count the nodes that Karpenter launched, as it will once they are taken over.
fn assume_adopted(state: &mut State, options: &Options) {
    let unadopted = state.claims.iter().filter(|record| record.launch.is_none());
    for claim in unadopted
        .map(|record| Arc::clone(&record.claim))
        .collect::<Vec<_>>()
    {
        if let Some(local) = state.claims.local_mut(&claim) {
            local.looked_up = true;
        }
        if options.reserve_for_adopted_nodes {
            state.karpenter_claims.insert(claim.name_any(), claim);
        }
    }
}

fn pools(state: &State, report: &mut Report) {
    for (name, pool) in &state.pools {
        let name = format!("NodePool {name}");
        match state.planner_pool(pool) {
            Ok(_) => report.pass(&name, "every field is supported"),
            Err(Unready::Invalid(why)) => {
                report.fail(&name, why, "change the pool, or leave it to Karpenter")
            }
            Err(Unready::Class(why)) => report.fail(&name, why, "mend its class"),
            Err(Unready::Unresolved) => report.unchecked(&name, "its class could not be read"),
        }
        if !pool.spec.template.spec.node_class_ref.is_davit_only() {
            report.changes.extend(capacity_type_warning(pool));
        }
    }
}

fn subnets(state: &State, options: &Options, report: &mut Report) {
    let Some(network) = ledger::network(state) else {
        return report.unchecked("subnets", "they could not be read");
    };
    let subnets = ledger::subnets(state, network, options.address_margin);
    for subnet in subnets
        .iter()
        .filter(|subnet| network.watched.contains(&subnet.id))
    {
        let detail = format!(
            "{} addresses are free in {}, and {} once every node is full",
            subnet.free, subnet.zone, subnet.usable
        );
        match subnet.usable {
            0 => report.fail(
                &subnet.id,
                detail,
                "add a subnet, or see --no-reserve-for-adopted-nodes",
            ),
            _ => report.pass(&subnet.id, detail),
        }
    }
}

/// Plans one pod of each workload onto new nodes. Limits, addresses and other pods are left out,
/// since the question is only whether a pool has a node for it.
fn pods(state: &State, options: &Options, report: &mut Report) {
    let Some(planning) =
        PlanningInput::of(state, options).filter(|planning| !planning.is_provisional)
    else {
        return report.unchecked(PODS, "the classes or subnets could not be read");
    };
    let (mut groups, mut unserved) = (BTreeMap::new(), BTreeMap::new());
    let nodes = state
        .claims
        .iter()
        .flat_map(|record| state.nodes_of(record));
    for (key, pod) in nodes.flat_map(|node| state.pods.on(&node.facts.name)) {
        let workload = pod.group.workload.clone();
        if pod.is_movable() && (pod.has_resource_claims || pod.is_unreadable) {
            unserved.insert(
                workload,
                "it has resourceClaims, or needs that cannot be read".to_owned(),
            );
        } else if pod.is_movable() {
            groups
                .entry(workload)
                .or_insert_with(|| alone(state.pod_to_place(key, pod)));
        }
    }
    let mut input = Input {
        pods: groups.into_values().collect(),
        nodes: Vec::new(),
        ..planning.input
    };
    for pool in &mut input.pools {
        (pool.limits, pool.replicas) = (Resources::default(), None);
    }
    for subnet in &mut input.subnets {
        (subnet.free, subnet.free_prefixes) = (1 << 24, None);
    }
    match capacity::plan(&input) {
        Ok(plan) => unserved.extend(
            plan.unplaced
                .into_iter()
                .map(|pods| (pods.workload, pods.reason)),
        ),
        Err(error) => return report.unchecked(PODS, error),
    }
    if unserved.is_empty() {
        report.pass(
            PODS,
            format!(
                "a node could be launched for each of {} workloads",
                input.pods.len()
            ),
        );
    }
    for (workload, why) in unserved {
        report.fail(
            &workload,
            format!("davit could launch no node for it: {why}"),
            "keep its pool with Karpenter",
        );
    }
}

fn alone(mut group: PodGroup) -> PodGroup {
    let pod = Arc::make_mut(&mut group.pod);
    pod.affinity.clear();
    pod.anti_affinity.clear();
    pod.spread.clear();
    group
}
