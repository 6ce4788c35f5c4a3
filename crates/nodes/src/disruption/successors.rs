//! What it means for a disruption that some pods get their successors first. Pure.

use std::sync::Arc;

use davit_api::convert::NodeFacts;
use davit_api::names::label;
use davit_capacity::{PodGroup, Requirement, Selector, Weighted};
use jiff::Timestamp;

use crate::cluster::Key;
use crate::state::{PodRecord, State};
use crate::surge::{needs_successor, paused_until};

/// The successors that the pods of one node need.
#[derive(Default)]
pub(super) struct Successors {
    /// The pods that will still run when their successors are placed, each as a group of one. They
    /// count for those successors' spreads and anti-affinities.
    pub(super) overlapping: Vec<PodGroup>,
    /// Whether a pod is detached.
    pub(super) are_starting: bool,
    /// Whether a pod is detached, or would be once the node is closed.
    pub(super) are_awaited: bool,
}

impl Successors {
    pub(super) fn on(state: &State, node: &str, now: Timestamp) -> Self {
        let mut found = Self::default();
        for (key, pod) in state.pods.on(node) {
            if pod.awaits_successor() {
                (found.are_starting, found.are_awaited) = (true, true);
            } else if needs_successor(state, key, pod, now) {
                found.overlapping.push(pod.group.clone());
                found.are_awaited |= paused_until(pod, now).is_none();
            }
        }
        found
    }
}

/// What must be placed when this pod leaves `node`.
///
/// While the old pod runs, a spread sees no gap where it is, and would let its successor leave the
/// zone for good. So room for a successor is planned in the old pod's domain wherever that is possible.
pub(super) fn to_place(
    state: &State,
    key: &Key,
    pod: &PodRecord,
    node: &NodeFacts,
    now: Timestamp,
) -> PodGroup {
    let mut group = state.pod_to_place(key, pod);
    let topologies = pod
        .group
        .pod
        .spread
        .iter()
        .map(|spread| &spread.topology_key);
    let domains = topologies
        .filter(|topology| *topology != label::HOSTNAME)
        .filter_map(|topology| Some(Requirement::one_of(topology, [node.labels.get(topology)?])));
    let term = Selector(domains.collect());
    if !term.0.is_empty() && needs_successor(state, key, pod, now) {
        let preferred = &mut Arc::make_mut(&mut group.pod).preferred_nodes;
        preferred.push(Weighted { weight: 100, term });
    }
    group
}
