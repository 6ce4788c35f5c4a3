//! Reads what a plan needs from a cluster.

use davit_api::inventory::{Prices, Published, Subnets};
use davit_api::names::NAMESPACE;
use davit_kube::{Client, path};
use futures_util::future::join_all;
use serde_json::Value;

use super::dry_run::{Answer, Question};
use super::kinds::{self, GroupKind};
use super::object::{Origin, SourcedObject};
use super::snapshot::{Snapshot, UnreadKind};
use crate::{Error, ErrorKind};

/// A kind with its version and the name of its resource.
pub(super) type Resource = (GroupKind, &'static str, &'static str);

/// What a plan reads.
pub(super) const LISTS: [Resource; 31] = [
    (kinds::NODE, "v1", "nodes"),
    (kinds::POD, "v1", "pods"),
    (kinds::DAEMON_SET, "v1", "daemonsets"),
    (kinds::DEPLOYMENT, "v1", "deployments"),
    (kinds::STATEFUL_SET, "v1", "statefulsets"),
    (
        kinds::REPLICATION_CONTROLLER,
        "v1",
        "replicationcontrollers",
    ),
    (kinds::JOB, "v1", "jobs"),
    (kinds::HPA, "v2", "horizontalpodautoscalers"),
    (kinds::SCALED_OBJECT, "v1alpha1", "scaledobjects"),
    (kinds::CAPACITY_BUFFER, "v1beta1", "capacitybuffers"),
    (kinds::POD_TEMPLATE, "v1", "podtemplates"),
    (kinds::NAMESPACE, "v1", "namespaces"),
    (kinds::LIMIT_RANGE, "v1", "limitranges"),
    (kinds::QUOTA, "v1", "resourcequotas"),
    (kinds::PRIORITY_CLASS, "v1", "priorityclasses"),
    (kinds::RUNTIME_CLASS, "v1", "runtimeclasses"),
    (kinds::STORAGE_CLASS, "v1", "storageclasses"),
    (kinds::CSI_NODE, "v1", "csinodes"),
    (kinds::NODE_OVERLAY, "v1alpha1", "nodeoverlays"),
    (kinds::COMMITMENT, "v1alpha1", "commitments"),
    (
        kinds::SECURITY_GROUP_POLICY,
        "v1beta1",
        "securitygrouppolicies",
    ),
    (kinds::SERVICE_ACCOUNT, "v1", "serviceaccounts"),
    (kinds::VOLUME, "v1", "persistentvolumes"),
    (kinds::VOLUME_CLAIM, "v1", "persistentvolumeclaims"),
    (kinds::NODE_POOL, "v1", "nodepools"),
    (kinds::MACHINE_POOL, "v1beta2", "machinepools"),
    (
        kinds::MACHINE_POOL_INFRASTRUCTURE,
        "v1beta2",
        "davitmachinepools",
    ),
    (kinds::NODE_CLAIM, "v1", "nodeclaims"),
    (kinds::NODE_CLASS, "v1", "ec2nodeclasses"),
    (kinds::ENI_CONFIG, "v1alpha1", "eniconfigs"),
    (kinds::CONFIG_MAP, "v1", "configmaps"),
];

/// What was kept of each kind that the API server listed or does not have, and the other kinds.
pub(super) struct Listing<R> {
    pub(super) lists: Vec<(GroupKind, R)>,
    pub(super) unread: Vec<UnreadKind>,
}

/// What a plan reads, and what says whether pods may be evicted.
pub(super) fn with_pod_budgets() -> Vec<Resource> {
    let budgets = (kinds::POD_BUDGET, "v1", "poddisruptionbudgets");
    LISTS.into_iter().chain([budgets]).collect()
}

pub(super) async fn snapshot(client: &Client, resources: &[Resource]) -> Result<Snapshot, Error> {
    let add = |(part, error): &mut (Snapshot, Option<Error>), item| {
        if error.is_none() {
            *error = part
                .add(SourcedObject::new(item, "", Origin::Cluster))
                .err();
        }
    };
    let Listing { lists, unread } = list(client, resources, add).await?;
    let mut snapshot = Snapshot {
        unread,
        ..Snapshot::default()
    };
    for (kind, (mut part, error)) in lists {
        error.map_or(Ok(()), Err)?;
        snapshot.objects.append(&mut part.objects);
        if kind == kinds::POD {
            snapshot.pods = part.pods;
        }
        snapshot.listed.push(kind.1.to_owned());
    }
    Ok(snapshot)
}

/// Hands each object to `add` page by page, so that a large cluster is never in memory whole. Fails
/// unless the user may list nodes and pods, without which any answer would be a guess.
pub(super) async fn list<R: Default>(
    client: &Client,
    resources: &[Resource],
    add: impl Fn(&mut R, Value),
) -> Result<Listing<R>, Error> {
    let brief = client.with_brief_retries();
    let answers = resources.iter().map(|&resource| {
        let client = if is_custom(resource.0) {
            &brief
        } else {
            client
        };
        read_kind(client, resource, &add)
    });
    let answers = join_all(answers).await;
    let (mut lists, mut unread) = (Vec::new(), Vec::new());
    for (&(kind, _, resource), answer) in resources.iter().zip(answers) {
        let is_essential = [kinds::NODE, kinds::POD].contains(&kind);
        let unread_kind = |failure| UnreadKind {
            kind: kind.1.to_owned(),
            resource: resource.to_owned(),
            failure,
        };
        match answer {
            Ok(parts) => lists.extend(parts.into_iter().map(|part| (kind, part))),
            Err(cause) if is_essential => return Err(unreadable(resource, &cause)),
            Err(cause) if cause.is_not_found() => lists.push((kind, R::default())),
            Err(cause) if cause.is_forbidden() => unread.push(unread_kind(None)),
            Err(cause) if cause.kind() == davit_kube::ErrorKind::Unavailable && is_custom(kind) => {
                unread.push(unread_kind(Some(cause.message().to_owned())));
            }
            Err(cause) => return Err(unreadable(resource, &cause)),
        }
    }
    Ok(Listing { lists, unread })
}

/// Whether a CRD serves the kind. The groups of Kubernetes itself have no dot, or end in `.k8s.io`.
fn is_custom(kind: GroupKind) -> bool {
    kind.0.contains('.') && !kind.0.ends_with(".k8s.io")
}

fn unreadable(resource: &str, cause: &davit_kube::Error) -> Error {
    let error = Error::new(format!("cannot list the cluster's {resource}: {cause}"))
        .with_kind(ErrorKind::of(cause));
    if cause.is_forbidden() {
        return error.with_hint(
            "a plan needs the right to list nodes and pods in all namespaces; without it, plan with --cluster FILE or --offline",
        );
    }
    error
}

/// One result for each request that the kind takes.
async fn read_kind<R: Default>(
    client: &Client,
    (kind, version, resource): Resource,
    add: &impl Fn(&mut R, Value),
) -> Result<Vec<R>, davit_kube::Error> {
    let api_version = match kind.0 {
        "" => version.to_owned(),
        group => format!("{group}/{version}"),
    };
    let named = |name| format!("metadata.name={name}");
    let (namespace, selectors) = match kind {
        kinds::POD => (
            "",
            vec!["status.phase!=Succeeded,status.phase!=Failed".to_owned()],
        ),
        kinds::CONFIG_MAP => (NAMESPACE, vec![named(Subnets::NAME), named(Prices::NAME)]),
        _ => ("", vec![String::new()]),
    };
    let collection = path::collection(&api_version, resource, namespace);
    // The items of a list do not state their own type.
    let add_typed = |result: &mut R, mut item: Value| {
        if item.is_object() {
            item["kind"] = kind.1.into();
            item["apiVersion"] = api_version.as_str().into();
            add(result, item);
        }
    };
    let mut parts = Vec::new();
    for selector in selectors {
        let query = [("fieldSelector", selector.as_str())];
        parts.push(client.list_into(&collection, &query, add_typed).await?);
    }
    Ok(parts)
}

pub(super) async fn dry_run(client: &Client, question: &Question) -> Answer {
    let pods = path::collection("v1", "pods", &question.namespace);
    let path = path::with_query(&pods, &[("dryRun", "All")]);
    // A webhook that is down stays down for longer than a plan should wait.
    match client
        .with_brief_retries()
        .create(&path, &question.pod)
        .await
    {
        Ok(pod) => question.created(&pod),
        Err(cause) => {
            let code = cause.status().map_or(0, |status| status.code);
            Answer::of_refusal(code, cause.message())
        }
    }
}
