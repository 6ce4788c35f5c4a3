//! A pod's wait for its successor, as it is stored on the pod.

use davit_api::Stored;
use davit_api::names::annotation;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The annotation `davit.dev/surge-state` of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct SurgeState {
    /// When the pod was detached from its ReplicaSet, for as long as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) since: Option<Timestamp>,
    /// How many pods of its Deployment were Ready then. As many others must be available before it
    /// goes.
    pub(crate) ready_pods: u32,
    /// How many of its successors were given up.
    pub(crate) failures: u32,
    /// No further successor is started before this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retry_at: Option<Timestamp>,
}

impl Stored for SurgeState {
    const ANNOTATION: &'static str = annotation::SURGE_STATE;
}
