//! A node's part in moves, as it is stored on its claim.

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Mark {
    /// The move that takes this node away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leaving: Option<Leaving>,
    /// The id of the move that this node was launched for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) launched_for: Option<String>,
    /// Its pods are not moved to save money before this.
    #[serde(rename = "restUntil", skip_serializing_if = "Option::is_none")]
    pub(crate) rest_until: Option<Timestamp>,
    /// How many of its moves were called off.
    pub(crate) failures: u32,
    /// The cluster's load when a move around this node went otherwise than planned.
    /// Until the load has fallen, it takes part only in moves that cannot.
    #[serde(rename = "waryAtLoad", skip_serializing_if = "Option::is_none")]
    pub(crate) wary_at_load: Option<i64>,
    /// When EC2 ends the instance, drained or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deadline: Option<Timestamp>,
}

impl Stored for Mark {
    const ANNOTATION: &'static str = annotation::DISRUPTION;
}

/// The same on every node that one move takes away.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Leaving {
    pub(crate) id: String,
    pub(crate) reason: Reason,
    pub(crate) since: Timestamp,
    /// How many nodes it takes away.
    pub(crate) nodes: usize,
    /// How many claims are launched for it.
    pub(crate) replacements: usize,
}
