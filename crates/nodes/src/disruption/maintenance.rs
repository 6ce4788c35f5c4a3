//! Keeps the taints of Nodes and the statuses of claims in step with the disruptions under way, and
//! stores on the claims what a restart would lose.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_api::names::{condition, taint};
use davit_api::{ConditionStatus, DriftCheck, NodeClaim, NodePool};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::drift::{drift, drift_checks, is_fixed, node_pool};
use super::execute::edit_disruption_state;
use super::snapshot::load;
use crate::cluster::{ClusterError, NodeEdit};
use crate::context::Context;
use crate::state::{ClaimRecord, NodeRecord, State};

/// A stored `lastPodEventTime` is set this far ahead, so that a busy node's claim is not written
/// for every pod.
pub(super) const EVENT_LEAD: SignedDuration = SignedDuration::from_secs(10);

fn active(state: &State) -> impl Iterator<Item = (&ClaimRecord, &NodeRecord)> {
    let records = state.claims.iter().filter(|record| {
        !record.is_terminating()
            && record.claim.is(condition::INITIALIZED)
            && record.claim.spec.node_class_ref.is_ec2()
    });
    records.filter_map(|record| Some((record, state.nodes_of(record).next()?)))
}

/// A Node has the leaving taint exactly while its claim is part of a disruption. It has the taint
/// of a drain exactly while its pods' successors start, though Karpenter may have left it one.
pub(super) async fn taints(context: &Context) -> Result<(), ClusterError> {
    let edit = |(record, node): (&ClaimRecord, &NodeRecord)| -> Option<(NodeRecord, NodeEdit)> {
        let has = |key| node.facts.taints.iter().any(|own| own.key == key);
        let is_leaving = record.disruption_state.leaving.is_some();
        let is_surging = record.disruption_state.is_surging();
        if has(taint::LEAVING) == is_leaving && has(taint::DISRUPTED) == is_surging {
            return None;
        }
        let mut edit = node.edit();
        edit.taints
            .retain(|own| own.key != taint::LEAVING && own.key != taint::DISRUPTED);
        for (is_wanted, key, effect) in [
            (is_leaving, taint::LEAVING, "PreferNoSchedule"),
            (is_surging, taint::DISRUPTED, "NoSchedule"),
        ] {
            edit.taints.extend(is_wanted.then(|| Taint {
                key: key.into(),
                effect: effect.into(),
                ..Taint::default()
            }));
        }
        Some((node.clone(), edit))
    };
    let edits: Vec<_> = active(&context.state()).filter_map(edit).collect();
    let written = edits
        .iter()
        .map(|(node, edit)| context.edit_node(node, edit));
    join_all(written).await.into_iter().collect()
}

/// Starts a cooldown on each node that an evicted pod has come to. A node that had to be launched
/// for such a pod shows that the disruption was mispredicted.
pub(super) async fn cooldowns(context: &Context) -> Result<(), ClusterError> {
    let arrivals = context.state().activity.arrivals.clone();
    for (node, drained_at) in arrivals {
        let found = {
            let state = context.state();
            let record = state.nodes.get(&node).and_then(|node| state.owner_of(node));
            record.map(|record| {
                let created = record.claim.metadata.creation_timestamp.as_ref();
                let is_unplanned = record.disruption_state.launched_for.is_none()
                    && created.is_some_and(|time| time.0.as_second() >= drained_at.as_second());
                (Arc::clone(&record.claim), is_unplanned, load(&state))
            })
        };
        if let Some((claim, is_unplanned, load)) = found {
            let until = context.now() + context.options.move_cooldown;
            let decided_at_load = context.state().activity.decided_at_load.unwrap_or(load);
            edit_disruption_state(context, &claim, |disruption_state| {
                disruption_state.cooldown_until = disruption_state.cooldown_until.max(Some(until));
                disruption_state.cooldown_above_load =
                    context.options.cooldown_above_load(decided_at_load);
                if is_unplanned {
                    disruption_state.mispredicted_at_load = Some(load);
                }
            })
            .await?;
        }
        context.state().activity.arrivals.remove(&node);
    }
    Ok(())
}

struct StatusEdit {
    claim: Arc<NodeClaim>,
    drift: Option<String>,
    pod_event: Option<Timestamp>,
}

/// Writes `Drifted`, and `lastPodEventTime` where `consolidateAfter` depends on it.
pub(super) async fn statuses(context: &Context) -> Result<(), ClusterError> {
    let edits: Vec<_> = {
        let state = context.state();
        let drift_checks = drift_checks(&state);
        active(&state)
            .filter_map(|(record, node)| status_edit(&state, &drift_checks, record, node))
            .collect()
    };
    let written = edits.iter().map(|edit| {
        context.edit_status(&edit.claim, |status, now| {
            match &edit.drift {
                Some(why) => status.conditions.set(
                    condition::DRIFTED,
                    ConditionStatus::True,
                    condition::DRIFTED,
                    why,
                    now,
                ),
                None => status
                    .conditions
                    .0
                    .retain(|own| own.kind != condition::DRIFTED),
            }
            if let Some(event) = edit.pod_event {
                status.last_pod_event_time = Some(Time(event));
            }
        })
    });
    join_all(written)
        .await
        .into_iter()
        .try_for_each(|outcome| outcome.map(drop))
}

fn status_edit(
    state: &State,
    drift_checks: &BTreeMap<String, DriftCheck>,
    record: &ClaimRecord,
    node: &NodeRecord,
) -> Option<StatusEdit> {
    let claim = &record.claim;
    let pool = node_pool(state, claim).filter(|_| !is_fixed(state, record))?;
    // Until its class has been read, a claim would seem not to have drifted from it.
    state.launchable(&claim.spec.node_class_ref.name).ok()?;
    let status = claim.status.as_ref()?;
    let stored = status.last_pod_event_time.as_ref().map(|time| time.0);
    let pod_event = (state.activity.by_node.get(&node.facts.name))
        .filter(|event| Some(**event) > stored && waits_for_quiet(pool))
        .and_then(|event| Timestamp::from_second((*event + EVENT_LEAD).as_second()).ok());
    let drift = drift(
        drift_checks.get(pool.metadata.name.as_ref()?)?,
        state,
        record,
    );
    let said = status
        .conditions
        .get(condition::DRIFTED)
        .map(|found| &found.message);
    (pod_event.is_some() || said != drift.as_ref()).then(|| StatusEdit {
        claim: Arc::clone(claim),
        drift,
        pod_event,
    })
}

fn waits_for_quiet(pool: &NodePool) -> bool {
    let after = pool
        .disruption_rules()
        .and_then(|rules| rules.consolidate_after);
    after.is_some_and(|after| !after.is_zero())
}
