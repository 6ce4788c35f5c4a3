//! Which workloads a disruption would leave without a pod that serves. Pure.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::state::{PodRecord, State};
use crate::surge::needs_successor;

/// Whether it is a replica of a Deployment or the like, and is not known to be unready. The pod of a
/// Job serves nobody.
fn serves(pod: &PodRecord) -> bool {
    pod.node.is_some() && pod.is_movable() && pod.group.pod.spread_by_default && !pod.is_unready
}

/// By workload, how many of its pods serve.
pub(super) fn serving(state: &State) -> HashMap<String, usize> {
    let mut counts = HashMap::<&str, usize>::new();
    for (_, pod) in state.pods.iter().filter(|(_, pod)| serves(pod)) {
        *counts.entry(&pod.group.workload).or_default() += 1;
    }
    (counts
        .into_iter()
        .map(|(workload, count)| (workload.to_owned(), count)))
    .collect()
}

/// The workload of each pod of a node that serves, and whose eviction waits neither for a successor
/// nor for a PodDisruptionBudget.
pub(super) fn exposed(state: &State, node: &str, now: Timestamp) -> Vec<String> {
    let pods = state.pods.on(node).filter(|(key, pod)| {
        serves(pod)
            && !needs_successor(state, key, pod, now)
            && (state.budgets_of(key, pod)).all(|(_, budget)| budget.lets_last_pod_go)
    });
    pods.map(|(_, pod)| pod.group.workload.clone()).collect()
}

/// How many workloads have all their serving pods among `exposed`.
pub(super) fn count<'a>(
    exposed: impl Iterator<Item = &'a String>,
    serving: &HashMap<String, usize>,
) -> usize {
    let mut taken = HashMap::<&str, usize>::new();
    for workload in exposed {
        *taken.entry(workload).or_default() += 1;
    }
    (taken.into_iter())
        .filter(|(workload, count)| serving.get(*workload) == Some(count))
        .count()
}
