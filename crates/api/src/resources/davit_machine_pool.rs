//! davit's kinds as an infrastructure provider of Cluster API.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{Conditions, NodeClassRef, NodeRequirement, NodeTaint, Unknown};

/// What a MachinePool's machines are on EC2.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta2",
    kind = "DavitMachinePool",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta2"),
    status = "DavitMachinePoolStatus",
    derive = "PartialEq",
    doc = "The EC2 side of a MachinePool.",
    printcolumn = r#"{"name":"NodeClass","type":"string","jsonPath":".spec.nodeClassRef.name"}"#,
    printcolumn = r#"{"name":"Instances","type":"integer","jsonPath":".status.replicas"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct DavitMachinePoolSpec {
    /// The class that says how machines are set up.
    pub node_class_ref: NodeClassRef,
    /// Rules for a node's labels. Machines are of the cheapest type that meets them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 90))]
    pub requirements: Vec<NodeRequirement>,
    /// Labels of every node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Taints that every node keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<NodeTaint>,
    /// Taints that a node starts with and that something else removes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub startup_taints: Vec<NodeTaint>,
    /// The age at which a machine is rolled, such as `720h`. Without it, never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^(Never|([0-9]+[hms])+)$"))]
    pub expire_after: Option<String>,
    /// How machines are replaced after a change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strategy: Option<RollingStrategy>,
    /// The pool's instances, sorted. The controller writes this.
    #[serde(
        default,
        rename = "providerIDList",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub provider_id_list: Vec<String>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// How machines are replaced after a change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollingStrategy {
    /// How many machines more than `replicas` there may be. A percentage is rounded up. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_surge: Option<IntOrPercent>,
    /// How many fewer may be available. A percentage is rounded down. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrPercent>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// A number of machines, or a percentage of the replicas such as `25%`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number of machines, or a percentage")]
pub enum IntOrPercent {
    /// So many.
    Count(i64),
    /// Not checked yet.
    Text(String),
}

impl JsonSchema for IntOrPercent {
    fn schema_name() -> Cow<'static, str> {
        "IntOrPercent".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "pattern": r"^([0-9]{1,5}|[0-9]{1,2}%|100%)$",
        })
    }
}

/// What there is of a pool on EC2.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DavitMachinePoolStatus {
    /// The same as `initialization.provisioned`. Cluster API reads the one or the other, by its version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    /// Whether the pool has once been able to launch machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initialization: Option<Provisioned>,
    /// The instances, those that are being drained too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Those that stay and have a Ready Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// The instances that stay and need no replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up_to_date_replicas: Option<i32>,
    /// `DavitMachine`, beside Cluster API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub infrastructure_machine_kind: Option<String>,
    /// The generation that this describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Paused, ScalingUp, ScalingDown, RollingOut and NodeReferencesUnique.
    pub conditions: Conditions,
}

/// The end of an infrastructure object's first steps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Provisioned {
    /// Once true, it stays so.
    pub provisioned: bool,
}

/// Which instance it stands for.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta2",
    kind = "DavitMachine",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta2"),
    status = "DavitMachineStatus",
    derive = "PartialEq",
    doc = "One instance of a DavitMachinePool. The controller makes it; deleting it ends the instance.",
    printcolumn = r#"{"name":"ID","type":"string","jsonPath":".spec.providerID"}"#,
    printcolumn = r#"{"name":"NodeClaim","type":"string","jsonPath":".spec.nodeClaim"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct DavitMachineSpec {
    /// The instance, as `aws:///ZONE/ID`.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// The NodeClaim that launched it.
    pub node_claim: String,
}

/// What Cluster API copies to the Machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DavitMachineStatus {
    /// The same as `initialization.provisioned`.
    pub ready: bool,
    /// Whether the instance has been launched.
    pub initialization: Provisioned,
    /// The instance's zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_domain: Option<String>,
}
