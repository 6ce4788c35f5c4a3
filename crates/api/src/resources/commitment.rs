use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Unknown};

/// One Savings Plan, or some Reserved Instances of one type.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "davit.dev",
    version = "v1alpha1",
    kind = "Commitment",
    status = "CommitmentStatus",
    derive = "PartialEq",
    doc = "This cluster's share of a Savings Plan or of some Reserved Instances.",
    printcolumn = r#"{"name":"Used","type":"string","jsonPath":".status.utilization"}"#,
    printcolumn = r#"{"name":"End","type":"string","jsonPath":".spec.end"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct CommitmentSpec {
    /// A Savings Plan. Set either this or reservedInstances.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub savings_plan: Option<SavingsPlan>,
    /// Reserved Instances for Linux.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_instances: Option<ReservedInstances>,
    /// When its term ends, such as `2028-03-01` or `2028-03-01T09:00:00Z`. A date is one in UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<String>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// A share of a Savings Plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SavingsPlan {
    /// The US dollars an hour of the plan's commitment that are this cluster's.
    pub hourly_commitment: f64,
    /// By how many percent the plan's rates are below the on-demand prices.
    pub discount_percent: f64,
    /// The family of an EC2 Instance Savings Plan, such as `m6i`. Without it, any type is covered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_family: Option<String>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// Reserved Instances of one type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReservedInstances {
    /// Such as `m5.xlarge`.
    pub instance_type: String,
    /// How many of them are this cluster's.
    pub count: i32,
    /// The zone of zonal ones. Regional ones also cover the other sizes of their family.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// The effective US dollars an hour for each. Reports add it to the bill.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hourly_price: Option<f64>,
    /// Fields that are not known.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: Unknown,
}

/// Whether a commitment counts, and how much of it the nodes use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CommitmentStatus {
    /// The share of it that the cluster's nodes use, such as `80%`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utilization: Option<String>,
    /// ValidationSucceeded and Ready.
    #[serde(default)]
    pub conditions: Conditions,
}
