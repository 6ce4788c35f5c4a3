//! The order in which a disruption evicts pods.
//!
//! kube-scheduler spreads the pods that reach it first over all nodes, and a large one that comes
//! late finds the free room in pieces. In a disruption davit chooses the order, so the pods that are
//! hardest to place go first and the small ones fill the gaps.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::{CPU, MEMORY, Pod, Share};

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

/// The batches in which the pods of these nodes are evicted, if `at_once` nodes are drained at a
/// time. The nodes with the highest ranks go first.
pub fn eviction_batches(
    nodes: &[impl AsRef<[Share]>],
    at_once: usize,
    rank: impl Fn(usize) -> EvictionRank,
) -> Vec<Vec<Share>> {
    let mut nodes: Vec<_> = nodes.iter().map(AsRef::as_ref).collect();
    nodes.sort_by_cached_key(|shares| Reverse(shares.iter().map(|own| rank(own.group)).max()));
    let mut batches = Vec::new();
    for together in nodes.chunks(at_once.max(1)) {
        let mut counts = BTreeMap::<_, BTreeMap<_, u32>>::new();
        for share in together.iter().copied().flatten() {
            let batch = counts.entry(rank(share.group)).or_default();
            *batch.entry(share.group).or_default() += share.count;
        }
        let share = |(group, count)| Share { group, count };
        let by_rank = counts.into_values().rev();
        batches.extend(by_rank.map(|batch| batch.into_iter().map(share).collect()));
    }
    batches
}
