//! Checks a plan against its input, the obvious way.
//!
//! Nothing here is shared with the planner. Both build only on the input's own types: what a
//! requirement allows, how large a node is, which labels it gets, and what the CNI takes.

mod facts;
mod final_node;
mod launches;
mod pod_index;
mod prepaid;
mod scheduling;
mod spread;
mod subnets;
mod violations;

use std::collections::BTreeMap;

use crate::later_labels::is_starting;
use crate::{Input, Plan, Share};
use facts::Facts;
use final_node::{FinalNode, PodsOnNode};
use violations::Violations;

pub use violations::Violation;

/// Everything that is wrong with `plan`; nothing if it is sound.
///
/// In a sound plan every pod is accounted for, every placed pod passes kube-scheduler's filters
/// even if it arrives last, every spread uses the zones that its pools offer or has a reason not to,
/// every new node is one that its pool may launch, no limit or subnet is
/// overdrawn even when all nodes fill up, and the sums are right.
pub fn check(input: &Input, plan: &Plan) -> Vec<Violation> {
    let (facts, mut violations) = (Facts::of(input), Violations::default());
    let Some(hosts) = final_nodes(&facts, plan, &mut violations) else {
        return violations.0;
    };
    count_pods(input, plan, &hosts, &mut violations);
    scheduling::check(input, &hosts, &mut violations);
    spread::check(&facts, plan, &hosts, &mut violations);
    launches::check(&facts, plan, &hosts, &mut violations);
    add_groups(input, &hosts, &mut violations.0);
    violations.0
}

/// Tells each violation the pending pods of its node or of its workload.
fn add_groups(input: &Input, hosts: &[FinalNode<'_>], violations: &mut [Violation]) {
    if violations.is_empty() {
        return;
    }
    let mut groups: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, group) in input.pods.iter().enumerate() {
        groups.entry(&group.workload).or_default().push(index);
    }
    for host in hosts {
        groups
            .entry(&host.name)
            .or_default()
            .extend(host.entries.iter().filter_map(|entry| entry.group));
    }
    for violation in violations {
        violation.groups = groups
            .get(violation.subject.as_str())
            .cloned()
            .unwrap_or_default();
    }
}

fn final_nodes<'a>(
    facts: &Facts<'a>,
    plan: &'a Plan,
    violations: &mut Violations,
) -> Option<Vec<FinalNode<'a>>> {
    let input = facts.input;
    let mut hosts: Vec<FinalNode<'a>> = input
        .nodes
        .iter()
        .map(|node| existing_node(facts, node))
        .collect();
    let mut planned: Vec<(usize, &[Share], &BTreeMap<String, u32>)> = Vec::new();
    let positions: BTreeMap<&str, usize> = input
        .nodes
        .iter()
        .map(|node| node.name.as_str())
        .zip(0..)
        .collect();
    for placement in &plan.existing_nodes {
        let index = positions.get(placement.node.as_str()).copied();
        violations.require(index.is_some(), &placement.node, || {
            "there is no such node".to_owned()
        });
        planned.push((index?, &placement.shares, &placement.pods));
    }
    for (number, node) in plan.new_nodes.iter().enumerate() {
        let name = format!("new node {} ({})", number + 1, node.instance_type);
        let pool = facts.pool(node);
        violations.require(pool.is_some(), &name, || {
            format!("there is no pool {}", node.pool)
        });
        let instance = input.catalogue.get(&node.instance_type);
        violations.require(instance.is_some(), &name, || {
            "there is no such instance type".to_owned()
        });
        let mut host = FinalNode::new(name, &node.labels, &pool?.taints);
        facts.size(&mut host, pool?, instance?);
        facts.add_daemons(&mut host, pool?, instance?);
        host.allocatable = node.allocatable.clone();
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
            host.add(PodsOnNode {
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
fn existing_node<'a>(facts: &Facts<'a>, node: &'a crate::Node) -> FinalNode<'a> {
    let input = facts.input;
    let mut host = FinalNode {
        is_starting: is_starting(input, node),
        allocatable: node.allocatable.clone(),
        volume_limits: facts.volume_limits_of(node),
        unschedulable: node.unschedulable,
        ..FinalNode::new(node.name.clone(), &node.labels, &node.taints)
    };
    for group in node.pods.iter().filter(|group| group.count > 0) {
        host.add(PodsOnNode {
            workload: &group.workload,
            pod: &group.pod,
            count: group.count,
            group: None,
        });
    }
    let later = facts.later_labels.of_node(node);
    for daemons in input.daemon_sets.iter().filter(|_| !node.unschedulable) {
        if host.runs(&daemons.pod, &later)
            && !node
                .pods
                .iter()
                .any(|group| group.workload == daemons.workload)
        {
            host.add_daemon(daemons);
            let last = host.entries.len() - 1;
            if scheduling::node_conflict(input, &host, last).is_some() {
                host.remove_last();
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
