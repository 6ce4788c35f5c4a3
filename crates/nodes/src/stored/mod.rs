//! What the controller stores in the annotations of NodeClaims and pods, and in a ConfigMap. Every later release must read these
//! formats, so a field keeps its serialised name.

mod backoff;
mod disruption;
mod launch;
mod surge;

pub(crate) use backoff::StoredBackoff;
pub use disruption::Reason;
pub(crate) use disruption::{DisruptionState, PlannedDisruption};
pub(crate) use launch::{Launch, LaunchedInstance, TemplateVariant};
pub(crate) use surge::SurgeState;
