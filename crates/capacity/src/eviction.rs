//! The order in which a disruption evicts pods.
//!
//! kube-scheduler spreads the pods that reach it first over all nodes, and a large one that comes
//! late finds the free room in pieces. In a disruption davit chooses the order, so the pods that are
//! hardest to place go first and the small ones fill the gaps.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::{CPU, MEMORY, Pod, PodGroup, Share};

/// A pod that only some nodes can take ranks with pods of so many times its size.
const CONSTRAINED_FACTOR: u128 = 8;

/// How hard a pod is to place. Pods of a higher rank are evicted first, and those of one rank together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EvictionRank(u32);

impl Pod {
    /// When it is evicted, among the pods of the nodes that are drained together. A core weighs as
    /// much as 4 GiB, and twice the size is two ranks higher.
    pub fn eviction_rank(&self) -> EvictionRank {
        let size = self.requests.get(CPU).max(self.requests.get(MEMORY) >> 22);
        let is_constrained = self.spread.iter().any(|own| own.required)
            || !self.anti_affinity.is_empty()
            || !self.volume_affinity.is_empty()
            || !self.host_ports.is_empty();
        let factor = if is_constrained {
            CONSTRAINED_FACTOR
        } else {
            1
        };
        let weight = u128::from(size.max(1).unsigned_abs()) * factor;
        EvictionRank(weight.saturating_mul(weight).ilog2())
    }
}

/// What the order of eviction needs to know of a group of pods.
#[derive(Clone, Copy, Debug)]
pub struct Eviction {
    /// Their rank.
    pub rank: EvictionRank,
    /// Whether they keep to it.
    pub pace: EvictionPace,
}

impl Eviction {
    /// That of pods which get no successors.
    pub fn of(group: &PodGroup, has_budget: bool) -> Self {
        Self {
            rank: group.pod.eviction_rank(),
            pace: match has_budget || group.is_of_stateful_set() {
                true => EvictionPace::OneByOne,
                false => EvictionPace::ByRank,
            },
        }
    }
}

/// When the replacements of a group's pods reach kube-scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionPace {
    /// When it is their rank's turn.
    ByRank,
    /// Before all others, since they get successors before the drain begins.
    Successors,
    /// One at its rank's turn, and the rest after all others. A PodDisruptionBudget may let only one
    /// go, and a StatefulSet makes the next pod once the last one is Ready.
    OneByOne,
}

/// The steps of a drain, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Successors,
    Rank(Reverse<EvictionRank>),
    Late,
}

/// The batches in which the pods of these nodes are evicted, if `at_once` nodes are drained at a
/// time. The nodes with the highest ranks go first.
pub fn eviction_batches(
    nodes: &[impl AsRef<[Share]>],
    at_once: usize,
    of_group: impl Fn(usize) -> Eviction,
) -> Vec<Vec<Share>> {
    let mut nodes: Vec<_> = nodes.iter().map(AsRef::as_ref).collect();
    nodes.sort_by_cached_key(|shares| {
        Reverse(shares.iter().map(|own| of_group(own.group).rank).max())
    });
    let mut batches = Vec::new();
    for together in nodes.chunks(at_once.max(1)) {
        let mut counts = BTreeMap::<_, u32>::new();
        for share in together.iter().copied().flatten() {
            *counts.entry(share.group).or_default() += share.count;
        }
        let mut steps = BTreeMap::<_, Vec<_>>::new();
        for (group, count) in counts {
            let Eviction { rank, pace } = of_group(group);
            let (step, on_time) = match pace {
                EvictionPace::ByRank => (Step::Rank(Reverse(rank)), count),
                EvictionPace::Successors => (Step::Successors, count),
                EvictionPace::OneByOne => (Step::Rank(Reverse(rank)), count.min(1)),
            };
            for (step, count) in [(step, on_time), (Step::Late, count - on_time)] {
                if count > 0 {
                    steps.entry(step).or_default().push(Share { group, count });
                }
            }
        }
        batches.extend(steps.into_values());
    }
    batches
}
