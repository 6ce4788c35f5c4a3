//! Removes and replaces nodes.
//!
//! ```text
//! state -> snapshot -> decide -> taint the nodes, launch replacements -> validate -> delete the claims
//! ```
//!
//! A disruption is stored only on its claims, as their
//! [`DisruptionState`](crate::stored::DisruptionState), so any process can carry it on. Until a
//! claim is deleted, the disruption can be cancelled. Its Node has only a `PreferNoSchedule` taint
//! until then, unless pods on it need successors first. It is then closed, which has
//! [`surge`](crate::surge) move those pods, and the claim is deleted once they have gone.

mod blocker;
mod budget;
mod buffers;
mod consolidate;
mod decide;
mod drift;
mod execute;
mod interruption;

pub mod inspect;
mod last_pods;
mod look_ahead;
mod maintenance;
mod repair;
mod saving;
mod search;
mod simulate;
mod snapshot;
mod successors;
mod validate;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;

use self::blocker::Blocker;
use self::search::Search;
use self::snapshot::Snapshot;
use crate::cluster::ClusterError;
use crate::context::{Context, target, wait};
pub(crate) use blocker::drain_blocker;
pub(crate) use budget::allowed;
pub(crate) use drift::{drift, is_expired};
pub(crate) use interruption::follow_queue;

/// The least time between two passes.
const MIN_INTERVAL: Duration = Duration::from_secs(2);
/// A pass is followed by a pause of so many times its length, which bounds its share of a core.
const PAUSE_FACTOR: u32 = 4;
/// Pods that keep changing put a decision off by at most so many times the settle time.
const MAX_SETTLE_TIMES: u32 = 4;

pub(crate) async fn run(context: &Context) {
    let settle_time = context.options.settle_time;
    let (mut search, mut failures) = (Search::default(), 0);
    // When something first called for a new decision.
    let mut wanted = context.now();
    loop {
        let began = context.now();
        let last_event = context.state().activity.latest.unwrap_or(wanted);
        let due =
            (wanted.max(last_event) + settle_time).min(wanted + settle_time * MAX_SETTLE_TIMES);
        let mut outcome = Box::pin(maintain(context)).await;
        if outcome.is_ok() && began >= due {
            outcome = Box::pin(start_disruptions(context, &mut search))
                .await
                .map(|again_at| {
                    let at_the_latest = context.now() + context.options.refresh_interval;
                    wanted = again_at.map_or(at_the_latest, |at| at.min(at_the_latest));
                });
        }
        if let Err(error) = outcome {
            failures += 1;
            if !matches!(error, ClusterError::Conflict | ClusterError::NotFound) {
                tracing::warn!("cannot go on with removing nodes: {error}");
            }
            tokio::time::sleep(context.backoff(failures)).await;
            continue;
        }
        failures = 0;
        let took = Duration::try_from(context.now().duration_since(began)).unwrap_or_default();
        tokio::time::sleep(
            (took * PAUSE_FACTOR)
                .clamp(context.poll_interval(MIN_INTERVAL), Duration::from_mins(1)),
        )
        .await;
        let limit = if is_disrupting(context) {
            Duration::ZERO
        } else {
            context.until(wanted + settle_time)
        };
        wait(&context.signals.disruption, limit).await;
        wanted = wanted.min(context.now());
    }
}

fn is_disrupting(context: &Context) -> bool {
    let state = context.state();
    let mut active = state
        .claims
        .iter()
        .filter(|record| !record.is_terminating());
    active.any(|record| record.disruption_state.leaving.is_some())
}

/// Runs `compute` on a snapshot of the state. It uses another thread, since plans can take seconds.
async fn on_snapshot<T: Send + 'static>(
    context: &Context,
    compute: impl FnOnce(&mut Snapshot) -> T + Send + 'static,
) -> Result<Option<(Snapshot, T)>, ClusterError> {
    if context.state().claims.iter().next().is_none() {
        return Ok(None);
    }
    let holds = context.cluster.holds().await?;
    let snapshot = {
        let mut state = context.state();
        state.unavailable.expire(context.now());
        Snapshot::of(&state, &context.options, &holds, context.now())
    };
    let Some(mut snapshot) = snapshot else {
        return Ok(None);
    };
    let computing = tokio::task::spawn_blocking(move || {
        let result = compute(&mut snapshot);
        (snapshot, result)
    });
    match computing
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        outcome => Ok(outcome.ok()),
    }
}

/// Repairs nodes and advances the disruptions under way. One part that fails does not hold up the
/// others.
async fn maintain(context: &Context) -> Result<(), ClusterError> {
    let mut outcomes = vec![
        repair::repair(context).await,
        maintenance::cooldowns(context).await,
        maintenance::taints(context).await,
        maintenance::statuses(context).await,
    ];
    if is_disrupting(context)
        && let Some((snapshot, steps)) = on_snapshot(context, validate::validate).await?
    {
        outcomes.extend(execute::steps(context, &snapshot, &steps).await);
        outcomes.push(maintenance::taints(context).await);
    }
    outcomes.into_iter().collect()
}

/// Returns when another pass could find more, though nothing changes.
async fn start_disruptions(
    context: &Context,
    search: &mut Search,
) -> Result<Option<Timestamp>, ClusterError> {
    let mut moved_search = std::mem::take(search);
    let deciding = on_snapshot(context, move |snapshot| {
        (decide::decide(snapshot, &mut moved_search), moved_search)
    });
    let Some((snapshot, (decision, returned))) = deciding.await? else {
        context.metrics.set_eligible_nodes(&BTreeMap::new());
        return Ok(None);
    };
    context.metrics.set_eligible_nodes(&decision.eligible);
    *search = returned;
    for (at, blocker) in &decision.blocked {
        let candidate = &snapshot.candidates[*at];
        let is_outdated = candidate.is_expired || candidate.drift.is_some();
        if is_outdated
            && !blocker.is_temporary()
            && !matches!(
                blocker,
                Blocker::FixedPool(_) | Blocker::Starting | Blocker::ExpectsPods
            )
        {
            let message = format!("it is due for replacement, but {blocker}");
            context
                .events
                .warn(target(&candidate.claim), "DisruptionBlocked", message);
        }
    }
    let started = decision
        .disruptions
        .iter()
        .map(|decided| execute::start(context, &snapshot, decided));
    join_all(started)
        .await
        .into_iter()
        .collect::<Result<(), _>>()?;
    Ok(decision.again_at)
}
