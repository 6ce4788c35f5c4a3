//! The checks that call AWS.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::EC2NodeClass;
use davit_api::names::tag;
use davit_cloud::{Filter, InstanceState};
use kube::ResourceExt;

use super::report::Report;
use crate::cluster::ClusterError;
use crate::context::Context;
use crate::discovery::{self, Account, profile};
use crate::launch::{DryRun, dry_run};
use crate::state::{ClaimRecord, Unready};

const ACCOUNT: &str = "AWS account";
const NODE_ENTRY_TYPE: &str = "EC2_LINUX";

/// Returns whether the account could be read at all.
pub(super) async fn check(context: &Context, report: &mut Report) -> bool {
    if let Err(error) = discovery::start(context).await {
        report.fail(
            ACCOUNT,
            error,
            "check the credentials, --region and --cluster-name",
        );
        return false;
    }
    let Ok(account) = context.account() else {
        return false;
    };
    let cluster = &account.cluster;
    report.pass(
        ACCOUNT,
        format!(
            "{} in {} has cluster {}",
            cluster.account, account.region, cluster.name
        ),
    );

    let classes: Vec<_> = {
        let state = context.state();
        let needed = state
            .classes
            .iter()
            .filter(|(name, _)| state.needs_class(name));
        needed.map(|(_, class)| Arc::clone(class)).collect()
    };
    let mut without_profile = Vec::new();
    for class in &classes {
        if let Some((name, _)) = profile::managed(class, &account)
            && profile::read(context, &name).await == Ok(None)
        {
            without_profile.push((name, class));
        }
    }
    if let Err(error) = discovery::read_once(context).await {
        report.fail(
            "subnets and classes",
            error,
            "see the permissions below, and the routes to AWS's endpoints",
        );
    }
    if classes.is_empty() {
        report.unchecked(
            "EC2NodeClasses",
            "there is none that the controller would use",
        );
    }
    for class in &classes {
        launch(context, class, report).await;
        node_role(context, class, &account, report).await;
    }
    for (name, class) in without_profile {
        if let Err(error) = profile::delete(context, class).await {
            report.fail(
                &format!("instance profile {name}"),
                error,
                "delete it, or leave it for the controller",
            );
        }
    }
    queue(context, report).await;
    unrecorded_instances(context, &account, report).await;
    remaining_permissions(context).await;
    true
}

async fn launch(context: &Context, class: &EC2NodeClass, report: &mut Report) {
    let name = format!("EC2NodeClass {}", class.name_any());
    let launchable = context.state().launchable(&class.name_any());
    match launchable {
        Err(Unready::Unresolved) => report.unchecked(&name, "AWS did not answer"),
        Err(Unready::Class(why) | Unready::Invalid(why)) => {
            report.fail(&name, why, "change the class")
        }
        Ok(class) => match dry_run(context, &class).await {
            DryRun::Passed(kind) => report.pass(&name, format!("EC2 would launch a {kind}")),
            DryRun::Inconclusive(why) => report.unchecked(&name, why),
            DryRun::Refused(error) => report.fail(
                &name,
                error,
                "`aws sts decode-authorization-message` shows what an encoded refusal is about",
            ),
        },
    }
}

async fn node_role(
    context: &Context,
    class: &EC2NodeClass,
    account: &Account,
    report: &mut Report,
) {
    let name = format!("node role of {}", class.name_any());
    let role = match (
        profile::managed(class, account),
        &class.spec.instance_profile,
    ) {
        (Some((_, role)), _) => Some(role.to_owned()),
        (None, Some(stated)) => profile::read(context, stated)
            .await
            .ok()
            .flatten()
            .and_then(|found| found.role),
        (None, None) => None,
    };
    let Some(role) = role else {
        return report.unchecked(&name, "the role of its instance profile could not be read");
    };
    let entry = (context.aws).call("ListAccessEntries", |cloud| {
        cloud.access_entry_type(&account.cluster.name, &role)
    });
    let entry = entry.await;
    let fix = format!("give the role an access entry of type {NODE_ENTRY_TYPE}");
    if let Ok(Some(kind)) = &entry {
        return match kind.as_str() {
            NODE_ENTRY_TYPE => report.pass(&name, format!("{role} has an access entry")),
            _ => report.fail(
                &name,
                format!("the access entry of {role} has type {kind}"),
                &fix,
            ),
        };
    }
    let is_mapped =
        match context.cluster.published("aws-auth").await {
            Ok(map) => {
                let roles = map
                    .data
                    .unwrap_or_default()
                    .remove("mapRoles")
                    .unwrap_or_default();
                let mut words = roles.split(|c: char| c.is_whitespace() || "\"',".contains(c));
                Ok(words
                    .any(|word| word.starts_with("arn:") && word.rsplit('/').next() == Some(&role)))
            }
            Err(ClusterError::NotFound) => Ok(false),
            Err(error) => Err(error),
        };
    match (entry, is_mapped) {
        (_, Ok(true)) => report.pass(&name, format!("{role} is in the aws-auth ConfigMap")),
        (Ok(_), Ok(false)) => report.fail(&name, format!("{role} may not join the cluster"), &fix),
        (Err(error), _) => report.unchecked(&name, error),
        (_, Err(error)) => report.unchecked(
            &name,
            format!("{role} has no access entry, and aws-auth cannot be read: {error}"),
        ),
    }
}

async fn queue(context: &Context, report: &mut Report) {
    const NAME: &str = "interruption queue";
    let Some(queue) = &context.options.interruption_queue else {
        return report.unchecked(NAME, "none is given, so spot nodes would end undrained");
    };
    if queue.contains("://") {
        return report.unchecked(NAME, "a queue that is given by its URL is not looked up");
    }
    match context
        .aws
        .call("GetQueueUrl", |cloud| cloud.queue_url(queue))
        .await
    {
        Ok(url) => report.pass(NAME, url),
        Err(error) => report.fail(
            NAME,
            error,
            "check the queue's name, and that the policy names it",
        ),
    }
}

/// The sweep ends only instances that davit launched, so one that Karpenter has lost would stay.
async fn unrecorded_instances(context: &Context, account: &Account, report: &mut Report) {
    let filters = [
        Filter::tag(tag::CLUSTER_NAME, &account.cluster.name),
        Filter::tag(tag::NODE_POOL, "*"),
    ];
    let listed = context.aws.instances(&filters).await.unwrap_or_default();
    let state = context.state();
    let recorded: BTreeSet<_> = state
        .claims
        .iter()
        .filter_map(ClaimRecord::instance_id)
        .collect();
    let unrecorded = listed.iter().filter(|instance| {
        !state.is_beside_karpenter
            && !matches!(
                instance.state,
                InstanceState::ShuttingDown | InstanceState::Terminated
            )
            && !instance.tags.contains_key(tag::CLUSTER_UID)
            && !recorded.contains(instance.id.as_str())
    });
    report.changes.extend(unrecorded.map(|instance| {
        format!(
            "No NodeClaim names the instance {} yet, so davit would never end it; stop Karpenter when no launch is under way",
            instance.id
        )
    }));
}

/// Makes the calls that nothing above has needed. Their outcomes are read with all the others.
async fn remaining_permissions(context: &Context) {
    let aws = &context.aws;
    let (instance, subnet) = {
        let state = context.state();
        let instance = state
            .claims
            .iter()
            .find_map(ClaimRecord::instance_id)
            .map(str::to_owned);
        (
            instance,
            state
                .network
                .as_ref()
                .and_then(|network| network.watched.first().cloned()),
        )
    };
    let own = [Filter::tag(tag::CLUSTER_UID, "*")];
    let _ = aws
        .call("DescribeLaunchTemplates", |cloud| {
            cloud.describe_launch_templates(&own)
        })
        .await;
    if let Some(id) = &subnet {
        let _ = aws
            .call("GetSubnetCidrReservations", |cloud| {
                cloud.subnet_cidr_reservations(id)
            })
            .await;
    }
    if let Some(id) = &instance {
        let _ = aws
            .call("DryRunTerminateInstances", |cloud| {
                cloud.dry_run_termination(id)
            })
            .await;
    }
}
