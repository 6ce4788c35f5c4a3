//! Takes a launched claim through Registered and Initialized.

use std::time::Duration;

use davit_api::convert::NodeFacts;
use davit_api::names::{annotation, capi, condition, finalizer, label, taint};
use davit_api::{AmiFamily, ConditionStatus, NodeClaim, NodeTaint};
use k8s_openapi::api::core::v1::Taint;
use kube::{Resource, ResourceExt};

use crate::cluster::NodeEdit;
use crate::context::{Context, target};
use crate::error::RetryableError;
use crate::requeue::Requeue;
use crate::state::{ClaimRecord, NodeRecord};

/// Annotations that concern the claim alone.
const NOT_FOR_NODES: [&str; 5] = [
    annotation::DISRUPTION,
    annotation::PLAN,
    annotation::RESERVATION,
    annotation::LAUNCH,
    "kubectl.kubernetes.io/last-applied-configuration",
];

/// How long a machine pool waits for a deleted Node to be created again. After that, Kubernetes
/// deletes the Node's pods, and the machine has nothing worth keeping.
const NODE_RECREATION_WAIT: Duration = Duration::from_secs(40);

pub(super) async fn step(
    context: &Context,
    record: &ClaimRecord,
    provider_id: &str,
) -> Result<Requeue, RetryableError> {
    let nodes: Vec<_> = context
        .state()
        .nodes
        .of_machine(provider_id)
        .cloned()
        .collect();
    match nodes.as_slice() {
        [] => await_node(context, record).await,
        [node] => {
            context.update_local(&record.claim, |local| local.without_node_since = None);
            follow_node(context, record, node).await
        }
        several => {
            let names: Vec<_> = several
                .iter()
                .map(|node| node.facts.name.as_str())
                .collect();
            let message = format!(
                "the Nodes {} all have the provider id {provider_id}; delete those that are stale",
                names.join(", ")
            );
            context
                .events
                .warn(target(&record.claim), "MultipleNodesFound", &message);
            let edited = context.edit_status(&record.claim, |status, now| {
                status.conditions.set(
                    condition::CONSISTENT,
                    ConditionStatus::False,
                    "MultipleNodesFound",
                    &message,
                    now,
                );
            });
            edited.await?;
            // Of several Nodes with one provider id, the one that is being deleted is stale. Its
            // deletion must not end the machine.
            for node in several.iter().filter(|node| node.facts.deleting) {
                super::terminate::release_node(context, node).await?;
            }
            Ok(Requeue::OnChange)
        }
    }
}

async fn await_node(context: &Context, record: &ClaimRecord) -> Result<Requeue, RetryableError> {
    let claim = &record.claim;
    let (since, reason, what) = if claim.is(condition::REGISTERED) {
        (
            record.local.without_node_since,
            "NodeLost",
            "its Node is gone, and the instance did not join again",
        )
    } else {
        (
            record
                .since(condition::LAUNCHED)
                .or(record.local.without_node_since),
            "RegistrationTimeout",
            "its instance did not join the cluster",
        )
    };
    let since = since.unwrap_or_else(|| context.now());
    context.update_local(claim, |local| local.without_node_since = Some(since));
    time_out(context, claim, since, reason, what).await
}

async fn time_out(
    context: &Context,
    claim: &NodeClaim,
    since: jiff::Timestamp,
    reason: &'static str,
    what: &str,
) -> Result<Requeue, RetryableError> {
    let limit = match claim.machine_pool() {
        Some(_) if reason == "NodeLost" => NODE_RECREATION_WAIT,
        _ => context.options.registration_timeout,
    };
    if context.now() < since + limit {
        return Ok(Requeue::At(since + limit));
    }
    if !context.state().is_complete() {
        return Err(RetryableError::Unknown("the whole list of Nodes".into()));
    }
    context
        .give_up_launch(
            claim,
            reason,
            &format!("{what} within {} seconds", limit.as_secs()),
        )
        .await?;
    record_registration(context, claim, false);
    Ok(Requeue::OnChange)
}

fn record_registration(context: &Context, claim: &NodeClaim, joined: bool) {
    if let Some(pool) = claim.label(label::NODE_POOL) {
        context.state().joins.insert(pool.to_owned(), joined);
        context.signals.report.notify_one();
    }
}

async fn follow_node(
    context: &Context,
    record: &ClaimRecord,
    node: &NodeRecord,
) -> Result<Requeue, RetryableError> {
    let (claim, facts) = (&record.claim, &node.facts);
    // As under Cluster API, a pool's Node may be deleted and created again while its machine lives.
    let is_linked = claim.machine_pool().is_none();
    if facts.deleting && is_linked {
        context
            .delete_failed_claim(
                claim,
                "NodeDeleted",
                &format!("its Node {} was deleted", facts.name),
            )
            .await?;
        return Ok(Requeue::OnChange);
    }
    if !facts.labels.contains_key(label::REGISTERED)
        || (is_linked && !node.has_finalizer(finalizer::TERMINATION))
    {
        let family = context
            .state()
            .classes
            .get(&claim.spec.node_class_ref.name)
            .and_then(|class| class.family().ok());
        let mut edit = registration(claim, node, family == Some(AmiFamily::Custom));
        if is_linked {
            link_to_claim(claim, node, &mut edit);
        } else if !context.is_cluster_apis(claim) {
            edit.taints.retain(|own| own.key != capi::UNINITIALIZED);
        }
        context.edit_node(node, &edit).await?;
        context.metrics.node_created(claim);
        record_registration(context, claim, true);
        return Ok(Requeue::OnChange);
    }
    let is_marked = facts.labels.contains_key(label::INITIALIZED);
    let awaited = if is_marked {
        None
    } else {
        awaited(claim, facts)
    };
    if !is_marked && awaited.is_none() {
        context.state().launch_worked(record);
        let labels = [(label::INITIALIZED.into(), "true".into())].into();
        context
            .edit_node(
                node,
                &NodeEdit {
                    labels,
                    ..node.edit()
                },
            )
            .await?;
        return Ok(Requeue::OnChange);
    }
    let edited = context.edit_status(claim, |status, now| {
        status.node_name = Some(facts.name.clone());
        let conditions = &mut status.conditions;
        conditions.set_true(condition::REGISTERED, now);
        conditions.set_true(condition::CONSISTENT, now);
        match &awaited {
            Some((reason, message)) => conditions.set(
                condition::INITIALIZED,
                ConditionStatus::Unknown,
                reason,
                message,
                now,
            ),
            None => conditions.set_true(condition::INITIALIZED, now),
        }
    });
    // A Ready node that waits for a taint to go is kept: another would only wait as well.
    if edited.await? || is_marked || facts.ready {
        return Ok(Requeue::OnChange);
    }
    let unmet = claim
        .status
        .as_ref()
        .and_then(|status| status.conditions.get(condition::INITIALIZED));
    let since = unmet.map_or_else(|| context.now(), |unmet| unmet.last_transition_time.0);
    time_out(
        context,
        claim,
        since,
        "RegistrationTimeout",
        "its Node did not become Ready",
    )
    .await
}

/// What the node still lacks to be initialized, as a reason and a message.
fn awaited(claim: &NodeClaim, node: &NodeFacts) -> Option<(&'static str, String)> {
    if !node.ready {
        return Some(("NodeNotReady", "the Node is not Ready".into()));
    }
    if let Some(taint) = node.starting_taint(claim) {
        return Some((
            "StartupTaintsExist",
            format!("the Node still has the taint {taint}"),
        ));
    }
    let mut requested = claim
        .spec
        .resources
        .iter()
        .flat_map(|resources| &resources.requests);
    let missing = requested.find(|(name, amount)| {
        name.contains('/') && amount.0 != "0" && node.allocatable.get(name) == 0
    });
    missing.map(|(name, _)| {
        (
            "ResourceNotRegistered",
            format!("the Node does not offer {name} yet"),
        )
    })
}

/// Generated user data has given the node its startup taints, and one that is gone by now must not
/// come back. With user data of the user's own, they are given here.
fn registration(claim: &NodeClaim, node: &NodeRecord, has_own_user_data: bool) -> NodeEdit {
    let mut edit = node.edit();
    edit.labels = claim.labels().clone();
    edit.labels.insert(label::REGISTERED.into(), "true".into());
    edit.annotations = claim.annotations().clone();
    edit.annotations
        .retain(|key, _| !NOT_FOR_NODES.contains(&key.as_str()));
    edit.taints.retain(|own| own.key != taint::UNREGISTERED);
    if node
        .facts
        .labels
        .get(label::DO_NOT_SYNC_TAINTS)
        .is_none_or(|value| value != "true")
    {
        let is_first_time = has_own_user_data && !claim.is(condition::REGISTERED);
        let startup = claim.spec.startup_taints.iter().filter(|_| is_first_time);
        for NodeTaint {
            key, value, effect, ..
        } in claim.spec.taints.iter().chain(startup)
        {
            if !edit
                .taints
                .iter()
                .any(|own| own.key == *key && own.effect == effect.as_str())
                && key != taint::UNREGISTERED
            {
                edit.taints.push(Taint {
                    key: key.clone(),
                    value: value.clone(),
                    effect: effect.as_str().into(),
                    time_added: None,
                });
            }
        }
    }
    edit
}

/// Makes the deletion of the Node or of its claim end the other too.
fn link_to_claim(claim: &NodeClaim, node: &NodeRecord, edit: &mut NodeEdit) {
    if !node.has_finalizer(finalizer::TERMINATION) {
        edit.finalizers.push(finalizer::TERMINATION.into());
    }
    if let Some(mut owner) = claim
        .owner_ref(&())
        .filter(|owner| edit.owners.iter().all(|own| own.uid != owner.uid))
    {
        owner.block_owner_deletion = Some(true);
        edit.owners.push(owner);
    }
}
