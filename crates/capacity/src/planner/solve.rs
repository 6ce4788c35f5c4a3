//! Which attempts at a plan are made, and which of them is kept.

use typed_index_collections::ti_vec;

use super::assign::TopologyCells;
use super::attempt::{attempt_with_retries, unplaced_by_priority};
use super::draft::DraftPlan;
use super::strategy::{DomainChoice, Strategy};
use super::{fallbacks, scheduler};
use crate::index::GroupId;
use crate::model::Model;
use crate::pack::Effort;
use crate::rng::Rng;

/// Plans of up to this many pods try up to [`VARIATIONS`] other choices of domains.
const SMALL_PLAN: u32 = 120;
const VARIATIONS: usize = 24;

/// The draft that places the most pods, and among those the one with the fewest collapsed spreads.
pub(super) fn solve<'m>(model: &'m Model<'m>) -> DraftPlan<'m> {
    let mut start = DraftPlan::new(model);
    start.fill_fixed_pools();
    let mut cells = TopologyCells::default();
    let mut best = attempt_with_retries(&start, &Strategy::default(), &mut cells);
    let shortfall =
        |draft: &DraftPlan<'_>| (unplaced_by_priority(draft), draft.collapsed_spreads());
    let is_whole = |draft: &DraftPlan<'_>| draft.is_complete() && draft.collapsed_spreads() == 0;
    let mut may_vary = best.draft.is_complete() && best.exhausted.is_empty();
    if !is_whole(&best.draft) && best.draft.budget.nodes_left > 0 {
        let mut strategies = fallbacks::for_affinities(model);
        if !best.exhausted.is_empty() {
            strategies.extend(fallbacks::for_scarcity(&start, &best.exhausted));
        }
        for strategy in strategies {
            let other = attempt_with_retries(&start, &strategy, &mut cells);
            if shortfall(&other.draft) < shortfall(&best.draft) {
                (best, may_vary) = (other, false);
            }
            if is_whole(&best.draft) {
                break;
            }
        }
    }
    let needs_room = !best.draft.is_complete() || best.draft.scale_up_launches().next().is_some();
    if model.input.options.tries_scheduler
        && needs_room
        && let Some(filled) = scheduler::filled(&start)
        && filled.keeps_spreads_of(&best.draft)
    {
        return filled;
    }
    if may_vary {
        vary_domains(&start, best.draft, &mut cells)
    } else {
        best.draft
    }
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
            draft.collapsed_spreads(),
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
            tie_break_seeds.clone_from(&strategy.domain_choice.tie_break_seeds);
            tie_break_seeds[choosers[round % choosers.len()]] = rng.below(1 << 20) as u64;
        }
        let strategy = Strategy {
            domain_choice: DomainChoice {
                tie_break_seeds,
                ..DomainChoice::default()
            },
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
