//! The pod that a workload's controller would create. Pure.
//!
//! Pod Security, quotas and many policies judge pods, and let the workload itself through.

use serde_json::{Value, json};

use crate::manifest::ObjectId;

/// The template of a built-in workload that wants at least one pod.
pub(super) fn template<'a>(id: &ObjectId, workload: &'a Value) -> Option<&'a Value> {
    let spec = &workload["spec"];
    let template = match (id.group.as_str(), id.kind.as_str()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => &spec["template"],
        ("batch", "CronJob") => &spec["jobTemplate"]["spec"]["template"],
        _ => return None,
    };
    let is_idle = spec["replicas"] == 0 || spec["suspend"] == true || spec["paused"] == true;
    (!is_idle && template["spec"].is_object()).then_some(template)
}

/// One pod of the workload.
pub(super) fn of(id: &ObjectId, workload: &Value, template: &Value) -> Value {
    let mut spec = template["spec"].clone();
    let claims = workload["spec"]["volumeClaimTemplates"]
        .as_array()
        .into_iter()
        .flatten();
    let names: Vec<_> = claims.map(|claim| &claim["metadata"]["name"]).collect();
    if !names.is_empty() {
        let own = spec["volumes"].as_array().into_iter().flatten();
        let own = own
            .filter(|volume| !names.contains(&&volume["name"]))
            .cloned();
        let claimed = names
            .iter()
            .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        spec["volumes"] = own.chain(claimed).collect();
    }
    let (api_version, kind) = match id.kind.as_str() {
        "Deployment" => (json!("apps/v1"), "ReplicaSet"),
        "CronJob" => (json!("batch/v1"), "Job"),
        kind => (workload["apiVersion"].clone(), kind),
    };
    // Some policies forbid pods that no controller owns.
    let owner = json!({
        "apiVersion": api_version, "kind": kind, "name": id.name, "controller": true,
        "uid": "00000000-0000-0000-0000-000000000000",
    });
    let metadata = json!({
        "generateName": format!("{}-", id.name.trim_end_matches('-')),
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        "ownerReferences": [owner],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// Takes the pod's ServiceAccount out, so that it gets the default one. Admission stops at an account
/// that does not exist yet, before it has looked at anything else.
pub(super) fn use_default_account(pod: &mut Value) {
    if let Some(spec) = pod["spec"].as_object_mut() {
        spec.retain(|name, _| !name.starts_with("serviceAccount"));
    }
}
