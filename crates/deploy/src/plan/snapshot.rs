//! Reads what a plan needs from a cluster.

use davit_api::inventory::{Prices, Published, Subnets};
use davit_api::names::NAMESPACE;
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::kinds::{self, GroupKind};
use super::object::{Origin, SourcedObject};
use super::template;
use crate::{Error, describe};

const PAGE_SIZE: u32 = 500;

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
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    items: Option<Vec<Value>>,
    #[serde(default)]
    metadata: Value,
}

impl Snapshot {
    /// Fails unless the user may list nodes and pods, without which any plan would be a guess.
    pub(crate) async fn read(client: &kube::Client) -> Result<Self, Error> {
        let lists = join_all(
            LISTS.map(|(kind, version, resource)| read_kind(client, kind, version, resource)),
        )
        .await;
        let mut snapshot = Self::default();
        for ((kind, _, resource), list) in LISTS.into_iter().zip(lists) {
            let essential = [kinds::NODE, kinds::POD].contains(&kind);
            match list {
                Ok(objects) => snapshot.objects.extend(objects),
                Err(kube::Error::Api(status)) if status.code == 404 && !essential => {}
                Err(kube::Error::Api(status)) if status.code == 403 && !essential => {
                    snapshot.forbidden.push(resource.to_owned())
                }
                Err(cause) => {
                    return Err(Error::new(format!(
                        "cannot list the cluster's {resource}: {}",
                        describe(&cause)
                    )));
                }
            }
        }
        Ok(snapshot)
    }
}

async fn read_kind(
    client: &kube::Client,
    kind: GroupKind,
    version: &str,
    resource: &str,
) -> Result<Vec<SourcedObject>, kube::Error> {
    let (root, api_version) = match kind.0 {
        "" => ("api", version.to_owned()),
        group => ("apis", format!("{group}/{version}")),
    };
    let everywhere = format!("/{root}/{api_version}/{resource}?");
    let queries = match kind {
        kinds::POD => vec![
            everywhere + "fieldSelector=status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed&",
        ],
        kinds::CONFIG_MAP => {
            let named = |name| {
                format!(
                    "/api/v1/namespaces/{NAMESPACE}/{resource}?fieldSelector=metadata.name%3D{name}&"
                )
            };
            vec![named(Subnets::NAME), named(Prices::NAME)]
        }
        _ => vec![everywhere],
    };
    let mut objects = Vec::new();
    for query in queries {
        let mut next = String::new();
        loop {
            let request = http::Request::get(format!("{query}limit={PAGE_SIZE}&continue={next}"));
            let page: Page = client
                .request(request.body(Vec::new()).map_err(kube::Error::HttpError)?)
                .await?;
            let items = page.items.into_iter().flatten().filter(Value::is_object);
            objects.extend(items.map(|item| slim(item, kind, &api_version)));
            match page.metadata["continue"].as_str() {
                Some(token) if !token.is_empty() => {
                    next = url::form_urlencoded::byte_serialize(token.as_bytes()).collect()
                }
                _ => break,
            }
        }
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
