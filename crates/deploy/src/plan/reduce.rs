//! Cuts an object down to what `plan` and `savings` read, for a snapshot that is passed on.
//!
//! Fields are kept by name, so one that is not listed here never leaves the cluster: environment
//! variables, arguments, user data, the parameters of volumes and most annotations.

use davit_api::EC2NodeClass;
use davit_api::names::annotation;
use davit_capacity::Cni;
use serde_json::{Map, Value, json};

use super::kinds;
use super::object::SourcedObject;
use super::template::{self, only};

/// Marks a workload or a class that lacks fields, so that it is not compared as if it were whole.
const REDUCED: &str = "davit.dev/reduced";
const ANNOTATION_PREFIXES: [&str; 13] = [
    "cluster-autoscaler.kubernetes.io/",
    "cluster.x-k8s.io/",
    "config.linkerd.io/",
    "davit.dev/",
    "helm.sh/",
    "karpenter.sh/",
    "linkerd.io/inject",
    "meta.helm.sh/",
    "sidecar.istio.io/inject",
    "sidecar.istio.io/proxyCPU",
    "sidecar.istio.io/proxyMemory",
    "storageclass.kubernetes.io/",
    "volume.beta.kubernetes.io/",
];
const METADATA_FIELDS: [&str; 8] = [
    "creationTimestamp",
    "deletionTimestamp",
    "generation",
    "labels",
    "name",
    "namespace",
    "ownerReferences",
    "uid",
];

/// Whether an object comes from a snapshot that left out some of its fields.
pub(super) fn is_reduced(object: &SourcedObject) -> bool {
    object.annotation(REDUCED).is_some()
}

/// The digest of a class. One from a snapshot lacks its user data, and states the digest of the whole.
pub(super) fn class_hash(object: &SourcedObject, class: &EC2NodeClass) -> String {
    let stated = object.annotation(annotation::CLASS_HASH);
    let stated = stated.filter(|_| is_reduced(object));
    stated.map_or_else(|| class.hash(), str::to_owned)
}

/// `None` for an object that nothing reads.
pub(super) fn object(object: &SourcedObject) -> Option<Value> {
    let whole = &*object.body;
    let mut kept = Value::Object(only(whole, &["apiVersion", "kind"]));
    kept["metadata"] = metadata(&whole["metadata"]);
    let mut keep = |field: &str, keys: &[&str]| {
        if whole[field].is_object() {
            kept[field] = only(&whole[field], keys).into();
        }
    };
    match (object.group.as_str(), object.kind.as_str()) {
        kinds::JOB | kinds::NAMESPACE | kinds::SERVICE_ACCOUNT => {}
        kinds::POD => {
            keep("status", &["phase"]);
            kept["spec"] = pod_spec(&whole["spec"]);
            kept["metadata"]["annotations"][REDUCED] = "true".into();
        }
        kinds::POD_TEMPLATE => kept["template"] = pod_template(&whole["template"]),
        _ if object.makes_pods() => {
            keep("spec", &["ordinals", "replicas", "selector"]);
            kept["spec"]["template"] = pod_template(&whole["spec"]["template"]);
            kept["metadata"]["annotations"][REDUCED] = "true".into();
        }
        kinds::NODE => {
            keep("spec", &["providerID", "taints", "unschedulable"]);
            keep("status", &["addresses", "allocatable", "conditions"]);
            if let Some(Value::Array(conditions)) = kept.pointer_mut("/status/conditions") {
                conditions.retain(|condition| condition["type"] == "Ready");
            }
        }
        kinds::HPA => keep("spec", &["maxReplicas", "minReplicas", "scaleTargetRef"]),
        kinds::SCALED_OBJECT => keep(
            "spec",
            &["maxReplicaCount", "minReplicaCount", "scaleTargetRef"],
        ),
        kinds::VOLUME => {
            keep(
                "spec",
                &[
                    "awsElasticBlockStore",
                    "claimRef",
                    "nodeAffinity",
                    "storageClassName",
                ],
            );
            if let Some(driver) = object.text("/spec/csi/driver") {
                kept["spec"]["csi"] = json!({"driver": driver, "volumeHandle": ""});
            }
        }
        kinds::VOLUME_CLAIM => keep("spec", &["accessModes", "storageClassName", "volumeName"]),
        kinds::NODE_CLASS => {
            keep("status", &["amis", "conditions", "subnets"]);
            let mut spec = whole["spec"].as_object()?.clone();
            spec.remove("userData");
            kept["spec"] = spec.into();
            if let Ok(class) = object.decode::<EC2NodeClass>() {
                kept["metadata"]["annotations"][REDUCED] = "true".into();
                kept["metadata"]["annotations"][annotation::CLASS_HASH] = class.hash().into();
            }
        }
        _ => {
            let mut rest = whole.as_object()?.clone();
            rest.retain(|key, _| !matches!(key.as_str(), "metadata" | "parameters"));
            kept.as_object_mut()?.extend(rest);
        }
    }
    Some(kept)
}

fn metadata(whole: &Value) -> Value {
    let mut kept = only(whole, &METADATA_FIELDS);
    let annotations = whole["annotations"].as_object().into_iter().flatten();
    let annotations: Map<_, _> = annotations
        .filter(|(key, _)| ANNOTATION_PREFIXES.iter().any(|own| key.starts_with(own)))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    if !annotations.is_empty() {
        kept.insert("annotations".to_owned(), annotations.into());
    }
    kept.into()
}

pub(super) fn pod_template(whole: &Value) -> Value {
    let metadata = only(&metadata(&whole["metadata"]), &["annotations", "labels"]);
    json!({"metadata": metadata, "spec": pod_spec(&whole["spec"])})
}

fn pod_spec(whole: &Value) -> Value {
    let mut kept = template::slim_spec(whole);
    for key in ["containers", "initContainers"] {
        let stated = whole[key].as_array().into_iter().flatten();
        let containers = kept.get_mut(key).and_then(Value::as_array_mut);
        for (container, stated) in containers.into_iter().flatten().zip(stated) {
            // A new image is the usual sign of a rollout.
            container["image"] = stated["image"].clone();
            if let Some(Value::Array(variables)) = container.get_mut("env") {
                variables.retain(|variable| {
                    (variable["name"].as_str()).is_some_and(|name| Cni::VARIABLES.contains(&name))
                });
            }
        }
    }
    kept
}
