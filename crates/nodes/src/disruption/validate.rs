//! Checks the disruptions under way again, and says which of their nodes may be drained now. Pure.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::names::condition;
use jiff::Timestamp;

use super::blocker::Blocker;
use super::simulate::Scope;
use super::snapshot::Snapshot;
use crate::stored::{PlannedDisruption, Reason};

/// A disruption that has drained no node for this long is cancelled.
const PROGRESS_TIMEOUT: Duration = Duration::from_mins(30);
/// A node with a `terminationGracePeriod` waits so long for successors before its drain begins.
const FORCED_SURGE_TIMEOUT: Duration = Duration::from_mins(20);

/// What to do next about a disruption that is under way.
pub(super) enum Step {
    /// Closes the node, so that the successors of its pods start.
    Surge(usize, Reason),
    Drain(usize, Reason),
    Cancel(Cancellation),
}

pub(super) struct Cancellation {
    pub(super) leaving: PlannedDisruption,
    /// The candidates that stay after all.
    pub(super) sources: Vec<usize>,
    pub(super) why: String,
    /// Whether the same disruption, decided again, might well fail again.
    pub(super) is_failure: bool,
}

impl Cancellation {
    pub(super) fn had_begun(&self) -> bool {
        self.sources.len() < self.leaving.nodes
    }
}

pub(super) fn validate(snapshot: &mut Snapshot) -> Vec<Step> {
    snapshot.input.options.tries_scheduler = true;
    snapshot.reserve_for_displaced_pods();
    let mut disruptions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (at, candidate) in snapshot
        .candidates
        .iter()
        .enumerate()
        .filter(|(_, candidate)| !candidate.is_terminating)
    {
        if let Some(leaving) = &candidate.disruption_state.leaving {
            disruptions
                .entry((leaving.reason, leaving.clone()))
                .or_default()
                .push(at);
        }
    }
    // No other disruption may count on the room of nodes that go for being empty.
    let empty = disruptions
        .iter()
        .filter(|((reason, _), _)| *reason == Reason::Empty);
    let empty: Vec<_> = empty
        .flat_map(|(_, sources)| sources.clone())
        .filter(|at| snapshot.candidates[*at].pods.is_empty())
        .collect();
    snapshot.assume_drained(&empty);
    let mut steps = Vec::new();
    for ((reason, leaving), sources) in disruptions {
        match drainable(snapshot, &leaving, &sources) {
            Ok(candidates) => steps.extend(candidates.into_iter().map(|at| {
                if awaits_successors(snapshot, at, reason) {
                    Step::Surge(at, reason)
                } else {
                    Step::Drain(at, reason)
                }
            })),
            Err((why, is_failure)) => steps.push(Step::Cancel(Cancellation {
                leaving,
                sources,
                why,
                is_failure: is_failure && reason != Reason::Empty,
            })),
        }
    }
    steps
}

/// The nodes of a disruption that may go now, or why it is cancelled and whether that is a failure.
fn drainable(
    snapshot: &mut Snapshot,
    leaving: &PlannedDisruption,
    sources: &[usize],
) -> Result<Vec<usize>, (String, bool)> {
    let reason = leaving.reason;
    let is_surging = |at: &usize| snapshot.candidates[*at].disruption_state.is_surging();
    let has_begun = sources.len() < leaving.nodes || sources.iter().any(is_surging);
    let replacements = snapshot
        .replacements
        .get(&leaving.id)
        .map_or(&[][..], Vec::as_slice);
    if replacements.len() < leaving.replacements && !has_begun {
        return Err(("a replacement could not be launched".into(), true));
    }
    let are_ready = replacements
        .iter()
        .all(|claim| claim.is(condition::INITIALIZED));

    let (mut free, mut waits_for) = (Vec::new(), None);
    for at in sources {
        match awaited_blocker(snapshot, *at, reason, has_begun)? {
            None if is_surging(at) && awaits_successors(snapshot, *at, reason) => {
                waits_for = Some(format!(
                    "the pods of {} got no successors",
                    snapshot.name(*at)
                ))
            }
            None => free.push(*at),
            Some(blocker) => waits_for = Some(blocker.to_string()),
        }
    }
    if snapshot.now > last_progress(snapshot, leaving, sources) + PROGRESS_TIMEOUT {
        return Err((
            waits_for.unwrap_or_else(|| "it has waited too long".into()),
            true,
        ));
    }
    let are_marked = sources
        .iter()
        .all(|at| snapshot.candidates[*at].has_leaving_taint);
    if !are_ready || !are_marked || snapshot.now < leaving.since + snapshot.settle_time {
        return Ok(Vec::new());
    }
    if !free
        .iter()
        .any(|at| is_within_budget(snapshot, *at, reason))
    {
        return Ok(Vec::new());
    }

    let unplaced_pods = match snapshot.simulate_without(sources, reason, Scope::ExistingNodes) {
        Ok(simulation) => simulation.unplaced_pods(),
        Err(blocker) => Some(blocker),
    };
    if unplaced_pods.is_some()
        && !sources
            .iter()
            .all(|at| snapshot.candidates[*at].is_overdue(reason))
    {
        // The pods of its earlier nodes may yet land so that the rest fit.
        let is_in_flux = has_begun
            && snapshot
                .pools
                .values()
                .any(|pool| pool.counts.terminating > 0);
        return if is_in_flux {
            Ok(Vec::new())
        } else {
            Err(("its pods no longer fit on the other nodes".into(), true))
        };
    }
    // The move was simulated with its nodes in this order.
    free.sort_by_cached_key(|at| {
        let pods = snapshot.candidates[*at].pods.iter();
        Reverse(pods.map(|(_, own)| own.pod.eviction_rank()).max())
    });
    free.retain(|at| {
        let goes = is_within_budget(snapshot, *at, reason);
        let candidate = &snapshot.candidates[*at];
        if let Some(pool) = snapshot.pools.get_mut(&candidate.pool).filter(|_| goes) {
            let was_counted = candidate.disruption_state.is_surging();
            pool.counts.disrupted += 1;
            pool.counts.surging = pool.counts.surging.saturating_sub(was_counted.into());
        }
        goes
    });
    Ok(free)
}

/// A surging node holds its place in the budget against those that have not begun. Surging nodes do
/// not count against each other, or a budget that has shrunk would let none of them finish.
fn is_within_budget(snapshot: &Snapshot, at: usize, reason: Reason) -> bool {
    let candidate = &snapshot.candidates[at];
    let (most, disrupted) = snapshot.budget(&candidate.pool, reason);
    if candidate.disruption_state.is_surging() {
        most > snapshot.pools[&candidate.pool].counts.disrupted
    } else {
        most > disrupted
    }
}

/// Whether pods must leave the node through their successors before its claim is deleted.
fn awaits_successors(snapshot: &Snapshot, at: usize, reason: Reason) -> bool {
    let candidate = &snapshot.candidates[at];
    let is_late = (candidate.disruption_state.surging_since)
        .is_some_and(|since| snapshot.now > since + FORCED_SURGE_TIMEOUT);
    candidate.successors.are_awaited && !(is_late && candidate.is_forced(reason))
}

/// A detached pod has a deadline of its own, so the wait for its successor counts as progress.
fn last_progress(snapshot: &Snapshot, leaving: &PlannedDisruption, sources: &[usize]) -> Timestamp {
    let surges = sources.iter().filter_map(|at| {
        let candidate = &snapshot.candidates[*at];
        let since = candidate.disruption_state.surging_since?;
        Some(if candidate.successors.are_starting {
            snapshot.now
        } else {
            since.max(candidate.last_pod_event)
        })
    });
    (surges.chain(snapshot.last_drain)).fold(leaving.since, Timestamp::max)
}

/// What one node of a disruption waits for. An error if the disruption has lost its reason or its
/// permission, with whether that is a failure.
fn awaited_blocker(
    snapshot: &Snapshot,
    at: usize,
    reason: Reason,
    has_begun: bool,
) -> Result<Option<Blocker>, (String, bool)> {
    let (candidate, name) = (&snapshot.candidates[at], snapshot.name(at));
    let still_applies = match reason {
        Reason::Empty => candidate.pods.is_empty(),
        Reason::Expired => candidate.is_expired,
        Reason::Drifted => candidate.drift.is_some(),
        Reason::Underutilized => true,
    };
    if !still_applies {
        let reason = reason.as_str().to_lowercase();
        return Err((format!("{name} is no longer {reason}"), false));
    }
    if snapshot.budget(&candidate.pool, reason).0 == 0 {
        let pool = &candidate.pool;
        return Err((
            format!("the budgets of NodePool {pool} allow no disruption now"),
            false,
        ));
    }
    let mut waits_for = None;
    for blocker in snapshot.blockers(candidate, reason) {
        match blocker {
            // The disruption itself causes these.
            Blocker::Cooldown(_) => {}
            Blocker::ConsolidateAfter(_) | Blocker::ExpectsPods if has_begun => {}
            Blocker::PodBudget { .. } | Blocker::Surging(_) | Blocker::ExpectsPods
                if reason != Reason::Empty =>
            {
                waits_for = Some(blocker)
            }
            Blocker::RolloutHold(_) | Blocker::DeploymentRollout(_) if has_begun => {
                waits_for = Some(blocker)
            }
            _ => {
                let is_failure = matches!(blocker, Blocker::SurgeFailed { .. });
                return Err((format!("{name} is kept: {blocker}"), is_failure));
            }
        }
    }
    Ok(waits_for)
}
