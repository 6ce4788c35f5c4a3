//! Splits the pods that need new nodes into parts that are packed one after another.
//!
//! The packer's work grows faster than its input, so pods that cannot share a node anyway are kept
//! from meeting in it: those of different pools, and those of different exclusive classes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::batch::PodSet;
use crate::index::{PoolId, ProfileSet};
use crate::model::{ExclusiveClass, Model};

/// Pods that may use overlapping pools pack better together, and do so up to this many sets of pools.
const MOST_PACKED_TOGETHER: usize = 8;

/// Pod sets that are packed together.
pub(super) struct Part {
    /// Their positions among all pod sets.
    pub(super) members: Vec<usize>,
    /// Whether they may be able to use the room that the nodes of earlier parts have left.
    pub(super) follows_others: bool,
}

/// The parts of the `chosen` pod sets, those with the least choice of nodes first.
pub(super) fn partition(model: &Model<'_>, pod_sets: &[PodSet], chosen: Vec<usize>) -> Vec<Part> {
    let pools_of = |pod_set: &PodSet| {
        let locations = pod_set
            .profiles
            .iter()
            .filter_map(|profile| model.profiles[profile].location);
        let mut pools: Vec<PoolId> = locations
            .map(|location| model.locations[location].pool)
            .collect();
        // The profiles of one pool are consecutive.
        pools.dedup();
        pools
    };
    let mut known: FxHashMap<&ProfileSet, Vec<PoolId>> = FxHashMap::default();
    for pod_set in chosen.iter().map(|index| &pod_sets[*index]) {
        known
            .entry(&pod_set.profiles)
            .or_insert_with(|| pools_of(pod_set));
    }
    let pool_sets: FxHashSet<&[PoolId]> = known.values().map(Vec::as_slice).collect();
    let mut seen = FxHashSet::default();
    let are_disjoint = pool_sets
        .iter()
        .flat_map(|pools| pools.iter())
        .all(|pool| seen.insert(*pool));
    let by_pools = are_disjoint || pool_sets.len() > MOST_PACKED_TOGETHER;

    let mut parts: FxHashMap<(&[PoolId], Option<ExclusiveClass>), Vec<usize>> =
        FxHashMap::default();
    for index in chosen {
        let pod_set = &pod_sets[index];
        let pools = if by_pools {
            known[&pod_set.profiles].as_slice()
        } else {
            &[]
        };
        let class = model.groups[model.variants[pod_set.members[0].0].group].exclusive_class;
        parts.entry((pools, class)).or_default().push(index);
    }
    let mut parts: Vec<_> = parts.into_iter().collect();
    parts.sort_unstable_by_key(|((pools, class), members)| {
        (class.is_none(), pools.len(), members[0])
    });
    let has_classes = parts.first().is_some_and(|((_, class), _)| class.is_some());
    let parts = parts.into_iter().map(|((_, class), members)| Part {
        members,
        follows_others: !are_disjoint || (has_classes && class.is_none()),
    });
    parts.collect()
}
