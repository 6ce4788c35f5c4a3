//! Carries out what was decided: starts moves, drains their nodes, and calls them off.

use std::time::Duration;

use davit_api::names::condition;
use davit_api::{NodeClaim, Stored};
use futures::future::join_all;
use kube::ResourceExt;

use super::budget::allowed;
use super::decide::Move;
use super::drift::node_pool;
use super::keep::blocker;
use super::review::{CallOff, Step};
use super::scene::Scene;
use crate::cluster::ClusterError;
use crate::context::{Context, target};
use crate::provision::{create, name_claim};
use crate::stored::{Leaving, Mark, Reason};

const LONGEST_REST: Duration = Duration::from_hours(24);

/// Changes the mark on the latest version of a claim, unless the claim is gone.
pub(super) async fn edit_mark(
    context: &Context,
    claim: &NodeClaim,
    edit: impl FnOnce(&mut Mark),
) -> Result<(), ClusterError> {
    let latest = context.state().claims.get(&claim.name_any()).cloned();
    let Some(record) = latest.filter(|latest| latest.claim.metadata.uid == claim.metadata.uid)
    else {
        return Ok(());
    };
    let mut mark = record.mark.clone();
    edit(&mut mark);
    let store = |claim: &mut NodeClaim| {
        if mark == Mark::default() {
            Mark::erase(claim)
        } else {
            mark.store(claim)
        }
    };
    context.edit_claim(&record.claim, store).await.map(drop)
}

/// Marks a move's nodes, and then launches its replacements. If that breaks off, the review finds
/// replacements missing and calls the move off.
pub(super) async fn start(
    context: &Context,
    scene: &Scene,
    decided: &Move,
) -> Result<(), ClusterError> {
    let (reason, trial, now) = (decided.reason, &decided.trial, context.now());
    let sources = || trial.sources.iter().map(|at| &scene.members[*at]);
    let uids: Vec<_> = sources().map(|member| &member.claim.metadata.uid).collect();
    let leaving = Leaving {
        id: davit_api::digest(&(uids, now)),
        reason,
        since: now,
        nodes: trial.sources.len(),
        replacements: trial.plan.new_nodes.len(),
    };
    let marked = sources().map(|member| {
        edit_mark(context, &member.claim, |mark| {
            mark.leaving = Some(leaving.clone())
        })
    });
    let outcomes = join_all(marked).await;
    if let Some(error) = outcomes.into_iter().find_map(Result::err) {
        join_all(
            sources().map(|member| edit_mark(context, &member.claim, |mark| mark.leaving = None)),
        )
        .await;
        return Err(error);
    }

    let mark = Mark {
        launched_for: Some(leaving.id.clone()),
        wary_at_load: sources()
            .filter(|member| scene.is_wary(member))
            .find_map(|member| member.mark.wary_at_load),
        ..Mark::default()
    };
    let claims = trial
        .plan
        .new_nodes
        .iter()
        .enumerate()
        .filter_map(|(at, node)| {
            let pool = scene
                .launchers
                .iter()
                .find(|pool| pool.name_any() == node.pool)?;
            let mut claim = davit_api::node_claim(node, pool, &scene.input);
            name_claim(&mut claim, &node.pool, &(&leaving.id, at));
            mark.store(&mut claim);
            Some(create(context, claim))
        });
    join_all(claims).await;

    let message = describe(scene, decided);
    tracing::info!("move {}: {message}", leaving.id);
    for member in sources() {
        context
            .events
            .note(target(&member.claim), "DisruptionPlanned", &message);
    }
    context
        .metrics
        .move_started(reason.as_str(), leaving.replacements > 0);
    Ok(())
}

fn describe(scene: &Scene, Move { reason, trial }: &Move) -> String {
    let names: Vec<_> = trial.sources.iter().map(|at| scene.name(*at)).collect();
    let new: Vec<_> = trial
        .plan
        .new_nodes
        .iter()
        .map(|node| node.instance_type.as_str())
        .collect();
    let (reason, price) = (reason.as_str(), scene.price(&trial.sources));
    let replacement = if new.is_empty() {
        "no new node".to_owned()
    } else {
        format!("{} at {}", new.join(", "), trial.plan.hourly_cost)
    };
    format!(
        "{reason}: {replacement} in place of {price} an hour for {}",
        names.join(", ")
    )
}

pub(super) async fn take(
    context: &Context,
    scene: &Scene,
    step: &Step,
) -> Result<(), ClusterError> {
    match step {
        Step::Drain(member, reason) => drain(context, scene, *member, *reason).await,
        Step::CallOff(call_off) => give_back(context, scene, call_off).await,
    }
}

async fn drain(
    context: &Context,
    scene: &Scene,
    member: usize,
    reason: Reason,
) -> Result<(), ClusterError> {
    let member = &scene.members[member];
    {
        // The scene is as old as the review took, so budgets and blockers get a last look.
        let (mut state, now) = (context.state(), context.now());
        let Some(record) = state
            .claims
            .get(&member.claim.name_any())
            .filter(|record| !record.is_ending())
        else {
            return Ok(());
        };
        let budget = node_pool(&state, &record.claim).zip(reason.budgeted());
        if budget.is_some_and(|(pool, reason)| allowed(&state, pool, reason, now) == 0)
            || (!member.is_forced(reason) && blocker(&state, record, now).is_some())
        {
            return Ok(());
        }
        state.activity.expect(
            member.pods.iter().map(|(_, pod)| pod.workload.as_str()),
            now,
        );
    }
    let drift = member
        .drift
        .as_deref()
        .filter(|_| reason == Reason::Drifted);
    let message = drift.unwrap_or(reason.explanation());
    context.end(&member.claim, reason.as_str(), message).await
}

async fn give_back(
    context: &Context,
    scene: &Scene,
    call_off: &CallOff,
) -> Result<(), ClusterError> {
    let CallOff {
        leaving,
        sources,
        why,
        is_failure,
    } = call_off;
    // The cluster may now cost more than before. Were that tried again and again, it would churn.
    let is_half_done = *is_failure && call_off.had_begun();
    let wary_at_load = is_half_done.then_some(scene.load);
    for claim in scene.replacements.get(&leaving.id).into_iter().flatten() {
        if !claim.is(condition::INITIALIZED) {
            context
                .give_up(
                    claim,
                    "MoveCalledOff",
                    &format!("its move is called off: {why}"),
                )
                .await?;
        } else if is_half_done {
            edit_mark(context, claim, |mark| mark.wary_at_load = wary_at_load).await?;
        }
    }
    let released = sources.iter().map(|at| async move {
        let claim = &scene.members[*at].claim;
        context
            .events
            .note(target(claim), "DisruptionCalledOff", why);
        edit_mark(context, claim, |mark| {
            mark.leaving = None;
            mark.wary_at_load = wary_at_load.or(mark.wary_at_load);
            if *is_failure {
                let rest = context.options.move_cooldown * (1 << mark.failures.min(16));
                mark.rest_until = Some(context.now() + rest.min(LONGEST_REST));
                mark.failures = mark.failures.saturating_add(1);
            }
        })
        .await
    });
    join_all(released)
        .await
        .into_iter()
        .collect::<Result<(), _>>()?;
    tracing::info!("move {} is called off: {why}", leaving.id);
    context.metrics.move_called_off(leaving.reason.as_str());
    Ok(())
}
