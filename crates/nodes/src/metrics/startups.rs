//! How long pods take from their creation until they are first Ready.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use crate::cluster::{Change, Kind, Object};
use crate::state::has_started;

/// The UIDs of the pods that have been seen Pending, and not Ready since.
#[derive(Default)]
pub(super) struct Startups(HashSet<String>);

impl Startups {
    /// Returns how long a pod took, if this change is its first to Ready.
    pub(super) fn follow(&mut self, change: &Change, now: Timestamp) -> Option<SignedDuration> {
        match change {
            // A list does not say which pods have gone meanwhile.
            Change::Listing(Kind::Pod) => self.0.clear(),
            Change::Deleted(target) => drop(self.0.remove(&target.uid)),
            Change::Applied(Object::Pod(pod)) if !has_started(pod) => self.0.extend(pod.uid()),
            Change::Applied(Object::Pod(pod)) => {
                let conditions = pod.status.iter().flat_map(|status| &status.conditions);
                let is_unready =
                    (conditions.flatten()).any(|c| c.type_ == "Ready" && c.status != "True");
                if !is_unready && self.0.remove(pod.metadata.uid.as_ref()?) {
                    return Some(now.duration_since(pod.creation_timestamp()?.0));
                }
            }
            _ => {}
        }
        None
    }
}
