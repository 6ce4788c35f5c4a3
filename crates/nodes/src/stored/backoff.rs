//! The back-off of launches, as it is kept across restarts.

use davit_api::inventory::Published;
use serde::{Deserialize, Serialize};

use crate::backoff::{FailingOfferings, WorkloadBackoff};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredBackoff {
    /// A digest of the pools and classes that the failures happened under.
    pub(crate) settings: String,
    pub(crate) workloads: WorkloadBackoff,
    pub(crate) offerings: FailingOfferings,
}

impl Published for StoredBackoff {
    const NAME: &'static str = "davit-backoff";
}
