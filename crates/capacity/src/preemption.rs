//! The pods that a new DaemonSet evicts from nodes that are full.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::Model;
use crate::wording::plural;
use crate::{Input, Node, PODS, Pod, PodGroup, Resources};

/// Plays out the preemptions of DaemonSets that have no room on existing nodes, and returns a
/// warning for each DaemonSet that evicts pods.
///
/// Each evicted pod leaves its node in `input`, and joins the pending pods if a controller will make
/// it again. A DaemonSet that cannot make room is left as it is, and the plan lists it as unplaced.
pub fn preempt_for_daemon_sets(input: &mut Input) -> Vec<String> {
    let unfit = unfit_daemon_sets(input);
    // For each DaemonSet: on how many nodes it evicts pods, and how many.
    let mut evictions: BTreeMap<usize, (u32, u32)> = BTreeMap::new();
    let mut evicted: BTreeMap<String, Vec<(Arc<Pod>, u32)>> = BTreeMap::new();
    for (node, lacking) in input.nodes.iter_mut().zip(unfit) {
        let mut arriving = Resources::default();
        for fitting in &lacking.fitting {
            add(&mut arriving, &input.daemon_sets[*fitting].pod, 1);
        }
        for index in lacking.unfit {
            let daemon = &input.daemon_sets[index].pod;
            let Some(victims) = victims(node, &arriving, daemon) else {
                continue;
            };
            add(&mut arriving, daemon, 1);
            let counts = evictions.entry(index).or_default();
            *counts = (counts.0 + 1, counts.1 + victims.iter().sum::<u32>());
            for (group, count) in node
                .pods
                .iter_mut()
                .zip(victims)
                .filter(|(_, count)| *count > 0)
            {
                group.count -= count;
                if kind(group) != Some("Pod") {
                    let shapes = evicted.entry(group.workload.clone()).or_default();
                    match shapes.iter_mut().find(|(pod, _)| *pod == group.pod) {
                        Some((_, sum)) => *sum += count,
                        None => shapes.push((Arc::clone(&group.pod), count)),
                    }
                }
            }
        }
    }
    for (workload, shapes) in evicted {
        input.pods.extend(
            shapes
                .into_iter()
                .map(|(pod, count)| PodGroup::new(&workload, count, pod)),
        );
    }
    let warning = |(index, (nodes, pods)): (usize, (u32, u32))| {
        format!(
            "{} finds no room on {}, and evicts {} of a lower priority there",
            input.daemon_sets[index].workload,
            plural(nodes.into(), "node"),
            plural(pods.into(), "pod"),
        )
    };
    evictions.into_iter().map(warning).collect()
}

/// The DaemonSets whose pod a node lacks, by their position in the input.
struct Lacking {
    fitting: Vec<usize>,
    unfit: Vec<usize>,
}

/// What each node lacks. An input beyond the planner's limits gives nothing, and `plan` says why.
fn unfit_daemon_sets(input: &Input) -> Vec<Lacking> {
    if input.daemon_sets.is_empty() || input.nodes.is_empty() {
        return Vec::new();
    }
    let Ok(model) = Model::of_nodes(input) else {
        return Vec::new();
    };
    let nodes = model.existing.into_iter();
    nodes
        .map(|node| Lacking {
            fitting: node.bound_pods.daemon_sets,
            unfit: node.unfit_daemon_sets,
        })
        .collect()
}

/// The kind in a workload's name, which is `namespace/Kind/name`.
fn kind(group: &PodGroup) -> Option<&str> {
    group.workload.split('/').nth(1)
}

fn add(sum: &mut Resources, pod: &Pod, times: i64) {
    sum.add(&pod.requests, times);
    sum.set(PODS, sum.get(PODS) + times);
}

/// How many pods of each of the node's groups make way for `daemon`; `None` if it cannot get room.
///
/// As kube-scheduler does, this takes all pods of a lower priority off the node, and then puts back
/// as many as fit, the most important first. Other DaemonSets' pods and static pods stay.
fn victims(node: &Node, arriving: &Resources, daemon: &Pod) -> Option<Vec<u32>> {
    let may_go = |group: &PodGroup| {
        group.pod.priority < daemon.priority && !matches!(kind(group), Some("DaemonSet" | "Node"))
    };
    let takes_port = |pod: &Pod| {
        pod.host_ports
            .iter()
            .any(|port| daemon.host_ports.iter().any(|own| own.conflicts_with(port)))
    };
    let mut asked = Resources::default();
    add(&mut asked, daemon, 1);
    let fits = |used: &Resources| {
        asked
            .iter()
            .all(|(name, amount)| amount == 0 || used.get(name) <= node.allocatable.get(name))
    };
    let mut used = arriving.clone();
    used.add(&asked, 1);
    let (mut candidates, staying): (Vec<_>, Vec<_>) = node
        .pods
        .iter()
        .enumerate()
        .partition(|(_, group)| may_go(group));
    staying
        .iter()
        .for_each(|(_, group)| add(&mut used, &group.pod, group.count.into()));
    if daemon.never_preempts
        || !fits(&used)
        || staying.iter().any(|(_, group)| takes_port(&group.pod))
    {
        return None;
    }
    candidates.sort_by_key(|(_, group)| std::cmp::Reverse(group.pod.priority));
    let mut victims = vec![0; node.pods.len()];
    for (at, group) in candidates {
        victims[at] = group.count;
        while victims[at] > 0 && !takes_port(&group.pod) {
            add(&mut used, &group.pod, 1);
            if !fits(&used) {
                add(&mut used, &group.pod, -1);
                break;
            }
            victims[at] -= 1;
        }
    }
    victims.iter().any(|count| *count > 0).then_some(victims)
}
