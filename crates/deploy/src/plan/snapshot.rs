//! Reads what a plan needs from a cluster.

use davit_api::inventory::{Prices, Published, Subnets};
use davit_api::names::NAMESPACE;
use davit_kube::{Client, path};
use futures_util::future::join_all;
use serde_json::Value;

use super::kinds::{self, GroupKind};
use super::object::{Origin, SourcedObject};
use super::template;
use crate::{Error, ErrorKind};

/// Each kind with its version and its resource.
const LISTS: [(GroupKind, &str, &str); 24] = [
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
    (kinds::NAMESPACE, "v1", "namespaces"),
    (kinds::LIMIT_RANGE, "v1", "limitranges"),
    (kinds::QUOTA, "v1", "resourcequotas"),
    (kinds::PRIORITY_CLASS, "v1", "priorityclasses"),
    (kinds::RUNTIME_CLASS, "v1", "runtimeclasses"),
    (kinds::STORAGE_CLASS, "v1", "storageclasses"),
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

/// A cluster's objects, of the kinds that the user may list.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub(super) objects: Vec<SourcedObject>,
    /// The resources that the user may not read.
    pub(super) forbidden: Vec<String>,
    /// The custom resources that the server failed to list, as when a conversion webhook is down.
    pub(super) unavailable: Vec<String>,
}

impl Snapshot {
    /// Fails unless the user may list nodes and pods, without which any plan would be a guess.
    pub(crate) async fn read(client: &Client) -> Result<Self, Error> {
        let brief = client.with_brief_retries();
        let lists = join_all(LISTS.map(|(kind, version, resource)| {
            let client = if is_custom(kind) { &brief } else { client };
            read_kind(client, kind, version, resource)
        }))
        .await;
        let mut snapshot = Self::default();
        for ((kind, _, resource), list) in LISTS.into_iter().zip(lists) {
            let essential = [kinds::NODE, kinds::POD].contains(&kind);
            match list {
                Ok(objects) => snapshot.objects.extend(objects),
                Err(cause) if cause.is_not_found() && !essential => {}
                Err(cause) if cause.is_forbidden() && !essential => {
                    snapshot.forbidden.push(resource.to_owned())
                }
                Err(cause)
                    if cause.kind() == davit_kube::ErrorKind::Unavailable && is_custom(kind) =>
                {
                    snapshot
                        .unavailable
                        .push(format!("{resource} ({})", cause.message()));
                }
                Err(cause) => return Err(unreadable(resource, &cause)),
            }
        }
        Ok(snapshot)
    }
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

async fn read_kind(
    client: &Client,
    kind: GroupKind,
    version: &str,
    resource: &str,
) -> Result<Vec<SourcedObject>, davit_kube::Error> {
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
    let add = |objects: &mut Vec<SourcedObject>, item: Value| {
        objects.extend(item.is_object().then(|| slim(item, kind, &api_version)));
    };
    let mut objects = Vec::new();
    for selector in selectors {
        let query = [("fieldSelector", selector.as_str())];
        objects.append(&mut client.list_into(&collection, &query, add).await?);
    }
    Ok(objects)
}

/// Drops, page by page, the fields that would fill the memory on a large cluster.
fn slim(mut item: Value, kind: GroupKind, api_version: &str) -> SourcedObject {
    item["kind"] = kind.1.into();
    item["apiVersion"] = api_version.into();
    if let Some(metadata) = item["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    match kind {
        kinds::POD => {
            item["spec"] = template::slim_spec(&item["spec"]);
            item["status"] = template::only(&item["status"], &["phase"]).into();
        }
        kinds::NODE => {
            item["status"] =
                template::only(&item["status"], &["addresses", "allocatable", "conditions"]).into()
        }
        kinds::JOB => item["spec"] = Value::Null,
        _ => {}
    }
    SourcedObject::new(item, "", Origin::Cluster)
}
