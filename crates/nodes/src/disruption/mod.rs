//! Removes and replaces nodes.

mod budget;
mod drift;
mod keep;
mod record;

pub(crate) use budget::allowed;
pub(crate) use drift::{drift, is_expired, is_fixed};
pub(crate) use keep::{Keep, blocker};
pub(crate) use record::Mark;
