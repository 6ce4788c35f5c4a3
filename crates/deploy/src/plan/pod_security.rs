//! The Pod Security Standards that a namespace enforces, for when no API server can be asked.
//!
//! The rules on sysctls, SELinux, AppArmor, `procMount` and probe hosts are not checked.

use serde_json::Value;

pub(super) const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";

const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const RESTRICTED_VOLUME_FIELDS: [&str; 10] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "name",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// What a pod's spec has or lacks that `level` forbids.
pub(super) fn violations(level: &str, spec: &Value) -> Vec<&'static str> {
    let containers = items(&spec["containers"]).chain(items(&spec["initContainers"]));
    let contexts = containers
        .clone()
        .map(|container| &container["securityContext"]);
    let any = |test: &dyn Fn(&Value) -> bool| contexts.clone().any(test);
    // A container inherits these settings from its pod.
    let inherited = |context: &Value, pointer: &str| {
        let own = context.pointer(pointer).filter(|value| !value.is_null());
        own.or(spec["securityContext"].pointer(pointer))
            .cloned()
            .unwrap_or_default()
    };
    let adds_beyond = |allowed: &[&str]| {
        any(&|context| {
            items(&context["capabilities"]["add"])
                .any(|added| !allowed.iter().any(|name| added == name))
        })
    };
    let mut ports = containers
        .clone()
        .flat_map(|container| items(&container["ports"]));
    let baseline = [
        (
            ["hostNetwork", "hostPID", "hostIPC"]
                .iter()
                .any(|key| spec[key] == true),
            "shares a namespace of the host",
        ),
        (
            any(&|context| context["privileged"] == true),
            "is privileged",
        ),
        (adds_beyond(&BASELINE_CAPABILITIES), "adds capabilities"),
        (
            items(&spec["volumes"]).any(|volume| !volume["hostPath"].is_null()),
            "has a hostPath volume",
        ),
        (
            ports.any(|port| port["hostPort"].as_f64() > Some(0.0)),
            "has a hostPort",
        ),
        (
            any(&|context| inherited(context, "/seccompProfile/type") == "Unconfined"),
            "has an unconfined seccompProfile",
        ),
    ];
    let mut volume_fields = items(&spec["volumes"])
        .filter_map(Value::as_object)
        .flatten();
    let restricted = [
        (
            any(&|context| context["allowPrivilegeEscalation"] != false),
            "lacks allowPrivilegeEscalation: false",
        ),
        (
            any(&|context| !items(&context["capabilities"]["drop"]).any(|name| name == "ALL")),
            "does not drop ALL capabilities",
        ),
        (
            adds_beyond(&["NET_BIND_SERVICE"]),
            "adds a capability other than NET_BIND_SERVICE",
        ),
        (
            any(&|context| inherited(context, "/runAsNonRoot") != true),
            "lacks runAsNonRoot: true",
        ),
        (
            any(&|context| inherited(context, "/runAsUser").as_f64() == Some(0.0)),
            "runs as user 0",
        ),
        (
            any(&|context| inherited(context, "/seccompProfile/type").is_null()),
            "has no seccompProfile",
        ),
        (
            volume_fields.any(|(key, source)| {
                !source.is_null() && !RESTRICTED_VOLUME_FIELDS.contains(&key.as_str())
            }),
            "has a restricted type of volume",
        ),
    ];
    let rules = match level {
        "baseline" => baseline.to_vec(),
        "restricted" => [&baseline[..], &restricted[..]].concat(),
        _ => Vec::new(),
    };
    rules
        .into_iter()
        .filter(|(is_broken, _)| *is_broken)
        .map(|(_, what)| what)
        .collect()
}
