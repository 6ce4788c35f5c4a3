//! Carries out what was decided: starts disruptions, drains their nodes, and cancels them.

use std::time::Duration;

use davit_api::names::condition;
use davit_api::{NodeClaim, Stored};
use futures::future::join_all;
use kube::ResourceExt;

use super::blocker::drain_blocker;
use super::budget::allowed;
use super::decide::Disruption;
use super::drift::node_pool;
use super::snapshot::{Candidate, Snapshot};
use super::validate::{Cancellation, Step};
use crate::cluster::ClusterError;
use crate::context::{Context, target};
use crate::provision::{create, name_claim};
use crate::state::PodRecord;
use crate::stored::{DisruptionState, PlannedDisruption, Reason};

const MAX_COOLDOWN: Duration = Duration::from_hours(24);

/// Changes the disruption state on the latest version of a claim, unless the claim is gone.
pub(super) async fn edit_disruption_state(
    context: &Context,
    claim: &NodeClaim,
    edit: impl FnOnce(&mut DisruptionState),
) -> Result<(), ClusterError> {
    let latest = context.state().claims.get(&claim.name_any()).cloned();
    let Some(record) = latest.filter(|latest| latest.claim.metadata.uid == claim.metadata.uid)
    else {
        return Ok(());
    };
    let mut disruption_state = record.disruption_state.clone();
    edit(&mut disruption_state);
    let store = |claim: &mut NodeClaim| {
        if disruption_state == DisruptionState::default() {
            DisruptionState::erase(claim)
        } else {
            disruption_state.store(claim)
        }
    };
    context.edit_claim(&record.claim, store).await.map(drop)
}

/// Records a disruption on its claims, and then launches its replacements. If that breaks off,
/// validation finds replacements missing and cancels the disruption.
pub(super) async fn start(
    context: &Context,
    snapshot: &Snapshot,
    decided: &Disruption,
) -> Result<(), ClusterError> {
    let (reason, simulation, now) = (decided.reason, &decided.simulation, context.now());
    let sources = || {
        simulation
            .sources
            .iter()
            .map(|at| &snapshot.candidates[*at])
    };
    let uids: Vec<_> = sources()
        .map(|candidate| &candidate.claim.metadata.uid)
        .collect();
    let leaving = PlannedDisruption {
        id: davit_api::digest(&(uids, now)),
        reason,
        since: now,
        nodes: simulation.sources.len(),
        replacements: simulation.plan.new_nodes.len(),
    };
    let marked = sources().map(|candidate| {
        edit_disruption_state(context, &candidate.claim, |disruption_state| {
            disruption_state.leaving = Some(leaving.clone())
        })
    });
    let outcomes = join_all(marked).await;
    if let Some(error) = outcomes.into_iter().find_map(Result::err) {
        join_all(sources().map(|candidate| {
            edit_disruption_state(context, &candidate.claim, |disruption_state| {
                disruption_state.leaving = None
            })
        }))
        .await;
        return Err(error);
    }

    if reason != Reason::Empty {
        context.state().activity.decided_at_load = Some(snapshot.load);
    }
    let disruption_state = DisruptionState {
        launched_for: Some(leaving.id.clone()),
        mispredicted_at_load: sources()
            .filter(|candidate| snapshot.was_mispredicted(candidate))
            .find_map(|candidate| candidate.disruption_state.mispredicted_at_load),
        ..DisruptionState::default()
    };
    let claims = simulation
        .plan
        .new_nodes
        .iter()
        .enumerate()
        .filter_map(|(at, node)| {
            let pool = snapshot
                .pool_objects
                .iter()
                .find(|pool| pool.name_any() == node.pool)?;
            let mut claim = davit_api::node_claim(node, pool, &snapshot.input);
            name_claim(&mut claim, &node.pool, &(&leaving.id, at));
            disruption_state.store(&mut claim);
            Some(create(context, claim))
        });
    join_all(claims).await;

    let message = describe(snapshot, decided);
    tracing::info!("move {}: {message}", leaving.id);
    for candidate in sources() {
        context
            .events
            .normal(target(&candidate.claim), "DisruptionPlanned", &message);
    }
    context
        .metrics
        .disruption_started(reason, simulation.sources.len(), leaving.replacements > 0);
    Ok(())
}

fn describe(snapshot: &Snapshot, Disruption { reason, simulation }: &Disruption) -> String {
    let names: Vec<_> = simulation
        .sources
        .iter()
        .map(|at| snapshot.name(*at))
        .collect();
    let new: Vec<_> = simulation
        .plan
        .new_nodes
        .iter()
        .map(|node| node.instance_type.as_str())
        .collect();
    let (reason, price) = (reason.as_str(), snapshot.price(&simulation.sources));
    let replacement = if new.is_empty() {
        "no new node".to_owned()
    } else {
        format!("{} at {}", new.join(", "), simulation.plan.hourly_cost)
    };
    format!(
        "{reason}: {replacement} in place of {price} an hour for {}",
        names.join(", ")
    )
}

/// The drains begin together, so that the order of eviction covers the pods of all their nodes.
pub(super) async fn steps(
    context: &Context,
    snapshot: &Snapshot,
    steps: &[Step],
) -> Vec<Result<(), ClusterError>> {
    let (drains, others): (Vec<_>, Vec<_>) =
        steps.iter().partition(|own| matches!(own, Step::Drain(..)));
    let mut outcomes = join_all(drains.into_iter().map(|own| step(context, snapshot, own))).await;
    for own in others {
        outcomes.push(step(context, snapshot, own).await);
    }
    outcomes
}

async fn step(context: &Context, snapshot: &Snapshot, step: &Step) -> Result<(), ClusterError> {
    match step {
        Step::Surge(at, reason) => surge(context, &snapshot.candidates[*at], *reason).await,
        Step::Drain(at, reason) => drain(context, &snapshot.candidates[*at], *reason).await,
        Step::Cancel(cancellation) => cancel(context, snapshot, cancellation).await,
    }
}

/// The snapshot is as old as the validation took, so budgets and blockers are checked once more.
fn may_still_go(context: &Context, candidate: &Candidate, reason: Reason) -> bool {
    let (state, now) = (context.state(), context.now());
    let record = state.claims.get(&candidate.claim.name_any());
    record.is_some_and(|record| {
        let budget = node_pool(&state, &record.claim).zip(reason.budgeted());
        !record.is_terminating()
            && budget.is_none_or(|(pool, reason)| allowed(&state, pool, reason, now) > 0)
            && (candidate.is_forced(reason) || drain_blocker(&state, record, now).is_none())
    })
}

async fn surge(
    context: &Context,
    candidate: &Candidate,
    reason: Reason,
) -> Result<(), ClusterError> {
    if !may_still_go(context, candidate, reason) {
        return Ok(());
    }
    let now = context.now();
    edit_disruption_state(context, &candidate.claim, |disruption_state| {
        disruption_state.surging_since = Some(now)
    })
    .await?;
    let workloads = candidate.successors.overlapping.iter();
    let workloads = workloads.map(|pod| pod.workload.as_str());
    context.state().activity.expect_replacements(workloads, now);
    Ok(())
}

async fn drain(
    context: &Context,
    candidate: &Candidate,
    reason: Reason,
) -> Result<(), ClusterError> {
    if !may_still_go(context, candidate, reason) {
        return Ok(());
    }
    let workloads = candidate.pods.iter().map(|(_, pod)| pod.workload.as_str());
    {
        let (state, now) = (&mut *context.state(), context.now());
        state.activity.expect_replacements(workloads, now);
        // A pod that goes late or never would hold up the very pods that it waits for.
        let goes_first =
            |pod: &&PodRecord| pod.is_movable() && !pod.is_critical() && !pod.stays_during_drain();
        let pods = candidate.pods.iter().filter_map(|(key, group)| {
            Some((key, group, state.pods.get(key).filter(goes_first)?.grace))
        });
        state.activity.evictions.begin(pods, now);
    }
    let drift = candidate
        .drift
        .as_deref()
        .filter(|_| reason == Reason::Drifted);
    let message = drift.unwrap_or(reason.explanation());
    context
        .disrupt(&candidate.claim, reason.as_str(), message)
        .await
}

async fn cancel(
    context: &Context,
    snapshot: &Snapshot,
    cancellation: &Cancellation,
) -> Result<(), ClusterError> {
    let Cancellation {
        leaving,
        sources,
        why,
        is_failure,
    } = cancellation;
    // The cluster may now cost more than before. Were that tried again and again, it would churn.
    let is_half_done = *is_failure && cancellation.had_begun();
    let mispredicted_at_load = is_half_done.then_some(snapshot.load);
    for claim in snapshot.replacements.get(&leaving.id).into_iter().flatten() {
        if !claim.is(condition::INITIALIZED) {
            context
                .delete_failed_claim(
                    claim,
                    "MoveCalledOff",
                    &format!("its move is called off: {why}"),
                )
                .await?;
        } else if is_half_done {
            edit_disruption_state(context, claim, |disruption_state| {
                disruption_state.mispredicted_at_load = mispredicted_at_load
            })
            .await?;
        }
    }
    let released = sources.iter().map(|at| async move {
        let claim = &snapshot.candidates[*at].claim;
        context
            .events
            .normal(target(claim), "DisruptionCalledOff", why);
        edit_disruption_state(context, claim, |disruption_state| {
            disruption_state.leaving = None;
            disruption_state.surging_since = None;
            disruption_state.mispredicted_at_load =
                mispredicted_at_load.or(disruption_state.mispredicted_at_load);
            if *is_failure {
                let cooldown =
                    context.options.move_cooldown * (1 << disruption_state.failures.min(16));
                disruption_state.cooldown_until = Some(context.now() + cooldown.min(MAX_COOLDOWN));
                disruption_state.cooldown_above_load =
                    context.options.cooldown_above_load(snapshot.load);
                disruption_state.failures = disruption_state.failures.saturating_add(1);
            }
        })
        .await
    });
    join_all(released)
        .await
        .into_iter()
        .collect::<Result<(), _>>()?;
    tracing::info!("move {} is called off: {why}", leaving.id);
    context
        .metrics
        .disruption_cancelled(leaving.reason.as_str());
    Ok(())
}
