//! Turns pods that have no node into NodeClaims.

mod backoff_store;
mod buffers;
mod input;
mod refusals;
mod round;
mod widening;

use std::time::{Duration, Instant};

use davit_api::NodeClaim;
use davit_capacity::{self as capacity, Cause, Plan};
use futures::StreamExt;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use self::backoff_store::BackoffStore;
pub(crate) use self::backoff_store::restore_backoff;
pub(crate) use self::buffers::follow_buffers;
pub(crate) use self::input::PlanningInput;
use self::input::{Selection, obstacle, pods_needing_nodes};
use self::round::Round;
use self::widening::Widening;
use crate::backoff::revision_key;
use crate::cluster::{ClusterError, Target};
use crate::context::{Context, target, wait};

const CONCURRENT_CREATES: usize = 16;
const CREATE_ATTEMPTS: u32 = 3;
/// A claim's name is its pool's and six characters, and must fit in a label.
const POOL_NAME_CHARACTERS: usize = 56;

pub(crate) async fn run(context: &Context, stop: &CancellationToken) {
    let mut store = BackoffStore::of(context);
    loop {
        wait(&context.signals.provision, until_next_timer(context)).await;
        let is_wanted = review(context);
        if !is_wanted {
            context.metrics.set_pods(0, 0);
            // Pods change all the time, and looking costs a pass over the claims.
            tokio::time::sleep(context.options.batch_idle / 20).await;
        } else if wait_for_batch(context, stop).await {
            Box::pin(provision(context, Selection::Usual, &mut store)).await;
            if !context.state().refused.is_empty() {
                let ready_before = context.now() - refusals::PATIENCE;
                Box::pin(provision(
                    context,
                    Selection::Refused { ready_before },
                    &mut store,
                ))
                .await;
            }
        }
        store.save_now_and_then(context).await;
    }
}

/// How long a new plan would be the same as the last, if nothing changes.
fn until_next_timer(context: &Context) -> Duration {
    let (state, now) = (context.state(), context.now());
    let timers = [
        state.unavailable.next_expiry(),
        state.backoff.next_retry(now),
        refusals::next_deadline(&state, now),
    ];
    let interval = context.options.refresh_interval;
    let next = timers.into_iter().flatten().min();
    next.map_or(interval, |at| context.until(at).min(interval))
}

/// Tells the pods that no node would help why not. Returns whether any other pod needs one, or a
/// CapacityBuffer may.
fn review(context: &Context) -> bool {
    let (mut state, now) = (context.state(), context.now());
    state.unavailable.expire(now);
    state.review_launches(now);
    if !state.unavailable.failing.is_empty() {
        state.end_pauses_if_settings_changed(now);
    }
    refusals::forget_served(&mut state);
    let mut is_wanted = !state.buffers.is_empty();
    for (key, pod) in pods_needing_nodes(&state) {
        match obstacle(&state, key, pod) {
            None => is_wanted = true,
            Some(why) if pod.node.is_none() => warn_of_no_node(context, pod.target(key), &why),
            Some(_) => {}
        }
    }
    is_wanted
}

/// Waits until no new pod has come for a while. Returns whether to go on.
async fn wait_for_batch(context: &Context, stop: &CancellationToken) -> bool {
    let (opened, options) = (context.now(), &context.options);
    let mut quiet_since = opened;
    loop {
        tokio::time::sleep(
            context.until((quiet_since + options.batch_idle).min(opened + options.batch_max)),
        )
        .await;
        match context.state().last_new_pod {
            Some(at) if at > quiet_since && context.now() < opened + options.batch_max => {
                quiet_since = at
            }
            _ => return !stop.is_cancelled(),
        }
    }
}

async fn provision(context: &Context, selection: Selection, store: &mut BackoffStore) {
    let now = context.now();
    let (planning, starting) = {
        let mut state = context.state();
        state.learn();
        state.pods.drop_unused_shapes();
        state.end_pauses_if_settings_changed(now);
        let starting = state.review_launches(now);
        let mut planning = PlanningInput::select(&state, &context.options, selection);
        if let Some(planning) = planning.as_mut().filter(|_| selection == Selection::Usual) {
            planning.allow_for_scheduler();
            planning.add_buffers(&state);
        }
        (planning, starting)
    };
    let Some(mut planning) = planning.filter(|planning| !planning.members.is_empty()) else {
        return;
    };
    let Some(mut plan) = make_plan(context, &planning) else {
        return;
    };
    if selection == Selection::Usual {
        let waiting = planning.members.iter().map(|pods| pods.len() as u32).sum();
        let unplaced = (plan.unplaced.iter())
            .filter(|pods| pods.group.is_none_or(|at| !planning.members[at].is_empty()));
        context
            .metrics
            .set_pods(waiting, unplaced.map(|pods| pods.count).sum());
        buffers::observe(&mut context.state(), &planning, &plan);
    }
    if !planning.is_provisional {
        explain_unplaced(context, &planning, &plan);
    }

    let round = Round::judge(
        &context.state().backoff,
        &planning.input,
        &plan,
        starting,
        now,
    );
    let held_back = round.hold_back(&mut planning.input, &plan);
    if !held_back.is_empty() {
        explain_backoff(context, &planning, &held_back);
        let Some(without_them) = make_plan(context, &planning) else {
            return;
        };
        plan = without_them;
    }
    if selection == Selection::Usual {
        refusals::observe(context, &planning, &plan);
    }

    let widening = Widening::of(&planning.input);
    let nodes = round.permitted(&plan.new_nodes).into_iter().enumerate();
    let claims = nodes.filter_map(|(at, node)| {
        let pool = planning
            .pools
            .iter()
            .find(|pool| pool.name_any() == node.pool)
            // A pool of a fixed size launches its own machines.
            .filter(|pool| pool.spec.replicas.is_none())?;
        let mut claim = davit_api::node_claim(node, pool, &planning.input);
        widening.widen(&mut claim, node);
        let occasion = (
            &context.options.identity,
            now,
            at,
            selection == Selection::Usual,
        );
        name_claim(&mut claim, &node.pool, &occasion);
        Some((claim, node))
    });
    let claims: Vec<_> = claims.collect();
    let named = claims.iter().map(|(claim, node)| (claim.name_any(), *node));
    round.record(&mut context.state().backoff, named, now);
    let claims: Vec<_> = claims.into_iter().map(|(claim, _)| claim).collect();
    drop((planning, plan));
    if !claims.is_empty() {
        // The launches are on record before they are made, so a crash cannot hide them.
        store.save(context).await;
    }
    futures::stream::iter(claims)
        .for_each_concurrent(CONCURRENT_CREATES, |claim| create(context, claim))
        .await;
}

fn make_plan(context: &Context, planning: &PlanningInput) -> Option<Plan> {
    let started = Instant::now();
    let plan = capacity::checked_plan(&planning.input);
    context.metrics.planned(started.elapsed());
    plan.inspect_err(|error| {
        tracing::warn!("cannot plan: {error}");
        for pod in planning
            .members
            .iter()
            .filter_map(|members| members.first())
        {
            warn_of_no_node(context, pod.clone(), &error.to_string());
        }
    })
    .ok()
}

fn warn_of_no_node(context: &Context, pod: Target, why: &str) {
    let message = format!("no node can be launched for this pod: {why}");
    context.events.warn(pod, "FailedProvisioning", message);
}

/// Gives an event to the pods of each group that were left out of the plan.
fn explain_backoff(context: &Context, planning: &PlanningInput, groups: &[usize]) {
    for at in groups.iter().copied() {
        let group = &planning.input.pods[at];
        let key = revision_key(&group.workload, &group.pod.labels);
        let message = context.state().backoff.explain(&key).unwrap_or_default();
        for pod in planning.members[at].iter().skip(group.count as usize) {
            context.events.warn(pod.clone(), "LaunchBackOff", &message);
        }
    }
}

/// Names a claim after its pool. The suffix is a digest of `occasion`, which must differ for each
/// claim.
pub(crate) fn name_claim(claim: &mut NodeClaim, pool: &str, occasion: &impl serde::Serialize) {
    let stem: String = pool.chars().take(POOL_NAME_CHARACTERS).collect();
    let suffix = davit_api::digest(occasion);
    claim.metadata.name = Some(format!("{}-{}", stem.trim_end_matches('.'), &suffix[..6]));
    claim.metadata.generate_name = None;
}

/// Gives the pods that have no place an event. The pods of a group are alike, so it goes to the
/// last ones.
fn explain_unplaced(context: &Context, planning: &PlanningInput, plan: &Plan) {
    let mut without_event: Vec<_> = planning
        .members
        .iter()
        .map(|members| members.iter().rev())
        .collect();
    let unavailable_cause = context
        .state()
        .unavailable
        .latest_cause()
        .map(str::to_owned);
    for unplaced in &plan.unplaced {
        let mut parts = vec![unplaced.reason.as_str()];
        match unplaced.cause {
            Cause::Unavailable => parts.extend(unavailable_cause.as_deref()),
            _ if planning.unready.is_empty() => parts.push(&unplaced.fix),
            _ => parts.extend(planning.unready.iter().map(String::as_str)),
        }
        parts.retain(|part| !part.is_empty());
        let why = parts.join("; ");
        let pods = unplaced
            .group
            .and_then(|group| without_event.get_mut(group))
            .into_iter()
            .flatten();
        for pod in pods.take(unplaced.count as usize) {
            warn_of_no_node(context, pod.clone(), &why);
        }
    }
}

/// A claim keeps its name through repeats, so a lost reply cannot make two of it.
pub(crate) async fn create(context: &Context, claim: NodeClaim) {
    for attempt in 1..=CREATE_ATTEMPTS {
        match context.create_claim(&claim).await {
            Ok(()) => return,
            Err(ClusterError::Conflict) => break,
            Err(error) => tracing::warn!("cannot create NodeClaim {}: {error}", target(&claim).key),
        }
        tokio::time::sleep(context.backoff(attempt)).await;
    }
    // Time for the watch to show the claim, if it was made after all.
    tokio::time::sleep(Duration::from_secs(2)).await;
    context.signals.provision.notify_one();
}
