//! The pods of a cluster, kept in little memory.
//!
//! A large cluster has 150,000 of them, which as JSON would take gigabytes. So each is converted as
//! it is read, and the replicas of a workload share one conversion.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use davit_api::convert::{self, Storage, VolumeSource};
use davit_api::names::annotation;
use davit_capacity::Pod;
use k8s_openapi::api::core::v1 as core;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::admission::containers;
use super::object::SourcedObject;
use super::quota::QuotaUsage;
use super::template;
use crate::Error;

/// The annotations, each with its value, by which a pod asks Karpenter or the Cluster Autoscaler to
/// leave it where it is.
const PROTECTIONS: [(&str, &str); 2] = [
    (annotation::DO_NOT_DISRUPT, "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
];

/// What equal pods have in common.
pub(super) struct PodShape {
    /// The id of the controller that owns them. `None` for bare pods.
    owner: Option<String>,
    /// What each asks of a node, but for its volumes.
    pub(super) pod: Arc<Pod>,
    pub(super) quota_usage: QuotaUsage,
    pub(super) containers: usize,
    /// The annotation that asks not to evict them, if they have one.
    pub(super) protection: Option<&'static str>,
}

impl PodShape {
    /// The kind of the controller that owns them. `None` for bare pods.
    pub(super) fn owner_kind(&self) -> Option<&str> {
        self.owner.as_ref()?.split('/').nth(1)
    }
}

/// A pod that has not ended and is not being deleted.
pub(super) struct LivePod {
    pub(super) node: Option<String>,
    pub(super) volumes: Vec<VolumeSource>,
    pub(super) shape: Arc<PodShape>,
}

#[derive(Default)]
pub(super) struct LivePods {
    /// By namespace and name.
    pods: BTreeMap<(String, String), LivePod>,
    /// By a digest of the fields that they were converted from.
    shapes: HashMap<[u8; 32], Arc<PodShape>>,
}

impl LivePods {
    pub(super) fn len(&self) -> usize {
        self.pods.len()
    }

    /// Each pod with its name, and the id of its workload.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, String, &LivePod)> {
        self.pods.iter().map(|((namespace, name), pod)| {
            let owner = pod.shape.owner.clone();
            (
                name.as_str(),
                owner.unwrap_or_else(|| format!("{namespace}/Pod/{name}")),
                pod,
            )
        })
    }

    /// Replaces an earlier pod of the same name.
    pub(super) fn add(&mut self, object: &SourcedObject) -> Result<(), Error> {
        let key = (object.namespace.clone(), object.name.clone());
        if has_ended(object) || object.get("/metadata/deletionTimestamp").is_some() {
            self.pods.remove(&key);
            return Ok(());
        }
        let node = object
            .text("/spec/nodeName")
            .filter(|name| !name.is_empty());
        let mut spec = template::slim_spec(&object.body["spec"]);
        let volumes = match spec["volumes"].take() {
            Value::Array(volumes) if !volumes.is_empty() => VolumeSource::of(
                &object.decode_part("/spec", json!({"containers": [], "volumes": volumes}))?,
            ),
            _ => Vec::new(),
        };
        let mut owners = object.body["metadata"]["ownerReferences"]
            .as_array()
            .into_iter()
            .flatten();
        let controller = owners.find(|owner| owner["controller"] == true);
        // Its node must not tell a pod from its replicas. A DaemonSet's pod has it in its affinity too.
        spec["nodeName"] = Value::Null;
        if node.is_some()
            && controller.is_some_and(|owner| owner["kind"] == "DaemonSet")
            && spec["affinity"].is_object()
        {
            spec["affinity"]["nodeAffinity"] = Value::Null;
        }
        let metadata = json!({
            "namespace": object.namespace,
            "labels": object.body["metadata"]["labels"],
            "ownerReferences": controller.as_slice(),
        });
        let mut slim = json!({"metadata": metadata});
        slim["spec"] = spec;
        let protection = (PROTECTIONS.into_iter())
            .find_map(|(key, value)| (object.annotation(key) == Some(value)).then_some(key));
        let digest = Sha256::digest(slim.to_string() + protection.unwrap_or_default()).into();
        let shape = match self.shapes.get(&digest) {
            Some(shape) => Arc::clone(shape),
            None => {
                slim["metadata"]["name"] = object.name.as_str().into();
                let pod: core::Pod = object.decode_part("", slim)?;
                let group = convert::live_pod(&pod, &Storage::default())
                    .map_err(|error| object.error(error))?;
                let spec = pod.spec.unwrap_or_default();
                let shape = Arc::new(PodShape {
                    owner: controller.map(|_| group.workload),
                    pod: group.pod,
                    quota_usage: QuotaUsage::of(&spec),
                    containers: containers(&spec).count(),
                    protection,
                });
                self.shapes.insert(digest, Arc::clone(&shape));
                shape
            }
        };
        self.pods.insert(
            key,
            LivePod {
                node: node.map(str::to_owned),
                volumes,
                shape,
            },
        );
        Ok(())
    }
}

pub(super) fn has_ended(pod: &SourcedObject) -> bool {
    matches!(pod.text("/status/phase"), Some("Succeeded" | "Failed"))
}
