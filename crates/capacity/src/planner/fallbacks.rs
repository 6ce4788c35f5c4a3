//! The strategies that are tried when the first attempt leaves pods unplaced or a spread collapsed.

use typed_index_collections::{TiVec, ti_vec};

use super::draft::DraftPlan;
use super::strategy::{DomainChoice, Strategy};
use crate::index::{CounterId, GroupId, ProfileId, ProfileSet};
use crate::model::{ConstraintKind, Counter, Model};
use crate::vector::Vector;

/// Strategies that place the targets of pod affinities with regard to the pods that follow them.
pub(super) fn for_affinities(model: &Model<'_>) -> Vec<Strategy> {
    let is_required = |counter: &Counter| counter.kind == ConstraintKind::Affinity && !counter.soft;
    if !model.counters.iter().any(is_required) {
        return Vec::new();
    }
    let allowed_profiles = profiles_that_suit_followers(model);
    let strategy = |scatter_affinity_targets| Strategy {
        domain_choice: DomainChoice {
            allowed_profiles: allowed_profiles.clone(),
            scatter_affinity_targets,
            ..DomainChoice::default()
        },
        ..Strategy::default()
    };
    let is_narrower =
        |group: GroupId| allowed_profiles[group] != model.required_variant(group).profiles;
    let confines = model.groups.keys().any(is_narrower);
    confines
        .then(|| strategy(false))
        .into_iter()
        .chain([strategy(true)])
        .collect()
}

/// For each group, the profiles near which the groups that follow it by affinity can run too. It
/// works backwards along each chain, and passes over a follower that would leave no profile.
fn profiles_that_suit_followers(model: &Model<'_>) -> TiVec<GroupId, ProfileSet> {
    let mut allowed: TiVec<GroupId, ProfileSet> = model
        .groups
        .keys()
        .map(|group| model.required_variant(group).profiles.clone())
        .collect();
    // For each affinity counter, the profiles that its followers could join.
    let mut wanted: TiVec<CounterId, Vec<ProfileSet>> = ti_vec![Vec::new(); model.counters.len()];
    for group in model.order.iter().rev().copied() {
        for profiles in model.groups[group]
            .counted_by
            .iter()
            .flat_map(|counter| &wanted[*counter])
        {
            let mut both = allowed[group].clone();
            both.intersect(profiles);
            if !both.is_empty() {
                allowed[group] = both;
            }
        }
        for counter in model
            .required_variant(group)
            .affinities
            .iter()
            .map(|affinity| affinity.counter)
        {
            let mut joinable = allowed[group].clone();
            if !model.counters[counter].per_node {
                let domains: Vec<_> = joinable
                    .iter()
                    .map(|profile| model.domain(counter, profile))
                    .collect();
                joinable = ProfileSet::from_fn(model.profiles.len(), |profile| {
                    domains.contains(&model.domain(counter, profile))
                });
            }
            if !wanted[counter].contains(&joinable) {
                wanted[counter].push(joinable);
            }
        }
    }
    allowed
}

/// Strategies for when addresses or limits run out, the least drastic first.
pub(super) fn for_scarcity(start: &DraftPlan<'_>, exhausted: &[ProfileSet]) -> Vec<Strategy> {
    let model = start.model;
    let pods: f64 = model
        .input
        .pods
        .iter()
        .map(|group| f64::from(group.count))
        .sum();
    let mut typical = Vector::default();
    for (index, group) in model.pods.iter_enumerated() {
        typical.add(
            &model.required_variant(index).need,
            f64::from(group.count) / pods,
        );
    }
    let plain = Strategy {
        ignore_preferences: true,
        ..Strategy::default()
    };
    let sparing = Strategy {
        spare_capacity_for: Some(typical),
        ..plain.clone()
    };
    let mut strategies = Vec::new();
    strategies.extend((model.variants.len() > model.groups.len()).then_some(plain));
    strategies.push(sparing.clone());

    // A zone that ran out holds a spread back only if it has a node.
    let zone_of = |profile: ProfileId| {
        Some(
            model.locations[model.profiles[profile].location?]
                .zone
                .clone(),
        )
    };
    let mut tight: Vec<String> = exhausted
        .iter()
        .filter_map(|profiles| {
            let mut zones = profiles.iter().filter_map(zone_of);
            zones
                .next()
                .filter(|first| zones.all(|zone| zone == *first))
        })
        .collect();
    tight.sort();
    tight.dedup();
    if model
        .counters
        .iter()
        .any(|counter| counter.is_spread() && !counter.per_node)
    {
        let tightest = tight.iter().cloned().min_by_key(|zone| {
            model
                .input
                .subnets
                .iter()
                .filter(|s| s.zone == *zone)
                .map(|s| u64::from(s.free))
                .sum::<u64>()
        });
        if let Some(zone) = tightest.filter(|_| !model.input.subnets.is_empty()) {
            strategies.push(Strategy {
                excluded_zones: vec![zone.clone()],
                ..Strategy::default()
            });
            strategies.push(Strategy {
                excluded_zones: vec![zone],
                ..sparing.clone()
            });
        }
        if tight.len() > 1 && tight.len() < model.zones.len() && !model.subnets.is_empty() {
            strategies.push(Strategy {
                excluded_zones: tight,
                ..Strategy::default()
            });
        }
    }
    if model
        .input
        .pods
        .iter()
        .any(|group| group.pod.priority != model.input.pods[0].pod.priority)
    {
        strategies.push(Strategy {
            by_priority: true,
            ..sparing
        });
    }
    strategies
}
