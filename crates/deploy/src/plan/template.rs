//! Pod templates, cut down to what decides where a pod can run.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Map, Value, json};

use super::kinds;
use super::object::SourcedObject;
use crate::Error;

const SPEC_FIELDS: [&str; 13] = [
    "activeDeadlineSeconds",
    "affinity",
    "hostNetwork",
    "nodeName",
    "nodeSelector",
    "overhead",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "resources",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
];
const CONTAINER_FIELDS: [&str; 4] = ["name", "ports", "resources", "restartPolicy"];
const VOLUME_FIELDS: [&str; 3] = ["ephemeral", "name", "persistentVolumeClaim"];

/// The JSON pointer of a workload's pod template. A Pod is its own.
pub(super) fn pointer(workload: &SourcedObject) -> &'static str {
    if workload.is(kinds::POD) {
        ""
    } else if workload.is(kinds::POD_TEMPLATE) {
        "/template"
    } else if workload.is(kinds::CRON_JOB) {
        "/spec/jobTemplate/spec/template"
    } else {
        "/spec/template"
    }
}

/// A workload's template. A mistake in a field that does not matter here is left to the cluster.
pub(super) fn read(workload: &SourcedObject) -> Result<PodTemplateSpec, Error> {
    let at = pointer(workload);
    let Some(spec) = workload
        .get(&format!("{at}/spec"))
        .filter(|spec| spec.is_object())
    else {
        return Err(workload.invalid(&format!("{at}/spec"), "is missing"));
    };
    let mut labels = workload
        .get(&format!("{at}/metadata/labels"))
        .cloned()
        .unwrap_or_default();
    // Text is all that a selector can match; the cluster will refuse the rest.
    if let Value::Object(labels) = &mut labels {
        labels.retain(|_, value| value.is_string());
    }
    workload.decode_part(
        at,
        json!({"metadata": {"labels": labels}, "spec": slim_spec(spec)}),
    )
}

/// A pod's spec without the fields that take most of its bytes.
pub(super) fn slim_spec(spec: &Value) -> Value {
    let mut slim = only(spec, &SPEC_FIELDS);
    let container = |container: &Value| {
        let mut slim = only(container, &CONTAINER_FIELDS);
        // The VPC CNI's settings are its variables.
        if container["name"] == "aws-node" {
            slim.extend(only(container, &["env"]));
        }
        Value::Object(slim)
    };
    for key in ["containers", "initContainers"] {
        if let Some(containers) = spec[key].as_array() {
            slim.insert(
                key.to_owned(),
                containers
                    .iter()
                    .filter(|c| !c.is_null())
                    .map(container)
                    .collect(),
            );
        }
    }
    let volumes = spec["volumes"].as_array().into_iter().flatten();
    let claims = volumes
        .map(|volume| only(volume, &VOLUME_FIELDS))
        .filter(|volume| volume.len() > 1);
    slim.insert("volumes".to_owned(), claims.map(Value::Object).collect());
    Value::Object(slim)
}

pub(super) fn only(object: &Value, keys: &[&str]) -> Map<String, Value> {
    keys.iter()
        .filter_map(|&key| Some((key.to_owned(), object.get(key)?.clone())))
        .collect()
}

/// Whether applying `wanted` would leave a template as it is, amounts aside: the API server
/// respells those, and fills in defaults, so only what `wanted` states is compared.
pub(super) fn is_applied(wanted: &Value, live: &Value) -> bool {
    match (wanted, live) {
        (Value::Object(fields), _) => {
            let mut stated = fields
                .iter()
                .filter(|(key, _)| !matches!(key.as_str(), "resources" | "sizeLimit"));
            stated.all(|(key, field)| is_applied(field, &live[key]))
        }
        (Value::Array(items), Value::Array(others)) => {
            items.len() == others.len()
                && items
                    .iter()
                    .zip(others)
                    .all(|(item, other)| is_applied(item, other))
        }
        (Value::Null, _) => true,
        // The API server leaves out empty values.
        (_, Value::Null) => [json!([]), json!(""), json!(0), json!(false)].contains(wanted),
        _ => wanted == live,
    }
}
