//! Removes and replaces nodes.
//!
//! ```text
//! state -> scene -> decide -> mark the nodes, launch replacements -> review -> delete the claims
//! ```
//!
//! A move is nothing but the [`Mark`](crate::stored::Mark) on its claims, so any process can take it up. Until a claim
//! is deleted its Node has only a `PreferNoSchedule` taint, and the move can be called off.

mod budget;
mod carry;
mod decide;
mod drift;
mod interruption;
mod keep;

mod repair;
mod review;
mod saving;
mod scene;
pub mod survey;
mod trial;
mod upkeep;

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;

use self::decide::Search;
use self::keep::Keep;
use self::scene::Scene;
use crate::cluster::ClusterError;
use crate::context::{Context, target, wait};
pub(crate) use budget::allowed;
pub(crate) use drift::{drift, is_expired};
pub(crate) use interruption::follow_queue;
pub(crate) use keep::blocker;

/// The least time between two passes.
const REST: Duration = Duration::from_secs(2);
/// A pass is followed by a rest so many times its length, which bounds the share of a core it takes.
const REST_FACTOR: u32 = 4;
/// Pods that never come to rest put a decision off by at most so many times the settle time.
const MOST_SETTLE_TIMES: u32 = 4;

pub(crate) async fn run(context: &Context) {
    let settle_time = context.options.settle_time;
    let (mut search, mut failures) = (Search::default(), 0);
    // When something first called for a new decision.
    let mut wanted = context.now();
    loop {
        let began = context.now();
        let last_event = context.state().activity.latest.unwrap_or(wanted);
        let due =
            (wanted.max(last_event) + settle_time).min(wanted + settle_time * MOST_SETTLE_TIMES);
        let mut outcome = Box::pin(tend(context)).await;
        if outcome.is_ok() && began >= due {
            outcome = Box::pin(start_moves(context, &mut search))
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
            (took * REST_FACTOR).clamp(context.poll_interval(REST), Duration::from_mins(1)),
        )
        .await;
        let limit = if is_moving(context) {
            Duration::ZERO
        } else {
            context.until(wanted + settle_time)
        };
        wait(&context.signals.disruption, limit).await;
        wanted = wanted.min(context.now());
    }
}

fn is_moving(context: &Context) -> bool {
    let state = context.state();
    let mut standing = state.claims.iter().filter(|record| !record.is_ending());
    standing.any(|record| record.mark.leaving.is_some())
}

/// Thinks about the present scene on another thread, since plans can take seconds.
async fn consider<T: Send + 'static>(
    context: &Context,
    think: impl FnOnce(&mut Scene) -> T + Send + 'static,
) -> Result<Option<(Scene, T)>, ClusterError> {
    if context.state().claims.iter().next().is_none() {
        return Ok(None);
    }
    let holds = context.cluster.holds().await?;
    let scene = {
        let mut state = context.state();
        state.outages.expire(context.now());
        Scene::of(&state, &context.options, &holds, context.now())
    };
    let Some(mut scene) = scene else {
        return Ok(None);
    };
    let thinking = tokio::task::spawn_blocking(move || {
        let thought = think(&mut scene);
        (scene, thought)
    });
    match thinking
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        outcome => Ok(outcome.ok()),
    }
}

/// All but new decisions. One part that fails does not hold up the others.
async fn tend(context: &Context) -> Result<(), ClusterError> {
    let mut outcomes = vec![
        repair::repair(context).await,
        upkeep::rests(context).await,
        upkeep::taints(context).await,
        upkeep::statuses(context).await,
    ];
    if is_moving(context)
        && let Some((scene, steps)) = consider(context, review::review).await?
    {
        for step in &steps {
            outcomes.push(carry::take(context, &scene, step).await);
        }
        outcomes.push(upkeep::taints(context).await);
    }
    outcomes.into_iter().collect()
}

/// Returns when another pass could find more, though nothing changes.
async fn start_moves(
    context: &Context,
    search: &mut Search,
) -> Result<Option<Timestamp>, ClusterError> {
    let mut lent = std::mem::take(search);
    let deciding = consider(context, move |scene| {
        (decide::decide(scene, &mut lent), lent)
    });
    let Some((scene, (decision, returned))) = deciding.await? else {
        return Ok(None);
    };
    *search = returned;
    for (at, keep) in &decision.kept {
        let member = &scene.members[*at];
        let is_outdated = member.is_expired || member.drift.is_some();
        if is_outdated
            && !keep.passes()
            && !matches!(keep, Keep::FixedPool(_) | Keep::Starting | Keep::Expecting)
        {
            let message = format!("it is due for replacement, but {keep}");
            context
                .events
                .warn(target(&member.claim), "DisruptionBlocked", message);
        }
    }
    let started = decision
        .moves
        .iter()
        .map(|decided| carry::start(context, &scene, decided));
    join_all(started)
        .await
        .into_iter()
        .collect::<Result<(), _>>()?;
    Ok(decision.again_at)
}
