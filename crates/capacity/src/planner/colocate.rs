//! Ties pods that must share a node into pod sets that the packer cannot split.

use super::available::AvailableOfferings;
use super::batch::PodSet;
use super::budget::largest;
use super::draft::DraftPlan;
use crate::index::VariantId;
use crate::model::{ConstraintKind, Counter, Model, RequiredAffinity};

/// Joins each pod set that has an affinity over the hostname to the sets that the affinity selects.
/// Also returns the variants of the pods whose affinity could not be met.
pub(super) fn colocate(
    draft: &DraftPlan<'_>,
    available: &AvailableOfferings,
    pod_sets: Vec<PodSet>,
) -> (Vec<PodSet>, Vec<VariantId>) {
    let model = draft.model;
    let ties = |counter: &Counter| counter.per_node && counter.kind == ConstraintKind::Affinity;
    if !model.counters.iter().any(ties) {
        return (pod_sets, Vec::new());
    }
    let mut colocated: Vec<PodSet> = Vec::new();
    let mut unmet = Vec::new();
    for mut pod_set in pod_sets {
        let variant = pod_set.members[0].0;
        let affinities = model.variants[variant]
            .affinities
            .iter()
            .filter(|affinity| model.counters[affinity.counter].per_node);
        let affinities: Vec<RequiredAffinity> = affinities.copied().collect();
        if affinities.is_empty() {
            colocated.push(pod_set);
            continue;
        }
        // An affinity that selects a DaemonSet's pod is met on every node that runs it.
        let mut served = pod_set.profiles.clone();
        served.retain(|profile| {
            affinities
                .iter()
                .all(|affinity| model.daemons_count(affinity.counter, profile))
        });
        if available.best(&served, &pod_set.need).is_some() {
            colocated.push(PodSet {
                profiles: served,
                ..pod_set
            });
            continue;
        }
        let counted = |target: &PodSet, affinity: &RequiredAffinity| {
            target.tallies.get(affinity.counter).count > 0
        };
        let unseen = |c: &RequiredAffinity| {
            c.selects_self
                && draft.topology[c.counter].total == 0
                && !colocated.iter().any(|b| counted(b, c))
        };
        if affinities.iter().all(unseen) {
            colocated.push(PodSet {
                count: 1,
                ..pod_set.clone()
            });
            pod_set.count -= 1;
        }
        let is_target = |target: &PodSet| {
            target.count > 0 && affinities.iter().all(|affinity| counted(target, affinity))
        };
        // Each target first gets an even share of the followers, and then as many as it can take.
        let targets: u32 = colocated
            .iter()
            .filter(|target| is_target(target))
            .map(|target| target.count)
            .sum();
        for most in [pod_set.count.div_ceil(targets.max(1)), u32::MAX] {
            for index in 0..colocated.len() {
                while pod_set.count > 0 && is_target(&colocated[index]) {
                    let Some(joined) = join(model, available, &colocated[index], &pod_set, most)
                    else {
                        break;
                    };
                    colocated[index].count -= joined.count;
                    pod_set.count -=
                        joined.count * joined.members.last().map_or(0, |member| member.1);
                    colocated.push(joined);
                }
            }
        }
        if pod_set.count > 0 {
            unmet.push(variant);
        }
    }
    colocated.retain(|pod_set| pod_set.count > 0);
    (colocated, unmet)
}

/// Copies of `target` that each have up to `most` pods of `follower` added, if a node can hold one.
fn join(
    model: &Model<'_>,
    available: &AvailableOfferings,
    target: &PodSet,
    follower: &PodSet,
    most: u32,
) -> Option<PodSet> {
    let with = |followers: u32| {
        let mut joined = target.clone();
        joined.members.push((follower.members[0].0, followers));
        joined.need.add(&follower.need, followers.into());
        joined.tallies.add(&follower.tallies, followers);
        joined.profiles.intersect(&follower.profiles);
        joined
            .profiles
            .retain(|profile| joined.tallies.room(&model.daemons[profile].tallies.on_node) > 0);
        joined.count = target.count.min(follower.count / followers);
        joined
    };
    let fits = |followers: u32| {
        let joined = with(followers);
        available.best(&joined.profiles, &joined.need).is_some()
    };
    Some(largest(0, most.min(follower.count), fits))
        .filter(|followers| *followers > 0)
        .map(with)
}
