//! A provisioner for every StorageClass. As on EBS, a volume stays in the zone where it was made.

use davit_capacity::{EBS_DRIVER, keys};
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::api::{Api, Change, Verb, items};

const DRIVER: &str = "volumes.sandbox.davit.dev";
const MADE_HERE: &str = "sandbox.davit.dev/provisioned";
const VOLUMES: &str = "/api/v1/persistentvolumes";
/// Kubernetes sets it when a claim is ready for its provisioner.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub(crate) fn default_class() -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "sandbox", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": DRIVER,
        "volumeBindingMode": "WaitForFirstConsumer",
    })
}

pub(super) async fn provision(api: Api) {
    let claims = api.watch("", "PersistentVolumeClaim", "");
    let provision_one = async |change| {
        if let Change::Seen(claim) = change
            && let Some(volume) = volume_for(&api, &claim).await
        {
            api.insist(Verb::Create, VOLUMES, &volume).await;
        }
    };
    claims.for_each_concurrent(None, provision_one).await;
}

async fn volume_for(api: &Api, claim: &DynamicObject) -> Option<Value> {
    let spec = &claim.data["spec"];
    if !spec["volumeName"].is_null() || claim.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let provisioner = claim.annotations().get(PROVISIONER)?;
    let legacy = claim
        .annotations()
        .get("volume.beta.kubernetes.io/storage-class");
    let class_name = legacy
        .map(String::as_str)
        .or(spec["storageClassName"].as_str())?;
    let path = format!("/apis/storage.k8s.io/v1/storageclasses/{class_name}");
    let class = api.insist(Verb::Get, &path, &Value::Null).await?;
    let zone = match claim.annotations().get(SELECTED_NODE) {
        _ if items(&spec["accessModes"])
            .iter()
            .any(|mode| mode == "ReadWriteMany") =>
        {
            Value::Null
        }
        Some(node) => {
            let mut node = api
                .insist(Verb::Get, &format!("/api/v1/nodes/{node}"), &Value::Null)
                .await?;
            node["metadata"]["labels"][keys::ZONE].take()
        }
        None => first_allowed_zone(&class),
    };
    let name = format!("pvc-{}", claim.uid()?);
    // Volumes of EBS count against the limit in their node's CSINode.
    let driver = if provisioner == EBS_DRIVER {
        EBS_DRIVER
    } else {
        DRIVER
    };
    let in_zone = json!({"key": keys::ZONE, "operator": "In", "values": [zone]});
    Some(json!({
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": provisioner}},
        "spec": {
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "storageClassName": class_name,
            "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": claim.namespace(), "name": claim.name_any(), "uid": claim.uid()},
            "csi": {"driver": driver, "volumeHandle": name, "volumeAttributes": {MADE_HERE: "true"}},
            "nodeAffinity": zone.is_string().then(|| json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}})),
        },
    }))
}

/// Drivers name their own zone labels, such as `topology.ebs.csi.aws.com/zone`.
fn first_allowed_zone(class: &Value) -> Value {
    let terms = items(&class["allowedTopologies"][0]["matchLabelExpressions"]);
    let zones = terms.iter().find(|term| {
        term["key"]
            .as_str()
            .is_some_and(|key| key.ends_with("/zone"))
    });
    zones.map_or(Value::Null, |term| term["values"][0].clone())
}

/// Deletes the volumes whose claims are gone, where their policy says so.
pub(super) async fn reclaim(api: Api) {
    let mut volumes = api.watch("", "PersistentVolume", "");
    while let Some(change) = volumes.next().await {
        if let Change::Seen(volume) = change
            && volume.data["spec"]["csi"]["volumeAttributes"][MADE_HERE] == "true"
            && volume.data["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
            && volume.data["status"]["phase"] == "Released"
            && volume.metadata.deletion_timestamp.is_none()
        {
            api.insist(
                Verb::Delete,
                &format!("{VOLUMES}/{}", volume.name_any()),
                &Value::Null,
            )
            .await;
        }
    }
}
