//! The nodes that would take a disruption's pods, only to be disrupted next. Pure.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;

use super::blocker::Blocker;
use super::maintenance::EVENT_LEAD;
use super::simulate::Simulation;
use super::snapshot::Snapshot;
use crate::stored::Reason;

/// Those of `eligible` on which the plan puts pods.
pub(super) fn receivers(
    snapshot: &Snapshot,
    simulation: &Simulation,
    eligible: &[usize],
) -> Vec<usize> {
    let placements = simulation.plan.existing_nodes.iter();
    let names: HashSet<_> = placements
        .map(|placement| placement.node.as_str())
        .collect();
    let eligible = eligible.iter().copied();
    eligible
        .filter(|at| names.contains(snapshot.name(*at)))
        .collect()
}

/// The nodes that only a timer keeps from consolidation, each with when that ends, if it is worth
/// waiting for.
///
/// A wait that began at `since` lasts one `consolidateAfter` at most, since a node whose pods never
/// stop changing would otherwise prolong it for ever. The cooldown after a failure may last a day,
/// and is not waited for.
pub(super) fn eligible_soon(snapshot: &Snapshot, since: Timestamp) -> BTreeMap<usize, Timestamp> {
    let others =
        (snapshot.candidates.iter().enumerate()).filter(|(_, candidate)| !candidate.is_leaving());
    let soon = others.filter_map(|(at, candidate)| {
        let blockers = snapshot.blockers(candidate, Reason::Underutilized);
        let ends = blockers.into_iter().map(|blocker| match blocker {
            Blocker::ConsolidateAfter(until) if candidate.last_pod_event <= since + EVENT_LEAD => {
                Some(until)
            }
            Blocker::Cooldown(until) if candidate.disruption_state.failures == 0 => Some(until),
            _ => None,
        });
        Some((at, ends.collect::<Option<Vec<_>>>()?.into_iter().max()?))
    });
    soon.collect()
}
