//! Cluster API's kinds, as far as davit reads and writes them.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, OpenObject, TaintEffect, TemplateMetadata, Unknown};

/// How many machines there are, and where.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "MachinePool",
    namespaced,
    shortname = "mp",
    category = "cluster-api",
    status = "MachinePoolStatus",
    derive = "PartialEq",
    doc = "A fixed number of machines.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas"
    ),
    printcolumn = r#"{"name":"Desired","type":"integer","jsonPath":".spec.replicas"}"#,
    printcolumn = r#"{"name":"Current","type":"integer","jsonPath":".status.replicas"}"#,
    printcolumn = r#"{"name":"Ready","type":"integer","jsonPath":".status.readyReplicas"}"#,
    printcolumn = r#"{"name":"Up-to-date","type":"integer","jsonPath":".status.upToDateReplicas"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct MachinePoolSpec {
    /// The cluster that the machines join.
    #[schemars(length(min = 1, max = 63))]
    pub cluster_name: String,
    /// How many machines there are.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = 10_000))]
    pub replicas: i32,
    /// The zones to spread them over. Without any, all that the class has subnets in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub failure_domains: Vec<String>,
    /// What each machine is like.
    pub template: MachineTemplate,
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

fn one() -> i32 {
    1
}

/// What a pool's machines are made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MachineTemplate {
    /// Labels and annotations of every machine.
    #[serde(default, skip_serializing_if = "TemplateMetadata::is_empty")]
    pub metadata: TemplateMetadata,
    /// The rules for every machine.
    pub spec: MachineTemplateSpec,
}

/// The rules for a pool's machines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineTemplateSpec {
    /// The cluster that the machine joins.
    pub cluster_name: String,
    /// What the machine boots from.
    pub bootstrap: Bootstrap,
    /// The DavitMachinePool.
    pub infrastructure_ref: KindRef,
    /// The version of Kubernetes. A change rolls the pool; the class chooses the image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The one zone, for a pool without `failureDomains`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_domain: Option<String>,
    /// How long a new node must have been up before a roll counts on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub min_ready_seconds: Option<i32>,
    /// Taints of every node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<MachineTaint>,
    /// How long the steps of a machine's deletion may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion: Option<MachineDeletion>,
    /// Only Cluster API itself honours these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readiness_gates: Vec<OpenObject>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// What a machine boots from. With neither field, its user data is made from the class.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bootstrap {
    /// The object from which one of Cluster API's bootstrap providers makes the Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_ref: Option<KindRef>,
    /// A Secret in the pool's namespace whose `value` is the user data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_secret_name: Option<String>,
}

/// Names an object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KindRef {
    /// Its API group.
    pub api_group: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    #[schemars(length(min = 1))]
    pub name: String,
}

/// A taint that a machine's node starts with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct MachineTaint {
    /// The taint's key.
    #[schemars(length(min = 1))]
    pub key: String,
    /// The taint's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// What happens to pods that do not tolerate it.
    pub effect: TaintEffect,
    /// Whether it stays, or is there until something removes it.
    pub propagation: Propagation,
}

/// Whether a taint stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants make the schema a `oneOf`")]
pub enum Propagation {
    Always,
    OnInitialization,
}

/// How long the steps of a machine's deletion may take.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineDeletion {
    /// The drain. With 0 or none there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub node_drain_timeout_seconds: Option<i32>,
    /// Only Cluster API itself honours this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_volume_detach_timeout_seconds: Option<i32>,
    /// Only Cluster API itself honours this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_deletion_timeout_seconds: Option<i32>,
}

/// What there is of a pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachinePoolStatus {
    /// The Node of each instance that has exactly one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_refs: Vec<ObjectReference>,
    /// The instances, those that are being drained too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Those that stay and have a Ready Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// Those of them that have been up for `minReadySeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available_replicas: Option<i32>,
    /// The instances that stay and need no replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up_to_date_replicas: Option<i32>,
    /// Pending, Provisioning, Running, ScalingUp, ScalingDown, Scaling or Deleting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The generation that this describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Which of the first steps are done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initialization: Option<PoolInitialization>,
    /// Ready, Available, InfrastructureReady, and those that the DavitMachinePool has too.
    pub conditions: Conditions,
}

/// Which of a pool's first steps are done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolInitialization {
    /// Whether the DavitMachinePool has once been able to launch machines.
    pub infrastructure_provisioned: bool,
    /// Whether it is known what machines boot from.
    pub bootstrap_data_secret_created: bool,
}

/// What a Machine stands for.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "cluster.x-k8s.io",
    version = "v1beta2",
    kind = "Machine",
    namespaced,
    derive = "PartialEq",
    doc = "Cluster API's object for one machine. Only Cluster API defines and makes it."
)]
#[serde(rename_all = "camelCase")]
pub struct MachineSpec {
    /// Its infrastructure machine.
    pub infrastructure_ref: KindRef,
}
