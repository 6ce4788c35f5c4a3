//! Finds instances without a claim, and claims without an instance.
//!
//! It acts only on complete lists, only on instances that carry this cluster's own identity, and
//! never on a machine whose Node is Ready.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use davit_api::NodeClaim;
use davit_api::names::{condition, finalizer, label, tag};
use davit_cloud::{ErrorKind, Filter, Instance, InstanceState};
use jiff::Timestamp;

use crate::context::Context;
use crate::error::RetryableError;
use crate::launch::{follow_reservations, instance_ended};
use crate::lifecycle::release_node;
use crate::state::{ClaimRecord, NodeRecord, State, instance_id};

/// A launch template that nothing has needed for this long is deleted.
const TEMPLATE_LIFETIME: Duration = Duration::from_hours(1);

pub(crate) async fn run(context: &Context) {
    loop {
        tokio::time::sleep(context.options.sweep_interval).await;
        let outcomes = [
            Box::pin(instances(context)).await,
            orphaned_nodes(context).await,
            Box::pin(follow_reservations(context)).await,
            templates(context).await,
            context
                .cluster
                .release_expired_holds()
                .await
                .map_err(RetryableError::from),
        ];
        for error in outcomes.into_iter().filter_map(Result::err) {
            tracing::warn!("the sweep is put off: {error}");
        }
    }
}

async fn instances(context: &Context) -> Result<(), RetryableError> {
    let account = context.account()?;
    let visible_by = context.now() - context.options.read_lag;
    let mut listed = context
        .aws
        .instances(&[Filter::tag(tag::CLUSTER_UID, &account.cluster_uid)])
        .await?;
    listed.retain(|instance| instance.tags.get(tag::CLUSTER_UID) == Some(&account.cluster_uid));
    let leaked = leaked(&context.state(), &listed, visible_by);

    // Instances that Karpenter launched lack the tag, so a claim's is asked for by id before it counts as gone.
    let mut live: BTreeSet<_> = listed
        .into_iter()
        .filter(is_live)
        .map(|instance| instance.id)
        .collect();
    let unseen: Vec<_> = lost(&context.state(), &live, visible_by)
        .into_keys()
        .collect();
    let asked_for = context.aws.instances_by_id(&unseen).await?;
    let still_live = asked_for.iter().filter(|instance| is_live(instance));
    live.extend(still_live.map(|instance| instance.id.clone()));
    let lost = lost(&context.state(), &live, visible_by);

    for (id, claim) in lost.iter().filter(|(id, _)| unseen.contains(id)) {
        let message = instance_ended(id, asked_for.iter().find(|instance| instance.id == *id));
        context
            .give_up_launch(claim, "InstanceLost", &message)
            .await?;
    }
    for instance in leaked {
        if !context.state().nodes.is_ready(&instance.provider_id()) {
            context.aws.terminate(&instance.id).await?;
            tracing::warn!(
                "ended the instance {}, which no NodeClaim accounts for",
                instance.id
            );
            context.metrics.instance_swept();
            context.recount();
        }
    }
    Ok(())
}

fn is_live(instance: &Instance) -> bool {
    !matches!(
        instance.state,
        InstanceState::Terminated | InstanceState::ShuttingDown
    )
}

/// A claim accounts for the instance that it names. Until it names one, it accounts for all that
/// carry its UID.
fn leaked(state: &State, listed: &[Instance], visible_by: Timestamp) -> Vec<Instance> {
    if !state.is_complete() {
        return Vec::new();
    }
    let named: BTreeSet<_> = state
        .claims
        .iter()
        .filter_map(ClaimRecord::instance_id)
        .chain(
            (state.karpenter_claims.values()).filter_map(|claim| instance_id(claim.provider_id()?)),
        )
        .collect();
    let unsettled = state
        .claims
        .iter()
        .filter(|record| record.instance_id().is_none());
    let unsettled: BTreeSet<_> = unsettled
        .filter_map(|record| record.claim.metadata.uid.as_ref())
        .collect();
    let is_leaked = |instance: &&Instance| {
        is_live(instance)
            && instance.launched < visible_by
            && !named.contains(instance.id.as_str())
            && instance
                .tags
                .get(tag::CLAIM_UID)
                .is_none_or(|uid| !unsettled.contains(uid))
    };
    listed.iter().filter(is_leaked).cloned().collect()
}

/// The claims whose instance should be among the `live` ones and is not, by instance id.
fn lost(
    state: &State,
    live: &BTreeSet<String>,
    visible_by: Timestamp,
) -> BTreeMap<String, Arc<NodeClaim>> {
    let lost = state
        .claims
        .iter()
        .filter(|_| state.is_complete())
        .filter_map(|record| {
            let id = record.instance_id().filter(|id| !live.contains(*id))?;
            let is_lost = !record.is_deleting()
                && record.claim.spec.node_class_ref.is_ec2()
                && record.since(condition::LAUNCHED)? < visible_by
                && !state.nodes.is_ready(record.claim.provider_id()?);
            is_lost.then(|| (id.to_owned(), Arc::clone(&record.claim)))
        });
    lost.collect()
}

/// Lets go of deleted Nodes whose claim is no more.
async fn orphaned_nodes(context: &Context) -> Result<(), RetryableError> {
    let orphans: Vec<_> = {
        let state = context.state();
        let held = state
            .nodes
            .iter()
            .filter(|node| node.facts.deleting && node.has_finalizer(finalizer::TERMINATION));
        let is_karpenters = |node: &&NodeRecord| {
            state.is_beside_karpenter && node.facts.labels.contains_key(label::NODE_CLASS)
        };
        held.filter(|node| {
            state.is_complete() && state.owner_of(node).is_none() && !is_karpenters(node)
        })
        .cloned()
        .collect()
    };
    for node in orphans {
        release_node(context, &node).await?;
    }
    Ok(())
}

async fn templates(context: &Context) -> Result<(), RetryableError> {
    let account = context.account()?;
    let filters = [Filter::tag(tag::CLUSTER_UID, &account.cluster_uid)];
    let listed = context
        .aws
        .call("DescribeLaunchTemplates", |cloud| {
            cloud.describe_launch_templates(&filters)
        })
        .await?;
    let unused_since = context.now() - TEMPLATE_LIFETIME;
    for template in listed
        .iter()
        .filter(|template| template.tags.get(tag::CLUSTER_UID) == Some(&account.cluster_uid))
    {
        let name = &template.name;
        let _turn = context.template_maker.lock().await;
        {
            let mut state = context.state();
            let requests = state
                .claims
                .iter()
                .filter_map(|record| record.launch.as_ref()?.request.as_ref());
            if *state.templates.get(name).unwrap_or(&template.created) > unused_since
                || requests
                    .flat_map(|request| &request.templates)
                    .any(|asked| asked.name == *name)
            {
                continue;
            }
            state.templates.remove(name);
        }
        match context
            .aws
            .call("DeleteLaunchTemplate", |cloud| {
                cloud.delete_launch_template(name)
            })
            .await
        {
            Err(error) if error.kind != ErrorKind::LaunchTemplateNotFound => {
                return Err(error.into());
            }
            _ => {}
        }
    }
    Ok(())
}
