//! The pods that disruptions are moving, from the start of their node's drain until others have
//! been bound in their place. Losing this only has them evicted all at once.

use std::collections::BTreeMap;

use davit_capacity::{EvictionRank, PodGroup};
use jiff::{SignedDuration, Timestamp};

use crate::cluster::Key;

/// No pod waits longer than this after the latest drain began, since a replacement may never come.
const MOST_WAIT: SignedDuration = SignedDuration::from_secs(30);
/// The grace period of a StatefulSet's pod prolongs that wait by up to this much.
const MOST_SHUTDOWN: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub(crate) struct Evictions {
    pods: BTreeMap<Key, MovingPod>,
    /// When the wait for them ends.
    until: Timestamp,
}

struct MovingPod {
    workload: String,
    rank: EvictionRank,
    is_evicted: bool,
}

impl Evictions {
    /// Takes note of the pods that a drain is about to evict, each with its grace period.
    pub(crate) fn begin<'a>(
        &mut self,
        pods: impl Iterator<Item = (&'a Key, &'a PodGroup, SignedDuration)>,
        now: Timestamp,
    ) {
        if self.awaited_until(now).is_none() {
            *self = Self::default();
        }
        for (key, group, grace) in pods {
            let shutdown = match group.is_of_stateful_set() {
                true => grace.clamp(SignedDuration::ZERO, MOST_SHUTDOWN),
                false => SignedDuration::ZERO,
            };
            self.until = self.until.max(now + MOST_WAIT + shutdown);
            let moving = MovingPod {
                workload: group.workload.clone(),
                rank: group.pod.eviction_rank(),
                is_evicted: false,
            };
            self.pods.insert(key.clone(), moving);
        }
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
        let ranks = self.pods.values().map(|pod| pod.rank);
        let highest = ranks.max().filter(|_| now < self.until);
        move |key| (self.pods.get(key)).is_some_and(|pod| Some(pod.rank) < highest)
    }

    /// While some pods have not been replaced, when the wait for them ends. The cluster then has
    /// pods to come that no list shows.
    pub(crate) fn awaited_until(&self, now: Timestamp) -> Option<Timestamp> {
        (!self.pods.is_empty() && now < self.until).then_some(self.until)
    }
}
