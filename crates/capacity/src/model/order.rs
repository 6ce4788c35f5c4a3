//! The order in which groups are placed.

use std::cmp::Reverse;

use typed_index_collections::{TiSlice, TiVec, ti_vec};

use super::counters::{ConstraintKind, Counter};
use super::variants::{Group, PodVariant};
use crate::PodGroup;
use crate::index::{CounterId, GroupId, VariantId};
use crate::tallies::Tallies;

/// The groups that have pods. A group comes after those that its affinity selects. Otherwise higher
/// priority goes first, then the group with fewer feasible profiles, then the one with larger pods.
pub(super) fn placement_order(
    pods: &TiSlice<GroupId, PodGroup>,
    groups: &TiSlice<GroupId, Group>,
    variants: &TiSlice<VariantId, PodVariant>,
    counters: &TiSlice<CounterId, Counter>,
) -> Vec<GroupId> {
    let mut order: Vec<GroupId> = pods.keys().filter(|group| pods[*group].count > 0).collect();
    order.sort_by_cached_key(|id| {
        let (group, waiting) = (&groups[*id], &pods[*id]);
        let variant = &variants[group.required_variant()];
        (
            group.affinity_depth,
            Reverse(waiting.pod.priority),
            variant.profiles.len(),
            !group.depends_on_other_pods(counters),
            variant.tallies.on_node.room(&Tallies::default()),
            Reverse(variant.size() as u64),
            &waiting.workload,
        )
    });
    order
}

/// What the search for depths knows of one affinity counter.
#[derive(Clone, Default)]
struct Affinity {
    /// The groups that have this affinity, and still wait for its depth.
    followers: Vec<GroupId>,
    /// How many of the groups that it selects have no depth yet.
    undecided: usize,
    /// One more than the greatest depth among those that have one.
    depth: usize,
}

/// For each group, the length of the longest chain of affinities from it to other pending groups.
/// This is a topological sort. A cycle is broken at a preferred affinity, if it has one.
pub(super) fn affinity_depths(
    groups: &TiSlice<GroupId, Group>,
    counters: &TiSlice<CounterId, Counter>,
    pods: &TiSlice<GroupId, PodGroup>,
) -> TiVec<GroupId, usize> {
    let is_affinity = |counter: &CounterId| counters[*counter].kind == ConstraintKind::Affinity;
    let wanted = |group: GroupId| {
        groups[group]
            .constraints
            .iter()
            .map(|constraint| constraint.counter)
            .filter(is_affinity)
    };
    // A group does not wait for itself, nor for others that have the same affinity.
    let provided = |group: GroupId| {
        let counting = groups[group].counted_by.iter().copied().filter(is_affinity);
        counting.filter(move |counter| wanted(group).all(|own| own != *counter))
    };
    let mut affinities: TiVec<CounterId, Affinity> = ti_vec![Affinity::default(); counters.len()];
    let mut awaited: TiVec<GroupId, usize> = ti_vec![0; groups.len()];
    let mut depths: TiVec<GroupId, usize> = ti_vec![0; groups.len()];
    let pending = || pods.keys().filter(|group| pods[*group].count > 0);
    for group in pending() {
        provided(group).for_each(|counter| affinities[counter].undecided += 1);
        for counter in wanted(group) {
            affinities[counter].followers.push(group);
            awaited[group] += 1;
        }
    }
    let mut ready: Vec<GroupId> = pending().filter(|group| awaited[*group] == 0).collect();
    let mut decided: Vec<CounterId> = counters
        .keys()
        .filter(is_affinity)
        .filter(|counter| affinities[*counter].undecided == 0)
        .collect();
    let mut cycle_breakers: Vec<CounterId> = counters.keys().filter(is_affinity).collect();
    // They are taken from the end: preferred affinities first, then in the order of the input.
    cycle_breakers.sort_by_key(|counter| (counters[*counter].soft, Reverse(*counter)));
    loop {
        while let Some(group) = ready.pop() {
            for counter in provided(group) {
                let affinity = &mut affinities[counter];
                affinity.depth = affinity.depth.max(depths[group] + 1);
                affinity.undecided -= 1;
                decided.extend((affinity.undecided == 0).then_some(counter));
            }
        }
        let Some(counter) = decided.pop().or_else(|| cycle_breakers.pop()) else {
            return depths;
        };
        for group in std::mem::take(&mut affinities[counter].followers) {
            depths[group] = depths[group].max(affinities[counter].depth);
            awaited[group] -= 1;
            ready.extend((awaited[group] == 0).then_some(group));
        }
    }
}
