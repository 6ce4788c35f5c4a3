//! One attempt at a plan: rounds of assigning, launching and repairing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::assign::Cells;
use super::bundle::bundle;
use super::layout::Layout;
use super::stock::Stock;
use super::strategy::Strategy;
use crate::bits::BitSet;

/// Rounds of assigning, launching and repairing in one attempt. The first is nearly always enough.
const ROUNDS: usize = 24;
/// Attempts that learn which domains the new nodes open.
const REHEARSALS: usize = 3;
/// Swaps that may be considered to fit the last few pods onto the present nodes.
const SQUEEZE_WORK: usize = 1_000_000;

/// What earlier attempts have shown.
struct Hindsight {
    /// By group: it cannot be placed on the present nodes without regard to the new ones.
    deferred: Vec<bool>,
    /// Sites that get new nodes.
    expected: BitSet,
}

pub(super) struct Attempt<'m> {
    pub(super) layout: Layout<'m>,
    /// Whether pods had to be taken back although nothing ran out.
    surprised: bool,
    /// The sites of pods for which addresses or limits ran out.
    pub(super) starved: Vec<BitSet>,
}

/// Waiting pods by falling priority: the lower the better.
pub(super) fn left_over(layout: &Layout<'_>) -> Vec<u64> {
    let mut by_priority = BTreeMap::new();
    for (group, waiting) in layout.model.input.pods.iter().zip(&layout.waiting) {
        *by_priority.entry(Reverse(group.pod.priority)).or_insert(0) += u64::from(*waiting);
    }
    by_priority.into_values().collect()
}

/// Attempts a strategy, and again with hindsight while new nodes upset pods that were placed before.
pub(super) fn rehearse<'m>(
    start: &Layout<'m>,
    strategy: &Strategy,
    cells: &mut Cells,
) -> Attempt<'m> {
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
        let mut parcels = Vec::with_capacity(model.order.len());
        for group in model.order.iter().copied() {
            let mut wanted = layout.waiting[group].min(progress.quotas[group]);
            for kind in progress.first_kinds[group]..model.groups[group].kinds.end {
                if wanted > 0 {
                    wanted -= layout.assign(kind, wanted, (cells, Some(&stock)), &mut parcels);
                }
            }
        }
        if let Some(squeezed) = layout.squeezed(&parcels, SQUEEZE_WORK) {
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
            let mut layout = layout
                .squeezed(&layout.loose_pods(), SQUEEZE_WORK)
                .unwrap_or(layout);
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
