//! Checks a plan against its input, the slow and obvious way.
//!
//! Nothing here is shared with the planner. Both build only on the input's own types: what a
//! requirement allows, how large a node is, and what the CNI takes.

mod final_node;
mod launches;
mod scheduling;
mod subnets;
mod violations;

use std::collections::BTreeMap;

use crate::{Input, Plan, Share};
use final_node::{FinalNode, PodsOnNode};
use violations::Violations;

pub use violations::Violation;

/// Everything that is wrong with `plan`; nothing if it is sound.
///
/// In a sound plan every pod is accounted for, every placed pod passes kube-scheduler's filters
/// even if it arrives last, every new node is one that its pool may launch, no limit or subnet is
/// overdrawn even when all nodes fill up, and the sums are right.
pub fn check(input: &Input, plan: &Plan) -> Vec<Violation> {
    let mut violations = Violations::default();
    if let Some(hosts) = final_nodes(input, plan, &mut violations) {
        count_pods(input, plan, &hosts, &mut violations);
        scheduling::check(input, &hosts, &mut violations);
        launches::check(input, plan, &hosts, &mut violations);
    }
    violations.0
}

fn final_nodes<'a>(
    input: &'a Input,
    plan: &'a Plan,
    violations: &mut Violations,
) -> Option<Vec<FinalNode<'a>>> {
    let mut hosts: Vec<FinalNode<'a>> = input
        .nodes
        .iter()
        .map(|node| existing_node(input, node))
        .collect();
    let mut planned: Vec<(usize, &[Share], &BTreeMap<String, u32>)> = Vec::new();
    for placement in &plan.existing_nodes {
        let index = input
            .nodes
            .iter()
            .position(|node| node.name == placement.node);
        violations.require(index.is_some(), &placement.node, || {
            "there is no such node".to_owned()
        });
        planned.push((index?, &placement.shares, &placement.pods));
    }
    for (number, node) in plan.new_nodes.iter().enumerate() {
        let name = format!("new node {} ({})", number + 1, node.instance_type);
        let pool = input.pools.iter().find(|pool| pool.name == node.pool);
        violations.require(pool.is_some(), &name, || {
            format!("there is no pool {}", node.pool)
        });
        let allocatable = node.allocatable.clone();
        let mut host = FinalNode {
            name,
            labels: &node.labels,
            taints: &pool?.taints,
            allocatable,
            unschedulable: false,
            entries: Vec::new(),
        };
        for daemons in &input.daemon_sets {
            if host.admits(&daemons.pod) {
                host.add_daemon(daemons);
            }
        }
        planned.push((hosts.len(), &node.shares, &node.pods));
        hosts.push(host);
    }
    for (index, shares, by_workload) in planned {
        let host = &mut hosts[index];
        let mut sums = BTreeMap::new();
        for share in shares {
            let group = input.pods.get(share.group);
            violations.require(group.is_some(), &host.name, || {
                format!("there is no group {}", share.group)
            });
            host.entries.push(PodsOnNode {
                workload: &group?.workload,
                pod: &group?.pod,
                count: share.count,
                group: Some(share.group),
            });
            *sums.entry(group?.workload.clone()).or_insert(0) += share.count;
        }
        violations.require(sums == *by_workload, &host.name, || {
            "its pods by workload and by group differ".to_owned()
        });
    }
    Some(hosts)
}

/// The node with the DaemonSet pods that it lacks and has room for.
fn existing_node<'a>(input: &'a Input, node: &'a crate::Node) -> FinalNode<'a> {
    let running = node.pods.iter().filter(|group| group.count > 0);
    let mut host = FinalNode {
        name: node.name.clone(),
        labels: &node.labels,
        taints: &node.taints,
        allocatable: node.allocatable.clone(),
        unschedulable: node.unschedulable,
        entries: running
            .map(|group| PodsOnNode {
                workload: &group.workload,
                pod: &group.pod,
                count: group.count,
                group: None,
            })
            .collect(),
    };
    for daemons in input.daemon_sets.iter().filter(|_| !node.unschedulable) {
        if host.admits(&daemons.pod)
            && !node
                .pods
                .iter()
                .any(|group| group.workload == daemons.workload)
        {
            host.add_daemon(daemons);
            let last = host.entries.len() - 1;
            if scheduling::node_conflict(input, &host, last).is_some() {
                host.entries.pop();
            }
        }
    }
    host
}

fn count_pods(input: &Input, plan: &Plan, hosts: &[FinalNode<'_>], violations: &mut Violations) {
    let mut counts = vec![0_u64; input.pods.len()];
    let placed = hosts
        .iter()
        .flat_map(|host| &host.entries)
        .map(|entry| (entry.group, entry.count));
    for (group, count) in placed.chain(
        plan.unplaced
            .iter()
            .map(|unplaced| (unplaced.group, unplaced.count)),
    ) {
        if let Some(sum) = group.and_then(|group| counts.get_mut(group)) {
            *sum += u64::from(count);
        }
    }
    for (group, count) in input.pods.iter().zip(counts) {
        let problem = || {
            format!(
                "it has {} pods, and the plan accounts for {count}",
                group.count
            )
        };
        violations.require(count == u64::from(group.count), &group.workload, problem);
    }
    for unplaced in &plan.unplaced {
        let explained = !unplaced.reason.is_empty() && !unplaced.fix.is_empty();
        violations.require(explained, &unplaced.workload, || {
            "it is unplaced with no reason or no fix".to_owned()
        });
    }
    violations.require(plan.fits == plan.unplaced.is_empty(), "the plan", || {
        "its verdict and its unplaced pods disagree".to_owned()
    });
}
