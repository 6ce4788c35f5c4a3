use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amounts, Conditions, NodeRequirement, Unknown};

/// Which nodes are concerned, and what is different about them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenter.sh",
    version = "v1alpha1",
    kind = "NodeOverlay",
    shortname = "overlays",
    category = "karpenter",
    status = "NodeOverlayStatus",
    derive = "PartialEq",
    doc = "A correction to the price or the extended resources of some nodes.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Weight","type":"integer","priority":1,"jsonPath":".spec.weight"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct NodeOverlaySpec {
    /// Rules for a node's labels, all of which must hold.
    #[schemars(length(max = 100))]
    pub requirements: Vec<NodeRequirement>,
    /// Of the overlays that change one price or one resource, only the heaviest counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i32>,
    /// The instance's hourly price in US dollars, such as `"0.096"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<String>,
    /// A change to that price, such as `"-40%"` or `"+0.05"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_adjustment: Option<String>,
    /// Extended resources that the nodes will report. Their own set-up must bring them.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub capacity: Amounts,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// Whether an overlay is in force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeOverlayStatus {
    /// ValidationSucceeded and Ready.
    #[serde(default)]
    pub conditions: Conditions,
}
