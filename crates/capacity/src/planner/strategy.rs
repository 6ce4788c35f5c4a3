//! One attempt at a plan, and the further attempts that follow when pods are left over.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::assign::Cells;
use super::bundle::bundle;
use super::layout::Layout;
use super::stock::Stock;
use crate::bits::BitSet;
use crate::dice::Dice;
use crate::model::Model;
use crate::pack::Effort;
use crate::vector::Vector;

/// Rounds of assigning, launching and repairing in one attempt. The first is nearly always enough.
const ROUNDS: usize = 24;
/// Attempts that learn which domains the new nodes open.
const REHEARSALS: usize = 3;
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

/// What earlier attempts have shown.
struct Hindsight {
    /// By group: it cannot be placed on the present nodes without regard to the new ones.
    deferred: Vec<bool>,
    /// Sites that get new nodes.
    expected: BitSet,
}

struct Attempt<'m> {
    layout: Layout<'m>,
    /// Whether pods had to be taken back although nothing ran out.
    surprised: bool,
    /// The sites of pods for which addresses or limits ran out.
    starved: Vec<BitSet>,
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
        kind.marks.wide.iter().next().is_some()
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

/// Waiting pods by falling priority: the lower the better.
fn left_over(layout: &Layout<'_>) -> Vec<u64> {
    let mut by_priority = BTreeMap::new();
    for (group, waiting) in layout.model.input.pods.iter().zip(&layout.waiting) {
        *by_priority.entry(Reverse(group.pod.priority)).or_insert(0) += u64::from(*waiting);
    }
    by_priority.into_values().collect()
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

/// Attempts a strategy, and again with hindsight while new nodes upset pods that were placed before.
fn rehearse<'m>(start: &Layout<'m>, strategy: &Strategy, cells: &mut Cells) -> Attempt<'m> {
    let model = start.model;
    let mut hindsight = Hindsight {
        deferred: vec![false; model.groups.len()],
        expected: BitSet::empty(model.sites.len()),
    };
    let mut best = attempt(start, strategy, &mut hindsight, cells);
    for _ in 1..REHEARSALS {
        if !best.surprised {
            break;
        }
        let other = attempt(start, strategy, &mut hindsight, cells);
        if left_over(&other.layout) <= left_over(&best.layout) {
            best = other;
        }
    }
    best
}

fn attempt<'m>(
    start: &Layout<'m>,
    strategy: &Strategy,
    hindsight: &mut Hindsight,
    cells: &mut Cells,
) -> Attempt<'m> {
    let model = start.model;
    let first_kinds = model.groups.iter().map(|group| {
        if strategy.plain {
            group.strict()
        } else {
            group.kinds.start
        }
    });
    let mut progress = Progress {
        first_kinds: first_kinds.collect(),
        quotas: vec![u32::MAX; model.groups.len()],
    };
    let layout = seat_on_present_nodes(start, &progress, hindsight, cells);
    let mut attempt = Attempt {
        layout,
        surprised: false,
        starved: Vec::new(),
    };
    let layout = &mut attempt.layout;
    for round in 0..ROUNDS {
        if layout.is_complete() {
            break;
        }
        let before = (layout.waiting.clone(), progress.clone());
        let stock = Stock::new(layout, strategy);
        cells.whims.clone_from(&strategy.whims);
        layout.floors.fill(0);
        layout.open_domains(&stock, &hindsight.expected);
        let mut parcels = Vec::new();
        for group in model.order.iter().copied() {
            let mut wanted = layout.waiting[group].min(progress.quotas[group]);
            for kind in progress.first_kinds[group]..model.groups[group].kinds.end {
                if wanted > 0 {
                    wanted -= layout.assign(kind, wanted, (cells, Some(&stock)), &mut parcels);
                }
            }
        }
        if let Some(squeezed) = layout.squeezed(&parcels) {
            (*layout, parcels) = (squeezed, Vec::new());
        }
        let (parcels, lonely) = bundle(layout, &stock, parcels);
        for kind in lonely {
            let group = model.kinds[kind].group;
            progress.first_kinds[group] = progress.first_kinds[group]
                .max(kind + 1)
                .min(model.groups[group].strict());
        }
        let starved = layout.launch(parcels, stock, strategy);
        let launched = layout.sites_in_use();
        let assigned = layout.waiting.clone();
        for group in layout.repair() {
            if !starved.is_empty() {
                // Smaller steps keep the domains level while the room runs out.
                progress.quotas[group] = (before.0[group] - assigned[group])
                    .min(progress.quotas[group])
                    .div_ceil(2)
                    .max(1);
            } else if round == 0 {
                hindsight.deferred[group] = true;
                attempt.surprised = true;
            }
        }
        if attempt.surprised && round == 0 {
            hindsight.expected = launched;
        }
        attempt.starved.extend(starved);
        if (&layout.waiting, &progress) == (&before.0, &before.1) {
            break;
        }
    }
    // No more nodes will come, so spreads may now be measured against those that there are.
    if !layout.is_complete() {
        layout.recount();
        for group in model.order.iter().copied() {
            layout.seat_group(group, model.groups[group].strict(), cells);
        }
        layout.repair();
    }
    attempt
}

/// What the rounds of one attempt have learned, by group.
#[derive(Clone, PartialEq)]
struct Progress {
    /// The most demanding kind that is still worth trying.
    first_kinds: Vec<usize>,
    /// The most pods to try in one round.
    quotas: Vec<u32>,
}

/// Places what kube-scheduler would place with no new node. A group whose pods depend on each other
/// is placed whole or not at all, since its first pods would tie the hands of the rest.
fn seat_on_present_nodes<'m>(
    start: &Layout<'m>,
    progress: &Progress,
    hindsight: &mut Hindsight,
    cells: &mut Cells,
) -> Layout<'m> {
    let model = start.model;
    if start.berths.is_empty() {
        return start.clone();
    }
    let can_launch = model.input.pools.iter().any(|pool| pool.replicas.is_none());
    loop {
        let mut layout = start.clone();
        let mut settled = true;
        for group in model.order.iter().copied() {
            if hindsight.deferred[group] {
                continue;
            }
            layout.seat_group(group, progress.first_kinds[group], cells);
            let waiting = layout.waiting[group];
            if can_launch && waiting > 0 && model.is_entangled(group) {
                hindsight.deferred[group] = true;
                settled &= waiting == model.input.pods[group].count;
            }
        }
        if settled {
            let mut layout = layout.squeezed(&layout.loose_pods()).unwrap_or(layout);
            layout.repair();
            return layout;
        }
    }
}

impl Layout<'_> {
    /// Seats a group's waiting pods on the present nodes, dropping preferences as it must.
    fn seat_group(&mut self, group: usize, first_kind: usize, cells: &mut Cells) {
        for kind in first_kind..self.model.groups[group].kinds.end {
            if self.waiting[group] > 0 {
                self.assign(kind, self.waiting[group], (cells, None), &mut Vec::new());
            }
        }
    }
}
