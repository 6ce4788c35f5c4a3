//! Relaxes preferences: each group of pending pods has variants with fewer and fewer of them.

use std::ops::Range;

use typed_index_collections::{TiSlice, TiVec};

use super::constraints::CounterRegistry;
use super::counters::{Constraint, ConstraintKind, Constraints, Counter, CounterIds, PodTallies};
use super::exclusive::ExclusiveClass;
use super::profiles::ProfileFilter;
use crate::Pod;
use crate::index::{CounterId, GroupId, ProfileSet, VariantId};
use crate::vector::{MEMORY_BYTES, MILLICORES, Vector};

/// Only this many of a pod's preferences are tried, those with the highest weights.
const MOST_PREFERENCES: usize = 8;

/// A pod affinity term: the pod must go to a node or domain in which this counter counts a pod.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct RequiredAffinity {
    pub(crate) counter: CounterId,
    /// Whether the term selects the pod itself. kube-scheduler then lets the first such pod go
    /// anywhere.
    pub(crate) selects_self: bool,
}

/// The pods of one group, with some of their preferences treated as requirements.
pub(crate) struct PodVariant {
    pub(crate) group: GroupId,
    pub(crate) need: Vector,
    pub(crate) profiles: ProfileSet,
    pub(crate) tallies: PodTallies,
    pub(crate) affinities: Vec<RequiredAffinity>,
}

impl PodVariant {
    /// One figure for how large a pod is. A core costs about as much as 8 GiB.
    pub(crate) fn size(&self) -> f64 {
        self.need[MILLICORES] + self.need[MEMORY_BYTES] / 8e6
    }

    /// Whether its pods can move between nodes freely: they have no pod affinity, and no constraint
    /// over domains counts or limits them.
    pub(crate) fn is_independent(&self) -> bool {
        self.affinities.is_empty() && self.tallies.in_domains.is_empty()
    }
}

/// A group of waiting pods.
pub(crate) struct Group {
    /// Its variants, from the one with all preferences to the one with none.
    pub(crate) variants: Range<VariantId>,
    pub(crate) constraints: Constraints,
    /// The counters that count its pods.
    pub(crate) counted_by: CounterIds,
    /// The length of the longest chain of pod affinities from it to other pending groups.
    pub(crate) affinity_depth: usize,
    /// Set if it shares no node with the pods of other such classes.
    pub(crate) exclusive_class: Option<ExclusiveClass>,
}

impl Group {
    /// Whether a required spread or affinity makes its pods depend on where others are.
    pub(super) fn depends_on_other_pods(&self, counters: &TiSlice<CounterId, Counter>) -> bool {
        let mut own = self
            .constraints
            .iter()
            .map(|constraint| counters[constraint.counter]);
        own.any(|counter| {
            !counter.soft && (counter.is_spread() || counter.kind == ConstraintKind::Affinity)
        })
    }

    /// The variant with only what is required.
    pub(crate) fn required_variant(&self) -> VariantId {
        self.variants.end.previous()
    }
}

/// A preference of a pod, in the form that it takes when it is treated as a requirement.
enum Preference {
    Profiles(ProfileSet),
    Constraint(Constraint),
}

/// Adds the variants of one group, the most demanding first.
pub(super) fn add_variants<'a>(
    variants: &mut TiVec<VariantId, PodVariant>,
    (index, group): (GroupId, &Group),
    (pod, need): (&'a Pod, Vector),
    counters: &CounterRegistry<'a>,
    filter: &mut ProfileFilter<'_, 'a>,
) {
    let admitted = filter.admitted(pod);
    let is_soft = |counter: CounterId| counters.counters[counter].soft;
    let variant = |preferences: &[(i32, Preference)], counted_by: &[CounterId]| {
        let mut profiles = admitted.clone();
        let mut constraints: Constraints = group
            .constraints
            .iter()
            .copied()
            .filter(|constraint| !is_soft(constraint.counter))
            .collect();
        for (_, preference) in preferences {
            match preference {
                Preference::Profiles(preferred) => profiles.intersect(preferred),
                Preference::Constraint(constraint) => constraints.push(*constraint),
            }
        }
        // A pod that has given up a preference is not counted for it either, so that it does not
        // hold back the pods of its group that still follow it.
        let follows = |constraints: &[Constraint], counter: CounterId| {
            constraints
                .iter()
                .any(|constraint| constraint.counter == counter)
        };
        let is_counted = |counter: &CounterId| {
            follows(&constraints, *counter) || !follows(&group.constraints, *counter)
        };
        let counted_by: CounterIds = counted_by.iter().copied().filter(is_counted).collect();
        let mut affinities = Vec::new();
        for constraint in &constraints {
            let counter = counters.counters[constraint.counter];
            if counter.kind == ConstraintKind::Affinity {
                affinities.push(RequiredAffinity {
                    counter: constraint.counter,
                    selects_self: counted_by.contains(&constraint.counter),
                });
            }
            if counter.kind != ConstraintKind::AntiAffinity && !counter.per_node {
                profiles.retain(|profile| {
                    counters.domain_maps[counter.domain_map].domain[profile].is_some()
                });
            }
        }
        PodVariant {
            group: index,
            need,
            profiles,
            tallies: counters.pod_tallies(&counted_by, constraints.iter()),
            affinities,
        }
    };

    let preferences = preferences(pod, group, &admitted, counters, filter);
    // Preferences are given up from the lowest weight upwards. The highest may be the ones that
    // cannot be met, so the variants that give up those first are tried too.
    let count = preferences.len();
    let mut choices: Vec<_> = (1..=count)
        .rev()
        .map(|end| 0..end)
        .chain((1..count).map(|start| start..count))
        .collect();
    choices.sort_by_key(|choice| {
        -preferences[choice.clone()]
            .iter()
            .map(|preference| i64::from(preference.0))
            .sum::<i64>()
    });
    let with_preferences = choices
        .into_iter()
        .map(|choice| variant(&preferences[choice], &group.counted_by));
    variants.extend(with_preferences.filter(|variant| !variant.profiles.is_empty()));
    // The last variant also ignores the preferences of other pods.
    let counted_by_required: CounterIds = group
        .counted_by
        .iter()
        .copied()
        .filter(|c| !is_soft(*c))
        .collect();
    if counted_by_required.len() < group.counted_by.len() {
        variants.push(variant(&[], &group.counted_by));
    }
    variants.push(variant(&[], &counted_by_required));
}

/// The pod's preferences with their weights, the heaviest first.
fn preferences<'a>(
    pod: &'a Pod,
    group: &Group,
    admitted: &ProfileSet,
    counters: &CounterRegistry<'a>,
    filter: &ProfileFilter<'_, 'a>,
) -> Vec<(i32, Preference)> {
    let preferred = pod.preferred_nodes.iter().map(|p| {
        (
            p.weight,
            filter.matching(|profile| profile.matches(&p.term)),
        )
    });
    // kube-scheduler weighs taints half as much again as node affinity.
    let untainted = filter.any_prefer_no_schedule.then(|| {
        (
            150,
            filter.matching(|profile| profile.prefer_no_schedule_taints(pod) == 0),
        )
    });
    let of_profiles = preferred
        .chain(untainted)
        .filter_map(|(weight, mut profiles)| {
            profiles.intersect(admitted);
            (!profiles.is_empty() && profiles != *admitted)
                .then_some((weight, Preference::Profiles(profiles)))
        });
    let soft_constraints = group
        .constraints
        .iter()
        .filter(|constraint| counters.counters[constraint.counter].soft);
    let mut preferences: Vec<_> = of_profiles
        .chain(
            soft_constraints
                .map(|constraint| (constraint.weight, Preference::Constraint(*constraint))),
        )
        .collect();
    preferences.sort_by_key(|preference| std::cmp::Reverse(preference.0));
    preferences.truncate(MOST_PREFERENCES);
    preferences
}
