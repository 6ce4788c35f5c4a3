use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amounts, Conditions, NodeClassRef, NodeRequirement, NodeTaint, Unknown};

/// Which nodes may be launched, and how many.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.sh",
    version = "v1",
    kind = "NodePool",
    category = "karpenter",
    status = "NodePoolStatus",
    derive = "PartialEq",
    doc = "A family of nodes that are launched when pods need them.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.nodes"
    ),
    printcolumn = r#"{"name":"NodeClass","type":"string","jsonPath":".spec.template.spec.nodeClassRef.name"}"#,
    printcolumn = r#"{"name":"Nodes","type":"integer","jsonPath":".status.nodes"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Weight","type":"integer","priority":1,"jsonPath":".spec.weight"}"#,
    printcolumn = r#"{"name":"CPU","type":"string","priority":1,"jsonPath":".status.resources.cpu"}"#,
    printcolumn = r#"{"name":"Memory","type":"string","priority":1,"jsonPath":".status.resources.memory"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolSpec {
    /// What each node is like.
    pub template: ClaimTemplate,
    /// The most that the pool's nodes may add up to, by resource. `nodes` limits their number.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub limits: Amounts,
    /// Pools of a higher weight are tried first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub weight: Option<i32>,
    /// When nodes may be removed or replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Disruption>,
    /// A fixed number of nodes, whatever the pods need.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 10_000))]
    pub replicas: Option<i64>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// What a pool's NodeClaims are made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimTemplate {
    /// Labels and annotations of every node.
    #[serde(default, skip_serializing_if = "TemplateMetadata::is_empty")]
    pub metadata: TemplateMetadata,
    /// The rules for every node.
    pub spec: ClaimTemplateSpec,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// Labels and annotations of a pool's nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Labels, which pods may select.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

impl TemplateMetadata {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The rules for a pool's nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimTemplateSpec {
    /// The class that says how machines are set up.
    pub node_class_ref: NodeClassRef,
    /// Rules for a node's labels, all of which must hold.
    #[schemars(length(max = 100))]
    pub requirements: Vec<NodeRequirement>,
    /// Taints that every node keeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<NodeTaint>,
    /// Taints that a node starts with and that something else removes. Pods need not tolerate them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub startup_taints: Vec<NodeTaint>,
    /// The age at which a node is due for replacement, such as `720h`, or `Never`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^(Never|([0-9]+[hms])+)$"))]
    pub expire_after: Option<String>,
    /// How long a drain may last before the remaining pods are deleted. Without it, there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^([0-9]+[hms])+$"))]
    pub termination_grace_period: Option<String>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// When a pool's nodes may be removed or replaced.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    /// Which nodes may be given up to save money.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consolidation_policy: Option<ConsolidationPolicy>,
    /// How long a node's pods must have stayed the same before that, or `Never`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^(Never|([0-9]+[hms])+)$"))]
    pub consolidate_after: Option<String>,
    /// Caps on how many nodes may be disrupted at once. The tightest active one holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 50))]
    pub budgets: Option<Vec<Budget>>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// Which nodes may be given up to save money.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants make the schema a `oneOf`")]
pub enum ConsolidationPolicy {
    WhenEmpty,
    WhenEmptyOrUnderutilized,
    Balanced,
}

/// A cap on how many nodes may be disrupted at once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    /// A number of nodes, or a percentage of the pool.
    #[serde(default = "ten_percent")]
    #[schemars(regex(pattern = r"^([0-9]+|[0-9]{1,2}%|100%)$"))]
    pub nodes: String,
    /// The kinds of disruption that it caps. Without any, all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<DisruptionReason>,
    /// When it becomes active, as a cron line in UTC. Without one, it always is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// How long it then stays active.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
}

fn ten_percent() -> String {
    "10%".into()
}

/// Why a node is disrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "documented variants make the schema a `oneOf`")]
pub enum DisruptionReason {
    Underutilized,
    Empty,
    Drifted,
}

/// What a pool has now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The number of its nodes, with those that are still starting.
    #[serde(default)]
    pub nodes: i64,
    /// Their summed capacity.
    #[serde(default)]
    pub resources: Amounts,
    /// The generation of the class that the conditions describe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_class_observed_generation: Option<i64>,
    /// ValidationSucceeded, NodeClassReady, NodeRegistrationHealthy and Ready.
    #[serde(default)]
    pub conditions: Conditions,
}

impl NodePool {
    /// Whether a controller has found this generation of the pool able to launch nodes.
    pub fn is_ready(&self) -> bool {
        let ready = self.status.as_ref().and_then(|s| s.conditions.get("Ready"));
        ready.is_some_and(|ready| {
            ready.status == super::ConditionStatus::True
                && (ready.observed_generation.is_none()
                    || ready.observed_generation == self.metadata.generation)
        })
    }
}
