//! One attempt at a plan: rounds of assigning, launching and repairing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use typed_index_collections::{TiVec, ti_vec};

use super::assign::TopologyCells;
use super::available::AvailableOfferings;
use super::colocate::colocate;
use super::draft::DraftPlan;
use super::strategy::Strategy;
use crate::index::{GroupId, ProfileSet, VariantId, between};

/// Rounds of assigning, launching and repairing in one attempt. The first is nearly always enough.
const ROUNDS: usize = 24;
/// How often one strategy is attempted. Each retry knows which domains the last try's nodes opened.
const MOST_TRIES: usize = 3;
/// Swaps that may be considered to fit the last few pods onto the existing nodes.
const REARRANGE_WORK: usize = 1_000_000;

/// What a retry knows from the earlier tries of the same strategy.
struct RetryHints {
    /// The groups that must not be placed on existing nodes until the new nodes are known.
    deferred: TiVec<GroupId, bool>,
    /// The profiles that had nodes at the end of the last try's first round.
    expected: ProfileSet,
}

/// The result of attempting one strategy.
pub(super) struct Attempt<'m> {
    pub(super) draft: DraftPlan<'m>,
    /// Whether pods had to be taken back because new nodes broke their constraints.
    needs_retry: bool,
    /// For each pod set that got no node because addresses or limits ran out, the profiles that it
    /// could use.
    pub(super) exhausted: Vec<ProfileSet>,
}

/// The number of unplaced pods of each priority, the highest first. Of two drafts, the one with the
/// smaller list is better.
pub(super) fn unplaced_by_priority(draft: &DraftPlan<'_>) -> Vec<u64> {
    let mut by_priority = BTreeMap::new();
    for (group, waiting) in draft.model.input.pods.iter().zip(&draft.waiting) {
        *by_priority.entry(Reverse(group.pod.priority)).or_insert(0) += u64::from(*waiting);
    }
    by_priority.into_values().collect()
}

/// Attempts a strategy, and tries again while new nodes break the constraints of pods that were
/// placed before them.
pub(super) fn attempt_with_retries<'m>(
    start: &DraftPlan<'m>,
    strategy: &Strategy,
    cells: &mut TopologyCells,
) -> Attempt<'m> {
    let model = start.model;
    let mut hints = RetryHints {
        deferred: ti_vec![false; model.groups.len()],
        expected: ProfileSet::empty(model.profiles.len()),
    };
    let mut best = attempt(start, strategy, &mut hints, cells);
    for _ in 1..MOST_TRIES {
        if !best.needs_retry {
            break;
        }
        let other = attempt(start, strategy, &mut hints, cells);
        if unplaced_by_priority(&other.draft) <= unplaced_by_priority(&best.draft) {
            best = other;
        }
    }
    best
}

fn attempt<'m>(
    start: &DraftPlan<'m>,
    strategy: &Strategy,
    hints: &mut RetryHints,
    cells: &mut TopologyCells,
) -> Attempt<'m> {
    let model = start.model;
    let first_variants = model.groups.iter().map(|group| {
        if strategy.ignore_preferences {
            group.required_variant()
        } else {
            group.variants.start
        }
    });
    let mut progress = Progress {
        first_variants: first_variants.collect(),
        quotas: ti_vec![u32::MAX; model.groups.len()],
    };
    let draft = place_on_existing_nodes(start, strategy, &progress, hints, cells);
    let mut attempt = Attempt {
        draft,
        needs_retry: false,
        exhausted: Vec::new(),
    };
    let draft = &mut attempt.draft;
    draft.excluded_zones.clone_from(&strategy.excluded_zones);
    for round in 0..ROUNDS {
        if draft.is_complete() {
            break;
        }
        let before = (draft.waiting.clone(), progress.clone());
        let available = AvailableOfferings::new(draft, strategy);
        cells.choice.clone_from(&strategy.domain_choice);
        draft.floors.fill(0);
        draft.open_domains(&available, &hints.expected, true);
        let mut pod_sets = Vec::with_capacity(model.order.len());
        for group in model.order.iter().copied() {
            let mut wanted = draft.waiting[group].min(progress.quotas[group]);
            for variant in between(progress.first_variants[group]..model.groups[group].variants.end)
            {
                if wanted > 0 {
                    wanted -=
                        draft.assign(variant, wanted, (cells, Some(&available)), &mut pod_sets);
                }
            }
        }
        if let Some(rearranged) = draft.rearranged(&pod_sets, REARRANGE_WORK) {
            (*draft, pod_sets) = (rearranged, Vec::new());
        }
        let (pod_sets, unmet) = colocate(draft, &available, pod_sets);
        for variant in unmet {
            let group = model.variants[variant].group;
            progress.first_variants[group] = progress.first_variants[group]
                .max(variant.next())
                .min(model.groups[group].required_variant());
        }
        let exhausted = draft.launch(pod_sets, available, strategy);
        let launched = draft.profiles_in_use();
        let assigned = draft.waiting.clone();
        for group in draft.repair() {
            if !exhausted.is_empty() {
                // Smaller steps keep the domains level while the room runs out.
                progress.quotas[group] = (before.0[group] - assigned[group])
                    .min(progress.quotas[group])
                    .div_ceil(2)
                    .max(1);
            } else if round == 0 {
                hints.deferred[group] = true;
                attempt.needs_retry = true;
            }
        }
        if attempt.needs_retry && round == 0 {
            hints.expected = launched;
        }
        attempt.exhausted.extend(exhausted);
        if (&draft.waiting, &progress) == (&before.0, &before.1) {
            break;
        }
    }
    // No more nodes will come, so spreads may now be measured against those that there are.
    if !draft.is_complete() {
        draft.recount();
        for group in model.order.iter().copied() {
            draft.place_group(group, model.groups[group].required_variant(), cells);
        }
        draft.repair();
    }
    attempt
}

/// What the rounds of one attempt have learned, by group.
#[derive(Clone, PartialEq)]
struct Progress {
    /// The most demanding variant that is still worth trying.
    first_variants: TiVec<GroupId, VariantId>,
    /// The most pods to try in one round.
    quotas: TiVec<GroupId, u32>,
}

/// Places what kube-scheduler would place with no new node. A group with a required spread or
/// affinity is placed whole or not at all, since its first pods would limit where the rest can go.
fn place_on_existing_nodes<'m>(
    start: &DraftPlan<'m>,
    strategy: &Strategy,
    progress: &Progress,
    hints: &mut RetryHints,
    cells: &mut TopologyCells,
) -> DraftPlan<'m> {
    let model = start.model;
    if start.nodes.is_empty() {
        return start.clone();
    }
    let can_launch = model.input.pools.iter().any(|pool| pool.replicas.is_none());
    // A spread that fits on the existing nodes must still use the domains that have none yet.
    let mut start = start.clone();
    if can_launch
        && model
            .counters
            .iter()
            .any(|counter| counter.is_spread() && !counter.per_node && !counter.soft)
    {
        let available = AvailableOfferings::new(&start, strategy);
        start.open_domains(&available, &ProfileSet::empty(model.profiles.len()), false);
    }
    loop {
        let mut draft = start.clone();
        let mut settled = true;
        for group in model.order.iter().copied() {
            if hints.deferred[group] {
                continue;
            }
            draft.place_group(group, progress.first_variants[group], cells);
            let waiting = draft.waiting[group];
            if can_launch && waiting > 0 && model.depends_on_other_pods(group) {
                hints.deferred[group] = true;
                settled &= waiting == model.pods[group].count;
            }
        }
        if settled {
            let mut draft = draft
                .rearranged(&draft.independent_pods(), REARRANGE_WORK)
                .unwrap_or(draft);
            draft.repair();
            return draft;
        }
    }
}

impl DraftPlan<'_> {
    /// Places a group's waiting pods on the existing nodes, dropping preferences as it must.
    fn place_group(&mut self, group: GroupId, first_variant: VariantId, cells: &mut TopologyCells) {
        for variant in between(first_variant..self.model.groups[group].variants.end) {
            if self.waiting[group] > 0 {
                self.assign(variant, self.waiting[group], (cells, None), &mut Vec::new());
            }
        }
    }
}
