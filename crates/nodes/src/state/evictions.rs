//! The pods that disruptions are moving, from the start of their node's drain until others have
//! been bound in their place. Losing this only has them evicted all at once.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_capacity::{EvictionRank, PodGroup};
use jiff::Timestamp;

use crate::cluster::Key;

/// A pod holds others up for at most this long, since nothing may ever come in its place.
const MOST_WAIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Evictions {
    pods: BTreeMap<Key, MovingPod>,
}

struct MovingPod {
    workload: String,
    rank: EvictionRank,
    is_evicted: bool,
    until: Timestamp,
}

impl Evictions {
    /// Takes note of the pods that a drain is about to evict.
    pub(crate) fn begin<'a>(
        &mut self,
        pods: impl Iterator<Item = &'a (Key, PodGroup)>,
        now: Timestamp,
    ) {
        self.pods.retain(|_, pod| now < pod.until);
        self.pods.extend(pods.map(|(key, group)| {
            let moving = MovingPod {
                workload: group.workload.clone(),
                rank: group.pod.eviction_rank(),
                is_evicted: false,
                until: now + MOST_WAIT,
            };
            (key.clone(), moving)
        }));
    }

    /// Takes note of a pod that is being deleted, or has gone.
    pub(crate) fn observe_leaving(&mut self, key: &Key) {
        if let Some(pod) = self.pods.get_mut(key) {
            pod.is_evicted = true;
        }
    }

    /// Takes a pod that has just been bound for the replacement of an evicted one of its workload.
    pub(super) fn observe_binding(&mut self, workload: &str) {
        let mut pods = self.pods.iter();
        let replaced = pods.find(|(_, pod)| pod.is_evicted && pod.workload == workload);
        if let Some(key) = replaced.map(|(key, _)| key.clone()) {
            self.pods.remove(&key);
        }
    }

    /// A pod whose eviction was refused holds up no other, and waits for none.
    pub(crate) fn forget(&mut self, key: &Key) {
        self.pods.remove(key);
    }

    /// Whether this is one of the pods, and its eviction has not been asked for.
    pub(crate) fn is_to_come(&self, key: &Key) -> bool {
        self.pods.get(key).is_some_and(|pod| !pod.is_evicted)
    }

    /// Says of a pod whether it must wait until others of a higher rank have been replaced.
    pub(crate) fn waits(&self, now: Timestamp) -> impl Fn(&Key) -> bool {
        let current = self.pods.values().filter(|pod| now < pod.until);
        let highest = current.map(|pod| pod.rank).max();
        move |key| {
            (self.pods.get(key)).is_some_and(|pod| now < pod.until && Some(pod.rank) < highest)
        }
    }

    /// While some pods have not been replaced, when the wait for them ends. The cluster then has
    /// pods to come that no list shows.
    pub(crate) fn awaited_until(&self, now: Timestamp) -> Option<Timestamp> {
        let ends = self.pods.values().map(|pod| pod.until);
        ends.max().filter(|until| now < *until)
    }
}
