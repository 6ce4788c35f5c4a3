//! Notices the pods that fit a Ready node by every plan, and that kube-scheduler does not put there.
//! It knows something that the planner does not, so they are planned without the present nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use davit_api::names::condition;
use davit_capacity::Plan;
use jiff::Timestamp;

use super::input::PlanningInput;
use crate::backoff::revision_key;
use crate::context::Context;
use crate::state::State;

/// kube-scheduler tries a pod again within 10 seconds of a change that could help it.
pub(super) const PATIENCE: Duration = Duration::from_mins(1);

pub(super) fn observe(context: &Context, planning: &PlanningInput, plan: &Plan) {
    let (mut state, now) = (context.state(), context.now());
    let key_of = |group: usize| {
        let group = &planning.input.pods[group];
        revision_key(&group.workload, &group.pod.labels)
    };
    let waiting = waiting_workloads(&state);
    let mut fitting = BTreeMap::new();
    // A spread or an affinity can hold a pod back until another one has its node.
    let on_new_nodes = plan.new_nodes.iter().flat_map(|node| &node.shares);
    let mut expecting: BTreeSet<_> = on_new_nodes.map(|share| key_of(share.group)).collect();
    for placement in &plan.existing_nodes {
        let is_ready = state.nodes.get(&placement.node).is_some_and(|node| {
            (state.owner_of(node)).is_none_or(|record| record.claim.is(condition::INITIALIZED))
        });
        for share in &placement.shares {
            if is_ready {
                fitting.insert(key_of(share.group), (share.group, &placement.node));
            } else {
                expecting.insert(key_of(share.group));
            }
        }
    }
    fitting.retain(|key, _| waiting.contains(key) && !expecting.contains(key));
    state
        .fitting_since
        .retain(|key, _| fitting.contains_key(key));
    for (key, (group, node)) in fitting {
        if now >= *state.fitting_since.entry(key.clone()).or_insert(now) + PATIENCE {
            let message = format!(
                "kube-scheduler has not put this pod on Node {node}, where it seems to fit, so it is planned without the present nodes"
            );
            for pod in &planning.members[group] {
                context.events.warn(pod.clone(), "NotScheduled", &message);
            }
            state.refused.insert(key);
        }
    }
}

fn waiting_workloads(state: &State) -> BTreeSet<String> {
    state
        .pods
        .waiting()
        .map(|(_, pod)| pod.revision_key())
        .collect()
}

/// Forgets the workloads of which no pod waits any more.
pub(super) fn forget_served(state: &mut State) {
    if !state.fitting_since.is_empty() || !state.refused.is_empty() {
        let waiting = waiting_workloads(state);
        state.fitting_since.retain(|key, _| waiting.contains(key));
        state.refused.retain(|key| waiting.contains(key));
    }
}

pub(super) fn next_deadline(state: &State, now: Timestamp) -> Option<Timestamp> {
    let deadlines = state.fitting_since.values().map(|since| *since + PATIENCE);
    deadlines.filter(|at| *at > now).min()
}
