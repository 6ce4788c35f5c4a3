//! Which pods of a leaving node go now. Pure.

use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::{Key, Target};
use crate::state::{Owner, PodRecord, State};
use crate::surge::{needs_successor, terms};

/// A pod that is this far past its grace period has no kubelet to end it.
const STUCK: Duration = Duration::from_mins(1);
/// Pods do not wait for their turn on a node that has less time than this.
const URGENT: Duration = Duration::from_mins(10);

#[derive(Debug, Default)]
pub(super) struct Drain {
    pub(super) evict: Vec<Target>,
    /// Pods whose grace period would otherwise run past the node's deadline.
    pub(super) delete: Vec<Target>,
    /// How many pods the node still waits for.
    pub(super) remaining: usize,
    /// Whether some of them wait until larger pods have been replaced.
    pub(super) awaits_turn: bool,
    /// Whether the turn of a pod to evict has just come.
    pub(super) begins_turn: bool,
    /// One of them that asks not to be disrupted.
    pub(super) protected: Option<Key>,
    /// One of them that goes only once its successor is available.
    pub(super) surging: Option<Key>,
    /// Whether a pod to evict would get a successor first if it were Ready.
    pub(super) relies_on_unreadiness: bool,
    /// The volumes of the pods that stay until the machine ends.
    pub(super) volumes_staying: usize,
}

/// Ordinary pods go first, then ordinary daemons, then critical pods and critical daemons: so what
/// a pod needs in order to shut down outlives it. Unless time is short, the ordinary pods of a
/// disruption go in the order of their [`EvictionRank`](davit_capacity::EvictionRank).
pub(super) fn decide<'a>(
    state: &State,
    pods: impl Iterator<Item = (&'a Key, &'a PodRecord)>,
    deadline: Option<Timestamp>,
    now: Timestamp,
) -> Drain {
    let is_stuck = |pod: &PodRecord| pod.gone_by.is_some_and(|by| by < now - STUCK);
    let (staying, leaving): (Vec<_>, Vec<_>) = pods
        .filter(|(_, pod)| pod.node.is_some())
        .partition(|(_, pod)| pod.stays_during_drain() || is_stuck(pod));
    let wave = |pod: &PodRecord| (pod.is_critical(), pod.owner == Owner::DaemonSet);
    let first_wave = leaving.iter().map(|(_, pod)| wave(pod)).min();
    let evictions = &state.activity.evictions;
    let waits = evictions.waits(now);
    let has_time =
        |pod: &PodRecord| deadline.is_none_or(|end| end.duration_since(now + URGENT) > pod.grace);
    let mut drain = Drain {
        remaining: leaving.len(),
        volumes_staying: staying.iter().map(|(_, pod)| pod.volumes.len()).sum(),
        ..Drain::default()
    };
    for (key, pod) in leaving.into_iter().filter(|(_, pod)| pod.gone_by.is_none()) {
        if deadline.is_some_and(|deadline| deadline.duration_since(now) <= pod.grace) {
            drain.delete.push(pod.target(key));
        } else if pod.protected_until.is_some_and(|until| until > now) {
            drain.protected = Some(key.clone());
        } else if needs_successor(state, key, pod, now) {
            drain.surging = Some(key.clone());
        } else if waits(key) && has_time(pod) {
            drain.awaits_turn = true;
        } else if Some(wave(pod)) == first_wave {
            drain.evict.push(pod.target(key));
            drain.begins_turn |= evictions.is_to_come(key);
            drain.relies_on_unreadiness |= matches!(terms(state, key, pod, now), Some(Ok(_)));
        }
    }
    drain
}
