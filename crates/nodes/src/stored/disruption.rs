//! A node's part in disruptions, as it is stored on its claim.

use davit_api::names::annotation;
use davit_api::{DisruptionReason, Stored};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Why nodes are moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    /// They have no pods but those of DaemonSets.
    Empty,
    /// They are older than `expireAfter`.
    Expired,
    /// They are not what their pool or class would launch now.
    Drifted,
    /// Their pods can run elsewhere for less.
    Underutilized,
}

impl Reason {
    /// As events, metrics and budgets spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Expired => "Expired",
            Self::Drifted => "Drifted",
            Self::Underutilized => "Underutilized",
        }
    }

    pub(crate) fn explanation(self) -> &'static str {
        match self {
            Self::Empty => "it is empty",
            Self::Expired => "it is older than expireAfter",
            Self::Drifted => "it is not what its pool would launch now",
            Self::Underutilized => "its pods can run elsewhere for less",
        }
    }

    /// No budget governs expiry.
    pub(crate) fn budgeted(self) -> Option<DisruptionReason> {
        match self {
            Self::Empty => Some(DisruptionReason::Empty),
            Self::Expired => None,
            Self::Drifted => Some(DisruptionReason::Drifted),
            Self::Underutilized => Some(DisruptionReason::Underutilized),
        }
    }
}

/// A node's part in disruptions, in the annotation `davit.dev/disruption` of its claim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct DisruptionState {
    /// The disruption that takes this node away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leaving: Option<PlannedDisruption>,
    /// Since when the node is closed to new pods, so that its pods' successors start elsewhere.
    /// Its disruption can still be cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) surging_since: Option<Timestamp>,
    /// The id of the disruption that this node was launched for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) launched_for: Option<String>,
    /// Its pods are not moved to save money before this.
    #[serde(rename = "restUntil", skip_serializing_if = "Option::is_none")]
    pub(crate) cooldown_until: Option<Timestamp>,
    /// The cooldown holds back no consolidation while the cluster's load is below this.
    #[serde(rename = "restAboveLoad", skip_serializing_if = "Option::is_none")]
    pub(crate) cooldown_above_load: Option<i64>,
    /// How many of its disruptions were cancelled.
    pub(crate) failures: u32,
    /// The cluster's load when kube-scheduler placed the pods of a disruption around this node
    /// otherwise than planned. Until the load has fallen, the node takes part only in disruptions
    /// whose pods fit under any placement.
    #[serde(rename = "waryAtLoad", skip_serializing_if = "Option::is_none")]
    pub(crate) mispredicted_at_load: Option<i64>,
    /// When EC2 ends the instance, drained or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deadline: Option<Timestamp>,
}

impl DisruptionState {
    pub(crate) fn is_surging(&self) -> bool {
        self.leaving.is_some() && self.surging_since.is_some()
    }
}

impl Stored for DisruptionState {
    const ANNOTATION: &'static str = annotation::DISRUPTION;
}

/// The same on every node that one disruption takes away.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PlannedDisruption {
    pub(crate) id: String,
    pub(crate) reason: Reason,
    pub(crate) since: Timestamp,
    /// How many nodes it takes away.
    pub(crate) nodes: usize,
    /// How many claims are launched for it.
    pub(crate) replacements: usize,
}
