//! The next step for each pod of one Deployment. Pure.

use std::time::Duration;

use jiff::Timestamp;

use super::policy::{is_being_drained, is_in_scope, is_interrupted, paused_until, terms};
use crate::cluster::Key;
use crate::state::{DeploymentRecord, PodRecord, State};

/// The time at which a pod became Ready is stored in whole seconds, rounded down.
const ROUNDING: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Takes the pod from its ReplicaSet, which then makes its successor.
    Detach { ready_pods: u32 },
    /// The successor is available. If the pod is overdue and cannot be evicted, it is given up.
    Evict { is_overdue: bool },
    /// Gives the pod back to its ReplicaSet, which then removes the successor.
    Reattach { why: String, is_failure: bool },
}

/// Whether the pod is to be detached, as soon as its Deployment's `maxSurge` allows.
pub(super) fn is_due(state: &State, key: &Key, pod: &PodRecord, now: Timestamp) -> bool {
    !pod.surge.is_detached
        && pod.ready_since.is_some()
        && matches!(terms(state, key, pod, now), Some(Ok(_)))
        && is_being_drained(state, pod)
        && is_in_scope(state, pod)
        && (paused_until(pod, now).is_none() || is_interrupted(state, pod))
}

/// `pods` are all those of one Deployment. With `may_start` off, no further pod is detached.
pub(super) fn decide(
    state: &State,
    pods: &[(&Key, &PodRecord)],
    may_start: bool,
    now: Timestamp,
) -> Vec<(Key, Step)> {
    let (detached, replicas): (Vec<_>, Vec<_>) = (pods.iter().copied())
        .filter(|(_, pod)| pod.gone_by.is_none())
        .partition(|(_, pod)| pod.surge.is_detached);
    let mut steps: Vec<_> = (detached.iter())
        .filter(|(_, pod)| is_in_scope(state, pod))
        .filter_map(|(key, pod)| {
            let step = match for_detached(state, (key, pod), &replicas, now)? {
                // Its revision is over, so nothing would take it back or ever remove it.
                Step::Reattach { .. } if !pod.surge.has_replica_set => {
                    Step::Evict { is_overdue: false }
                }
                step => step,
            };
            Some(((*key).clone(), step))
        })
        .collect();

    let ready_now = replicas.iter().filter(|(_, pod)| pod.ready_since.is_some());
    let ready_pods = (detached.iter())
        .map(|(_, pod)| pod.surge.state().ready_pods)
        .fold(ready_now.count() as u32, u32::max);
    let mut extra_pods = detached.len();
    for (key, pod) in replicas {
        let max_surge = (state.deployments.get(&pod.group.workload)).map_or(0, |own| own.max_surge);
        // An interrupted node cannot wait for its pods to take turns.
        let has_turn = extra_pods < max_surge as usize || is_interrupted(state, pod);
        if may_start && has_turn && is_due(state, key, pod, now) {
            extra_pods += 1;
            steps.push((key.clone(), Step::Detach { ready_pods }));
        }
    }
    steps
}

/// `replicas` are the pods that the Deployment's ReplicaSets control.
fn for_detached(
    state: &State,
    (key, pod): (&Key, &PodRecord),
    replicas: &[(&Key, &PodRecord)],
    now: Timestamp,
) -> Option<Step> {
    let call_off = |why: String| {
        Some(Step::Reattach {
            why,
            is_failure: false,
        })
    };
    let stored = pod.surge.state();
    let (deployment, since) = match (terms(state, key, pod, now), stored.since) {
        (None, _) => return call_off("it is no longer opted in".into()),
        (Some(Err(exclusion)), _) => return call_off(exclusion.to_string()),
        (_, None) => return call_off("its annotation davit.dev/surge-state cannot be read".into()),
        (Some(Ok(deployment)), Some(since)) => (deployment, since),
    };
    if !is_being_drained(state, pod) {
        return call_off("its node is no longer being drained".into());
    }
    let (available, others): (Vec<_>, Vec<_>) =
        (replicas.iter().copied()).partition(|(_, other)| {
            is_available(other, deployment, now) && !is_interrupted(state, other)
        });
    let is_overdue = now.duration_since(since).unsigned_abs() >= deployment.progress_deadline;
    if available.len() >= stored.ready_pods.max(1).min(deployment.replicas) as usize {
        return Some(Step::Evict { is_overdue });
    }
    is_overdue.then(|| {
        let seconds = deployment.progress_deadline.as_secs();
        let why = match others.iter().max_by_key(|(_, other)| other.created) {
            None => format!("its ReplicaSet made no successor within {seconds} s"),
            Some((successor, other)) if other.node.is_none() => {
                format!("its successor {successor} found no node within {seconds} s")
            }
            Some((successor, _)) => {
                format!("its successor {successor} was not available within {seconds} s")
            }
        };
        Step::Reattach {
            why,
            is_failure: true,
        }
    })
}

fn is_available(pod: &PodRecord, deployment: &DeploymentRecord, now: Timestamp) -> bool {
    let wait = deployment.min_ready;
    (pod.ready_since).is_some_and(|since| wait.is_zero() || since <= now - wait - ROUNDING)
}
