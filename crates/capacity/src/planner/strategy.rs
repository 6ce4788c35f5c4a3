//! Which attempts at a plan are made, and which of them is kept.

use super::assign::Cells;
use super::attempt::{left_over, rehearse};
use super::layout::Layout;
use crate::bits::BitSet;
use crate::dice::Dice;
use crate::model::Model;
use crate::pack::Effort;
use crate::vector::Vector;

/// Plans of up to this many pods try up to [`VARIATIONS`] other choices of domains.
const SMALL_PLAN: u32 = 120;
const VARIATIONS: usize = 24;

/// How to go about an attempt. The default seeks the lowest price with every preference.
#[derive(Clone, Default)]
pub(super) struct Strategy {
    /// Drop all preferences.
    pub(super) plain: bool,
    /// Spare addresses and limits rather than money, for pods that are typically like this.
    pub(super) thrift: Option<Vector>,
    /// Launch for pods of higher priority first.
    pub(super) by_priority: bool,
    /// Launch nothing there, so that spread constraints do not count them.
    pub(super) shunned_zones: Vec<String>,
    /// By group, where not empty: decides between domains that are otherwise as good.
    pub(super) whims: Vec<u64>,
    pub(super) effort: Effort,
}

/// The layout that places the most pods.
pub(super) fn solve<'m>(model: &'m Model<'m>) -> Layout<'m> {
    let mut start = Layout::new(model);
    start.fill_fixed_pools();
    let mut cells = Cells::default();
    let mut best = rehearse(&start, &Strategy::default(), &mut cells);
    if best.layout.is_complete() && best.starved.is_empty() {
        return vary_domains(&start, best.layout, &mut cells);
    }
    if best.layout.is_complete() || best.starved.is_empty() || best.layout.budget.nodes_left == 0 {
        return best.layout;
    }
    for strategy in fallbacks(&start, &best.starved) {
        let other = rehearse(&start, &strategy, &mut cells);
        if left_over(&other.layout) < left_over(&best.layout) {
            best = other;
        }
        if best.layout.is_complete() {
            break;
        }
    }
    best.layout
}

/// In a small plan, which zone gets a spread's odd pod can decide whether a node is needed. This
/// tries other choices with quick packings, and packs the most promising one properly.
fn vary_domains<'m>(start: &Layout<'m>, plain: Layout<'m>, cells: &mut Cells) -> Layout<'m> {
    let model = start.model;
    let has_choice = |group: &usize| {
        let kind = &model.kinds[model.groups[*group].kinds.start];
        !kind.marks.wide.is_empty()
    };
    let choosers: Vec<usize> = model.order.iter().copied().filter(has_choice).collect();
    let pods: u32 = plain.berths.iter().map(|berth| berth.planned).sum();
    if choosers.is_empty() || pods > SMALL_PLAN || plain.launches().count() < 2 {
        return plain;
    }
    let merit = |layout: &Layout<'_>| {
        let shares = layout.berths.iter().flat_map(|berth| &berth.shares);
        let given_up = shares.map(|(kind, count)| {
            (kind - model.groups[model.kinds[*kind].group].kinds.start) * *count as usize
        });
        let unpriced = layout
            .launches()
            .filter(|(_, launch)| model.offers[launch.offer].price.is_none())
            .count();
        let capped = layout
            .caps()
            .iter()
            .filter(|cap| cap.max_pods < cap.full)
            .count();
        (
            !layout.is_complete(),
            given_up.sum::<usize>(),
            unpriced,
            layout.cost(),
            capped,
        )
    };
    let mut dice = Dice(3);
    let mut best: Option<(Strategy, Layout<'m>)> = None;
    for round in 0..VARIATIONS.min(6 * choosers.len()) {
        // First all groups lean the same way, then they change one at a time.
        let mut whims = vec![round as u64; model.groups.len()];
        if let Some((strategy, _)) = best.as_ref().filter(|_| round >= 6) {
            whims.clone_from(&strategy.whims);
            whims[choosers[round % choosers.len()]] = dice.below(1 << 20) as u64;
        }
        let strategy = Strategy {
            whims,
            effort: Effort::Quick,
            ..Strategy::default()
        };
        let layout = rehearse(start, &strategy, cells).layout;
        if best
            .as_ref()
            .is_none_or(|best| merit(&layout) <= merit(&best.1))
        {
            best = Some((strategy, layout));
        }
    }
    let Some((strategy, quick)) = best else {
        return plain;
    };
    let thorough = rehearse(
        start,
        &Strategy {
            effort: Effort::Full,
            ..strategy
        },
        cells,
    )
    .layout;
    [thorough, quick].into_iter().fold(plain, |best, other| {
        if merit(&other) < merit(&best) {
            other
        } else {
            best
        }
    })
}

/// Strategies for when addresses or limits run out, the least drastic first.
fn fallbacks(start: &Layout<'_>, starved: &[BitSet]) -> Vec<Strategy> {
    let model = start.model;
    let pods: f64 = model
        .input
        .pods
        .iter()
        .map(|group| f64::from(group.count))
        .sum();
    let mut typical = Vector::default();
    for (index, group) in model.input.pods.iter().enumerate() {
        typical.add(&model.strict(index).need, f64::from(group.count) / pods);
    }
    let plain = Strategy {
        plain: true,
        ..Strategy::default()
    };
    let thrifty = Strategy {
        thrift: Some(typical),
        ..plain.clone()
    };
    let mut strategies = Vec::new();
    strategies.extend((model.kinds.len() > model.groups.len()).then_some(plain));
    strategies.push(thrifty.clone());

    // A zone that ran out holds a spread back only if it has a node.
    let zone_of = |site: usize| Some(model.locations[model.sites[site].location?].zone.clone());
    let mut tight: Vec<String> = starved
        .iter()
        .filter_map(|sites| {
            let mut zones = sites.iter().filter_map(zone_of);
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
                shunned_zones: vec![zone.clone()],
                ..Strategy::default()
            });
            strategies.push(Strategy {
                shunned_zones: vec![zone],
                ..thrifty.clone()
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
            ..thrifty
        });
    }
    strategies
}
