//! Ends a deleted claim: taint, drain, wait for volumes, end the instance, and only once EC2 shows
//! it ended, let the Node and the claim go.

use std::time::Duration;

use davit_api::names::{condition, finalizer, label, taint};
use davit_api::{ConditionStatus, NodeClaim};
use davit_cloud::{ErrorKind, InstanceState};
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, Taint};
use kube::ResourceExt;

use super::drain;
use crate::cluster::{ClusterError, Key, Target};
use crate::context::{Context, target};
use crate::error::RetryableError;
use crate::launch::{find_instances, in_doubt_since};
use crate::requeue::Requeue;
use crate::state::{ClaimRecord, NodeRecord, PodRecord};

const POLL: Duration = Duration::from_secs(5);
/// How long a drained node waits for its volumes to be detached.
const VOLUME_WAIT: Duration = Duration::from_mins(2);
/// How soon an eviction that was refused is asked for again.
const EVICTION_PAUSE: Duration = Duration::from_secs(2);
/// How often a drain looks whether the turn of its next pods has come.
const TURN_POLL: Duration = Duration::from_millis(250);

pub(super) async fn step(
    context: &Context,
    record: &ClaimRecord,
) -> Result<Requeue, RetryableError> {
    let claim = &record.claim;
    if !claim
        .finalizers()
        .iter()
        .any(|own| own == finalizer::TERMINATION)
    {
        return Ok(Requeue::OnChange);
    }
    let provider_id = record.provider_id().unwrap_or_default();
    let nodes: Vec<_> = context
        .state()
        .nodes
        .of_machine(&provider_id)
        .cloned()
        .collect();
    if let Some(id) = record.instance_id() {
        // Pods on a machine that has ended cannot be waited for.
        let looks_alive = !claim.is(condition::INSTANCE_TERMINATING)
            && nodes
                .iter()
                .any(|node| node.facts.ready && !node.facts.deleting);
        let state = if looks_alive {
            Some(InstanceState::Running)
        } else {
            context.aws.instance(id).await?.map(|found| found.state)
        };
        let has_ended = state.map_or(
            context.now() > launched_by(record) + context.options.read_lag,
            |state| state == InstanceState::Terminated,
        );
        if !has_ended {
            if !claim.is(condition::INSTANCE_TERMINATING)
                && let Some(next) = drain_nodes(context, record, &nodes).await?
            {
                return Ok(next);
            }
            return end_instance(context, record, id, state).await;
        }
    } else if let Some(next) = end_unsettled(context, record).await? {
        return Ok(next);
    }

    if let Some(node) = nodes.first().filter(|_| !context.is_cluster_apis(claim)) {
        // Deleted first, so that it is not left behind if the next write is the last.
        if !node.facts.deleting {
            context.delete(&node.target()).await?;
        } else if node.has_finalizer(finalizer::TERMINATION) {
            release_node(context, node).await?;
            context.metrics.node_terminated(claim, context.now());
        }
        if nodes
            .iter()
            .any(|node| !node.facts.deleting || node.has_finalizer(finalizer::TERMINATION))
        {
            return Ok(Requeue::At(context.now() + context.poll_interval(POLL)));
        }
    }
    context
        .edit_claim(claim, |claim| {
            claim
                .finalizers_mut()
                .retain(|own| own != finalizer::TERMINATION)
        })
        .await?;
    tracing::info!("NodeClaim {}: ended", claim.name_any());
    context.metrics.claim_terminated(claim);
    context.recount();
    Ok(Requeue::OnChange)
}

/// Takes the finalizer off a Node.
pub(crate) async fn release_node(context: &Context, node: &NodeRecord) -> Result<(), ClusterError> {
    let mut edit = node.edit();
    edit.finalizers.retain(|own| own != finalizer::TERMINATION);
    if edit == node.edit() {
        Ok(())
    } else {
        context.edit_node(node, &edit).await
    }
}

fn deleted_at(claim: &NodeClaim) -> Timestamp {
    claim
        .metadata
        .deletion_timestamp
        .as_ref()
        .map_or(Timestamp::UNIX_EPOCH, |time| time.0)
}

/// When the drain ends at the latest. No pod is waited for on a Node that has long been dead.
fn deadline(
    record: &ClaimRecord,
    nodes: &[NodeRecord],
    repair_after: Duration,
) -> Option<Timestamp> {
    let grace = record.claim.termination_grace_period();
    let stated = grace.and_then(|grace| deleted_at(&record.claim).checked_add(grace).ok());
    let dead = nodes
        .iter()
        .map(|node| node.unready_since?.checked_add(repair_after).ok())
        .collect::<Option<Vec<_>>>()
        .and_then(|times| times.into_iter().max());
    [stated, dead, record.disruption_state.deadline]
        .into_iter()
        .flatten()
        .min()
}

/// A time by which the instance had surely been launched.
fn launched_by(record: &ClaimRecord) -> Timestamp {
    record
        .since(condition::LAUNCHED)
        .unwrap_or_else(|| deleted_at(&record.claim))
}

async fn end_instance(
    context: &Context,
    record: &ClaimRecord,
    id: &str,
    state: Option<InstanceState>,
) -> Result<Requeue, RetryableError> {
    if state != Some(InstanceState::ShuttingDown) {
        match context.aws.terminate(id).await {
            // A new instance is unknown for a while, and a later look tells which it is.
            Err(error)
                if error.kind == ErrorKind::NotFound
                    && record.claim.is(condition::INSTANCE_TERMINATING) => {}
            Err(error) if error.kind != ErrorKind::NotFound => return Err(error.into()),
            _ => drop(
                context
                    .edit_status(&record.claim, |status, now| {
                        status
                            .conditions
                            .set_true(condition::INSTANCE_TERMINATING, now)
                    })
                    .await?,
            ),
        }
    }
    Ok(Requeue::At(context.now() + context.poll_interval(POLL)))
}

/// Ends whatever a request launched that was never settled. `None` once nothing can be left of it.
async fn end_unsettled(
    context: &Context,
    record: &ClaimRecord,
) -> Result<Option<Requeue>, RetryableError> {
    let Some(request) = record
        .launch
        .as_ref()
        .and_then(|launch| launch.request.as_ref())
    else {
        return Ok(None);
    };
    let Some(since) = in_doubt_since(context, &record.claim, request) else {
        return Ok(None);
    };
    let looked_at = context.now();
    let found = find_instances(context, &record.claim).await?;
    let live: Vec<_> = found
        .iter()
        .filter(|instance| instance.state != InstanceState::Terminated)
        .collect();
    for instance in live
        .iter()
        .filter(|instance| instance.state != InstanceState::ShuttingDown)
    {
        context.aws.terminate(&instance.id).await?;
    }
    let may_be_hidden = found.is_empty() && looked_at < since + context.options.read_lag;
    Ok((may_be_hidden || !live.is_empty())
        .then(|| Requeue::At(context.now() + context.poll_interval(POLL))))
}

/// Takes the pods and their volumes off the Nodes. `None` once the instance may be ended.
async fn drain_nodes(
    context: &Context,
    record: &ClaimRecord,
    nodes: &[NodeRecord],
) -> Result<Option<Requeue>, RetryableError> {
    let (claim, now) = (&record.claim, context.now());
    let deadline = deadline(record, nodes, context.options.repair_after);
    if nodes.is_empty() || deadline.is_some_and(|deadline| deadline <= now) {
        return Ok(None);
    }
    if let Some(node) = nodes.iter().find(|node| {
        let facts = &node.facts;
        facts.taints.iter().all(|own| own.key != taint::DISRUPTED)
            || !facts
                .labels
                .contains_key(label::EXCLUDE_FROM_LOAD_BALANCERS)
    }) {
        let mut edit = node.edit();
        edit.taints.retain(|own| own.key != taint::DISRUPTED);
        edit.taints.push(Taint {
            key: taint::DISRUPTED.into(),
            effect: "NoSchedule".into(),
            ..Taint::default()
        });
        edit.labels
            .insert(label::EXCLUDE_FROM_LOAD_BALANCERS.into(), "true".into());
        context.edit_node(node, &edit).await?;
        return Ok(Some(Requeue::OnChange));
    }
    let (mut drain, attached) = {
        let state = context.state();
        let pods = nodes
            .iter()
            .flat_map(|node| state.pods.on(&node.facts.name));
        let attached = state
            .attachments
            .values()
            .filter(|name| nodes.iter().any(|node| node.facts.name == **name));
        (drain::decide(&state, pods, deadline, now), attached.count())
    };
    if drain.relies_on_unreadiness || (drain.remaining == 0 && !claim.is(condition::DRAINED)) {
        drain = drain_from_live_pods(context, nodes, deadline).await?;
    }
    let next = now + context.poll_interval(if drain.awaits_turn { TURN_POLL } else { POLL });
    let poll = Requeue::At(deadline.map_or(next, |deadline| deadline.min(next)));
    if drain.remaining > 0 {
        let pause = context.poll_interval(EVICTION_PAUSE);
        if !drain.begins_turn && record.local.evicted_at.is_some_and(|at| now < at + pause) {
            return Ok(Some(Requeue::At(next.min(now + pause))));
        }
        let obstacle = evict(context, claim, &drain).await;
        if let Some(obstacle) = &obstacle {
            context
                .events
                .warn(target(claim), "FailedDraining", obstacle);
        }
        let message = obstacle.unwrap_or_else(|| match &drain.surging {
            Some(pod) => format!("pod {pod} waits for its successor"),
            None => "pods are shutting down".into(),
        });
        context
            .edit_status(claim, |status, now| {
                status.conditions.set(
                    condition::DRAINED,
                    ConditionStatus::Unknown,
                    "Draining",
                    &message,
                    now,
                )
            })
            .await?;
        return Ok(Some(poll));
    }
    let drained_at = record.since(condition::DRAINED).unwrap_or(now);
    let is_detached = attached <= drain.volumes_staying;
    let edited = context.edit_status(claim, |status, now| {
        status.conditions.set_true(condition::DRAINED, now);
        if is_detached {
            status.conditions.set_true(condition::VOLUMES_DETACHED, now);
        } else {
            status.conditions.set(
                condition::VOLUMES_DETACHED,
                ConditionStatus::Unknown,
                "AwaitingVolumeDetachment",
                "",
                now,
            );
        }
    });
    let must_wait = edited.await? || (!is_detached && now < drained_at + VOLUME_WAIT);
    Ok(must_wait.then_some(poll))
}

/// Asks the API server, since the watch of pods may lag behind those of claims and Nodes. A pod that
/// it has yet to show would end with its machine, whatever its disruption budget says, and one
/// that has just become Ready would get no successor.
async fn drain_from_live_pods(
    context: &Context,
    nodes: &[NodeRecord],
    deadline: Option<Timestamp>,
) -> Result<drain::Drain, ClusterError> {
    let mut pods = Vec::new();
    for node in nodes {
        let bound = context.cluster.pods_on(&node.facts.name).await?;
        let record = |pod: &Pod| (Key::of(&pod.metadata), PodRecord::of(pod));
        pods.extend(bound.iter().map(record));
    }
    let pods = pods.iter().map(|(key, pod)| (key, pod));
    Ok(drain::decide(
        &context.state(),
        pods,
        deadline,
        context.now(),
    ))
}

/// Returns what keeps a pod from going, if anything does.
async fn evict(context: &Context, claim: &NodeClaim, drain: &drain::Drain) -> Option<String> {
    if !drain.evict.is_empty() || !drain.delete.is_empty() {
        let now = context.now();
        context.update_local(claim, |local| local.evicted_at = Some(now));
    }
    let deleted = join_all(drain.delete.iter().map(|pod| context.delete(pod))).await;
    let evicted = join_all(drain.evict.iter().map(|pod| context.cluster.evict(pod))).await;
    {
        let evictions = &mut context.state().activity.evictions;
        for (pod, result) in drain.evict.iter().zip(&evicted) {
            match result {
                Ok(()) => evictions.observe_leaving(&pod.key),
                Err(_) => evictions.forget(&pod.key),
            }
        }
    }
    let obstacle = |(pod, result): (&Target, Result<(), ClusterError>)| match result {
        Ok(()) | Err(ClusterError::NotFound | ClusterError::Conflict) => None,
        Err(error) => Some(format!("pod {}: {error}", pod.key)),
    };
    let refused = drain
        .delete
        .iter()
        .zip(deleted)
        .chain(drain.evict.iter().zip(evicted))
        .find_map(obstacle);
    refused.or_else(|| {
        Some(format!(
            "pod {} has the annotation karpenter.sh/do-not-disrupt",
            drain.protected.as_ref()?
        ))
    })
}
