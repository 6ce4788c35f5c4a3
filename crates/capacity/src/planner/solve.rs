//! Which attempts at a plan are made, and which of them is kept.

use typed_index_collections::ti_vec;

use super::assign::TopologyCells;
use super::attempt::{attempt_with_retries, unplaced_by_priority};
use super::draft::DraftPlan;
use super::strategy::Strategy;
use crate::index::{GroupId, ProfileId, ProfileSet};
use crate::model::Model;
use crate::pack::Effort;
use crate::rng::Rng;
use crate::vector::Vector;

/// Plans of up to this many pods try up to [`VARIATIONS`] other choices of domains.
const SMALL_PLAN: u32 = 120;
const VARIATIONS: usize = 24;

/// The draft that places the most pods.
pub(super) fn solve<'m>(model: &'m Model<'m>) -> DraftPlan<'m> {
    let mut start = DraftPlan::new(model);
    start.fill_fixed_pools();
    let mut cells = TopologyCells::default();
    let mut best = attempt_with_retries(&start, &Strategy::default(), &mut cells);
    if best.draft.is_complete() && best.exhausted.is_empty() {
        return vary_domains(&start, best.draft, &mut cells);
    }
    if best.draft.is_complete() || best.exhausted.is_empty() || best.draft.budget.nodes_left == 0 {
        return best.draft;
    }
    for strategy in fallbacks(&start, &best.exhausted) {
        let other = attempt_with_retries(&start, &strategy, &mut cells);
        if unplaced_by_priority(&other.draft) < unplaced_by_priority(&best.draft) {
            best = other;
        }
        if best.draft.is_complete() {
            break;
        }
    }
    best.draft
}

/// In a small plan, which zone gets a spread's odd pod can decide whether a node is needed. This
/// tries other choices with quick packings, and packs the most promising one properly.
fn vary_domains<'m>(
    start: &DraftPlan<'m>,
    plain: DraftPlan<'m>,
    cells: &mut TopologyCells,
) -> DraftPlan<'m> {
    let model = start.model;
    let has_choice = |group: &GroupId| {
        let variant = &model.variants[model.groups[*group].variants.start];
        !variant.tallies.in_domains.is_empty()
    };
    let choosers: Vec<GroupId> = model.order.iter().copied().filter(has_choice).collect();
    let pods: u32 = plain.nodes.iter().map(|node| node.planned).sum();
    if choosers.is_empty() || pods > SMALL_PLAN || plain.launches().count() < 2 {
        return plain;
    }
    let rank = |draft: &DraftPlan<'_>| {
        let shares = draft.nodes.iter().flat_map(|node| &node.shares);
        let given_up = shares.map(|(variant, count)| {
            variant.steps_from(model.groups[model.variants[*variant].group].variants.start)
                * *count as usize
        });
        let unpriced = draft
            .launches()
            .filter(|(_, launch)| model.offerings[launch.offering].price.is_none())
            .count();
        let capped = draft
            .caps()
            .iter()
            .filter(|cap| cap.max_pods < cap.full)
            .count();
        (
            !draft.is_complete(),
            given_up.sum::<usize>(),
            unpriced,
            draft.cost(),
            capped,
        )
    };
    let mut rng = Rng(3);
    let mut best: Option<(Strategy, DraftPlan<'m>)> = None;
    for round in 0..VARIATIONS.min(6 * choosers.len()) {
        // The first rounds give all groups the same seed, and the later ones change one group's at
        // a time.
        let mut tie_break_seeds = ti_vec![round as u64; model.groups.len()];
        if let Some((strategy, _)) = best.as_ref().filter(|_| round >= 6) {
            tie_break_seeds.clone_from(&strategy.tie_break_seeds);
            tie_break_seeds[choosers[round % choosers.len()]] = rng.below(1 << 20) as u64;
        }
        let strategy = Strategy {
            tie_break_seeds,
            effort: Effort::Quick,
            ..Strategy::default()
        };
        let draft = attempt_with_retries(start, &strategy, cells).draft;
        if best
            .as_ref()
            .is_none_or(|best| rank(&draft) <= rank(&best.1))
        {
            best = Some((strategy, draft));
        }
    }
    let Some((strategy, quick)) = best else {
        return plain;
    };
    let thorough = attempt_with_retries(
        start,
        &Strategy {
            effort: Effort::Full,
            ..strategy
        },
        cells,
    )
    .draft;
    [thorough, quick].into_iter().fold(plain, |best, other| {
        if rank(&other) < rank(&best) {
            other
        } else {
            best
        }
    })
}

/// Strategies for when addresses or limits run out, the least drastic first.
fn fallbacks(start: &DraftPlan<'_>, exhausted: &[ProfileSet]) -> Vec<Strategy> {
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
        let tightest = tight.into_iter().min_by_key(|zone| {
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
