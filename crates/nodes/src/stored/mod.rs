//! What the controller stores in the annotations of NodeClaims. Every later release must read these
//! formats, so a field keeps its serialised name.

mod disruption;
mod launch;

pub use disruption::Reason;
pub(crate) use disruption::{DisruptionState, PlannedDisruption};
pub(crate) use launch::{Launch, LaunchedInstance, TemplateVariant};
