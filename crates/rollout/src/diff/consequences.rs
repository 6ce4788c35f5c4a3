//! What a changed object leads to, as far as the two manifests can tell.

use serde_json::Value;

use super::objects::{ObjectChange, ObjectDiff};

const WORKLOADS: &[&str] = &["DaemonSet", "Deployment", "StatefulSet"];

/// Kinds, one of their fields that no update may change, and the value that it has when it is left out.
const IMMUTABLE: &[(&[&str], &str, Option<&str>)] = &[
    (
        &[
            "DaemonSet",
            "Deployment",
            "Job",
            "ReplicaSet",
            "StatefulSet",
        ],
        "/spec/selector",
        None,
    ),
    (&["StatefulSet"], "/spec/serviceName", Some("")),
    (
        &["StatefulSet"],
        "/spec/podManagementPolicy",
        Some("OrderedReady"),
    ),
    (&["StatefulSet"], "/spec/volumeClaimTemplates", None),
    (&["Job"], "/spec/template", None),
    (&["Job"], "/spec/completionMode", Some("NonIndexed")),
    (&["PersistentVolumeClaim"], "/spec/accessModes", None),
    (&["PersistentVolumeClaim"], "/spec/selector", None),
    (&["PersistentVolumeClaim"], "/spec/storageClassName", None),
    (
        &["PersistentVolumeClaim"],
        "/spec/volumeMode",
        Some("Filesystem"),
    ),
    (
        &["ClusterRoleBinding", "RoleBinding"],
        "/roleRef/kind",
        None,
    ),
    (
        &["ClusterRoleBinding", "RoleBinding"],
        "/roleRef/name",
        None,
    ),
    (&["Secret"], "/type", Some("Opaque")),
    (&["StorageClass"], "/parameters", None),
    (&["StorageClass"], "/provisioner", None),
    (&["StorageClass"], "/reclaimPolicy", Some("Delete")),
    (&["StorageClass"], "/volumeBindingMode", Some("Immediate")),
    (&["PriorityClass"], "/value", None),
    (&["IngressClass"], "/spec/controller", None),
    (&["RuntimeClass"], "/handler", None),
    (&["CustomResourceDefinition"], "/spec/scope", None),
];

impl ObjectDiff {
    /// Both versions of an object of Kubernetes' own that helm updates in place.
    fn updated(&self) -> Option<(&Value, &Value)> {
        let is_updated = matches!(self.change, ObjectChange::Modified | ObjectChange::MovedIn)
            && !self.object.is_hook()
            && super::is_built_in(&self.object.id.group);
        Some((
            &self.previous.as_ref().filter(|_| is_updated)?.body,
            &self.object.body,
        ))
    }

    /// Whether its controller replaces its pods.
    pub fn restarts_pods(&self) -> bool {
        self.updated().is_some_and(|(old, new)| {
            WORKLOADS.contains(&self.object.id.kind.as_str())
                && old["spec"]["template"] != new["spec"]["template"]
                && new["spec"]["updateStrategy"]["type"] != "OnDelete"
        })
    }

    /// The changed fields that the API server is known to refuse, such as `spec.selector`.
    pub fn immutable_fields(&self) -> Vec<String> {
        let (Some((old, new)), kind) = (self.updated(), self.object.id.kind.as_str()) else {
            return Vec::new();
        };
        let differs = |pointer: &str, default: Option<&str>| {
            let value = |body: &Value| {
                let stated = body.pointer(pointer).filter(|value| !value.is_null());
                stated.cloned().or(default.map(Value::from))
            };
            value(old) != value(new)
        };
        let of_kind = IMMUTABLE.iter().filter(|(kinds, ..)| kinds.contains(&kind));
        let mut fields: Vec<_> = of_kind
            .map(|&(_, pointer, default)| (pointer, default))
            .collect();
        if old["immutable"] == true {
            fields.extend(
                ["/data", "/binaryData", "/stringData", "/immutable"]
                    .map(|pointer| (pointer, None)),
            );
        }
        // A Service that states no address keeps the one that it has.
        if kind == "Service"
            && new["spec"]["clusterIP"]
                .as_str()
                .is_some_and(|address| !address.is_empty())
        {
            let is_new_guess =
                old["spec"]["clusterIP"].is_null() && new["spec"]["clusterIP"] != "None";
            fields.extend((!is_new_guess).then_some(("/spec/clusterIP", None)));
        }
        fields.retain(|&(pointer, default)| differs(pointer, default));
        fields
            .iter()
            .map(|(pointer, _)| pointer[1..].replace('/', "."))
            .collect()
    }

    /// The versions that a CustomResourceDefinition no longer serves.
    pub fn dropped_versions(&self) -> Vec<&str> {
        let Some((old, new)) = self.updated().filter(|_| self.object.is_crd()) else {
            return Vec::new();
        };
        let mut versions = served(old);
        versions.retain(|version| !served(new).contains(version));
        versions
    }
}

fn served(definition: &Value) -> Vec<&str> {
    let versions = definition["spec"]["versions"]
        .as_array()
        .into_iter()
        .flatten();
    let served = versions.filter(|version| version["served"] == true);
    served
        .filter_map(|version| version["name"].as_str())
        .collect()
}
